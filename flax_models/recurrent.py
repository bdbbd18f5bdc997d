"""LSTMs over packed rows, and ways to pool a post's states."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from .encoder import Rows
from .layers import Layers


class Lstm(nnx.Module):
    """Its gates lie as PyTorch's do. Its memory is wiped wherever a post begins."""

    def __init__(self, make: Layers, inputs: int, width: int) -> None:
        self.input = make.linear(inputs, 4 * width)
        self.state = make.param(4 * width, width)

    def __call__(
        self,
        x: Float[Array, "rows length inputs"],
        begins: Bool[Array, "rows length"],
        *,
        reverse: bool = False,
    ) -> Float[Array, "rows length width"]:
        weight = self.state[...].astype(x.dtype)

        def step(carried: tuple[Array, ...], now: tuple[Array, Array]) -> tuple[tuple, Array]:
            from_input, wiped = now
            state, cell = (jnp.where(wiped[:, None], 0, it) for it in carried)
            write, keep, new, show = jnp.split(from_input + jnp.inner(state, weight), 4, axis=-1)
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
            state = jax.nn.sigmoid(show) * jnp.tanh(cell)
            return (state, cell), state

        blank = jnp.zeros((len(x), weight.shape[1]), x.dtype)
        in_time = self.input(x).swapaxes(0, 1), begins.T
        return jax.lax.scan(step, (blank, blank), in_time, reverse=reverse)[1].swapaxes(0, 1)


class BiLstm(nnx.Module):
    def __init__(self, make: Layers, inputs: int, outputs: int) -> None:
        self.forward, self.backward = (Lstm(make, inputs, outputs // 2) for _ in range(2))

    def __call__(
        self, x: Float[Array, "rows length inputs"], rows: Rows
    ) -> Float[Array, "rows length outputs"]:
        both = self.forward(x, rows.positions == 0), self.backward(x, rows.ends, reverse=True)
        return jnp.concatenate(both, axis=-1)


def sum_within(
    values: Float[Array, "rows length *shape"], firsts: Int[Array, "rows length"]
) -> Float[Array, "tokens *shape"]:
    """Sums spans of tokens, such as posts. A sum goes to the span's first token."""
    flat = values.reshape(firsts.size, *values.shape[2:])
    return jax.ops.segment_sum(flat, firsts.ravel(), firsts.size)


def softmax_within(
    scores: Float[Array, "rows length *shape"], firsts: Int[Array, "rows length"]
) -> Float[Array, "rows length *shape"]:
    flat = jax.lax.stop_gradient(scores).reshape(firsts.size, *scores.shape[2:])
    raised = jnp.exp(scores - jax.ops.segment_max(flat, firsts.ravel(), firsts.size)[firsts])
    return raised / sum_within(raised, firsts)[firsts]


def mean_within(
    values: Float[Array, "rows length width"], firsts: Int[Array, "rows length"]
) -> Float[Array, "tokens width"]:
    sizes = sum_within(jnp.ones_like(values[..., :1]), firsts)
    return sum_within(values, firsts) / sizes.clip(1)
