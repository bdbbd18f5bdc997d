"""Which posts a step trains on, as a pure function of the seed and the step."""

import dataclasses

import numpy as np
from jaxtyping import Int

_ROUNDS = 8


@dataclasses.dataclass(frozen=True)
class Order:
    """Every post once an epoch, newly shuffled. An epoch's last batch may be short."""

    available: int
    batch_size: int
    seed: int
    limit: int | None = None  # train on a seeded sample of this many

    @property
    def posts(self) -> int:
        return min(self.available, self.limit or self.available)

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.posts // self.batch_size)

    def batch(self, step: int) -> Int[np.ndarray, "posts"]:
        epoch, number = divmod(step, self.steps_per_epoch)
        places = np.arange(
            number * self.batch_size, min((number + 1) * self.batch_size, self.posts)
        )
        shuffled = permute(places, self.posts, (self.seed, 1 + epoch))
        return permute(shuffled, self.available, (self.seed, 0))


def sample(available: int, size: int | None, seed: int) -> Int[np.ndarray, "posts"]:
    """A seeded sample in stored order; everything if `size` is None."""
    return np.sort(permute(np.arange(min(size or available, available)), available, (seed, 0)))


def permute(
    places: Int[np.ndarray, "posts"], size: int, seed: tuple[int, ...]
) -> Int[np.ndarray, "posts"]:
    """What a shuffle of `range(size)` holds at `places`, without making that shuffle.

    A Feistel network permutes the enclosing power of four; what lands outside goes round again.
    """
    half = max(2, -(-(size - 1).bit_length() // 2))
    keys = np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64)
    values = places.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & ((1 << half) - 1)
        for key in keys:
            mixed = (right ^ key) * 0x9E3779B97F4A7C15
            mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93
            left, right = right, left ^ (mixed >> (64 - half))
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= size]
    return values.astype(np.int64)
