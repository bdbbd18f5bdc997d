"""A class's share of some posts, from a model's answers and a random sample of true labels.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic, 2023).
For a fixed set of posts, it is the regression estimator of survey sampling (Cochran, 1977, ch. 7),
and if the model reads only some of them, that of double sampling (ch. 12).
"""

import math
from typing import NamedTuple

import numpy as np

from ..evaluation.wilson import Z, wilson_interval
from .design import ClusteredVariance, Domain, Outcome, Values, student

PPI, LABELS_ALONE, MODEL_ALONE = "PPI++", "labels alone", "model alone"
_LEAST_TO_USE_MODEL, _LEAST_TO_TUNE = 30, 100  # labelled posts
_FEW_CASES = 5  # of the class or outside it, below which the model's errors cannot be judged
_LEAST_FREEDOM = 10  # with fewer errors, the floor on their variance already widens the interval
_ADDED_VARIANCE = 0.08  # by reading only some posts, which widens an interval by 4%


class Share(NamedTuple):
    share: float
    low: float
    high: float
    standard_error: float | None
    more_labels: int | None  # that would halve the interval
    method: str
    labelled: int = 0
    effective_size: float = 0  # the labels that it is worth as evidence on posts like these
    clusters: ClusteredVariance | None = None


def model_weight(domain: Domain, outcome: Outcome) -> float:
    """λ: how far to trust the model. At 0, the labels alone give the estimate."""
    true, predicted = map(domain.centred, domain.part_of(outcome)[:2])
    covariance, spread = (domain.weights**2 @ (predicted * it) for it in (true, predicted))
    is_flat = spread < 1e-12 / domain.kish_size
    return 0.0 if is_flat else float(np.clip(covariance / spread, 0, 1))


def estimate_share(domain: Domain, outcome: Outcome, overall_weight: float | None = None) -> Share:
    """A small group takes the `overall_weight`, as a weight of its own would fit its noise."""
    true, predicted, mean_predicted, _ = part = domain.part_of(outcome)
    guess = float(domain.cell_weights @ mean_predicted)
    if not len(true):  # nothing says how far off the model is
        return Share(guess, 0.0, 1.0, None, None, MODEL_ALONE)
    weight = _weight_in(domain, outcome, overall_weight)
    errors = true - weight * predicted
    found = _among_these_posts(domain, part, weight, weight * guess + domain.mean(errors))
    if domain.authors is None:
        return found
    clusters = domain.clustered(
        domain.weights * domain.centred(errors),
        domain.cell_weights * weight * (mean_predicted - guess),
        domain.mixed_weights(weight),
    )
    return _among_such_authors(found, clusters)


def posts_worth_reading(domain: Domain, outcome: Outcome, overall_weight: float) -> float:
    """By the model, for each labelled post. More would hardly narrow the interval."""
    if not (weight := _weight_in(domain, outcome, overall_weight)):
        return 1
    alone, spread, floor = _spreads(domain, domain.part_of(outcome), weight)
    saved, labelled = max(0, alone / max(spread, floor) - 1), len(domain.rows) / domain.posts
    return max(1, saved / (labelled * saved + _ADDED_VARIANCE * (1 - labelled)))


def _weight_in(domain: Domain, outcome: Outcome, overall_weight: float | None) -> float:
    labels, cases = len(domain.rows), outcome.true[domain.rows].sum()
    if labels < _LEAST_TO_USE_MODEL or labels == domain.posts:
        return 0.0
    if min(cases, labels - cases) < (1e-9 if outcome.is_rating else _FEW_CASES):
        return 0.0
    if labels < _LEAST_TO_TUNE and overall_weight is not None:
        return overall_weight
    return model_weight(domain, outcome)


def _among_these_posts(domain: Domain, part: Outcome, weight: float, share: float) -> Share:
    labels, posts, cases = len(part.true), domain.posts, float(part.true.sum())
    least, most = cases / posts, (cases + posts - labels) / posts  # whatever the others are
    share = least if labels == posts else float(np.clip(share, least, most))
    alone, spread, floor = _spreads(domain, part, weight)
    binomial = share * (1 - share)
    like_these = posts * (max(1, binomial / alone) if alone else 1)
    if labels == posts:
        return Share(share, share, share, 0.0, 0, LABELS_ALONE, labels, like_these)

    unlabelled = domain.sampling_variance
    unread = float(domain.weights**2 @ (domain.labelled_among_read - domain.labelled_shares))
    spread, floor = (it + max(0, alone - it) * unread / unlabelled for it in (spread, floor))
    size = (posts - 1) / posts / unlabelled
    gain = max(binomial / max(spread, floor), alone / max(spread, alone)) if alone else 1
    if weight or part.is_rating:
        gain *= _certainty(domain.centred(part.true - weight * part.predicted), part.is_rating)
    low, high = wilson_interval(share, size * gain)
    return Share(
        *(share, max(low, least), min(high, most), math.sqrt(spread / size)),
        more_labels=math.ceil(4 / (1 / labels + 3 / posts)) - labels,
        method=PPI if weight else LABELS_ALONE,
        labelled=labels,
        effective_size=1 / (1 / (size * gain) + 1 / like_these),
    )


def _among_such_authors(found: Share, clusters: ClusteredVariance) -> Share:
    """An author's posts are at best independent, and at worst as good as one."""
    binomial, size = found.share * (1 - found.share), found.effective_size
    worth = min(size, binomial / clusters.variance) if clusters.variance else size
    worth = max(worth * (Z / student(clusters.freedom)) ** 2, min(size, clusters.freedom))
    worth = worth if len(clusters.authors) > 1 else 1
    low, high = wilson_interval(found.share, worth)
    error = math.sqrt(max(clusters.variance, (found.standard_error or 0) ** 2))
    return Share(found.share, low, high, error, None, found.method, found.labelled, worth, clusters)


def _spreads(domain: Domain, part: Outcome, weight: float) -> tuple[float, float, float]:
    """The variance of the labels, that of the model's errors, and the least to believe of that.

    A sample in which the model made no mistake does not prove that it makes none. Nor does a heavy
    stratum without a case, so no variance is taken to be below that of all the strata pooled.
    """
    labels, doubt = len(part.true), domain.weights**2 * (1 - domain.labelled_shares) + 1e-30

    def variance(values: Values, fitted: int) -> float:
        squares = domain.centred(values) ** 2 * (labels - 1) / max(1, labels - fitted)
        found = float(max(np.average(squares, weights=doubt), squares.mean()))
        return found if found > 1e-18 else 0.0

    alone = variance(part.true, part.is_rating)
    spread = variance(part.true - weight * part.predicted, 2) if weight else alone
    return alone, spread, 2 / domain.kish_size * (alone if part.is_rating else 1)


def _certainty(errors: Values, is_rating: bool) -> float:
    """A variance that rests on a few large errors is itself unsure, so Student's t takes z's place.

    Its degrees of freedom are Satterthwaite's, from the kurtosis.
    """
    squares = errors**2
    freedom = 2 * len(errors) * squares.mean() ** 2 / max(squares.var(), 1e-30)
    freedom = min(max(freedom, _LEAST_FREEDOM), max(1, len(errors) - 1) if is_rating else math.inf)
    return (Z / student(freedom)) ** 2 if squares.any() else 1.0
