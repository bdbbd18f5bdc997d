"""How the labelled posts were drawn, and so how many posts each of them stands for."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int

Values = Float[np.ndarray, "labelled"]
CellValues = Float[np.ndarray, "cells"]


class Outcome(NamedTuple):
    """One class, or a rating that is scaled to lie between 0 and 1."""

    true: Values  # each labelled post's share of the votes
    predicted: Values
    mean_predicted: CellValues
    is_rating: bool = False


class ClusteredVariance(NamedTuple):
    variance: float
    freedom: float
    authors: Int[np.ndarray, "authors"]
    influence: Float[np.ndarray, "authors"]  # its squares add up to the variance


def student(freedom: float) -> float:
    """The multiple of a standard error on each side of a 95% interval."""
    return float(scipy.special.stdtrit(freedom, 0.975))


@dataclasses.dataclass(frozen=True)
class Domain:
    """Some of the posts, such as a group, and the labelled posts among them."""

    posts: int
    rows: Int[np.ndarray, "labelled"]  # their places in the whole sample
    weights: Values  # which add up to 1
    strata: Int[np.ndarray, "labelled"]
    read_shares: Values  # of the posts like each, the share that the model has read
    cells: Int[np.ndarray, "cells"]
    cell_weights: CellValues  # which add up to 1
    cell_of_row: Int[np.ndarray, "labelled"]
    authors: Int[np.ndarray, "cells"] | None

    def part_of(self, outcome: Outcome) -> Outcome:
        true, predicted, means, is_rating = outcome
        return Outcome(true[self.rows], predicted[self.rows], means[self.cells], is_rating)

    @property
    def labelled_shares(self) -> Values:
        """Of the posts like each labelled one."""
        return (1 / (self.weights * self.posts)).clip(max=1)

    @property
    def labelled_among_read(self) -> Values:
        return (self.labelled_shares / self.read_shares).clip(max=1)

    @property
    def kish_size(self) -> float:
        """The size of a simple random sample whose mean would be as steady."""
        return float(1 / np.sum(self.weights**2))

    @property
    def sampling_variance(self) -> float:
        """Of the mean of values whose variance is 1, with the finite-population correction."""
        return float(self.weights**2 @ (1 - self.labelled_shares))

    def mean(self, values: Values) -> float:
        """Equal weights become exactly 1, so that 41 of 200 is not 0.20500000000000002."""
        return float(np.average(values, weights=self.weights / self.weights.max()))

    def centred(self, values: Values) -> Values:
        """Less their stratum's mean, and enlarged by as much as that mean has shrunk them."""
        counts = np.bincount(self.strata)[self.strata]
        sums, weights = (np.bincount(self.strata, self.weights * it) for it in (values, 1))
        means = (sums / weights)[self.strata]
        return (values - means) * np.sqrt(counts / (counts - 1).clip(1))

    def clustered(
        self, of_labelled: Values, of_cells: CellValues, leverage: CellValues
    ) -> ClusteredVariance:
        """From what each labelled post and each cell adds to an estimate's error.

        A prolific author pulls the estimate to their own posts, and so hides their distance from
        it. Dividing by one less their `leverage` restores that, as a jackknife would.
        """
        assert self.authors is not None
        authors, of_cell = np.unique(self.authors, return_inverse=True)
        totals = of_cells + np.bincount(self.cell_of_row, of_labelled, len(self.cells))
        shares = np.bincount(of_cell, leverage / leverage.sum())
        influence = np.bincount(of_cell, totals) / (1 - shares).clip(1e-9)
        freedom = max(1.0, float(1 / np.sum(shares**2)) - 1)
        return ClusteredVariance(float(influence @ influence), freedom, authors, influence)

    def mixed_weights(self, model_weight: float) -> CellValues:
        """Each cell's part in an estimate that gives the model this weight."""
        labelled = np.bincount(self.cell_of_row, self.weights, len(self.cells))
        return model_weight * self.cell_weights + (1 - model_weight) * labelled


@dataclasses.dataclass(frozen=True)
class Design:
    """A cell holds the posts that nothing in the study tells apart, so that sums can stand for
    them: those of one stratum, one group and one author, and with the same covariates."""

    cell_of_labelled: Int[np.ndarray, "labelled"]
    posts: Int[np.ndarray, "cells"]
    strata: Int[np.ndarray, "cells"]  # within which the sample was drawn
    read: Int[np.ndarray, "cells"]  # the posts that the model has read
    read_shares: CellValues  # the chance of a post to be read
    authors: Int[np.ndarray, "cells"] | None = None

    def domain(self, members: Bool[np.ndarray, "cells"] | None = None) -> Domain:
        """All the posts, unless it is given `members`."""
        members = np.ones(len(self.posts), bool) if members is None else members
        cells, rows = np.flatnonzero(members), np.flatnonzero(members[self.cell_of_labelled])
        cell_of_row = self.cell_of_labelled[rows]
        sizes = np.bincount(self.strata[cells], self.posts[cells])
        strata = self.strata[cell_of_row]
        counts = np.bincount(strata, minlength=len(sizes))
        if (counts >= sizes.clip(max=2)).all():
            weights = sizes[strata] / counts[strata]
        else:  # some stratum has too few labels here to speak for itself
            drawn = np.bincount(self.strata[self.cell_of_labelled])
            weights = np.bincount(self.strata, self.posts)[strata] / drawn[strata]
            strata = np.zeros_like(strata)
        cell_weights = self.read[cells] / self.read_shares[cells]
        return Domain(
            posts=int(sizes.sum()),
            rows=rows,
            weights=weights / weights.sum(),
            strata=np.unique(strata, return_inverse=True)[1],
            read_shares=self.read_shares[cell_of_row],
            cells=cells,
            cell_weights=cell_weights / cell_weights.sum(),
            cell_of_row=np.searchsorted(cells, cell_of_row),
            authors=None if self.authors is None else self.authors[cells],
        )
