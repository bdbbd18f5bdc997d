"""Dropout from a counter-based hash: cheap, and tied to tokens rather than to array positions."""

import dataclasses
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

_GOLDEN_RATIO = 0x9E3779B9


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dropout:
    """A seed for each token, or None to switch dropout off."""

    seeds: UInt32[Array, "*tokens"] | None = None

    def split(self, ways: int) -> list[Self]:
        """Independent dropouts. Each must be used, or split again, only once."""
        salts = (jnp.uint32(_GOLDEN_RATIO * (way + 1) % 2**32) for way in range(ways))
        return [self._with(lambda seeds, salt=salt: _mix(seeds + salt)) for salt in salts]

    def at(self, tokens: Int[Array, "slots"]) -> Self:
        return self._with(lambda seeds: seeds.ravel()[tokens])

    def salted(self, values: Int[Array, "*tokens"]) -> Self:
        """Equal seeds stay equal only where the values are."""
        return self._with(lambda seeds: _mix(seeds + _mix(values.astype(jnp.uint32))))

    def features(
        self, x: Float[Array, "*tokens width"], rate: float
    ) -> Float[Array, "*tokens width"]:
        if self.seeds is None or rate == 0:
            return x
        return _drop(x, rate, self.seeds[..., None], jnp.arange(x.shape[-1]))

    def attention(
        self,
        weights: Float[Array, "rows heads length length"],
        rate: float,
        positions: Int[Array, "rows length"],
    ) -> Float[Array, "rows heads length length"]:
        """A weight is known by its query's seed, its head, and its key's position in the post."""
        if self.seeds is None or rate == 0:
            return weights
        heads = jnp.arange(weights.shape[1])[:, None, None]
        elements = positions[:, None, None, :] * weights.shape[1] + heads
        return _drop(weights, rate, self.seeds[:, None, :, None], elements)

    def _with(self, change: Callable[[Array], Array]) -> Self:
        return jax.tree.map(change, self)


def _drop(x: Array, rate: float, seeds: Array, elements: Array) -> Array:
    bits = _mix(seeds ^ (elements.astype(jnp.uint32) * jnp.uint32(_GOLDEN_RATIO)))
    return jnp.where(bits >= jnp.uint32(round(rate * 2**32)), x * (1 / (1 - rate)), 0)


def _mix(bits: Array) -> Array:
    """MurmurHash3's finaliser: each bit in flips half of the bits out."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
