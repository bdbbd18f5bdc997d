"""Writes files and folders whole or not at all, and overwrites nothing unasked."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose another place, or remove it first")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` once the block has succeeded."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that becomes `folder` once the block has succeeded."""
    require_unused(folder)
    if not folder.exists():
        with replacing(folder) as scratch:
            scratch.mkdir()
            yield scratch
        return
    # It may be a mount point, or a shell's own folder, so it is filled rather than replaced.
    with tempfile.TemporaryDirectory(".partial", ".", folder) as inside:
        yield Path(inside)
        for entry in sorted(Path(inside).iterdir(), key=lambda entry: entry.suffix == ".json"):
            entry.rename(folder / entry.name)  # manifests last


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
