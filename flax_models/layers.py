"""Basic layers, set up as BERT sets them up: float32 weights that compute in `dtype`."""

import dataclasses
from typing import Generic, TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from .config import EncoderConfig
from .matmul import matmul

Config = TypeVar("Config", bound=EncoderConfig, covariant=True)


class Linear(nnx.Module):
    """Its weight lies as PyTorch's does, so neither loading it nor its gradient transposes it."""

    def __init__(self, weight: Float[Array, "outputs inputs"], *, bias: bool = True) -> None:
        self.weight = nnx.Param(weight)
        self.bias = nnx.Param(jnp.zeros(len(weight))) if bias else None

    def __call__(self, x: Float[Array, "*tokens inputs"]) -> Float[Array, "*tokens outputs"]:
        flat = x.reshape(-1, x.shape[-1])  # or XLA transposes both operands of the gradient
        y = matmul(flat, self.weight[...])
        if self.bias is not None:
            y += self.bias[...].astype(x.dtype)
        return y.reshape(*x.shape[:-1], -1)

    def assign(self, weight: Float[np.ndarray, "outputs inputs"], bias: np.ndarray | float) -> None:
        self.weight.set_value(jnp.asarray(np.asarray(weight, np.float32)))
        if self.bias is not None:
            self.bias.set_value(jnp.asarray(np.full(len(weight), bias, np.float32)))


@dataclasses.dataclass(frozen=True)
class LayerFactory(Generic[Config]):
    config: Config
    dtype: DTypeLike
    rngs: nnx.Rngs

    def linear(self, inputs: int, outputs: int, *, bias: bool = True) -> Linear:
        return Linear(
            self.config.initializer_range * self.rngs.normal((outputs, inputs)), bias=bias
        )

    def param(self, *shape: int) -> nnx.Param:
        return nnx.Param(self.config.initializer_range * self.rngs.normal(shape))

    def embed(self, entries: int, width: int | None = None) -> nnx.Embed:
        # No `dtype`: it would cast the whole table to read a few of its rows.
        normal = nnx.initializers.normal(self.config.initializer_range)
        width = width or self.config.hidden_size
        return nnx.Embed(entries, width, embedding_init=normal, rngs=self.rngs)

    def norm(self, *, bias: bool = True) -> nnx.LayerNorm:
        return nnx.LayerNorm(
            self.config.hidden_size,
            epsilon=self.config.layer_norm_eps,
            dtype=self.dtype,
            use_bias=bias,
            use_fast_variance=False,
            rngs=self.rngs,
        )
