"""Tokenises labelled posts for a classifier."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from ..posts import Dataset, Posts
from ..text.tokenizer import Tokenizer
from .examples import Example, LabelledData

log = logging.getLogger(__name__)

_CHUNK = 16_384  # texts; the tokenizer takes some kilobytes for each


@dataclasses.dataclass(frozen=True)
class EncodedData:
    labelled: LabelledData
    posts: Posts  # one for each example
    label_sets: tuple[tuple[int, ...], ...]  # what a post's label number stands for
    max_length: int
    truncated: int

    def dataset(self, train: Sequence[int], dev: Sequence[int], test: Sequence[int]) -> Dataset:
        labelled = self.labelled
        real, train = len(train), labelled.with_augmented(train)
        splits = [self.posts.take(np.asarray(rows, int)) for rows in (train, dev, test)]
        if (weights := labelled.weights) is not None:  # with a mean of 1, as the loss counts posts
            splits[0] = dataclasses.replace(
                splits[0], weights=weights[train] / weights[train].mean()
            )
        return Dataset(
            labelled.name,
            *(splits[0], splits[1], splits[2]),
            labels=labelled.labels,
            max_length=self.max_length,
            longest=int(self.posts.lengths.max(initial=0)),
            fingerprint=labelled.fingerprint,
            paired=labelled.paired,
            label_sets=self.label_sets if labelled.multi_label else (),
            augmented=len(train) - real,
            hidden_cues=labelled.hidden_cues,
            cleaning=labelled.cleaning,
            columns=labelled.columns,
            train_hashes=labelled.true_label_hashes(train),
            dev_hashes=labelled.hashes[list(dev)],
            test_hashes=labelled.hashes[list(test)],
            test_groups=labelled.groups[list(test)],
            whole=self.posts if self.posts.layers_done else None,
        )


def encode(labelled: LabelledData, tokenizer: Tokenizer, max_length: int) -> EncodedData:
    labelled.require_learnable()
    label_sets, numbers = number_label_sets(labelled)
    posts, truncated = encode_texts(labelled.visible, tokenizer, max_length)
    note_cut(truncated, len(posts), max_length)
    posts = dataclasses.replace(posts, labels=numbers, soft_targets=labelled.soft_targets)
    return EncodedData(labelled, posts, label_sets, max_length, truncated)


def number_label_sets(labelled: LabelledData) -> tuple[tuple[tuple[int, ...], ...], np.ndarray]:
    """The sets of labels that occur, and each example's. With one label a row, set n is label n."""
    label_ids = labelled.label_ids(labelled.labels)
    singles = [] if labelled.multi_label else [(n,) for n in range(len(labelled.labels))]
    numbers = {ids: number for number, ids in enumerate(sorted({*label_ids, *singles}))}
    return tuple(numbers), np.array([numbers[ids] for ids in label_ids], np.int32)


def encode_texts(
    examples: Sequence[Example], tokenizer: Tokenizer, length: int
) -> tuple[Posts, int]:
    """And how many were cut to `length`."""
    parts, truncated = [], 0
    for start in range(0, len(examples) or 1, _CHUNK):
        chunk = examples[start : start + _CHUNK]
        pairs = [example.pair for example in chunk if example.pair is not None]
        posts, cut = tokenizer.encode(
            [example.text for example in chunk], length, pairs or None, mark_cues=False
        )
        parts.append(posts)
        truncated += int(cut.sum())
    return Posts.joined(parts), truncated


def note_cut(cut: int, texts: int, length: int) -> None:
    if cut:
        log.warning("%d of %d texts were cut to %d tokens", cut, texts, length)
