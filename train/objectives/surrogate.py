"""Predicts the hashtag or emoji that closed a post."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...input_pipeline.batch import PADDING, Batch
from ...input_pipeline.packing import one_slot
from ...input_pipeline.posts import NO_LABEL, Posts
from ..model_inputs import packed_inputs
from .objective import Logits, LossInputs, Objective, Sums


class Surrogate(Objective):
    """Predicts a post's label from its pooled state."""

    head = HeadKind.SURROGATE
    monitor = "loss"

    def max_predictions(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return one_slot(posts)

    def prepare(self, batch: Batch, key: PRNGKeyArray) -> LossInputs:
        loss_mask = batch.post_places != PADDING
        return LossInputs(
            packed_inputs(batch, batch.tokens),
            batch.post_starts,
            batch.post_labels,
            loss_mask,
            weights=batch.post_weights,
            soft_targets=batch.post_soft_targets,
        )


class ClosingCues(Surrogate):
    """Predicts all of a post's closing cues at once: they share the softmax's target equally."""

    def loss_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        right = jnp.take_along_axis(jax.nn.log_softmax(logits), inputs.targets.clip(0), axis=-1)
        losses = -jnp.mean(right, axis=-1, where=inputs.targets != NO_LABEL)
        return {"cross_entropy": inputs.total(losses)}

    def metric_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        """Any of the cues is a hit."""
        labels = inputs.targets
        scores = jnp.where(labels == NO_LABEL, -jnp.inf, jnp.take_along_axis(logits, labels, -1))
        best = jnp.take_along_axis(labels, scores.argmax(axis=-1, keepdims=True), axis=-1)
        return super().metric_sums(logits, inputs._replace(targets=best[:, 0]))
