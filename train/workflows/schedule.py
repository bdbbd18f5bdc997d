"""How long to train on a table of a given size, and at what learning rate."""

import math
from typing import NamedTuple

import numpy as np

_MIN_STEPS = 120
_EPOCHS = (3, 20)
_LARGE = 5000  # rows


class Schedule(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float


def schedule_for(rows: int, batch_size: int | None = None, *, new: bool = False) -> Schedule:
    """A few hundred rows need many passes and a high rate, or the model stays near chance.

    A `new` network has everything to learn.
    """
    batch_size = batch_size or (16 if rows < _LARGE else 32)
    epochs = int(np.clip(round(_MIN_STEPS / math.ceil(rows / batch_size)), *_EPOCHS))
    if new:
        return Schedule(2 * epochs, batch_size, 1e-3)
    return Schedule(epochs, batch_size, 5e-5 if rows < _LARGE else 3e-5)
