"""What the loop needs of an objective. The defaults are those of a softmax over one target."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...flax_models.inputs import PackedInputs
from ...flax_models.multi_label_heads import Structure
from ...input_pipeline.batch import Batch
from ...input_pipeline.posts import Posts

Logits = Float[Array, "slots outputs"]
Sums = dict[str, Array]
"""Totals over posts. They add up exactly across devices and micro-batches, as means would not."""


class LossInputs(NamedTuple):
    packed: PackedInputs
    gather_indices: Int[Array, "slots"]
    targets: Int[Array, "slots *several"]
    loss_mask: Bool[Array, "slots"]  # False in a spare slot
    groups: Int[Array, "slots"] | None = None
    weights: Float[Array, "slots"] | None = None
    soft_targets: Float[Array, "slots labels"] | None = None

    def total(self, losses: Float[Array, "slots"]) -> Float[Array, ""]:
        return jnp.sum(
            losses if self.weights is None else self.weights * losses, where=self.loss_mask
        )


class Objective(abc.ABC):
    """The loss is the sum over its terms of `loss_sums / counts`, each totalled over the batch."""

    head: ClassVar[HeadKind]
    monitor: ClassVar[str]  # the score that early stopping watches; higher is better unless a loss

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

    @property
    def loss_weights(self) -> tuple[float, ...]:
        """A step takes them as an argument, so that folds with other ones share its compilation."""
        return ()

    def with_loss_weights(self, weights: Sequence[Any]) -> Self:
        return self

    @abc.abstractmethod
    def max_predictions(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        """The most slots that `prepare` can use for each post."""

    @abc.abstractmethod
    def prepare(self, batch: Batch, key: PRNGKeyArray) -> LossInputs: ...

    def counts(self, inputs: LossInputs) -> Sums:
        return {"cross_entropy": inputs.loss_mask.sum()}

    def loss_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, inputs.targets)
        return {"cross_entropy": inputs.total(losses)}

    def metric_sums(self, logits: Logits, inputs: LossInputs) -> Sums:
        """What `scores` needs."""
        right = jnp.take_along_axis(logits, inputs.targets[:, None], axis=-1)
        rank = jnp.sum(~(logits < right), axis=-1)  # a tie counts against the model
        true_positives = {f"top{k}": jnp.sum(inputs.loss_mask & (rank <= k)) for k in (1, 5)}
        return {**true_positives, "count": inputs.loss_mask.sum()}

    def scores(self, metric_sums: Mapping[str, np.ndarray]) -> dict[str, float]:
        return {
            name: float(metric_sums[name] / max(1, metric_sums["count"]))
            for name in ("top1", "top5")
        }
