"""The names of `pragmax` itself."""

from .classifiers import Model, finetune, load
from .masking import Tokens, mask, tokenize

__all__ = ["Model", "Tokens", "finetune", "load", "mask", "tokenize"]
