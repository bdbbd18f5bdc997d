"""Finds the folder behind a model's name: a run, a Hugging Face folder, or a name on the hub."""

import contextlib
import re
from pathlib import Path

from ...errors import InputError
from .places import local_folder, resolved, typed_path

RUN_MODEL = "model"
ENSEMBLE, MEMBERS = "ensemble.json", "members"
WEIGHTS, PICKLED_WEIGHTS = "model.safetensors", "pytorch_model.bin"
_SMALL_FILES = (
    *("pragmax.json", "tokenizer.json", "tokenizer_config.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "bpe.codes"),
)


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
    return _download(name, weights)


def short_name(name: str) -> str:
    """A model's or a file's name without the folders above it, fit to be published."""
    path = typed_path(name)
    return resolved(path).name if path.exists() else name


def _download(name: str, weights: bool) -> Path:
    """File by file, since a mirror of the hub may not list what a model holds."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    def fetched(file: str) -> bool:
        # The cache also remembers what is absent, so that is not asked for again.
        if try_to_load_from_cache(name, file, revision=folder.name) is None:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(name, file, revision=folder.name)
        return (folder / file).exists()

    try:
        folder = Path(hf_hub_download(name, "config.json")).parent  # named for its commit
        for file in _SMALL_FILES:
            fetched(file)
        whole = not weights or fetched(WEIGHTS) or fetched(PICKLED_WEIGHTS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a folder here, and the Hugging Face hub did not serve it "
            f"({type(error).__name__}); check the name and the connection"
        ) from error
    if not whole:
        raise InputError(
            f"{name} came from the hub with no weights in {WEIGHTS} or {PICKLED_WEIGHTS}; "
            "check the connection, or choose another model"
        )
    return folder
