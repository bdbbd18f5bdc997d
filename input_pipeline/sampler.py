"""Which posts a step trains on, as a pure function of the seed and the step."""

import functools
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from .posts import Dataset

_ROUNDS = 8
_POOL = 4096  # posts that are dealt into batches together


class Negatives:
    """The posts with the commonest answer, of which an epoch takes `ratio` for each other post."""

    def __init__(self, is_negative: Bool[np.ndarray, "posts"], ratio: float) -> None:
        self._negatives, self._positives = np.flatnonzero(is_negative), np.flatnonzero(~is_negative)
        self.per_epoch = min(len(self._negatives), max(1, round(ratio * len(self._positives))))
        self.posts = len(self._positives) + self.per_epoch

    @classmethod
    def of(cls, dataset: Dataset, ratio: float) -> Self:
        return cls(dataset.train.labels == dataset.usual_label, ratio)

    def of_epoch(self, epoch: int, seed: int) -> Int[np.ndarray, "posts"]:
        """Each epoch goes on through one shuffle, so no negative recurs until all were seen."""
        turns = (epoch * self.per_epoch + np.arange(self.per_epoch)) % len(self._negatives)
        drawn = self._negatives[permute(turns, len(self._negatives), (seed, 0))]
        return np.concatenate([self._positives, drawn])


class Sampler:
    """Every post once an epoch, newly shuffled. An epoch's last batch may be short.

    A batch is a sample stratified by length: it takes one post at random from each band of
    lengths in its pool. Batches then have nearly equal numbers of tokens, and fill one shape.
    """

    def __init__(
        self,
        lengths: Int[np.ndarray, "available"],
        batch_size: int,
        seed: int,
        limit: int | None = None,  # train on a seeded sample of this many
        negatives: Negatives | None = None,
    ) -> None:
        self._lengths, self._seed, self.batch_size = lengths, seed, batch_size
        self._negatives, self._available = negatives, negatives.posts if negatives else len(lengths)
        self.posts = min(self._available, limit or self._available)
        self.steps_per_epoch = -(-self.posts // batch_size)
        self._pool = functools.lru_cache(maxsize=1)(self._make_batches)

    def batch(self, step: int) -> Int[np.ndarray, "posts"]:
        epoch, number = divmod(step, self.steps_per_epoch)
        pool, batch = divmod(number, max(1, _POOL // self.batch_size))
        return self._pool(epoch, pool)[batch]

    def _make_batches(self, epoch: int, pool: int) -> list[Int[np.ndarray, "posts"]]:
        size = max(1, _POOL // self.batch_size) * self.batch_size
        places = np.arange(pool * size, min((pool + 1) * size, self.posts))
        shuffled = permute(places, self.posts, (self._seed, 1 + epoch))
        posts = permute(shuffled, self._available, (self._seed, 0))
        if self._negatives:
            posts = self._negatives.of_epoch(epoch, self._seed)[posts]
        batched, left_over = np.split(posts, [len(posts) - len(posts) % self.batch_size])
        bands = np.argsort(self._lengths[batched], kind="stable").reshape(self.batch_size, -1)
        return [*batched[np.sort(bands).T], left_over]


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
