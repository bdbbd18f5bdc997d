"""A classifier's scores, with one label a row or several, and their bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float

from .bootstrap import Groups, PairedDifference, Resampled, Weights, bootstrap, interval
from .calibration import LabelIds
from .wilson import wilson_interval

_OVER_CHANCE = (0.5, 99.5)  # at 95%, one table of random labels in forty would seem learnable
_FEW = 10  # right or wrong answers, below which resampling understates the doubt


def classification_scores(
    true: Sequence[LabelIds],
    predicted: Sequence[LabelIds],
    labels: Sequence[str],
    groups: Groups | None = None,
) -> dict[str, Any]:
    """As in scikit-learn, macro-F1 leaves out a label that is neither true nor predicted."""
    outcomes = _Outcomes([true, predicted], groups)
    actual, chosen = outcomes.indicators
    true_positives = actual.multiply(chosen)
    exact = np.array([a == b for a, b in outcomes.distinct])

    def scored(weights: Weights) -> np.ndarray:
        f1 = f1_scores(weights @ true_positives, weights @ actual, weights @ chosen)
        return np.column_stack([_macros(f1), weights @ exact / weights.sum(axis=1), f1])

    counts, rows, resampled = outcomes.counts, len(true), outcomes.bootstrap(scored)
    values, intervals = resampled[0].tolist(), interval(resampled)

    n_correct, n_true, n_predicted = counts @ true_positives, counts @ actual, counts @ chosen
    evidence = len(np.unique(outcomes.groups)) / rows  # that a row is worth
    degenerate = intervals[0, 0] == intervals[0, 1] and len(outcomes.labels)
    intervals[1] = _widened(intervals[1], counts @ exact, rows, evidence)
    for place, trials in enumerate(n_true + n_predicted - n_correct):
        # F1 is 2J / (1 + J), where J is the share of hits among hits and both kinds of error.
        f1 = intervals[2 + place]
        jaccard = _widened(f1 / (2 - f1), n_correct[place], trials, evidence)
        intervals[2 + place] = 2 * jaccard / (1 + jaccard)
    if degenerate:
        intervals[0] = intervals[2:].mean(axis=0)
    return {
        "rows": rows,
        "macro_f1": values[0],
        "macro_f1_interval": intervals[0].tolist(),
        "accuracy": values[1],
        "accuracy_interval": intervals[1].tolist(),
        "per_label": {
            labels[label]: {
                "precision": float(n_correct[place] / max(1, n_predicted[place])),
                "recall": float(n_correct[place] / max(1, n_true[place])),
                "f1": values[2 + place],
                "f1_interval": intervals[2 + place].tolist(),
                "rows": int(n_true[place]),
            }
            for place, label in enumerate(outcomes.labels)
        },
    }


def paired_difference(
    true: Sequence[LabelIds],
    predicted: Sequence[LabelIds],
    baseline: Sequence[LabelIds] | None,
    groups: Groups | None = None,
) -> PairedDifference:
    """In macro-F1. With no `baseline`, over chance: the same predictions, dealt out at random."""
    outcomes = _Outcomes([true, predicted, baseline or predicted], groups)
    actual, ours, theirs = outcomes.indicators
    our_true_positives, their_true_positives = actual.multiply(ours), actual.multiply(theirs)

    def difference(weights: Weights) -> np.ndarray:
        n_true, n_predicted = weights @ actual, weights @ theirs
        true_positives = (
            weights @ their_true_positives
            if baseline
            else n_true * n_predicted / weights.sum(axis=1)[:, None]
        )
        score = _macros(f1_scores(weights @ our_true_positives, n_true, weights @ ours))
        return score - _macros(f1_scores(true_positives, n_true, n_predicted))

    resampled = outcomes.bootstrap(difference)
    ends = interval(resampled) if baseline else interval(resampled, _OVER_CHANCE)
    return PairedDifference(resampled[0].item(), *ends.tolist())


class _Outcomes:
    """The distinct ways in which rows were answered, and how many rows have each."""

    def __init__(self, answers: Sequence[Sequence[LabelIds]], groups: Groups | None) -> None:
        numbers: dict[tuple[LabelIds, ...], int] = {}
        of_row = [numbers.setdefault(row, len(numbers)) for row in zip(*answers, strict=True)]
        self.distinct, self.counts = list(numbers), np.bincount(of_row)
        self.labels = sorted({label for row in numbers for answer in row for label in answer})
        self.indicators = [_indicator(column, self.labels) for column in zip(*numbers, strict=True)]
        self.groups, self._of_row = np.arange(len(of_row)) if groups is None else groups, of_row

    def bootstrap(self, statistic: Callable[[Weights], np.ndarray]) -> Resampled:
        return bootstrap(statistic, self.groups, self._of_row)


def _widened(ends: np.ndarray, successes: Any, trials: Any, evidence: float) -> np.ndarray:
    """Takes in Wilson's interval, since resamples of no successes all have none."""
    if min(successes, trials - successes) >= _FEW:
        return ends
    low, high = wilson_interval(successes / trials, trials * evidence)
    return np.array([min(low, ends[0]), max(high, ends[1])]).clip(0, 1)


def f1_scores(true_positives: Any, actual: Any, predicted: Any) -> Float[np.ndarray, "labels"]:
    """From counts. NaN for a label that is neither true nor predicted."""
    with np.errstate(invalid="ignore"):
        return np.divide(2 * true_positives, actual + predicted)


def macro(f1: Float[np.ndarray, "labels"]) -> float:
    return float(_macros(f1))


def _macros(f1: Float[np.ndarray, "*resamples labels"]) -> Float[np.ndarray, "*resamples"]:
    return np.nansum(f1, axis=-1) / np.isfinite(f1).sum(axis=-1).clip(1)


def as_matrix(answers: Sequence[LabelIds], labels: int) -> np.ndarray:
    return _indicator(answers, range(labels)).toarray().astype(bool)


def _indicator(answers: Sequence[LabelIds], labels: Sequence[int]) -> Any:
    """Sparse, because a surrogate model has 63,000 labels."""
    columns = np.searchsorted(labels, [label for answer in answers for label in answer])
    starts = np.cumsum([0, *map(len, answers)])
    ones = np.ones(len(columns), np.int64)
    return scipy.sparse.csr_array((ones, columns, starts), shape=(len(answers), len(labels)))
