"""The JSON files through which corpora, runs and models describe themselves."""

import dataclasses
import hashlib
import json
from typing import Any, TypeVar

from ...errors import InputError
from .outputs import write_json
from .paths import PathLike

Record = TypeVar("Record")


def read_json(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is missing or damaged ({error}); restore it") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged (it holds no JSON object); restore it")
    return content


def write_manifest(path: PathLike, version: int, record: Any) -> None:
    write_json(path, {"format_version": version, **dataclasses.asdict(record)})


def read_manifest(path: PathLike, version: int, kind: type[Record]) -> Record:
    """The dataclass that `write_manifest` wrote, unless a later release did."""
    stored = read_json(path)
    found = stored.get("format_version")
    if isinstance(found, int) and found > version:
        raise InputError(f"{path} has format {found}, and this reads {version}; upgrade pragmax")
    fields = dataclasses.fields(kind)  # pyright: ignore[reportArgumentType]
    needed = [
        field.name
        for field in fields
        if field.default is field.default_factory is dataclasses.MISSING
    ]
    names = [field.name for field in fields if field.name in stored or field.name in needed]
    if missing := [name for name in ("format_version", *names) if name not in stored]:
        raise InputError(f"{path} is damaged (it has no {missing[0]!r}); restore it")
    return kind(**{name: stored[name] for name in names})


def fingerprint_of(content: Any) -> str:
    """Of anything that JSON can hold. These are stored, so the recipe must not change."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
