"""Decides whether a device uses cuDNN's fused attention, by trying it against the plain kind."""

import dataclasses
import functools
import logging
import timeit

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from ...flax_models.attention import attend
from ...flax_models.config import EncoderConfig
from ...flax_models.dropout import Dropout
from ...flax_models.inputs import PackedInputs
from .determinism import is_deterministic
from .devices import Devices, best_precision

log = logging.getLogger(__name__)

_ROWS, _LENGTH, _POST = 128, 128, 32
_TOLERANCE = 0.05  # bfloat16 rounds by 0.4%, and a post that saw its neighbour would be far off


def fused_attention_wins(devices: Devices, config: EncoderConfig, dtype: DTypeLike) -> bool:
    """Never in the deterministic mode, where a clock must not choose the arithmetic."""
    device = devices.mesh.devices.flat[0]
    can_fuse = (
        device.platform == "gpu"
        and device in jax.local_devices()  # and not one that a plan compiles for
        and devices.count == 1
        and best_precision(device) == "bfloat16"  # so, not a V100
        and jnp.dtype(dtype) != jnp.float32
        and config.family_name in ("bert", "roberta", "xlm-roberta", "distilbert", "ernie")
        and not is_deterministic()
    )
    heads = config.num_attention_heads
    return can_fuse and wins_trial(heads, config.hidden_size // heads, jnp.dtype(dtype))


@functools.cache
def wins_trial(heads: int, width: int, dtype: jnp.dtype) -> bool:
    posts, positions = jnp.divmod(jnp.tile(jnp.arange(_LENGTH), (_ROWS, 1)), _POST)
    inputs = PackedInputs(posts, posts, positions, posts)
    operands = jax.random.normal(jax.random.key(0), (3, _ROWS, _LENGTH, heads, width), dtype)

    @jax.jit
    def attended(operands: jax.Array, inputs: PackedInputs) -> jax.Array:
        query, key, value = operands
        return attend(query, key, value, inputs, Dropout(), 0).astype(jnp.float32)

    @jax.jit
    def gradient(operands: jax.Array, inputs: PackedInputs) -> jax.Array:
        return jax.grad(lambda it: jnp.square(attended(it, inputs)).sum())(operands)

    def seconds(inputs: PackedInputs) -> float:
        return min(timeit.repeat(lambda: attended(operands, inputs).block_until_ready(), number=5))

    fused = dataclasses.replace(inputs, fused_attention=True)
    try:
        difference = jnp.abs(attended(operands, fused) - attended(operands, inputs)).max()
        # cuDNN can run a kernel whose gradient it lacks, or gets wrong.
        found, expected = (gradient(operands, it).astype(jnp.float32) for it in (fused, inputs))
        drift = jnp.linalg.norm(found - expected) / jnp.linalg.norm(expected)
    except (NotImplementedError, RuntimeError, ValueError) as error:  # by cuDNN's version
        log.debug("no fused attention: %s", error)
        return False
    return bool(difference < _TOLERANCE and drift < _TOLERANCE) and seconds(fused) < seconds(inputs)
