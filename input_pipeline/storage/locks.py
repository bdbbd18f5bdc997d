"""Keeps a second run out of a folder that is in use. A run that was killed holds nothing."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from ...errors import InputError
from .outputs import LOCK, write_text
from .paths import PathLike

_RENEWAL, _EXPIRY = 30, 120  # seconds


@contextlib.contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with _file_lock(folder) if isinstance(folder, Path) else _lease(folder):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes it only on release
                (folder / LOCK).unlink()


def _file_lock(folder: Path) -> contextlib.AbstractContextManager[object]:
    try:
        return filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{folder} is in use by another run; wait for it, or choose another folder"
        ) from None


@contextlib.contextmanager
def _lease(folder: PathLike) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps writing the time."""
    lease, finished = folder / LOCK, threading.Event()
    if lease.exists() and (left := float(lease.read_text()) + _EXPIRY - time.time()) > 0:
        raise InputError(
            f"{folder} is in use by another run; choose another folder or, "
            f"if that run was killed, try again in {left:.0f} seconds"
        )

    def renew() -> None:
        while not finished.wait(_RENEWAL):
            with contextlib.suppress(Exception):  # the next renewal is still in time
                write_text(lease, str(time.time()))

    write_text(lease, str(time.time()))
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
