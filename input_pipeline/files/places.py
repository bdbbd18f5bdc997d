"""Paths as users type them, and where pragmax keeps what it can always make again."""

import os
from pathlib import Path


def typed_path(text: str) -> Path:
    """A shell leaves the `~` in `--config.data.path=~/corpus`, and in a quoted glob."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (`Path`'s raises on `~$draft.csv`)


def cache_folder(subject: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PRAGMAX_CACHE") or home / "pragmax") / subject
