"""Teach a language model social meaning from the hashtags and emoji that people already write."""

from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .tools.api import (
        Classifier,
        Model,
        Tokens,
        agree,
        annotate,
        estimate,
        evaluate,
        export,
        finetune,
        load,
        mask,
        sample,
        tokenize,
    )

__all__ = [
    "Classifier",
    "InputError",
    "Model",
    "Tokens",
    "__version__",
    "agree",
    "annotate",
    "estimate",
    "evaluate",
    "export",
    "finetune",
    "load",
    "mask",
    "sample",
    "tokenize",
]
__version__ = "0.3.0"


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """JAX takes seconds to import, so it waits until a name needs it."""
    if name not in __all__:
        raise AttributeError(f"module 'pragmax' has no attribute {name!r}")
    from .tools import api

    return getattr(api, name)
