"""Self-attention on packed rows, where a token sees only its own post."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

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
    # Plain einsums: `jax.nn.dot_product_attention` has no dropout, nor float16 on a CPU.
    def attended(query: Array, key: Array, value: Array, bias: Array | None) -> Array:
        scores = jnp.einsum("rqhd,rkhd->rhqk", query * query.shape[-1] ** -0.5, key)
        weights = attention_weights(
            scores if bias is None else scores + bias.astype(scores.dtype), inputs
        )
        weights = dropout.attention(weights, rate, inputs.positions)
        return jnp.einsum("rhqk,rkhd->rqhd", weights, value).reshape(*inputs.tokens.shape, -1)

    is_long = inputs.tokens.shape[1] > _LONG_ROW
    return (jax.checkpoint(attended) if is_long else attended)(query, key, value, bias)


def attention_weights(
    scores: Float[Array, "rows heads length length"], inputs: PackedInputs
) -> Float[Array, "rows heads length length"]:
    """Padding attends to padding, so no query is left without a key."""
    same_post = inputs.posts[:, None, :, None] == inputs.posts[:, None, None, :]
    within = jnp.where(same_post, scores.astype(jnp.float32), -jnp.inf)
    return jax.nn.softmax(within).astype(scores.dtype)
