"""Tokenised posts, stored end to end in flat arrays that may be memory-mapped."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float, Int, UInt8

from .text.near_copies import Hashes, no_hashes
from .text.normalize import CLEANING

NO_LABEL = -1

Rows = Int[np.ndarray, "chosen"]


@dataclasses.dataclass(frozen=True)
class Posts:
    """Post `i` is the `lengths[i]` tokens from `starts[i]` on."""

    tokens: Int[np.ndarray, "tokens"]
    kinds: UInt8[np.ndarray, "tokens"]  # a `Kind`
    cues: UInt8[np.ndarray, "tokens"]  # counts a post's cues from 1; 0 outside a cue
    starts: Int[np.ndarray, "posts"]
    lengths: Int[np.ndarray, "posts"]
    first_lengths: Int[np.ndarray, "posts"]  # tokens in the first text of a pair
    longest_cues: Int[np.ndarray, "posts"]
    labels: Int[np.ndarray, "posts *several"]  # if several, `NO_LABEL` fills the rest
    weights: Float[np.ndarray, "posts"] | None = None
    soft_targets: Float[np.ndarray, "posts labels"] | None = None
    # The output of so many of an encoder's lowest layers, which then need not run again
    states: Float[np.ndarray, "tokens hidden"] | None = None
    layers_done: int = 0

    def __len__(self) -> int:
        return len(self.starts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of parts whose posts lie end to end, as the tokenizer leaves them."""
        fields = {
            name: np.concatenate([vars(part)[name] for part in parts])
            for name in (*TOKEN_FIELDS, *POST_FIELDS)
        }
        lengths = fields["lengths"]
        return cls(
            **fields | {"starts": np.cumsum(lengths, dtype=np.int64) - lengths}, layers_done=0
        )

    def take(self, indices: Rows) -> Self:
        """The chosen posts. Their tokens are shared, not copied."""
        arrays = {name: getattr(self, name) for name in (*POST_FIELDS, "weights", "soft_targets")}
        chosen = {
            name: np.asarray(array[indices]) for name, array in arrays.items() if array is not None
        }
        return dataclasses.replace(self, **chosen)

    def chunks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))


TOKEN_FIELDS = {"tokens": np.int32, "kinds": np.uint8, "cues": np.uint8}
POST_FIELDS = {
    "starts": np.int64,
    "lengths": np.int32,
    "first_lengths": np.int32,
    "longest_cues": np.int32,
    "labels": np.int32,
}


@dataclasses.dataclass(frozen=True)
class Dataset:
    """What one stage of training reads."""

    name: str
    train: Posts
    dev: Posts
    test: Posts
    labels: tuple[str, ...]
    max_length: int  # at which texts were cut
    longest: int  # no post has more tokens
    fingerprint: str  # changes when the data does, whatever its name
    paired: bool = False
    label_sets: tuple[tuple[int, ...], ...] = ()  # a post with several labels names one of these
    augmented: int = 0  # of the training posts, at their end
    cleaning: int = CLEANING
    hidden_cues: tuple[str, ...] = ()
    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # of a user's table
    # Of each post's near-copy key, where that is known
    train_hashes: Hashes = dataclasses.field(default_factory=no_hashes)
    dev_hashes: Hashes = dataclasses.field(default_factory=no_hashes)
    test_hashes: Hashes = dataclasses.field(default_factory=no_hashes)
    test_groups: Hashes = dataclasses.field(default_factory=no_hashes)  # as in `LabelledData`
    whole: Posts | None = None  # of which this is a fold; all its folds then share their shapes

    def take(self, train: Rows, dev: Rows, test: Rows) -> Self:
        """The chosen posts of each split of a corpus."""
        hashes = self.train_hashes[train] if len(self.train_hashes) else self.train_hashes
        return dataclasses.replace(
            self,
            train=self.train.take(train),
            dev=self.dev.take(dev),
            test=self.test.take(test),
            train_hashes=hashes,
        )

    def label_ids(self, posts: Posts) -> list[tuple[int, ...]]:
        """Of labelled posts, as places in `labels`."""
        sets = self.label_sets
        return [sets[label] if sets else (label,) for label in posts.labels.tolist()]

    @property
    def usual_label(self) -> int:
        """The commonest among the real training posts."""
        return int(np.bincount(self.train.labels[: len(self.train) - self.augmented]).argmax())


def ragged_range(
    lengths: Int[np.ndarray, "runs"],
) -> tuple[Int[np.ndarray, "items"], Int[np.ndarray, "items"]]:
    """For runs laid end to end: each item's run, and its position in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]
