"""Posts packed into rows of one length: what a device sees."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

PADDING = -1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """One device's shard of a micro-batch. The packer stacks the shards along a leading axis.

    A slot is a position whose output the loss may read. The first slots describe the posts.
    """

    tokens: Int[Array, "rows length"]
    kinds: Int[Array, "rows length"]
    cues: Int[Array, "rows length"]
    segments: Int[Array, "rows length"]  # 1 in the second text of a pair
    positions: Int[Array, "rows length"]  # from 0 in each post
    places: Int[Array, "rows length"]  # the post's place in the whole batch, or PADDING
    post_starts: Int[Array, "slots"]  # into the flattened rows
    post_places: Int[Array, "slots"]  # or PADDING
    post_labels: Int[Array, "slots *several"]
    post_groups: Int[Array, "slots"]  # the posts of a group are always in one shard
    post_weights: Float[Array, "slots"] | None = None
    post_soft_targets: Float[Array, "slots labels"] | None = None
    states: Float[Array, "rows length hidden"] | None = None  # as in `Posts`
    layers_done: int = dataclasses.field(default=0, kw_only=True, metadata={"static": True})

    @property
    def slots(self) -> int:
        return self.post_starts.shape[-1]

    @property
    def same_post(self) -> Bool[Array, "rows length length"]:
        return self.places[:, :, None] == self.places[:, None, :]

    def random_bits(self, key: PRNGKeyArray, draws: int) -> UInt32[Array, "draws rows length"]:
        """Bits that follow a token wherever packing puts it, so that packing changes no result."""

        def draw(place: Array, position: Array) -> Array:
            token_key = jax.random.fold_in(jax.random.fold_in(key, place), position)
            return jax.random.bits(token_key, (draws,), jnp.uint32)

        bits = jax.vmap(draw, out_axes=1)(self.places.ravel(), self.positions.ravel())
        return bits.reshape(draws, *self.places.shape)
