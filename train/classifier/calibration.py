"""Fits a classifier's one temperature, and its thresholds, to rows that it was not trained on."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Bool, Float

from ..decision import Decision
from ..metrics import Answer, as_matrix, f1_scores

_TEMPERATURES = (0.25, 10)  # on a few rows that are all right, the best would be zero
_THRESHOLDS = sorted(np.arange(5, 100, 5) / 100, key=lambda threshold: abs(threshold - 0.5))
_FEWEST_POSITIVES, _LEAST_GAIN = 10, 0.01  # in F1; below these, a threshold would fit noise
_UNEVEN = 1 / 3  # the share of the rarer of two labels


def calibrate(
    logits: Float[np.ndarray, "rows labels"],
    true: Sequence[Answer],
    multi_label: bool,
    fixed: tuple[float, ...] = (),
) -> Decision:
    """`fixed` thresholds are meant for the model's own probabilities, which get no temperature."""
    if fixed:
        return Decision(multi_label, thresholds=fixed)
    if not len(true):
        return Decision(multi_label)
    truth = as_matrix(true, logits.shape[1])

    def loss(temperature: float) -> float:
        scaled = logits.astype(float) / temperature
        if multi_label:
            return -scipy.special.log_expit(np.where(truth, scaled, -scaled)).sum()
        return -scipy.special.log_softmax(scaled, axis=-1)[truth].sum()

    best: Any = scipy.optimize.minimize_scalar(loss, bounds=_TEMPERATURES)
    decision = Decision(multi_label, round(float(best.x), 3))
    chances = decision.probabilities(logits)
    thresholds = []
    if multi_label:
        shared = _threshold(chances.ravel(), truth.ravel(), both=False, otherwise=0.5)
        pairs = zip(chances.T, truth.T, strict=True)
        thresholds = [_threshold(*pair, both=False, otherwise=shared) for pair in pairs]
    elif truth.shape[1] == 2 and truth.mean(axis=0).min() < _UNEVEN:
        thresholds = [_threshold(chances[:, 1], truth[:, 1], both=True, otherwise=0.5)]
    return dataclasses.replace(decision, thresholds=tuple(thresholds))


def _threshold(
    chances: Float[np.ndarray, "rows"],
    truth: Bool[np.ndarray, "rows"],
    both: bool,
    otherwise: float,
) -> float:
    """For the best F1 of the label or, with `both`, of it and its absence."""

    def f1(threshold: float) -> float:
        sides = [(chances >= threshold, truth), (chances < threshold, ~truth)][: 1 + both]
        return float(np.mean([f1_scores((a & b).sum(), a.sum(), b.sum()) for a, b in sides]))

    if min(truth.sum(), (~truth).sum()) < _FEWEST_POSITIVES:
        return otherwise
    best = float(max(_THRESHOLDS, key=f1))
    return best if f1(best) > f1(otherwise) + _LEAST_GAIN else otherwise
