"""Scores, intervals and calibration, against scikit-learn, SciPy and known answers."""

import functools

import numpy as np
import pytest
import scipy.special
import scipy.stats
from sklearn import metrics

from pragmax.tools.report.methods import started_from
from pragmax.tools.report.page import calibration_points
from pragmax.train.evaluation.bootstrap import PairedDifference, resamples
from pragmax.train.evaluation.calibration import Calibration
from pragmax.train.evaluation.fitting import calibrate, with_same_labels
from pragmax.train.evaluation.fold_calibration import LabelledLogits, calibrate_models
from pragmax.train.evaluation.metrics import classification_scores, paired_difference
from pragmax.train.evaluation.pcl_thresholds import calibrate_for_f1
from pragmax.train.evaluation.rating_metrics import rating_scores
from pragmax.train.evaluation.verdict import verdict


def answers(matrix):
    return [tuple(np.flatnonzero(row).tolist()) for row in matrix]


def test_scores_and_intervals_are_scikit_learns_and_scipys_also_when_a_label_is_missing():
    draw = np.random.default_rng(0)
    true = draw.integers(3, size=200)
    predicted = np.where(draw.random(200) < 0.6, true, draw.integers(4, size=200))
    scores = classification_scores(list(zip(true)), list(zip(predicted)), "abcde")

    def macro_f1(true, predicted):
        return metrics.f1_score(true, predicted, average="macro")

    assert scores["macro_f1"] == pytest.approx(macro_f1(true, predicted))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    theirs = metrics.precision_recall_fscore_support(true, predicted, zero_division=0)
    for name, expected in zip(("precision", "recall", "f1", "rows"), theirs, strict=True):
        assert [it[name] for it in scores["per_label"].values()] == pytest.approx(expected)
    resampled = scipy.stats.bootstrap(
        (true, predicted), macro_f1, paired=True, n_resamples=1000, method="percentile", rng=0
    )
    assert scores["macro_f1_interval"] == pytest.approx(resampled.confidence_interval, abs=0.01)


def test_scores_of_several_labels_are_scikit_learns():
    true, predicted = np.random.default_rng(0).random((2, 200, 3)) < 0.3
    scores = classification_scores(answers(true), answers(predicted), "abc")
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(true, predicted, average="macro"))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))


@pytest.mark.parametrize("several", [False, True])
def test_calibration_undoes_a_known_overconfidence(several):
    draw = np.random.default_rng(0)
    logits = draw.normal(size=(30_000, 3)) - 2
    if several:
        truth = draw.random(logits.shape) < scipy.special.expit(logits)
    else:
        truth = draw.multinomial(1, scipy.special.softmax(logits, axis=-1)).astype(bool)
    calibration = calibrate(3 * logits, answers(truth), several)
    assert calibration.temperature == pytest.approx(3, rel=0.06)
    said, true = zip(
        *calibration_points(calibration.probabilities(3 * logits), truth, several), strict=True
    )
    assert said == pytest.approx(true, abs=0.05)
    # For calibrated probabilities, the best threshold is half of the best F1, here about 0.4.
    assert calibration.thresholds == pytest.approx([0.2] * 3 * several, abs=0.051)


def test_only_two_uneven_labels_get_a_threshold():
    draw = np.random.default_rng(0)

    def thresholds(shift):
        logits = np.stack([np.zeros(3000), draw.normal(shift, size=3000)], axis=1)
        true = (draw.random(3000) < scipy.special.expit(logits[:, 1])).astype(int)
        return calibrate(logits, list(zip(true)), multi_label=False).thresholds

    assert thresholds(0) == ()
    assert 0.15 <= thresholds(-2.5)[0] <= 0.35


def test_tuned_thresholds_become_biases_where_the_probabilities_stay_near_the_shares(monkeypatch):
    draw = np.random.default_rng(0)
    logits = 2 * draw.normal(size=(3000, 3)) + [1, 0.5, -1]
    true = (logits + draw.gumbel(size=logits.shape)).argmax(axis=1)
    plain = calibrate(logits, list(zip(true)), multi_label=False)
    monkeypatch.setattr("pragmax.train.evaluation.fitting._MOST_GAP", 0)
    tuned = calibrate(logits, list(zip(true)), multi_label=False)
    assert (bool(plain.thresholds), bool(tuned.thresholds)) == (False, True)
    probabilities = plain.probabilities(logits)
    assert list(zip(probabilities.argmax(axis=1))) == tuned.predictions(tuned.probabilities(logits))
    assert probabilities.mean(axis=0) == pytest.approx(np.bincount(true) / 3000, abs=0.05)


def test_a_methods_paragraph_names_the_commit_of_the_published_model():
    run = {"encoder": "ann/base@main", "base_model": "ann/base", "base_commit": "1f2e"}
    assert started_from(run) == "ann/base (commit 1f2e)"
    assert (
        started_from(run | {"encoder": "own"}) == "own, which was made from ann/base (commit 1f2e)"
    )
    assert started_from(run | {"encoder": "own", "base_commit": None}) == "own"


def test_a_label_with_no_hits_has_wilsons_interval_and_not_a_point():
    scores = classification_scores([(0,)] * 92 + [(1,)] * 8, [(0,)] * 100, "ab")
    high = scipy.stats.binomtest(0, 8).proportion_ci(method="wilson").high
    assert scores["per_label"]["b"]["f1_interval"] == pytest.approx([0, 2 * high / (1 + high)])
    flawless = classification_scores([(0,), (1,)] * 15, [(0,), (1,)] * 15, "ab")
    wilson = scipy.stats.binomtest(30, 30).proportion_ci(method="wilson")
    assert flawless["accuracy_interval"] == pytest.approx(wilson)
    assert flawless["macro_f1_interval"][0] < 0.95


def test_copies_of_a_row_make_no_interval_narrower():
    true, predicted = (list(zip(it)) for it in np.random.default_rng(0).integers(2, size=(2, 100)))
    once = classification_scores(true, predicted, "ab")
    thrice = classification_scores(true * 3, predicted * 3, "ab", np.tile(np.arange(100), 3))
    assert thrice["macro_f1_interval"] == pytest.approx(once["macro_f1_interval"])
    weights = np.vstack([*resamples(np.array([7, 3, 7]))])
    assert set(map(tuple, weights[:, [0, 2]])) == {(0, 0), (1, 1), (2, 2)}


def test_a_lead_has_scipys_paired_interval_and_chance_is_a_shuffle():
    draw = np.random.default_rng(0)
    true = draw.integers(3, size=300)
    ours, theirs = (
        np.where(draw.random(300) < it, true, draw.integers(2, size=300)) for it in (0.6, 0.5)
    )

    def macro_f1(true, predicted):
        return metrics.f1_score(true, predicted, average="macro")

    def difference(true, ours, theirs):
        return macro_f1(true, ours) - macro_f1(true, theirs)

    found = paired_difference(*(list(zip(it)) for it in (true, ours, theirs)))
    resampled = scipy.stats.bootstrap(
        (true, ours, theirs), difference, paired=True, n_resamples=1000, method="percentile", rng=0
    )
    assert found.difference == pytest.approx(difference(true, ours, theirs))
    assert found[1:] == pytest.approx(resampled.confidence_interval, abs=0.015)
    shuffled = np.mean([difference(true, ours, draw.permutation(ours)) for _ in range(200)])
    assert paired_difference(list(zip(true)), list(zip(ours)), None).difference == pytest.approx(
        shuffled, abs=0.005
    )


@pytest.mark.parametrize(
    ("chance", "tfidf", "finding"),
    [
        ((0.1, 0.05, 0.15), (0.003, -0.04, 0.05), "cannot be told apart from counting words"),
        ((0.1, 0.05, 0.15), (0.06, 0.01, 0.1), "is better than counting words"),
        ((0.1, 0.05, 0.15), (-0.06, -0.1, -0.01), "is worse than counting words"),
        ((0.04, -0.01, 0.09), (0.03, 0.01, 0.05), "cannot be told apart from guessing"),
    ],
)
def test_a_verdict_is_always_given_and_heeds_the_interval(chance, tfidf, finding):
    assert finding in verdict(
        0.264, {"chance": PairedDifference(*chance), "TF-IDF": PairedDifference(*tfidf)}
    )


def rare_logits(draw, rows):
    logits = np.stack([np.zeros(rows), draw.normal(-3.2, 1, size=rows)], axis=1)
    true = (draw.random(rows) < scipy.special.expit(logits[:, 1])).astype(int)
    return logits, list(zip(true))


@pytest.mark.parametrize("fixed", [(), (0.3,)])
def test_biases_undo_class_weights_also_with_a_fixed_threshold(fixed):
    logits, true = rare_logits(np.random.default_rng(0), 20_000)
    weighted = logits + np.log([1, 15])
    calibration = calibrate(weighted, true, multi_label=False, fixed=fixed)
    assert (
        np.abs(calibration.probabilities(weighted) - scipy.special.softmax(logits, -1)).mean()
        < 0.005
    )
    assert calibration.thresholds == pytest.approx(fixed or [0.13], abs=0 if fixed else 0.07)


def test_the_folds_calibrate_a_final_model_whose_logits_are_on_another_scale():
    draw = np.random.default_rng(0)

    def answered(scale, lean):
        logits, true = rare_logits(draw, 5000)
        return LabelledLogits(scale * logits + [0, lean], true)

    models = (0.1, 0.3), (0.15, 0.2), (0.8, 2.0)
    held_out = [answered(*models[0]), answered(*models[1]), LabelledLogits(np.empty((0, 2)), [])]
    calibrator = functools.partial(calibrate, multi_label=False)
    calibration = calibrate_models([answered(*it) for it in models], held_out, calibrator)[-1]
    logits, _ = rare_logits(draw, 5000)
    found = calibration.probabilities(0.8 * logits + [0, 2.0])
    assert np.abs(found - scipy.special.softmax(logits, -1)).mean() < 0.01


@pytest.mark.parametrize(
    "calibration",
    [
        Calibration(False),
        Calibration(True, thresholds=(0.35,) * 3),
        Calibration(True, 2.0, (0.2, 0.5, 0.8)),
    ],
)
def test_calibrating_last_changes_no_label(calibration):
    draw = np.random.default_rng(0)
    logits = draw.normal(size=(2000, 3))
    true = list(zip((logits + draw.gumbel(size=logits.shape) - [0, 1, 3]).argmax(axis=1)))
    after = with_same_labels(calibration, logits, true)
    assert after.predictions(after.probabilities(logits)) == calibration.predictions(
        calibration.probabilities(logits)
    )
    assert after.probabilities(logits).mean(axis=0) == pytest.approx(
        np.bincount(np.ravel(true)) / 2000, abs=0.002
    )


def test_the_threshold_for_the_best_expected_f1_is_the_one_worked_out_by_hand():
    """For chances spread evenly from 0 to 1, F1 is (1 - t²) / (1.5 - t), and peaks at 0.382."""
    draw = np.random.default_rng(0)
    chances = draw.random((20_000, 2))
    true = answers(draw.random(chances.shape) < chances)
    inflated = 3 * scipy.special.logit(chances) + [2, -1]
    thresholds = calibrate_for_f1(inflated, true, True).thresholds
    assert thresholds == pytest.approx([(3 - 5**0.5) / 2] * 2, abs=0.005)
    fixed = calibrate_for_f1(inflated, true, True, (0.5, 0.5))
    assert (fixed.chosen(fixed.probabilities(inflated)) == (inflated >= 0)).all()


def test_the_scores_of_ratings_are_scipys():
    true, noise = np.random.default_rng(0).normal(size=(2, 60))
    true, predicted = true.round(), true + noise
    scores = rating_scores(true, predicted, np.arange(60))
    assert scores["pearson"] == pytest.approx(scipy.stats.pearsonr(true, predicted)[0])
    assert scores["spearman"] == pytest.approx(scipy.stats.spearmanr(true, predicted)[0])
    assert scores["mae"] == pytest.approx(np.abs(true - predicted).mean())
