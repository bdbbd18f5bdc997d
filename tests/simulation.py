"""Made-up true labels and a model's probabilities, and what a study would see of them."""

import numpy as np
import scipy.stats

from pragmax.train.estimation.design import Outcome
from pragmax.train.study.cells import Cells
from pragmax.train.study.population import ranks_within


def population(share, size=20_000, rng=None):
    """True labels, and the probabilities of a model that overrates the class."""
    rng = rng or np.random.default_rng(0)
    true = (rng.random(size) < share).astype(float)
    return true, scipy.stats.norm.cdf(2.2 * true - 1 + rng.normal(0, 1, size))


def grouped(shares, sizes, rng=None):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return *population(np.array(shares)[groups], len(groups), rng), groups


def drawn(rng, groups, size, *, is_stratified):
    order = rng.permutation(len(groups))
    turns = ranks_within(groups[order]) if is_stratified else np.arange(len(groups))
    return order[np.argsort(turns, kind="stable")][:size]


def observed(true, model, rows, groups=None, authors=None, *, is_stratified=False):
    strata = groups if is_stratified else np.zeros(len(true), int)
    return read(Cells.of(rows, strata, groups, authors), true, model)


def read(cells, true, model, wanted=None):
    """The domains and the outcome, if the model reads the `wanted` posts."""
    wanted = np.ones(len(true)) if wanted is None else wanted
    counts = np.bincount(cells.of_post, wanted)
    means = np.bincount(cells.of_post, model * wanted) / counts.clip(1)
    outcome = Outcome(true[cells.sampled], model[cells.sampled], means)
    return cells.domains(cells.design(counts)), outcome
