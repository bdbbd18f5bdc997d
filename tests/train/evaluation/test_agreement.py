"""The agreement of coders, against the krippendorff package and simulated coders."""

import json

import krippendorff
import numpy as np
import pytest
import scipy.stats

from pragmax.input_pipeline.labelled.label_order import scale_of
from pragmax.train.evaluation.agreement import (
    interval_alpha,
    nominal_alpha,
    ordinal_alpha,
    pairwise_agreement,
)

import samples

ALPHAS = {"nominal": nominal_alpha, "ordinal": ordinal_alpha, "interval": interval_alpha}


def coded(rng, posts, coders, shares, careful):
    """A coder gives the true label if careful, and else guesses. Alpha is `careful` squared."""
    true, guesses = (rng.choice(len(shares), (posts, n), p=shares) for n in (1, coders))
    return np.where(rng.random(guesses.shape) < careful, true, guesses)


@pytest.mark.parametrize("level", ALPHAS)
def test_alpha_with_gaps_is_that_of_the_krippendorff_package(level):
    rng = np.random.default_rng(0)
    table = coded(rng, 80, 4, [0.5, 0.1, 0.1, 0.3], 0.6) ** 2
    table = np.where(rng.random(table.shape) < 0.4, np.nan, table)
    found, (low, high) = ALPHAS[level]([unit[~np.isnan(unit)].tolist() for unit in table])
    assert found == pytest.approx(krippendorff.alpha(table.T, level_of_measurement=level))
    assert low < found < high
    assert ALPHAS[level]([[1.0], [2.0, 2.0]]) is None
    assert ALPHAS[level]([[1.0], [2.0]]) is None


def test_full_agreement_on_twelve_posts_leaves_the_doubt_of_an_exact_interval():
    """With two even classes, alpha is about twice the share of agreed posts, less one."""
    least_agreed = scipy.stats.binomtest(12, 12).proportion_ci(method="exact").low
    found, interval = nominal_alpha([["for", "for"], ["against", "against"]] * 6)
    assert found == 1
    assert interval == pytest.approx([2 * least_agreed - 1, 1], abs=0.05)


@pytest.mark.parametrize(
    ("level", "posts", "shares", "careful"),
    [
        ("nominal", 12, [0.5, 0.5], 0.95),
        ("nominal", 30, [0.9, 0.1], 0.85),
        ("ordinal", 30, [0.2] * 5, 0.9),
    ],
)
def test_the_interval_holds_the_true_alpha_on_few_posts(level, posts, shares, careful):
    rng = np.random.default_rng(0)
    found = (ALPHAS[level](coded(rng, posts, 2, shares, careful).tolist()) for _ in range(150))
    low, high = np.transpose([interval for _, interval in filter(None, found)])
    assert np.mean((low <= careful**2) & (careful**2 <= high)) >= 0.92


def test_the_interval_on_many_posts_is_as_wide_as_scipys_bootstrap():
    table = coded(np.random.default_rng(0), 600, 2, [0.5, 0.3, 0.2], 0.8)
    resampled = scipy.stats.bootstrap(
        table.T,
        lambda *coders: krippendorff.alpha(np.array(coders), level_of_measurement="nominal"),
        paired=True,
        n_resamples=1000,
        method="percentile",
        rng=0,
    )
    assert nominal_alpha(table.tolist())[1] == pytest.approx(
        resampled.confidence_interval, abs=0.01
    )


def test_pairs_of_coders_and_the_model_are_counted_on_the_same_posts():
    found = pairwise_agreement([["a", "a", "b"], ["b", "b"], ["a"]], ["a", "a", "a"])
    assert found == pytest.approx(((1 / 3 + 1) / 2, (2 / 3 + 0) / 2))


@pytest.mark.parametrize(
    ("labels", "typed", "order"),
    [
        (["high", "low", "medium"], None, ["low", "medium", "high"]),
        (["10", "-1", "2"], None, ["-1", "2", "10"]),
        (["cold", "hot", "warm"], "Cold, warm, hot", ["cold", "warm", "hot"]),
        (["cold", "hot", "unclear"], "cold, hot", None),
        (["1", "2", "unclear"], None, None),
        (["anger", "fear", "joy"], None, None),
    ],
)
def test_labels_are_a_scale_only_if_every_one_has_a_place(labels, typed, order):
    scale = scale_of(labels, typed)
    assert (scale and sorted(scale, key=scale.get)) == order


def test_ordered_classes_get_the_ordinal_alpha_and_the_report_says_so(pragmax, tiny, tmp_path):
    rng, names = np.random.default_rng(0), np.array(["cold", "warm", "hot"])
    votes = (rng.integers(3, size=(80, 1)) + rng.integers(-1, 1, size=(80, 2))).clip(0)
    rows = [
        (text, *own)
        for (text, _), own in zip(samples.labelled_posts(80), names[votes], strict=True)
    ]
    first, second = (
        samples.write_csv(tmp_path / name, [("text", "ann", "bo"), *part])
        for name, part in (("a.csv", rows[:40]), ("b.csv", rows[40:]))
    )
    run, flags = tmp_path / "run", ("--coder-columns=ann,bo", "--label-order=cold,warm,hot")
    said = pragmax("finetune", first, "--init", tiny, *flags, "--out", run).out
    trained = json.loads((run / "scores.json").read_text())
    evaluated = json.loads(pragmax("evaluate", run, second, "--json").out)
    for scores, own in ((trained, votes[:40]), (evaluated, votes[40:])):
        ordinal, nominal = (
            krippendorff.alpha(own.T, level_of_measurement=kind) for kind in ("ordinal", "nominal")
        )
        assert scores["krippendorff_alpha"] == pytest.approx(ordinal)
        assert scores["nominal_alpha"] == pytest.approx(nominal)
        assert f"was {ordinal:.2f} (ordinal; 95% interval" in scores["methods"]
    assert "the ordinal kind" in said
    assert "the ordinal kind" in (run / "report.html").read_text()
