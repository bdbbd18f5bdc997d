"""What the loop needs of an objective. The defaults are those of a softmax over one answer."""

import abc
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...flax_models.encoder import Rows
from ...flax_models.heads import HeadKind
from ...flax_models.linked_labels import Structure
from ...input_pipeline.batch import Batch
from ...input_pipeline.posts import Posts

Logits = Float[Array, "slots outputs"]
Sums = dict[str, Array]
"""Totals over posts. They add up exactly across devices and micro-batches, as means would not."""


class Question(NamedTuple):
    rows: Rows
    read: Int[Array, "slots"]
    answers: Int[Array, "slots *several"]
    asked: Bool[Array, "slots"]  # False in a spare slot
    groups: Int[Array, "slots"] | None = None


class Objective(abc.ABC):
    """The loss is the sum over its terms of `loss_sums / counts`, each totalled over the batch."""

    head: ClassVar[HeadKind]
    watched: ClassVar[str]  # the score that early stopping watches; higher is better unless a loss

    @property
    def group(self) -> int | None:
        """If the loss compares posts, the most that are compared with each other."""
        return None

    @property
    def structure(self) -> Structure:
        """What its head must know besides the labels."""
        return ()

    @property
    def tasks(self) -> Mapping[str, tuple[int, ...]]:
        """If there are several that stop by themselves: each one's score, and its labels."""
        return {}

    @property
    def thresholds(self) -> tuple[float, ...]:
        """Those at which it scores, for the model to keep."""
        return ()

    @abc.abstractmethod
    def demand(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        """The most slots that `ask` can use for each post."""

    @abc.abstractmethod
    def ask(self, batch: Batch, key: PRNGKeyArray) -> Question: ...

    def counts(self, question: Question) -> Sums:
        return {"cross_entropy": question.asked.sum()}

    def loss_sums(self, logits: Logits, question: Question) -> Sums:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, question.answers)
        return {"cross_entropy": jnp.sum(losses, where=question.asked)}

    def tallies(self, logits: Logits, question: Question) -> Sums:
        """What `scores` needs."""
        right = jnp.take_along_axis(logits, question.answers[:, None], axis=-1)
        rank = jnp.sum(~(logits < right), axis=-1)  # a tie counts against the model
        hits = {f"top{k}": jnp.sum(question.asked & (rank <= k)) for k in (1, 5)}
        return {**hits, "asked": question.asked.sum()}

    def scores(self, tallies: Mapping[str, np.ndarray]) -> dict[str, float]:
        return {name: float(tallies[name] / max(1, tallies["asked"])) for name in ("top1", "top5")}


def rows_of(batch: Batch, tokens: Int[Array, "rows length"]) -> Rows:
    return Rows(tokens, batch.segments, batch.positions, batch.places)
