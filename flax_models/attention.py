"""Self-attention on packed rows, where a token sees only its own post."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .dropout import Dropout
from .inputs import PackedInputs

_LONG_ROW = 512  # tokens, past which the weights are too large to keep for the gradient


def attend(
    query: Float[Array, "rows length heads width"],
    key: Float[Array, "rows length heads width"],
    value: Float[Array, "rows length heads width"],
    inputs: PackedInputs,
    dropout: Dropout,
    rate: float,
    bias: Float[Array, "#heads length length"] | None = None,
) -> Float[Array, "rows length hidden"]:
    if inputs.fused_attention and (dropout.seeds is None or rate == 0):
        return _fused(query, key, value, inputs, bias)

    # Plain einsums: the fused kernel has no dropout, and only recent NVIDIA cards have it.
    def attended(query: Array, key: Array, value: Array, bias: Array | None) -> Array:
        query, key, value = map(_stored_by_head, (query * query.shape[-1] ** -0.5, key, value))
        scores = jnp.einsum("rqhd,rkhd->rhqk", query, key)
        weights = attention_weights(
            scores if bias is None else scores + bias.astype(scores.dtype), inputs
        )
        weights = dropout.attention(weights, rate, inputs.positions)
        mixed = _stored_by_head(jnp.einsum("rhqk,rkhd->rqhd", weights, value))
        return mixed.reshape(*inputs.tokens.shape, -1)

    is_long = inputs.may_be_longer_than(_LONG_ROW)
    return (jax.checkpoint(attended) if is_long else attended)(query, key, value, bias)


def attention_weights(
    scores: Float[Array, "rows heads length length"], inputs: PackedInputs
) -> Float[Array, "rows heads length length"]:
    """Padding attends to padding, so no query is left without a key."""
    within = jnp.where(_same_post(inputs), scores.astype(jnp.float32), -jnp.inf)
    return softmax(within).astype(scores.dtype)


def distance_bias(
    table: Float[Array, "buckets heads"], length: int, farthest: int
) -> Float[Array, "heads length length"]:
    """T5's. A post's tokens lie side by side, so their distances in a row are those in the post."""
    offsets = np.arange(-farthest, farthest + 1)  # a key's position less its query's
    one_side, exact, distances = len(table) // 2, len(table) // 4, np.abs(offsets)
    # In powers of two, so that a distance on a bucket's edge is not rounded into the one below.
    spread = np.log2(distances.clip(exact) / exact) / np.log2(farthest / exact)
    shared = (exact + spread * (one_side - exact)).astype(int).clip(max=one_side - 1)
    buckets = np.where(distances < exact, distances, shared) + np.where(offsets > 0, one_side, 0)
    places = jnp.arange(length)
    return table[buckets].T[:, (places - places[:, None]).clip(-farthest, farthest) + farthest]


@jax.jit  # so that it keeps its name in a trace, and becomes one operator in ONNX
def softmax(scores: Array) -> Array:
    return jax.nn.softmax(scores)


def _stored_by_head(x: Float[Array, "rows length heads width"]) -> Array:
    """The same values. Left to itself on a GPU, XLA transposes them twice, in one slow kernel."""

    def stored(x: Array) -> Array:
        return jax.lax.optimization_barrier(x.swapaxes(1, 2)).swapaxes(1, 2)

    if x.dtype == jnp.float32:  # which may be traced for ONNX
        return x
    return jax.lax.platform_dependent(x, cuda=stored, default=lambda x: x)


def _fused(
    query: Array, key: Array, value: Array, inputs: PackedInputs, bias: Array | None
) -> Float[Array, "rows length hidden"]:
    """By cuDNN's flash attention, which never stores the weights."""
    bias = None if bias is None else bias[None].astype(query.dtype)
    attended = jax.nn.dot_product_attention(
        query, key, value, bias, _same_post(inputs), implementation="cudnn"
    )
    return attended.reshape(*inputs.tokens.shape, -1)


def _same_post(inputs: PackedInputs) -> Bool[Array, "rows 1 length length"]:
    return inputs.posts[:, None, :, None] == inputs.posts[:, None, None, :]
