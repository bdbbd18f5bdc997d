"""Objectives for labels that bear on each other: several tasks, chains, and the label powerset."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ...flax_models.heads import HeadKind
from ...flax_models.linked_labels import Structure
from ..metrics import as_matrix
from .classification import MultiLabel
from .objective import Logits, Question, Sums


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiTask(MultiLabel):
    """Each of `own` is a task, with plain cross-entropy. The other labels are one more."""

    own: tuple[int, ...]

    @property
    def tasks(self) -> Mapping[str, tuple[int, ...]]:
        tasks: dict[str, tuple[int, ...]] = {f"f1_of_{self.labels[n]}": (n,) for n in self.own}
        others = tuple(label for label in range(len(self.labels)) if label not in self.own)
        return tasks | ({"others_f1": others} if others else {})

    def counts(self, question: Question) -> Sums:
        return dict.fromkeys(self.tasks, question.asked.sum())

    def loss_sums(self, logits: Logits, question: Question) -> Sums:
        def total(labels: tuple[int, ...]) -> jax.Array:
            gamma = 0 if labels[0] in self.own else self.focal_gamma
            losses = self.binary_losses(logits, self.truth(question), gamma)[:, list(labels)]
            return jnp.sum(losses.mean(axis=-1), where=question.asked)

        return {name: total(labels) for name, labels in self.tasks.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chain(MultiLabel):
    """It learns from the true earlier labels, and is scored with its own."""

    head = HeadKind.CHAIN

    paths: Structure

    @property
    def structure(self) -> Structure:
        return self.paths

    def loss_sums(self, logits: Any, question: Question) -> Sums:
        truth = self.truth(question)
        forced = logits.unlinked + jnp.einsum("se,ple->spl", truth.astype(float), logits.links)
        losses = self.binary_losses(forced, truth[:, None], self.focal_gamma)
        return {"cross_entropy": jnp.sum(losses.mean(axis=(1, 2)), where=question.asked)}

    def tallies(self, logits: Any, question: Question) -> Sums:
        return super().tallies(logits.logits, question)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Powerset(MultiLabel):
    """Each combination of labels in training is a class; `weights` are of those."""

    head = HeadKind.POWERSET

    combinations: Structure

    @property
    def structure(self) -> Structure:
        return self.combinations

    def loss_sums(self, logits: Any, question: Question) -> Sums:
        """A combination that is new in dev has no class, and so no loss."""
        known = as_matrix(self.combinations, len(self.labels))
        right = (self.truth(question)[:, None] == known).all(axis=-1) & question.asked[:, None]
        losses = self.focal(jax.nn.log_softmax(logits.combinations), self.focal_gamma)
        return {"cross_entropy": jnp.sum(jnp.array(self.weights or 1.0) * losses, where=right)}

    def tallies(self, logits: Any, question: Question) -> Sums:
        return super().tallies(logits.logits, question)
