"""Predicts the next token, for ULMFiT's language model."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...input_pipeline.batch import Batch
from ...input_pipeline.posts import Posts
from ..model_inputs import packed_inputs
from .objective import LossInputs, Objective


class NextToken(Objective):
    head = HeadKind.NEXT_TOKEN
    monitor = "loss"

    def max_predictions(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return posts.lengths

    def prepare(self, batch: Batch, key: PRNGKeyArray) -> LossInputs:
        rows = packed_inputs(batch, batch.tokens)
        gather_indices = jnp.flatnonzero(~rows.ends, size=batch.slots)
        loss_mask = jnp.arange(batch.slots) < jnp.sum(~rows.ends)
        return LossInputs(rows, gather_indices, batch.tokens.ravel()[gather_indices + 1], loss_mask)
