"""Keeps a frozen encoder's vectors between commands, so that a new round encodes only new rows."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float

from ... import __version__
from ...input_pipeline.posts import Posts
from ...input_pipeline.storage.manifests import fingerprint_of
from ...input_pipeline.storage.paths import cache_folder
from ..hardware.determinism import is_deterministic
from ..hardware.devices import Devices
from ..model_io.pretrained import PretrainedModel

MAX_VECTORS = 100_000  # some 400 MB; the oldest make way

Vectors = Float[np.ndarray, "posts hidden"]


class VectorCache:
    """A vector is kept under a hash of the post's tokens, and of all else that it depends on."""

    def __init__(self, model: PretrainedModel, precision: str) -> None:
        self._model, self._precision = model, precision

    def vectors(self, posts: Posts, encode: Callable[[Posts], Vectors]) -> Vectors:
        """Not in the deterministic mode, as a vector's rounding depends on the posts beside it."""
        if is_deterministic() or len(posts) > MAX_VECTORS:
            return encode(posts)
        keys, found = self._keys(posts), {}
        with _spared_faults(), _opened() as database:
            for key in keys:
                for (stored,) in database.execute(
                    "SELECT vector FROM vectors WHERE key = ?", [key]
                ):
                    found[key] = np.frombuffer(stored, np.float32)
        if new := {key: place for place, key in enumerate(keys) if key not in found}:
            found |= zip(new, encode(posts.take(np.array([*new.values()]))), strict=True)
            with _spared_faults(), _opened() as database:
                rows = ((key, found[key].tobytes()) for key in new)
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                oldest = "SELECT MAX(rowid) - ? FROM vectors"
                database.execute(f"DELETE FROM vectors WHERE rowid <= ({oldest})", [MAX_VECTORS])
        return np.array([found[key] for key in keys])

    @functools.cached_property
    def _encoder(self) -> bytes:
        model, devices = self._model, Devices.of()
        arithmetic = devices.kind, str(devices.dtype(self._precision)), __version__
        described = repr((model.config, model.pooling, model.tokenizer.fingerprint, arithmetic))
        return fingerprint_of((model.fingerprint(), described)).encode()

    def _keys(self, posts: Posts) -> list[bytes]:
        spans = zip(posts.starts, posts.lengths, posts.first_lengths, strict=True)
        tokens = (np.append(posts.tokens[at : at + length], first) for at, length, first in spans)
        return [hashlib.sha256(self._encoder + each.tobytes()).digest()[:16] for each in tokens]


def _spared_faults() -> contextlib.suppress:
    """A cache that is damaged, full or read-only costs only time."""
    return contextlib.suppress(sqlite3.Error, OSError)


@contextlib.contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    (folder := cache_folder("vectors")).mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "v1.sqlite")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
        yield database
