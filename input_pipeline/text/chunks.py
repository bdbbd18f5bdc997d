"""Cleans, tokenises and hashes raw posts ahead of the model, in a thread or in processes."""

import collections
import concurrent.futures
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool

from ...errors import InputError
from ..posts import Posts
from .near_copies import Hashes, near_copy_hashes
from .normalize import normalize
from .text_encoder import TextEncoder

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_FOR_WORKERS, _MAX_WORKERS = 50_000, 6  # posts; a worker takes a second to start
_work: Callable[["Chunk"], Any]  # in a worker


class Chunk(NamedTuple):
    texts: Sequence[str]
    pairs: Sequence[str] | None = None


class EncodedChunk(NamedTuple):
    is_filled: Bool[np.ndarray, "texts"]
    posts: list[Posts]  # of the filled texts, by each encoder; none if all are empty
    truncated: list[int]


def encode_chunk(encoders: Sequence[TextEncoder], chunk: Chunk) -> EncodedChunk:
    is_filled = [bool(text.strip()) for text in chunk.texts]
    texts, pairs = (
        column and [text for text, kept in zip(column, is_filled, strict=True) if kept]
        for column in chunk
    )
    encoded = [encoder.encode(texts, pairs) for encoder in encoders] if texts else []
    return EncodedChunk(
        np.array(is_filled, bool), [posts for posts, _ in encoded], [cut for _, cut in encoded]
    )


def hash_chunk(chunk: Chunk) -> Hashes:
    return near_copy_hashes(map(normalize, chunk.texts))


def workers_for(posts: int) -> int:
    """Cleaning holds Python's lock, so only processes let it run beside reading and writing."""
    return min((os.cpu_count() or 1) // 2, _MAX_WORKERS) if posts >= _LEAST_FOR_WORKERS else 0


def mapped_ahead(
    work: Callable[[Chunk], Result], chunks: Iterable[Chunk], workers: int
) -> Iterator[Result]:
    """A worker is sent `work` only once, since it may hold a tokenizer."""
    pool: concurrent.futures.Executor = concurrent.futures.ThreadPoolExecutor(1)
    if workers:
        spawn = multiprocessing.get_context("spawn")
        pool = concurrent.futures.ProcessPoolExecutor(workers, spawn, _begin_worker, (work,))
    task = _work_in_worker if workers else work
    try:
        for future in ahead((pool.submit(task, chunk) for chunk in chunks), workers + 1):
            yield future.result()
    except concurrent.futures.BrokenExecutor as error:
        raise InputError("a worker was killed, perhaps for memory; run again") from error
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Takes `count` items more than it has given."""
    waiting: collections.deque[Item] = collections.deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def _begin_worker(work: Callable[[Chunk], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _work_in_worker(chunk: Chunk) -> Any:
    return _work(chunk)
