"""A classifier's scores, with one label a row or several, and their bootstrap intervals."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float

Answer = tuple[int, ...]
"""The labels of one row."""

DRAWS, PERCENTILES = 1000, (2.5, 97.5)


def classification_scores(
    true: Sequence[Answer], predicted: Sequence[Answer], labels: Sequence[str]
) -> dict[str, Any]:
    """As in scikit-learn, macro-F1 leaves out a label that is neither true nor predicted."""
    outcomes = collections.Counter(zip(true, predicted, strict=True))
    present = sorted({label for pair in outcomes for answer in pair for label in answer})
    actual, claimed = (_indicator(answers, present) for answers in zip(*outcomes, strict=True))
    hits, exact = actual.multiply(claimed), np.array([a == b for a, b in outcomes])

    def scored(weights: np.ndarray) -> np.ndarray:
        f1 = f1_scores(weights @ hits, weights @ actual, weights @ claimed)
        return np.array([macro(f1), weights @ exact / len(true), *f1])

    # Rows with one outcome are interchangeable, so a resample is a multinomial over the outcomes.
    counts, generator = np.array(list(outcomes.values())), np.random.default_rng(0)
    draws = [scored(generator.multinomial(len(true), counts / len(true))) for _ in range(DRAWS)]
    values = scored(counts).tolist()
    intervals = np.nanpercentile(draws, PERCENTILES, axis=0).T.tolist()
    by_label = zip(present, counts @ hits, counts @ actual, counts @ claimed, strict=True)
    return {
        "rows": len(true),
        "macro_f1": values[0],
        "macro_f1_interval": intervals[0],
        "accuracy": values[1],
        "accuracy_interval": intervals[1],
        "per_label": {
            labels[label]: {
                "precision": float(right / max(1, said)),
                "recall": float(right / max(1, rows)),
                "f1": values[place],
                "f1_interval": intervals[place],
                "rows": int(rows),
            }
            for place, (label, right, rows, said) in enumerate(by_label, start=2)
        },
    }


def resamples(rows: int) -> Float[np.ndarray, "resamples rows"]:
    """How often each row is drawn, the same every time. The first has the rows as they are."""
    drawn = np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), DRAWS)
    return np.vstack([np.ones(rows), drawn])


def f1_scores(hits: Any, actual: Any, claimed: Any) -> Float[np.ndarray, "labels"]:
    """From counts. NaN for a label that is neither true nor predicted."""
    with np.errstate(invalid="ignore"):
        return np.divide(2 * hits, actual + claimed)


def macro(f1: Float[np.ndarray, "labels"]) -> float:
    return float(np.nansum(f1) / max(1, np.isfinite(f1).sum()))


def as_matrix(answers: Sequence[Answer], labels: int) -> np.ndarray:
    return _indicator(answers, range(labels)).toarray().astype(bool)


def _indicator(answers: Sequence[Answer], labels: Sequence[int]) -> Any:
    """Sparse, because a surrogate model has 63,000 labels."""
    columns = np.searchsorted(labels, [label for answer in answers for label in answer])
    starts = np.cumsum([0, *map(len, answers)])
    ones = np.ones(len(columns), np.int64)
    return scipy.sparse.csr_array((ones, columns, starts), shape=(len(answers), len(labels)))
