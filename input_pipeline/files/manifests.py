"""Reads the JSON files through which corpora, runs and models describe themselves."""

import json
from pathlib import Path
from typing import Any

from ...errors import InputError


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is missing or damaged ({error}); restore it") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged (it holds no JSON object); restore it")
    return content


def read_manifest(path: Path, version: int, *required: str) -> dict[str, Any]:
    """One of our own files, unless a later release than this one wrote it."""
    manifest = read_json(path)
    found = manifest.get("format_version")
    if isinstance(found, int) and found > version:
        raise InputError(
            f"{path} has format {found}, and this is format {version}; upgrade pragmax"
        )
    if missing := [key for key in ("format_version", *required) if key not in manifest]:
        raise InputError(f"{path} is damaged (it has no {missing[0]!r}); restore it")
    return manifest
