"""What an encoder reads: posts packed into rows."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PackedInputs:
    """Posts end to end in rows. A token attends to the tokens with its own `post` number."""

    tokens: Int[Array, "rows length"]
    segments: Int[Array, "rows length"]
    positions: Int[Array, "rows length"]
    posts: Int[Array, "rows length"]
    fused_attention: bool = dataclasses.field(default=False, metadata={"static": True})
    # What so many of the lowest layers make of the tokens, if that is known already
    states: Float[Array, "rows length hidden"] | None = None
    layers_done: int = dataclasses.field(default=0, metadata={"static": True})

    def may_be_longer_than(self, tokens: int) -> bool:
        """In a trace for ONNX, the length of a row is a symbol."""
        length = self.tokens.shape[1]
        return not isinstance(length, int) or length > tokens

    @property
    def firsts(self) -> Int[Array, "rows length"]:
        """Where each token's post begins, in the flattened rows. Padding stands alone."""
        return jnp.arange(self.tokens.size).reshape(self.tokens.shape) - self.positions

    @property
    def ends(self) -> Bool[Array, "rows length"]:
        return jnp.roll(self.positions, -1, axis=1) == 0

    @property
    def lasts(self) -> Int[Array, "rows length"]:
        places = jnp.where(self.ends, self.firsts + self.positions, self.tokens.size)
        return jax.lax.cummin(places, axis=1, reverse=True)
