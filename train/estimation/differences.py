"""How far groups differ in a share, and whether they differ at all."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
from jaxtyping import Float

from .shares import Share

Correlations = Float[np.ndarray, "groups groups"]


class Difference(NamedTuple):
    first: int
    second: int
    difference: float  # the first less the second
    low: float
    high: float
    p: float | None  # None if either has no label


class JointTest(NamedTuple):
    chi_square: float
    freedom: int
    p: float


def differences(shares: Sequence[Share]) -> Iterator[Difference]:
    """Each interval is put together from those of its two shares (Newcombe, 1998)."""
    correlations = _correlations(shares)
    for pair in itertools.combinations(range(len(shares)), 2):
        first, second = (shares[group] for group in pair)
        difference, correlation = first.share - second.share, correlations[pair]
        below = _joined(first.share - first.low, second.high - second.share, correlation)
        above = _joined(first.high - first.share, second.share - second.low, correlation)
        test = _test([first, second], correlations[np.ix_(pair, pair)])
        yield Difference(*pair, difference, difference - below, difference + above, test and test.p)


def joint_test(shares: Sequence[Share]) -> JointTest | None:
    """Of no difference among the groups that have labels. None if fewer than two have."""
    return _test(shares, _correlations(shares))


def holm(p_values: Sequence[float], repeats: int = 1) -> list[float]:
    """Adjusted so that, if nothing differs, any is below 0.05 in at most 5% of studies.

    Each test may stand there several times, as for two classes that add up to 1.
    """
    order = np.argsort(p_values, kind="stable")
    remaining = np.ceil(np.arange(len(order), 0, -1) / repeats)
    adjusted = np.maximum.accumulate(remaining * np.array(p_values)[order]).clip(max=1)
    return adjusted[np.argsort(order)].tolist()


def _test(shares: Sequence[Share], correlations: Correlations) -> JointTest | None:
    """Pearson's chi-square at the effective sample sizes, after Rao and Scott (1981).

    A group's own size is noisy, and so among many groups one would often seem too sure. The
    statistic is therefore at most what one design effect for all the groups gives. The
    correlations are noisy too, and count by half.
    """
    rows = [(each.share, each.effective_size, each.labelled) for each in shares]
    values, sizes, labelled = np.array(rows).T
    if (known := labelled > 0).sum() < 2:
        return None
    values, sizes, labelled = values[known], sizes[known], labelled[known]
    inverse = np.linalg.inv((correlations[np.ix_(known, known)] + np.eye(len(values))) / 2)

    def chi_square(sizes: np.ndarray) -> float:
        precision = inverse * np.sqrt(np.outer(sizes, sizes))
        pooled = np.average(values, weights=sizes)
        gaps = values - (precision @ values).sum() / precision.sum()
        return float(gaps @ precision @ gaps / (pooled * (1 - pooled))) if np.ptp(values) else 0.0

    statistic = min(chi_square(sizes), chi_square(labelled / np.median(labelled / sizes)))
    return JointTest(statistic, len(values) - 1, scipy.special.chdtrc(len(values) - 1, statistic))


def _joined(first: float, second: float, correlation: float) -> float:
    return math.sqrt(max(0, first**2 + second**2 - 2 * correlation * first * second))


def _correlations(shares: Sequence[Share]) -> Correlations:
    """Groups hold different posts, so only authors who post in both tie their errors together."""
    clustered = [
        (n, each) for n, each in enumerate(shares) if each.clusters and each.standard_error
    ]
    correlations = np.zeros((len(shares), len(shares)))
    if clustered:
        groups, authors, influence = np.hstack(
            [
                np.broadcast_arrays(n, it.authors, it.influence / (each.standard_error or 1))
                for n, each in clustered
                if (it := each.clusters)
            ]
        )
        places, shape = (
            (groups.astype(int), authors.astype(int)),
            (len(shares), int(authors.max()) + 1),
        )
        scaled = scipy.sparse.csr_array((influence, places), shape=shape)
        correlations = (scaled @ scaled.T).toarray()
    np.fill_diagonal(correlations, 1)
    return correlations
