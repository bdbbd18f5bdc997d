"""What a learner does, and what it gives back."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from ...input_pipeline.storage.paths import PathLike

RowIds = Sequence[int]


class LearningCurve(NamedTuple):
    """Macro-F1 on rows held out of training, as training goes on."""

    unit: str
    points: list[tuple[float, float]]


class FitResult(NamedTuple):
    logits: Float[np.ndarray, "rows labels"]
    curve: LearningCurve


class Learner(Protocol):
    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        """Only a `final` model is kept in `folder`, and only there may `dev` choose the epoch."""
        ...
