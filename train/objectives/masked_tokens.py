"""Predicts masked tokens."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...input_pipeline import masking
from ...input_pipeline.batch import Batch
from ...input_pipeline.posts import Posts
from ...input_pipeline.text.cues import Kind
from ..model_inputs import packed_inputs
from .objective import LossInputs, Objective


@dataclasses.dataclass(frozen=True)
class MaskedTokens(Objective):
    """Pragmatic masking of `kinds` of cue, or random masking if there are none."""

    head = HeadKind.MASKED_TOKENS
    monitor = "loss"

    kinds: tuple[Kind, ...]
    mask_id: int
    vocab_size: int

    def max_predictions(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return masking.most_selected(posts, self.kinds)

    def prepare(self, batch: Batch, key: PRNGKeyArray) -> LossInputs:
        tokens, selected = masking.mask(batch, key, self.kinds, self.mask_id, self.vocab_size)
        gather_indices = jnp.flatnonzero(selected, size=batch.slots)
        loss_mask = jnp.arange(batch.slots) < selected.sum()
        return LossInputs(
            packed_inputs(batch, tokens),
            gather_indices,
            batch.tokens.ravel()[gather_indices],
            loss_mask,
        )
