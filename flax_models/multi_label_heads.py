"""Heads for several labels that depend on each other: classifier chains, and the label powerset."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from .dropout import Dropout
from .heads import LabelHead
from .layers import LayerFactory

Structure = tuple[tuple[int, ...], ...]
"""In numbers of labels: a chain's paths, or a powerset's combinations."""


class ChainOutputs(NamedTuple):
    logits: Float[Array, "slots labels"]  # of the paths' mean, each from its own earlier answers
    unlinked: Float[Array, "slots paths labels"]  # from the text alone
    links: Float[Array, "paths labels earlier"]  # what a yes to an earlier label adds


class ChainHead(nnx.Module):
    """For each path, a label's logit is linear in the text's features and the labels before it."""

    def __init__(self, factory: LayerFactory, paths: Structure) -> None:
        self.paths, labels = paths, len(paths[0])
        self.text = LabelHead(factory, len(paths) * labels)
        self.links = nnx.Param(jnp.zeros((len(paths), labels, labels)))
        # Adam moves every weight at one pace, so a lone input would never keep up with the text's.
        # Any faster than those together, and the links would be learned in place of the text.
        self.gain = factory.config.hidden_size / 4

    def __call__(self, x: Float[Array, "slots hidden"], dropout: Dropout) -> ChainOutputs:
        unlinked = self.text(x, dropout).reshape(len(x), len(self.paths), -1).astype(jnp.float32)
        turns = np.argsort(self.paths)
        links = self.gain * self.links[...] * (turns[:, None, :] < turns[:, :, None])

        def answer(_: int, logits: Array) -> Array:
            return unlinked + jnp.einsum("spe,ple->spl", (logits >= 0).astype(jnp.float32), links)

        # Each round settles one more label of every path.
        logits = jax.lax.fori_loop(1, turns.shape[1], answer, unlinked)
        yes, no = (
            jax.nn.logsumexp(jax.nn.log_sigmoid(signed), axis=1) for signed in (logits, -logits)
        )
        return ChainOutputs(yes - no, unlinked, links)


class PowersetOutputs(NamedTuple):
    logits: Float[Array, "slots labels"]  # of the total chance of the combinations with the label
    combinations: Float[Array, "slots combinations"]


class PowersetHead(nnx.Module):
    def __init__(self, factory: LayerFactory, labels: int, combinations: Structure) -> None:
        self.labels, self.combinations = labels, combinations
        self.text = LabelHead(factory, len(combinations))

    def __call__(self, x: Float[Array, "slots hidden"], dropout: Dropout) -> PowersetOutputs:
        scores = self.text(x, dropout).astype(jnp.float32)
        holds = np.array(
            [np.isin(range(self.labels), combination) for combination in self.combinations]
        )
        yes, no = (jnp.log(jax.nn.softmax(scores) @ members + 1e-30) for members in (holds, ~holds))
        return PowersetOutputs(yes - no, scores)
