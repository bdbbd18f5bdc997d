"""Opens a set of a prepared corpus for training, through a local memory-mapped copy of it."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from tqdm import tqdm

from ...errors import InputError, unknown_name
from ..posts import POST_FIELDS, TOKEN_FIELDS, Dataset, Posts
from ..storage.outputs import LOCK, remove_partial, replacing
from ..storage.paths import PathLike, cache_folder
from ..text.tokenizer import Tokenizer
from . import store
from .sets import MAX_CLOSING, SPLITS, Set, members

_HASHES = "hashes"  # of the training posts


def check_corpus(folder: PathLike, name: str, tokenizer: Tokenizer) -> store.Manifest:
    """Refuses a set that is unknown, empty, or cut up by another tokenizer."""
    manifest = store.Manifest.read(folder)
    if name not in manifest.sizes:
        raise unknown_name("corpus", name, manifest.sizes)
    if reason := manifest.why_empty(name):
        raise InputError(f"{name} in {folder} is empty: {reason}")
    if manifest.tokenizer_fingerprint != tokenizer.fingerprint:
        raise InputError(
            f"{folder} was prepared with the tokenizer of {manifest.tokenizer}, and the model "
            "has another; prepare it again with --tokenizer set to the model"
        )
    return manifest


def open_corpus(folder: PathLike, name: str, tokenizer: Tokenizer) -> Dataset:
    manifest = check_corpus(folder, name, tokenizer)
    cache = _cache_of(manifest) / name
    cache.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(cache.parent / LOCK):  # the processes of a host share one copy
        if not cache.exists():
            remove_partial(cache.parent)
            with replacing(cache) as scratch:
                scratch.mkdir()
                _unpack(folder, manifest, Set[name], scratch)
    tokens = {field: _map(cache / field, dtype) for field, dtype in TOKEN_FIELDS.items()}
    indices = (_map(cache / split, _index_of(Set[name])) for split in SPLITS)
    train, dev, test = (
        Posts(**tokens, **{field: index[field] for field in POST_FIELDS}, layers_done=0)
        for index in indices
    )
    labels = tuple(manifest.labels_of(name))
    length = manifest.max_length
    dataset = Dataset(name, train, dev, test, labels, length, length, manifest.fingerprint)
    if not manifest.near_copies:
        return dataset
    return dataclasses.replace(dataset, train_hashes=_map(cache / _HASHES, np.int64))


def _cache_of(manifest: store.Manifest) -> Path:
    return cache_folder(f"sets-{store.FORMAT_VERSION}") / manifest.fingerprint


def _index_of(which: Set) -> np.dtype:
    several = {"labels": (np.int32, MAX_CLOSING)} if which is Set.closing_pred else {}
    return np.dtype([(name, np.dtype(kind)) for name, kind in (POST_FIELDS | several).items()])


def _map(path: Path, dtype: Any) -> np.ndarray:
    return np.memmap(path, dtype, mode="r") if path.stat().st_size else np.empty(0, dtype)


def _unpack(folder: PathLike, manifest: store.Manifest, which: Set, cache: Path) -> None:
    """The set's tokens go end to end into one file a field, and each split lists its own posts."""
    with contextlib.ExitStack() as stack:
        names = (*TOKEN_FIELDS, *SPLITS, _HASHES)
        files = {name: stack.enter_context((cache / name).open("wb")) for name in names}
        written = 0
        first_label = len(manifest.labels["hashtag_pred"]) if which is Set.emoji_pred else 0
        for block in tqdm(store.read_blocks(folder), "unpacking", disable=None, leave=False):
            in_set = block["sets"] & int(which) != 0
            lengths = block["lengths"] * in_set
            starts = written + np.cumsum(lengths, dtype=np.int64) - lengths
            labels = block["labels"].reshape(-1, MAX_CLOSING)
            labels = labels if which is Set.closing_pred else labels[:, 0] - first_label
            fields = {**block, "starts": starts, "first_lengths": lengths, "labels": labels}
            index = np.rec.fromarrays(
                [fields[field] for field in POST_FIELDS], dtype=_index_of(which)
            )
            tokens_in_set = np.repeat(in_set, block["lengths"])
            for field in TOKEN_FIELDS:
                files[field].write(block[field][tokens_in_set].tobytes())
            for split in SPLITS:
                chosen = members(block["sets"], block["hashes"], which, split)
                files[split].write(index[chosen].tobytes())
                if split == "train":
                    files[_HASHES].write(block["hashes"][chosen].tobytes())
            written += int(lengths.sum())
