"""Opens a prepared corpus for training, through a local memory-mapped copy of it."""

import contextlib
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, unknown_name
from ..files.outputs import replacing
from ..files.places import cache_folder
from ..posts import POST_FIELDS, TOKEN_FIELDS, Dataset, Posts
from ..text.tokenizer import Tokenizer
from . import store
from .sets import SPLITS, Set, members

_INDEX = np.dtype(list(POST_FIELDS.items()))


def check_corpus(folder: Path, name: str, tokenizer: Tokenizer) -> store.Manifest:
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


def open_corpus(folder: Path, name: str, tokenizer: Tokenizer) -> Dataset:
    manifest = check_corpus(folder, name, tokenizer)
    cache = cache_folder(f"corpora-{store.FORMAT_VERSION}") / manifest.fingerprint
    if not cache.exists():
        _build(folder, cache)
    tokens = {field: _map(cache / field, dtype) for field, dtype in TOKEN_FIELDS.items()}
    indices = (_map(cache / f"{name}.{split}", _INDEX) for split in SPLITS)
    train, dev, test = (
        Posts(**tokens, **{field: index[field] for field in POST_FIELDS}) for index in indices
    )
    labels = tuple(manifest.labels.get(name, ()))
    length = manifest.max_length
    return Dataset(name, train, dev, test, labels, length, length, manifest.fingerprint)


def _map(path: Path, dtype: Any) -> np.ndarray:
    return np.memmap(path, dtype, mode="r") if path.stat().st_size else np.empty(0, dtype)


def _build(folder: Path, cache: Path) -> None:
    try:
        with replacing(cache) as scratch:
            scratch.mkdir()
            _unpack(folder, scratch)
    except OSError:
        if not cache.exists():  # else another run built it meanwhile
            raise


def _unpack(folder: Path, cache: Path) -> None:
    """Tokens go end to end into one file a field; each split of each set lists its own posts."""
    with contextlib.ExitStack() as stack:
        token_files = {
            field: stack.enter_context((cache / field).open("wb")) for field in TOKEN_FIELDS
        }
        index_files = {
            (which, split): stack.enter_context((cache / f"{which.name}.{split}").open("wb"))
            for which, split in itertools.product(Set, SPLITS)
        }
        written = 0
        for block in store.read_blocks(folder):
            lengths = block["lengths"]
            fields = {
                **block,
                "starts": written + np.cumsum(lengths, dtype=np.int64) - lengths,
                "first_lengths": lengths,
            }
            index = np.rec.fromarrays([fields[name] for name in POST_FIELDS], dtype=_INDEX)
            for field, file in token_files.items():
                file.write(block[field].tobytes())
            for (which, split), file in index_files.items():
                file.write(index[members(block["sets"], block["hashes"], which, split)].tobytes())
            written += len(block["tokens"])
