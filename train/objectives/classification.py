"""Predicts one label for each post."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...flax_models.heads import HeadKind
from ..evaluation.metrics import f1_scores, macro
from .objective import Logits, LossInputs, Sums
from .surrogate import Surrogate


@dataclasses.dataclass(frozen=True)
class Classification(Surrogate):
    """A surrogate's task, with few enough labels to score each."""

    head = HeadKind.CLASSIFIER
    monitor = "macro_f1"

    labels: tuple[str, ...]
    weights: tuple[float, ...] = ()  # of each label's loss
    focal_gamma: float = 0.0
    threshold: float | None = None  # for the second of two labels

    @property
    def thresholds(self) -> tuple[float, ...]:
        return () if self.threshold is None else (self.threshold,)

    @property
    def loss_weights(self) -> tuple[float, ...]:
        return self.weights

    def with_loss_weights(self, weights: Sequence[Any]) -> Self:
        changed = copy.copy(self)  # a user's subclass may have any constructor
        object.__setattr__(changed, "weights", tuple(weights))
        return changed

    def loss_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        losses = self.focal(jax.nn.log_softmax(logits), self.focal_gamma)
        weights = jnp.array(self.weights or 1.0) * self.target_probs(inputs)
        return {"cross_entropy": inputs.total(jnp.sum(weights * losses, axis=-1))}

    def metric_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        truth, chosen, loss_mask = self.truth(inputs), self._chosen(logits), inputs.loss_mask
        counted = {"true_positives": truth & chosen, "actual": truth, "predicted": chosen}
        sums = {
            name: jnp.sum(flags & loss_mask[:, None], axis=0) for name, flags in counted.items()
        }
        return {
            **sums,
            "exact": jnp.sum((truth == chosen).all(-1) & loss_mask),
            "count": loss_mask.sum(),
        }

    def scores(self, metric_sums: Mapping[str, np.ndarray]) -> dict[str, float]:
        f1 = f1_scores(
            metric_sums["true_positives"], metric_sums["actual"], metric_sums["predicted"]
        )
        scores = {
            "macro_f1": macro(f1),
            "accuracy": float(metric_sums["exact"] / metric_sums["count"]),
        }
        return scores | {name: macro(f1[list(labels)]) for name, labels in self.tasks.items()}

    def truth(self, inputs: LossInputs) -> Bool[Array, "slots labels"]:
        return inputs.targets[:, None] == jnp.arange(len(self.labels))

    def target_probs(self, inputs: LossInputs) -> Float[Array, "slots labels"]:
        """What the loss aims at. Scores always read `truth`."""
        return (
            self.truth(inputs).astype(float) if inputs.soft_targets is None else inputs.soft_targets
        )

    @staticmethod
    def focal(log_probs: Array, gamma: float) -> Array:
        """`-(1 - p)^γ log p`. The floor keeps its gradient finite where p is 1."""
        if not gamma:
            return -log_probs
        return -log_probs * jnp.maximum(-jnp.expm1(log_probs), 1e-12) ** gamma

    def _chosen(self, logits: Logits) -> Bool[Array, "slots labels"]:
        best = logits.argmax(axis=-1)
        if self.threshold is not None:
            best = jax.nn.softmax(logits)[:, 1] >= self.threshold
        return best[:, None] == jnp.arange(len(self.labels))
