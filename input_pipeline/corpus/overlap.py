"""Counts the posts of a test set that a corpus holds too."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..storage.paths import PathLike
from . import store
from .sets import split_hash


def count_overlap(corpus: PathLike, texts: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """For each list of cleaned texts. A near copy counts as the post itself."""
    near_copies = store.Manifest.read(corpus).near_copies
    hashes = {
        name: np.array([split_hash(text, near_copies=near_copies) for text in posts], np.int64)
        for name, posts in texts.items()
    }
    wanted, found = {int(hash_) for each in hashes.values() for hash_ in each}, set[int]()
    for block in store.read_blocks(corpus):
        found |= wanted.intersection(block["hashes"].tolist())
    return {name: sum(int(hash_) in found for hash_ in each) for name, each in hashes.items()}
