"""How long to train on a table of a given size, and how long that takes on this machine."""

import functools
import math
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...flax_models.config import EncoderConfig
from ...flax_models.product import product
from ..flops import TRAINING_PASSES, flops_per_post
from ..hardware.devices import Devices

START_SECONDS = 25  # to load, compile and save, once a run
_FEWEST_STEPS = 120
_EPOCHS = (3, 20)
_LARGE = 5000  # rows
_SHARE_OF_MATMUL = 0.55
_SHORTEST_STEP = 0.015  # seconds, however fast the device multiplies


class Schedule(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float


def schedule_for(rows: int, batch_size: int | None = None, *, new: bool = False) -> Schedule:
    """A few hundred rows need many passes and a high rate, or the model stays near chance.

    A `new` network has everything to learn.
    """
    batch_size = batch_size or (16 if rows < _LARGE else 32)
    epochs = int(np.clip(round(_FEWEST_STEPS / math.ceil(rows / batch_size)), *_EPOCHS))
    if new:
        return Schedule(2 * epochs, batch_size, 1e-3)
    return Schedule(epochs, batch_size, 5e-5 if rows < _LARGE else 3e-5)


def seconds_a_post(
    config: EncoderConfig, lengths: np.ndarray, labels: int, precision: str, batch_size: int | None
) -> float:
    """An estimate, for training in batches or, without `batch_size`, for predicting."""
    flops = flops_per_post(config, lengths, labels) * (TRAINING_PASSES if batch_size else 1)
    computing = flops / flops_a_second(precision)
    return max(computing, _SHORTEST_STEP / batch_size if batch_size else 0)


@functools.cache
def flops_a_second(precision: str) -> float:
    """What a model can expect of this machine."""
    devices = Devices.of()
    x = jnp.ones((devices.micro_batch_tokens // 2, 768), devices.dtype(precision))
    weight, multiply, seconds = jnp.ones((3072, 768)), jax.jit(product), []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready(multiply(x, weight))
        seconds.append(time.perf_counter() - start)
    return _SHARE_OF_MATMUL * 2 * len(x) * weight.size / float(np.median(seconds))
