"""Flax's layers, set up as BERT sets them up: float32 weights that compute in `dtype`."""

import dataclasses

from flax import nnx
from jax.typing import DTypeLike

from .config import EncoderConfig


@dataclasses.dataclass(frozen=True)
class Layers:
    config: EncoderConfig
    dtype: DTypeLike
    rngs: nnx.Rngs

    def linear(self, inputs: int, outputs: int) -> nnx.Linear:
        normal = nnx.initializers.normal(self.config.initializer_range)
        return nnx.Linear(inputs, outputs, dtype=self.dtype, kernel_init=normal, rngs=self.rngs)

    def embed(self, entries: int) -> nnx.Embed:
        # No `dtype`: it would cast the whole table to read a few of its rows.
        normal = nnx.initializers.normal(self.config.initializer_range)
        return nnx.Embed(entries, self.config.hidden_size, embedding_init=normal, rngs=self.rngs)

    def norm(self) -> nnx.LayerNorm:
        return nnx.LayerNorm(
            self.config.hidden_size,
            epsilon=self.config.layer_norm_eps,
            dtype=self.dtype,
            use_fast_variance=False,
            rngs=self.rngs,
        )
