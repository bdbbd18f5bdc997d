"""Shares and their intervals."""

import numpy as np
import pytest
import scipy.stats

from pragmax.train.estimation.shares import estimate_share, model_weight, posts_worth_reading
from pragmax.train.evaluation.wilson import wilson_interval
from pragmax.train.study.cells import Cells

import simulation
from simulation import population


def estimated(true, model, rows):
    (whole,), outcome = simulation.observed(true, model, np.arange(len(true))[rows])
    return estimate_share(whole, outcome)


def test_the_share_and_its_error_are_those_of_a_regression_on_the_sample():
    true, model = population(0.3, 2000)
    found, line = (
        estimated(true, model, slice(300)),
        scipy.stats.linregress(model[:300], true[:300]),
    )
    assert found.share == pytest.approx(line.intercept + line.slope * model.mean())
    residual_spread = line.stderr * model[:300].std() * 300**0.5
    assert found.standard_error == pytest.approx(residual_spread * (1700 / 1999 / 300) ** 0.5)


def test_among_many_posts_they_are_those_of_ppi_python():
    true, model = population(0.3, 1_000_000)
    found = estimated(true, model, slice(3000))
    # From `ppi_mean_ci(true[:3000], model[:3000], model, alpha=0.05)` in ppi-python 0.2.3
    assert (found.low, found.high) == pytest.approx([0.290103, 0.311829], abs=3e-4)


@pytest.mark.parametrize("share", [0.05, 0.3])
@pytest.mark.parametrize("posts", [600, 1000, 100_000])
def test_intervals_hold_the_truth_95_times_in_100(posts, share):
    (true, model), rng = population(share, posts), np.random.default_rng(1)
    samples = (rng.choice(posts, 300, replace=False) for _ in range(1000))
    found = np.array([estimated(true, model, rows)[1:3] for rows in samples])
    assert 0.93 <= np.mean((found[:, 0] <= true.mean()) & (true.mean() <= found[:, 1])) <= 0.97
    assert model.mean() - true.mean() > 0.1, "the model alone is far off"


def test_the_error_of_the_labels_alone_is_the_hypergeometric_one():
    true = (np.arange(400) < 90).astype(float)
    found = estimated(true, np.zeros(400), slice(300))
    assert found.standard_error == pytest.approx(scipy.stats.hypergeom(400, 120, 300).std() / 300)
    assert found.method == "labels alone"
    assert estimated(true[:300], true[:300] + 0.6, slice(300))[:3] == (0.3, 0.3, 0.3)
    assert estimated(true[:3], true[:3], slice(2))[1:3] == (2 / 3, 1), "two of three are known"


@pytest.mark.parametrize("posts", [2000, 20_000])
def test_the_promised_labels_halve_the_interval(posts):
    true, model = population(0.3, posts)
    first = estimated(true, model, slice(600))
    second = estimated(true, model, slice(600 + first.more_labels))
    assert (second.high - second.low) / (first.high - first.low) == pytest.approx(0.5, abs=0.05)


def test_a_sample_without_mistakes_or_without_the_class_leaves_doubt():
    true, _ = population(0.3)
    flawless = estimated(true, true, slice(100))
    assert flawless.high - flawless.low > 0.05
    absent = estimated(np.zeros(10**6), np.resize(true, 10**6), slice(100))
    exact = scipy.stats.binomtest(0, 100).proportion_ci(method="wilson")
    assert (absent.low, absent.high) == pytest.approx(tuple(exact), abs=4e-6), (
        "less 100 posts in a million"
    )
    assert wilson_interval(0.2, 50) == pytest.approx(
        tuple(scipy.stats.binomtest(10, 50).proportion_ci(method="wilson"))
    )


def test_a_stratified_share_and_its_error_are_those_of_the_textbook():
    strata = np.repeat([0, 1], [9000, 1000])
    true = np.zeros(10_000)
    true[:40], true[9000:9010] = 1, 1
    rows = np.r_[:100, 9000:9100]
    (whole, *_), outcome = simulation.observed(true, 0 * true, rows, strata, is_stratified=True)
    found = estimate_share(whole, outcome)
    assert found.share == pytest.approx(0.9 * 0.4 + 0.1 * 0.1)
    variance = 0.9**2 * (1 - 100 / 9000) * 0.24 / 99 + 0.1**2 * (1 - 100 / 1000) * 0.09 / 99
    assert found.standard_error == pytest.approx(variance**0.5, rel=0.003)


@pytest.mark.parametrize("across", [2, 60])
def test_groups_that_cut_across_the_strata_are_covered(across):
    """Among 60, a stratum often has no label in a group."""
    true, model, strata = simulation.grouped([0.1, 0.3, 0.7], [15_000, 4000, 1000])
    rng, hits = np.random.default_rng(0), []
    groups = rng.integers(across, size=len(true))
    truths = np.bincount(groups, true) / np.bincount(groups)
    for _ in range(600 // across):
        cells = Cells.of(simulation.drawn(rng, strata, 600, is_stratified=True), strata, groups)
        (_, *domains), outcome = simulation.read(cells, true, model)
        found = [estimate_share(domain, outcome) for domain in domains]
        hits += [it.low <= truth <= it.high for it, truth in zip(found, truths, strict=True)]
    assert 0.93 <= np.mean(hits) <= 0.985


def test_reading_few_posts_widens_an_interval_by_under_5_percent_and_keeps_it_true():
    (true, model), rng = population(0.3, 50_000), np.random.default_rng(0)
    hits, widths, counts = [], [], []
    for _ in range(300):
        order = rng.permutation(len(true))  # the posts to read are the same places every time
        cells = Cells.of(np.arange(300), np.zeros(len(true), int))
        (whole,), outcome = simulation.read(cells, true[order], model[order])
        needed = posts_worth_reading(whole, outcome, model_weight(whole, outcome))
        wanted = cells.to_read(np.array([needed]))
        (part,), from_few = simulation.read(cells, true[order], model[order], wanted)
        few, every = estimate_share(part, from_few), estimate_share(whole, outcome)
        hits.append(few.low <= true.mean() <= few.high)
        widths.append((few.high - few.low) / (every.high - every.low))
        counts.append(wanted.sum())
    assert 0.93 <= np.mean(hits) <= 0.98
    assert 1.01 < min(widths) <= max(widths) < 1.05
    assert max(counts) < 12_000


@pytest.mark.parametrize("labels", [8, 200])
def test_the_mean_of_ratings_is_covered(labels):
    rng = np.random.default_rng(0)
    true = rng.beta(2, 4, 20_000)
    model, hits = (true + rng.normal(0.1, 0.1, len(true))).clip(0, 1), []
    for _ in range(1000):
        (whole,), outcome = simulation.observed(true, model, rng.choice(len(true), labels, False))
        found = estimate_share(whole, outcome._replace(is_rating=True))
        hits.append(found.low <= true.mean() <= found.high)
    assert 0.93 <= np.mean(hits) <= 0.97
