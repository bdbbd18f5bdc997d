"""Where pragmax keeps what it can always make again."""

import os
from pathlib import Path


def cache_folder(subject: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PRAGMAX_CACHE") or home / "pragmax") / subject
