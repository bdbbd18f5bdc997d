"""Prediction-powered regression (PPI++): logistic for a class, and linear for a rating.

The loss is that of the labels, less the model's on the labelled posts, plus the model's on all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from .design import CellValues, Domain, Outcome, Values, student

Terms = Any
"""A sparse matrix with a row for each cell and a column for each term, scaled to at most 1."""

_MAX_STEPS, _MAX_LOGIT = 60, 25
_LEAST_WEIGHT, _MOST_WIDENING = 0.05, 1.3


class Coefficient(NamedTuple):
    coefficient: float
    low: float
    high: float
    standard_error: float
    p: float


class _Fit(NamedTuple):
    coefficients: Float[np.ndarray, "terms"]
    inverse_hessian: Float[np.ndarray, "terms terms"]
    means: CellValues
    weight: float  # λ, the model's


class Regression:
    def __init__(self, domain: Domain, terms: Terms) -> None:
        """The `domain` has every cell, and its labelled posts tell all the terms apart."""
        self._domain, self._terms, self._labelled = domain, terms, terms[domain.cell_of_row]
        inverse = np.linalg.inv(_gram(self._labelled, domain.weights))
        self._leverage = domain.weights * self._labelled.multiply(self._labelled @ inverse).sum(1)

    def fit(self, outcome: Outcome) -> tuple[list[Coefficient], float]:
        """With the weight that the model got.

        Its correction can push a rare class's share in some group to 0 or below, which leaves that
        interval without bounds. The model is then trusted less, until it widens none by much.
        """
        alone = self._solved(outcome, 0)
        assert alone  # the added half posts keep it finite
        from_labels, weight = self._coefficients(outcome, alone), self._best_weight(outcome, alone)
        if fit := self._solved(outcome, weight):
            weight = self._best_weight(outcome, fit)
        while weight > _LEAST_WEIGHT:
            if fit := self._solved(outcome, weight):
                pairs = zip(found := self._coefficients(outcome, fit), from_labels, strict=True)
                if all(a.standard_error <= _MOST_WIDENING * b.standard_error for a, b in pairs):
                    return found, weight
            weight /= 2
        return from_labels, 0.0

    def _coefficients(self, outcome: Outcome, fit: _Fit) -> list[Coefficient]:
        return [self._coefficient(outcome, fit, term) for term in range(len(fit.coefficients))]

    def _added(self, outcome: Outcome) -> Values:
        """Half a post in the class and half outside it for each term, as in Firth's method."""
        return self._domain.weights * self._leverage * (not outcome.is_rating)

    def _of_added(self, outcome: Outcome, reach: Values, means: Values) -> float:
        """What those add to a coefficient's variance, which an empty cell would leave at 0."""
        squares = reach**2 * (means**2 + (1 - means) ** 2) / 2
        return float(self._domain.weights * self._added(outcome) @ squares)

    def _solved(self, outcome: Outcome, weight: float) -> _Fit | None:
        """By Newton's method. None if it runs off to infinity."""
        domain, terms, added = self._domain, self._terms, self._added(outcome)

        def by_cell(values: Values) -> CellValues:
            return np.bincount(domain.cell_of_row, values, len(domain.cells))

        masses = domain.mixed_weights(weight) + by_cell(added)
        cases = by_cell(domain.weights * (outcome.true - weight * outcome.predicted) + added / 2)
        cases += weight * domain.cell_weights * outcome.mean_predicted
        coefficients = np.zeros(terms.shape[1])
        for _ in range(_MAX_STEPS):
            logits = terms @ coefficients
            means = logits if outcome.is_rating else scipy.special.expit(logits)
            slopes = 1 if outcome.is_rating else (means * (1 - means)).clip(1e-12)
            inverse = np.linalg.inv(_gram(terms, masses * slopes))
            step = inverse @ (terms.T @ (cases - masses * means))
            if (moved := np.abs(terms @ step) @ masses) < 1e-10:
                return _Fit(coefficients, inverse, means, weight)
            if weight and np.abs(logits[domain.cell_of_row]).max() > _MAX_LOGIT:
                return None
            coefficients = coefficients + step / (1 if outcome.is_rating else max(1, moved))
        return None

    def _best_weight(self, outcome: Outcome, fit: _Fit) -> float:
        """It narrows the intervals most. Each counts in proportion, or the widest would rule."""
        domain, means = self._domain, fit.means[self._domain.cell_of_row]
        if not np.ptp(outcome.predicted):
            return 0.0
        doubt, covariance, spread = domain.weights**2 * (1 - domain.labelled_among_read), 0, 1e-30
        for direction in fit.inverse_hessian:
            reach = self._labelled @ direction
            true, predicted = (domain.centred(reach * (it - means)) for it in outcome[:2])
            variance = max(
                domain.weights**2 @ true**2, self._of_added(outcome, reach, means), 1e-30
            )
            covariance += doubt @ (true * predicted) / variance
            spread += doubt @ predicted**2 / variance
        return float(np.clip(covariance / spread, 0, 1))

    def _coefficient(self, outcome: Outcome, fit: _Fit, term: int) -> Coefficient:
        """By a sandwich variance. As for shares, only the interval is for these very posts."""
        domain, reach = self._domain, self._terms @ fit.inverse_hessian[term]
        on_sample, means = reach[domain.cell_of_row], fit.means[domain.cell_of_row]
        scale = on_sample / np.sqrt((1 - self._leverage).clip(0.01))
        labels = domain.centred(scale * (outcome.true - means))
        errors = labels - fit.weight * domain.centred(scale * (outcome.predicted - means))
        read = domain.labelled_among_read
        parts = domain.weights**2 * ((1 - read) * errors**2 + read * labels**2)
        of_added = self._of_added(outcome, on_sample, means)
        variance = parts.sum() + of_added
        freedom = 2 * variance**2 / max(parts @ parts, 1e-300) if outcome.is_rating else math.inf
        known = domain.weights**2 * domain.labelled_shares @ labels**2
        if domain.authors is not None:
            of_cells = fit.weight * reach * (outcome.mean_predicted - fit.means)
            slopes = 1 if outcome.is_rating else fit.means * (1 - fit.means)
            clusters = domain.clustered(
                domain.weights * errors,
                domain.cell_weights * (of_cells - domain.cell_weights @ of_cells),
                domain.mixed_weights(fit.weight) * slopes * reach**2,
            )
            variance = max(variance, clusters.variance + of_added)
            freedom, known = min(freedom, clusters.freedom), 0
        value, error = float(fit.coefficients[term]), math.sqrt(variance)
        margin = math.sqrt(max(0, variance - known)) * student(freedom)
        p = 2 * scipy.special.stdtr(freedom, -abs(value) / max(error, 1e-12))
        return Coefficient(value, value - margin, value + margin, error, float(p))


def _gram(terms: Terms, weights: np.ndarray) -> Float[np.ndarray, "terms terms"]:
    return (terms.T @ terms.multiply(weights[:, None])).toarray()
