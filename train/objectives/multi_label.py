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
    """Binary relevance. A post's target is one of `label_sets`; `weights` are of a yes."""

    head = HeadKind.MULTI_LABEL

    label_sets: tuple[tuple[int, ...], ...]

    @property
    def thresholds(self) -> tuple[float, ...]:
        return super().thresholds * len(self.labels)

    def loss_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        losses = self.binary_losses(logits, self.target_probs(inputs), self.focal_gamma)
        return {"cross_entropy": inputs.total(losses.mean(axis=-1))}

    def truth(self, inputs: LossInputs) -> Bool[Array, "slots labels"]:
        return jnp.asarray(as_matrix(self.label_sets, len(self.labels)))[inputs.targets]

    def binary_losses(
        self, logits: Float[Array, "*slots labels"], targets: Array, gamma: float
    ) -> Float[Array, "*slots labels"]:
        if_yes, if_no = (
            self.focal(jax.nn.log_sigmoid(signed), gamma) for signed in (logits, -logits)
        )
        return jnp.array(self.weights or 1.0) * targets * if_yes + (1 - targets) * if_no

    def _chosen(self, logits: Logits) -> Bool[Array, "slots labels"]:
        return jax.nn.sigmoid(logits) >= (self.threshold or 0.5)
