"""From a classifier's logits to its probabilities and its labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

LabelIds = tuple[int, ...]
"""The labels of one row."""


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`thresholds` has one for each of several labels, or one for the second of two classes.

    With more classes it has one for each, and the highest ratio of probability to it wins.
    """

    multi_label: bool
    temperature: float = 1.0
    thresholds: tuple[float, ...] = ()
    biases: tuple[float, ...] = ()  # added to the logits, after the temperature

    def probabilities(
        self, logits: Float[np.ndarray, "posts labels"]
    ) -> Float[np.ndarray, "posts labels"]:
        scaled = logits / self.temperature + (np.array(self.biases) if self.biases else 0)
        # By hand, since SciPy takes a tenth of `predict`'s start to import.
        if self.multi_label:
            return np.exp(-np.logaddexp(0, -scaled))
        odds = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def chosen(
        self, probabilities: Float[np.ndarray, "posts labels"]
    ) -> Bool[np.ndarray, "posts labels"]:
        if self.multi_label:
            return probabilities >= np.array(self.thresholds or 0.5)
        if len(self.thresholds) == 1:
            best = probabilities[:, 1] >= self.thresholds[0]
        else:
            best = np.argmax(probabilities / np.array(self.thresholds or 1), axis=-1)
        return best[:, None] == np.arange(probabilities.shape[1])

    @property
    def shifts(self) -> Float[np.ndarray, "#labels"]:
        """With these added to `logits / temperature`, a plain argmax, or 0.5, gives our labels."""
        thresholds = np.array(self.thresholds)
        if not self.thresholds:
            needed = np.zeros(1)
        elif self.multi_label:
            needed = np.log(thresholds / (1 - thresholds))
        elif len(thresholds) == 1:
            needed = np.append(0, np.log(thresholds / (1 - thresholds)))
        else:
            needed = np.log(thresholds)
        return np.array(self.biases or 0.0) - needed

    def describe_thresholds(self, labels: Sequence[str]) -> str:
        """Its thresholds in a sentence, if they differ from the usual rule."""
        if not set(self.thresholds) - {0.5}:
            return ""
        if self.multi_label or len(self.thresholds) > 1:
            pairs = ", ".join(
                f"{threshold:.3g} for “{label}”"
                for label, threshold in zip(labels, self.thresholds, strict=True)
            )
            if self.multi_label:
                return f"A label applies if its probability is at least {pairs}."
            rule = "A post gets the label whose probability, divided by its threshold, is highest"
            return f"{rule}. The thresholds are {pairs}."
        second = max(self.thresholds)
        threshold, label = min((1 - second, labels[0]), (second, labels[1]))
        return f"A post is labelled “{label}” from a probability of {threshold:.3g} up."

    def predictions(self, probabilities: Float[np.ndarray, "posts labels"]) -> list[LabelIds]:
        chosen = self.chosen(probabilities)
        if not self.multi_label:
            return [(label,) for label in chosen.argmax(axis=-1).tolist()]
        return [tuple(np.flatnonzero(row).tolist()) for row in chosen]

    def margins(
        self, logits: Float[np.ndarray, "posts labels"], answered: Float[np.ndarray, "posts labels"]
    ) -> Float[np.ndarray, "posts labels"]:
        """How far each label is from changing the answer that the logits `answered` gave.

        It is below 0 where it has changed it, and infinite for the one label that was given.
        """
        scores, given = (values / self.temperature + self.shifts for values in (logits, answered))
        if self.multi_label:
            return np.where(given >= 0, scores, -scores)
        is_given = given.argmax(axis=-1, keepdims=True) == np.arange(given.shape[1])
        return np.where(is_given, np.inf, scores[is_given][:, None] - scores)


def for_second(threshold: float, *, second_is_rarer: bool) -> float:
    """Users give the threshold of the rarer of two labels, and a model keeps the second's."""
    return threshold if second_is_rarer else round(1 - threshold, 9)
