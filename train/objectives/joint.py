"""InfoDCL's joint loss: masking, a surrogate label and a contrast of posts, in one pass."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...input_pipeline.batch import Batch
from ...input_pipeline.posts import Posts
from .masked_tokens import MaskedTokens
from .objective import LossInputs, Objective, Sums
from .surrogate import Surrogate

_APART = -1e9  # not infinite, so that a post with no companion has a gradient of 0


@dataclasses.dataclass(frozen=True)
class Joint(Objective):
    """The first half of the slots asks for masked tokens, and the second for the posts' labels."""

    head = HeadKind.JOINT
    monitor = "loss"

    masking: MaskedTokens
    masking_weight: float
    surrogate_weight: float
    contrast_weight: float
    temperature: float
    group_size: int

    @property
    def group(self) -> int:
        return self.group_size

    def max_predictions(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return self.masking.max_predictions(posts)

    def prepare(self, batch: Batch, key: PRNGKeyArray) -> LossInputs:
        tokens, posts = self.masking.prepare(batch, key), Surrogate().prepare(batch, key)
        gather_indices, targets, loss_mask = map(
            jnp.concatenate, zip(tokens[1:4], posts[1:4], strict=True)
        )
        return LossInputs(tokens.packed, gather_indices, targets, loss_mask, batch.post_groups)

    def counts(self, inputs: LossInputs) -> Sums:
        tokens, posts = _halves(inputs)
        anchors = _pairs(posts)[1].any(axis=-1)
        flags = {"masking": tokens.loss_mask, "surrogate": posts.loss_mask, "contrast": anchors}
        return {term: counted.sum() for term, counted in flags.items()}

    def loss_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        tokens, posts = _halves(inputs)
        masking = super().loss_sums(logits.tokens, tokens)["cross_entropy"]
        surrogate = super().loss_sums(logits.labels, posts)["cross_entropy"]
        return {
            "masking": self.masking_weight * masking,
            "surrogate": self.surrogate_weight * surrogate,
            "contrast": self.contrast_weight * self._contrast(logits.states, posts),
        }

    def metric_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        return super().metric_sums(logits.labels, _halves(inputs)[1])

    def _contrast(self, states: Array, posts: LossInputs) -> Array:
        """The supervised contrastive loss of Khosla et al. (2020), summed over its anchors."""
        compared, alike = _pairs(posts)
        units = states * jax.lax.rsqrt(jnp.sum(states**2, axis=-1, keepdims=True) + 1e-12)
        similarity = jnp.inner(units, units, precision="highest") / self.temperature
        log_probs = jax.nn.log_softmax(jnp.where(compared, similarity, _APART))
        return -jnp.sum(jnp.sum(log_probs, axis=-1, where=alike) / alike.sum(axis=-1).clip(1))


def _halves(inputs: LossInputs) -> list[LossInputs]:
    halves = zip(*(jnp.split(array, 2) for array in inputs[1:4]), strict=True)
    return [LossInputs(inputs.packed, *half, groups=inputs.groups) for half in halves]


def _pairs(posts: LossInputs) -> tuple[Bool[Array, "slots slots"], Bool[Array, "slots slots"]]:
    """Which two posts are in one group, and which of those have one label."""
    assert posts.groups is not None
    others = posts.loss_mask[:, None] & ~jnp.eye(len(posts.loss_mask), dtype=bool)
    compared = others & (posts.groups[:, None] == posts.groups)
    return compared, compared & (posts.targets[:, None] == posts.targets)
