"""Predicts a yes or no for every label."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ...flax_models.heads import HeadKind
from ..evaluation.metrics import as_matrix
from .classification import Classification
from .objective import Logits, LossInputs, Sums


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiLabel(Classification):
    """Binary relevance. A post's answer is one of `label_sets`; `weights` are of a yes."""

    head = HeadKind.MULTI_LABEL

    label_sets: tuple[tuple[int, ...], ...]

    @property
    def thresholds(self) -> tuple[float, ...]:
        return super().thresholds * len(self.labels)

    def loss_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        losses = self.binary_losses(logits, self.truth(inputs), self.focal_gamma)
        return {"cross_entropy": jnp.sum(losses.mean(axis=-1), where=inputs.loss_mask)}

    def truth(self, inputs: LossInputs) -> Bool[Array, "slots labels"]:
        return jnp.asarray(as_matrix(self.label_sets, len(self.labels)))[inputs.targets]

    def binary_losses(
        self, logits: Float[Array, "*slots labels"], truth: Array, gamma: float
    ) -> Float[Array, "*slots labels"]:
        losses = self.focal(jax.nn.log_sigmoid(jnp.where(truth, logits, -logits)), gamma)
        return jnp.where(truth, jnp.array(self.weights or 1.0), 1) * losses

    def _chosen(self, logits: Logits) -> Bool[Array, "slots labels"]:
        return jax.nn.sigmoid(logits) >= (self.threshold or 0.5)
