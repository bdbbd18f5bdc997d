"""Prediction-powered regression."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats

from pragmax.train.estimation.regression import Regression
from pragmax.train.study.cells import Cells

import simulation


def fitted(true, model, rows, matrix, strata=None, authors=None, *, is_rating=False):
    strata = np.zeros(len(true), int) if strata is None else strata
    cells = Cells.of(rows, strata, authors=authors, covariates=list(matrix.T))
    (whole,), outcome = simulation.read(cells, true, model)
    regression = Regression(whole, scipy.sparse.csr_array(matrix[cells.first_posts]))
    return regression.fit(outcome._replace(is_rating=is_rating))


def two_covariates(posts):
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(posts), rng.random(posts) < 0.4, rng.random(posts).round(2)])
    return *simulation.population(scipy.special.expit(matrix @ [-1.5, 0.8, 1]), posts, rng), matrix


def test_among_many_posts_the_coefficients_are_those_of_ppi_python():
    true, model, matrix = two_covariates(200_000)
    found, _ = fitted(true, model, np.arange(2000), matrix)
    # From `ppi_logistic_pointestimate` and `ppi_logistic_ci` at alpha=0.05, in ppi-python 0.2.3
    expected = [[-1.5677, -1.7317, -1.4036], [0.8721, 0.7356, 1.0085], [0.9777, 0.7322, 1.2231]]
    assert np.array(found)[:, :3] == pytest.approx(np.array(expected), abs=0.01)


def test_from_labels_alone_an_odds_ratio_is_haldanes_even_with_an_empty_cell():
    groups = np.repeat([0, 1], 1000)
    matrix, rows = np.column_stack([np.ones(2000), groups]), np.r_[:100, 1000:1040]
    for cases in (12, 0):
        true = np.isin(np.arange(2000), np.r_[:30, 1000 : 1000 + cases]) * 1.0
        (_, found), weight = fitted(true, 0 * true, rows, matrix)
        cells = np.array([cases, 40 - cases, 70, 30]) + 0.5
        assert found.coefficient == pytest.approx(np.log(cells) @ [1, -1, 1, -1])
        assert found.standard_error == pytest.approx(np.sum(1 / cells) ** 0.5, rel=0.02)
        assert weight == 0


def test_ratings_get_the_least_squares_line():
    rng = np.random.default_rng(0)
    place = rng.random(3000)
    true = 0.2 + 0.3 * place + rng.normal(0, 0.1, 3000)
    matrix, line = np.column_stack([np.ones(3000), place]), scipy.stats.linregress(place, true)
    (_, found), _ = fitted(true, 0 * true, np.arange(3000), matrix, is_rating=True)
    assert found.coefficient == pytest.approx(line.slope)
    assert found.standard_error == pytest.approx(line.stderr, rel=0.03)


def test_a_model_that_would_push_a_share_below_zero_is_trusted_less():
    true, model, groups = simulation.grouped([0.4, 0.0], [5000, 5000])
    rows = np.r_[:300, 5000:5020]
    model[5000:], model[5000:5020] = 0, 0.2
    found, _ = fitted(true, model, rows, np.column_stack([np.ones(10_000), groups]))
    assert found[1].coefficient < -2
    assert found[1].standard_error < 2


@pytest.mark.parametrize("is_stratified", [False, True])
def test_intervals_of_coefficients_hold_the_truth_95_times_in_100(is_stratified):
    shares, sizes = np.array([0.2, 0.3, 0.45, 0.3]), [5000, 3000, 1800, 200]
    (true, model, groups), rng, hits = (
        simulation.grouped(shares, sizes),
        np.random.default_rng(1),
        [],
    )
    truths = scipy.special.logit(np.bincount(groups, true) / sizes)
    for _ in range(400):
        matrix = np.column_stack([np.ones(len(true)), np.eye(4)[groups, 1:]])
        rows = simulation.drawn(rng, groups, 800, is_stratified=is_stratified)
        (_, *found), weight = fitted(true, model, rows, matrix, groups if is_stratified else None)
        hits += [it.low <= truths[n + 1] - truths[0] <= it.high for n, it in enumerate(found)]
        assert weight > 0
    assert 0.93 <= np.mean(hits) <= 0.97


def test_prolific_authors_do_not_make_up_an_effect():
    rng, groups = np.random.default_rng(1), np.repeat([0, 1], 2000)
    activity = 1 / np.arange(1, 201) ** 0.9
    authors = rng.choice(200, 4000, p=activity / activity.sum()) + 200 * groups
    matrix, found = np.column_stack([np.ones(4000), groups]), []
    for _ in range(500):
        leanings = scipy.special.expit(rng.normal(-1, 1.5, 400))
        true, model = simulation.population(leanings[authors], 4000, rng)
        rows = rng.choice(4000, 600, replace=False)
        found.append(fitted(true, model, rows, matrix, authors=authors)[0][1].p < 0.05)
    assert 0.03 <= np.mean(found) <= 0.07
