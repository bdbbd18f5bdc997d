"""Objectives for labelled posts: one label each, or a yes or no for every label."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...flax_models.heads import HeadKind
from ..metrics import as_matrix, f1_scores, macro
from .objective import Logits, Question, Sums
from .pretraining import Surrogate


@dataclasses.dataclass(frozen=True)
class Classification(Surrogate):
    """The same question as a surrogate's, over few enough labels to score each."""

    head = HeadKind.CLASSIFIER
    watched = "macro_f1"

    labels: tuple[str, ...]
    weights: tuple[float, ...] = ()  # of each label's loss
    focal_gamma: float = 0.0
    threshold: float | None = None  # for the second of two labels

    @property
    def thresholds(self) -> tuple[float, ...]:
        return () if self.threshold is None else (self.threshold,)

    def loss_sums(self, logits: Logits, question: Question) -> Sums:
        losses = self.focal(jax.nn.log_softmax(logits), self.focal_gamma)
        right = self.truth(question) & question.asked[:, None]
        return {"cross_entropy": jnp.sum(jnp.array(self.weights or 1.0) * losses, where=right)}

    def tallies(self, logits: Logits, question: Question) -> Sums:
        truth, chosen, asked = self.truth(question), self._chosen(logits), question.asked
        counted = {"hits": truth & chosen, "actual": truth, "claimed": chosen}
        sums = {name: jnp.sum(flags & asked[:, None], axis=0) for name, flags in counted.items()}
        return {**sums, "exact": jnp.sum((truth == chosen).all(-1) & asked), "asked": asked.sum()}

    def scores(self, tallies: Mapping[str, np.ndarray]) -> dict[str, float]:
        f1 = f1_scores(tallies["hits"], tallies["actual"], tallies["claimed"])
        scores = {"macro_f1": macro(f1), "accuracy": float(tallies["exact"] / tallies["asked"])}
        return scores | {name: macro(f1[list(labels)]) for name, labels in self.tasks.items()}

    def truth(self, question: Question) -> Bool[Array, "slots labels"]:
        return question.answers[:, None] == jnp.arange(len(self.labels))

    @staticmethod
    def focal(log_chance: Array, gamma: float) -> Array:
        """`-(1 - p)^γ log p`. The floor keeps its gradient finite where p is 1."""
        if not gamma:
            return -log_chance
        return -log_chance * jnp.maximum(-jnp.expm1(log_chance), 1e-12) ** gamma

    def _chosen(self, logits: Logits) -> Bool[Array, "slots labels"]:
        best = logits.argmax(axis=-1)
        if self.threshold is not None:
            best = jax.nn.softmax(logits)[:, 1] >= self.threshold
        return best[:, None] == jnp.arange(len(self.labels))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiLabel(Classification):
    """Binary relevance. A post's answer is one of `label_sets`; `weights` are of a yes."""

    head = HeadKind.MULTI_LABEL

    label_sets: tuple[tuple[int, ...], ...]

    @property
    def thresholds(self) -> tuple[float, ...]:
        return super().thresholds * len(self.labels)

    def loss_sums(self, logits: Logits, question: Question) -> Sums:
        losses = self.binary_losses(logits, self.truth(question), self.focal_gamma)
        return {"cross_entropy": jnp.sum(losses.mean(axis=-1), where=question.asked)}

    def truth(self, question: Question) -> Bool[Array, "slots labels"]:
        return jnp.asarray(as_matrix(self.label_sets, len(self.labels)))[question.answers]

    def binary_losses(
        self, logits: Float[Array, "*slots labels"], truth: Array, gamma: float
    ) -> Float[Array, "*slots labels"]:
        losses = self.focal(jax.nn.log_sigmoid(jnp.where(truth, logits, -logits)), gamma)
        return jnp.where(truth, jnp.array(self.weights or 1.0), 1) * losses

    def _chosen(self, logits: Logits) -> Bool[Array, "slots labels"]:
        return jax.nn.sigmoid(logits) >= (self.threshold or 0.5)
