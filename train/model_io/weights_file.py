"""A model's weights as safetensors. PyTorch's older format is converted once."""

import contextlib
import hashlib
import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ...errors import InputError
from ...input_pipeline.storage.model_files import PICKLED_WEIGHTS, WEIGHTS
from ...input_pipeline.storage.outputs import replacing
from ...input_pipeline.storage.paths import cache_folder

_SAFE_TORCH = "2.6"  # before it, `weights_only` can be got round (CVE-2025-32434)


def find_weights(folder: Path) -> Path:
    if (folder / WEIGHTS).exists():
        return folder / WEIGHTS
    if not (folder / PICKLED_WEIGHTS).exists():
        raise InputError(f"it has no {WEIGHTS}; load it in transformers and save_pretrained() it")
    with (folder / PICKLED_WEIGHTS).open("rb") as file:
        converted = cache_folder("weights") / hashlib.file_digest(file, "sha256").hexdigest()
    if not converted.exists():
        _convert(folder / PICKLED_WEIGHTS, converted)
    return converted


@contextlib.contextmanager
def open_weights(file: Path) -> Iterator[Any]:
    """It reads an array at a time, and maps nothing, so the weights are in memory only once."""
    try:
        with safetensors.safe_open(file, "numpy", backend="pread") as opened:
            yield opened
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise InputError(
            f"its {file.name} is damaged ({error}); download or copy it again"
        ) from error


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    with open_weights(file) as opened:
        names = opened.keys()
        return {name: np.asarray(opened.get_tensor(name), np.float32) for name in names}


def write_weights(file: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    """The same bytes every time, as runs know their weights by a hash of the file."""
    file.touch()
    usual_mode = file.stat().st_mode  # safetensors would let only its owner read it
    try:
        safetensors.numpy.save_file(arrays, file, metadata)
    except safetensors.SafetensorError as error:  # as it reports a full disk
        raise OSError(f"cannot write {WEIGHTS}: {error}") from error
    file.chmod(usual_mode)
    with file.open("r+b") as opened:  # safetensors lists the metadata in a random order
        size = int.from_bytes(opened.read(8), "little")
        header = json.loads(opened.read(size)) | {"__metadata__": metadata}
        opened.seek(8)
        opened.write(json.dumps(header, separators=(",", ":")).encode().ljust(size))


def _convert(pickled: Path, converted: Path) -> None:
    if not importlib.util.find_spec("torch"):
        raise InputError(f"only PyTorch reads its {PICKLED_WEIGHTS}; run `pip install torch`")
    import torch.torch_version

    if torch.torch_version.TorchVersion(torch.__version__) < _SAFE_TORCH:
        raise InputError(
            f"PyTorch {torch.__version__} would run any code in its {PICKLED_WEIGHTS}; "
            f"install {_SAFE_TORCH} or later"
        )
    try:
        tensors = torch.load(pickled, "cpu", weights_only=True)  # runs none of the file's code
        arrays = {
            name: tensor.detach().float().contiguous().numpy() for name, tensor in tensors.items()
        }
    except Exception as error:  # unpickling raises many kinds
        raise InputError(
            f"its {PICKLED_WEIGHTS} is damaged, or holds more than weights "
            f"({type(error).__name__}); download it again"
        ) from error
    with replacing(converted) as scratch:
        safetensors.numpy.save_file(arrays, scratch)
