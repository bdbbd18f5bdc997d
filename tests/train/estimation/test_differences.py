"""Differences between groups, and their tests."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

from pragmax.train.estimation.differences import differences, holm, joint_test
from pragmax.train.estimation.shares import estimate_share, model_weight

import simulation

SIZES = [4000, 3000, 1800, 1000, 200]  # the last is 2% of the posts


def shares_of(*arguments, **keywords):
    (whole, *groups), outcome = simulation.observed(*arguments, **keywords)
    return [estimate_share(group, outcome, model_weight(whole, outcome)) for group in groups]


def counted(*cases_and_labels):
    """From the labels alone, among so many posts that those make no difference."""
    posts = 500_000
    true = np.concatenate([np.arange(posts) < cases for cases, _ in cases_and_labels]) * 1.0
    rows = [n * posts + np.arange(labels) for n, (_, labels) in enumerate(cases_and_labels)]
    return shares_of(true, 0 * true, np.concatenate(rows), np.arange(len(true)) // posts)


def test_an_interval_is_the_one_in_newcombes_paper():
    (found,) = differences(counted((56, 70), (48, 80)))
    assert found[2:5] == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_on_plain_counts_the_tests_are_pearsons():
    table = np.array([[30, 70], [45, 75], [12, 68]])
    shares = counted(*zip(table[:, 0], table.sum(axis=1), strict=True))
    expected = scipy.stats.chi2_contingency(table)
    assert joint_test(shares) == pytest.approx((expected[0], 2, expected[1]), rel=1e-4)
    pair = scipy.stats.chi2_contingency(table[:2], correction=False)
    assert next(differences(shares)).p == pytest.approx(pair.pvalue, rel=1e-4)


def test_a_group_without_labels_is_tested_against_nothing():
    shares = counted((30, 100), (0, 0), (10, 100))
    assert [each.p is None for each in differences(shares)] == [True, False, True]
    assert joint_test(shares).freedom == 1
    assert joint_test(shares[:2]) is None
    assert joint_test(counted((0, 50), (0, 60))).p == 1


def test_holms_method_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.01, 0.03, 0.01, 0.03], repeats=2) == pytest.approx([0.02, 0.03, 0.02, 0.03])


@pytest.mark.parametrize("is_stratified", [False, True])
def test_intervals_of_differences_hold_the_truth_95_times_in_100(is_stratified):
    true, model, groups = simulation.grouped([0.1, 0.2, 0.3, 0.45, 0.3], SIZES)
    truths, rng, hits = np.bincount(groups, true) / SIZES, np.random.default_rng(1), []
    for _ in range(300):
        rows = simulation.drawn(rng, groups, 600, is_stratified=is_stratified)
        found = differences(shares_of(true, model, rows, groups, is_stratified=is_stratified))
        hits += [it.low <= truths[it.first] - truths[it.second] <= it.high for it in found]
    assert 0.93 <= np.mean(hits) <= 0.97


@pytest.mark.parametrize("is_stratified", [False, True])
def test_without_a_difference_the_tests_seldom_find_one(is_stratified):
    rng, joint, any_pair = np.random.default_rng(1), [], []
    for _ in range(600):
        true, model, groups = simulation.grouped([0.25] * 5, SIZES, rng)
        rows = simulation.drawn(rng, groups, 600, is_stratified=is_stratified)
        shares = shares_of(true, model, rows, groups, is_stratified=is_stratified)
        joint.append(joint_test(shares).p < 0.05)
        any_pair.append(min(holm([each.p for each in differences(shares)])) < 0.05)
    assert 0.02 <= np.mean(joint) <= 0.06
    assert np.mean(any_pair) <= 0.06


def test_prolific_authors_widen_an_interval_as_much_as_is_needed():
    rng, groups = np.random.default_rng(1), np.repeat([0, 1], 3000)
    activity = 1 / np.arange(1, 201) ** 0.9
    authors = rng.choice(200, 6000, p=activity / activity.sum()) + 200 * groups
    hits = {True: [], False: []}
    for _ in range(600):
        leanings = scipy.special.expit(rng.normal(-1, 1.5, 400))
        true, model = simulation.population(leanings[authors], 6000, rng)
        rows = rng.choice(6000, 600, replace=False)
        for is_told, of_run in hits.items():
            (found,) = differences(
                shares_of(true, model, rows, groups, authors if is_told else None)
            )
            of_run.append(found.low <= 0 <= found.high)
    assert 0.93 <= np.mean(hits[True]) <= 0.97
    assert np.mean(hits[False]) < 0.7
