"""From a classifier's logits to its probabilities and its labels."""

import dataclasses

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from .metrics import Answer


@dataclasses.dataclass(frozen=True)
class Decision:
    multi_label: bool
    temperature: float = 1.0
    thresholds: tuple[float, ...] = ()  # for each of several labels, or the second of two

    def probabilities(
        self, logits: Float[np.ndarray, "posts labels"]
    ) -> Float[np.ndarray, "posts labels"]:
        scaled = logits / self.temperature
        return (
            scipy.special.expit(scaled) if self.multi_label else scipy.special.softmax(scaled, -1)
        )

    def chosen(
        self, probabilities: Float[np.ndarray, "posts labels"]
    ) -> Bool[np.ndarray, "posts labels"]:
        if self.multi_label:
            return probabilities >= np.array(self.thresholds or 0.5)
        best = probabilities.argmax(axis=-1)
        if self.thresholds:
            best = probabilities[:, 1] >= self.thresholds[0]
        return best[:, None] == np.arange(probabilities.shape[1])

    def answers(self, probabilities: Float[np.ndarray, "posts labels"]) -> list[Answer]:
        return [tuple(np.flatnonzero(row).tolist()) for row in self.chosen(probabilities)]


def for_second(threshold: float, *, second_is_rarer: bool) -> float:
    """Users give the threshold of the rarer of two labels, and a model keeps the second's."""
    return threshold if second_is_rarer else round(1 - threshold, 9)
