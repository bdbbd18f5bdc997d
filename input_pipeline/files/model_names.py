"""Finds the folder behind a model's name: a run, a Hugging Face folder, or a name on the hub."""

import re
from pathlib import Path

from ...errors import InputError
from .places import local_folder, resolved, typed_path

RUN_MODEL = "model"
ENSEMBLE, MEMBERS = "ensemble.json", "members"
WEIGHTS, PICKLED_WEIGHTS = "model.safetensors", "pytorch_model.bin"
_SMALL_FILES = [
    "config.json",
    "pragmax.json",
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "bpe.codes",
]


def find_model(name: str, *, weights: bool = True) -> Path:
    """Downloads the model if need be; without `weights`, only its config and tokenizer."""
    path = typed_path(name)
    if (path / RUN_MODEL / "config.json").exists():
        return local_folder(path / RUN_MODEL, MEMBERS)
    if (path / "config.json").exists() or (not weights and (path / "tokenizer.json").exists()):
        return local_folder(path, MEMBERS)
    if path.exists():
        raise InputError(
            f"{name} holds no model (no config.json); give the folder of a run that has been "
            "evaluated at least once, a Hugging Face folder, or a name on the hub"
        )
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise InputError(f"no model folder {name}; check the path")
    folder = _download(name, _SMALL_FILES + [WEIGHTS] * weights)
    return (
        _download(name, [PICKLED_WEIGHTS])
        if weights and not (folder / WEIGHTS).exists()
        else folder
    )


def short_name(name: str) -> str:
    """A model's or a file's name without the folders above it, fit to be published."""
    path = typed_path(name)
    return resolved(path).name if path.exists() else name


def _download(name: str, files: list[str]) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a folder here, and the Hugging Face hub did not serve it "
            f"({type(error).__name__}); check the name and the connection"
        ) from error
