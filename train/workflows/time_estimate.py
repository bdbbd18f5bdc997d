"""Estimates how long training and prediction take on this machine."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

from ...flax_models.config import EncoderConfig
from ...flax_models.matmul import matmul
from ..flops import flops_per_post, training_passes
from ..hardware.devices import Devices

START_SECONDS = 25  # to load, compile and save, once a run
_SHARE_OF_MATMUL = 0.55
_SHORTEST_STEP = 0.015  # seconds, however fast the device multiplies


def seconds_per_post(
    config: EncoderConfig,
    lengths: np.ndarray,
    labels: int,
    precision: str,
    batch_size: int | None,
    tuned_layers: int | None = None,
) -> float:
    """An estimate, for training in batches or, without `batch_size`, for predicting."""
    passes = training_passes(config, tuned_layers) if batch_size else 1
    flops = flops_per_post(config, lengths, labels) * passes
    computing = flops / flops_per_second(precision)
    return max(computing, _SHORTEST_STEP / batch_size if batch_size else 0)


@functools.cache
def flops_per_second(precision: str) -> float:
    """What a model can expect of this machine."""
    devices = Devices.of()
    x = jnp.ones((devices.micro_batch_tokens // 2, 768), devices.dtype(precision))
    weight, multiply, seconds = jnp.ones((3072, 768)), jax.jit(matmul), []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready(multiply(x, weight))
        seconds.append(time.perf_counter() - start)
    return _SHARE_OF_MATMUL * 2 * len(x) * weight.size / float(np.median(seconds))
