"""The names of `pragmax` itself."""

from .classifiers import Model, finetune, load
from .estimator import Classifier
from .masking import Tokens, mask, tokenize
from .study import agree, annotate, estimate, evaluate, export, sample

__all__ = [
    "Classifier",
    "Model",
    "Tokens",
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
