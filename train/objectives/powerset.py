"""The label powerset: each combination of labels is one class."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from ...flax_models.heads import HeadKind
from ...flax_models.multi_label_heads import Structure
from ..evaluation.metrics import as_matrix
from .multi_label import MultiLabel
from .objective import LossInputs, Sums


@dataclasses.dataclass(frozen=True, kw_only=True)
class Powerset(MultiLabel):
    """Each combination of labels in training is a class; `weights` are of those."""

    head = HeadKind.POWERSET

    combinations: Structure

    @property
    def structure(self) -> Structure:
        return self.combinations

    def loss_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        """A combination that is new in dev has no class, and so no loss."""
        known = as_matrix(self.combinations, len(self.labels))
        targets = self.target_probs(inputs)[:, None]
        weights = jnp.array(self.weights or 1.0) * jnp.where(known, targets, 1 - targets).prod(
            axis=-1
        )
        losses = self.focal(jax.nn.log_softmax(logits.combinations), self.focal_gamma)
        return {"cross_entropy": inputs.total(jnp.sum(weights * losses, axis=-1))}

    def metric_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        return super().metric_sums(logits.logits, inputs)
