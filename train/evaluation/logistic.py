"""Logistic regression, for the head of a frozen encoder and for the TF-IDF baseline."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import LogisticRegression

from .metrics import LabelIds, as_matrix

_NEVER = -20.0  # the logit of a label that no training row has


class LinearModel(NamedTuple):
    weight: Float[np.ndarray, "labels features"]
    bias: Float[np.ndarray, "labels"]

    def logits(self, features: Any) -> Float[np.ndarray, "rows labels"]:
        return features @ self.weight.T + self.bias


def fit_linear(
    features: Any,
    true: Sequence[LabelIds],
    labels: int,
    multi_label: bool,
    *,
    c: float,
    balanced: bool,
) -> LinearModel:
    """`c` is scikit-learn's: the lower, the smaller the weights."""
    weight, bias = np.zeros((labels, features.shape[1])), np.full(labels, _NEVER)

    def fit(targets: np.ndarray) -> Any:
        weighting = "balanced" if balanced else None
        return LogisticRegression(C=c, class_weight=weighting, max_iter=1000).fit(features, targets)

    truth = as_matrix(true, labels)
    bias[truth.all(axis=0)] = -_NEVER
    varied = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    if multi_label or len(varied) == 2:
        for label in varied if multi_label else varied[1:]:
            fitted = fit(truth[:, label])
            weight[label], bias[label] = fitted.coef_[0], fitted.intercept_[0]
        if not multi_label:
            bias[varied[0]] = 0
    elif len(varied):
        fitted = fit(truth.argmax(axis=-1))
        weight[varied], bias[varied] = fitted.coef_, fitted.intercept_
    return LinearModel(weight, bias)
