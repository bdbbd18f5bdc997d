"""The tasks' metrics, the paired bootstrap and the geometry, each against another source."""

import itertools

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics

from pragmax.input_pipeline.tasks.catalogue import TASKS
from pragmax.tools.reproduce.pragmatic import geometry
from pragmax.tools.reproduce.pragmatic.scores import PairedBootstrap, Predictions

OFFICIAL = {  # from TweetEval's own scorer, on the predictions that it ships
    "emoji": 0.3155,
    "emotion": 0.7983,
    "hate": 0.5547,
    "irony": 0.6248,
    "offensive": 0.8155,
    "sentiment": 0.7286,
    "stance": 0.7244,
}


def guesses(true, labels, right, seed):
    draw = np.random.default_rng(seed)
    return np.where(draw.random(len(true)) < right, true, draw.integers(labels, size=len(true)))


@pytest.mark.parametrize("name", OFFICIAL)
@pytest.mark.slow
def test_tweetevals_predictions_get_its_official_scores(public_data, tmp_path, name):
    task, shipped = TASKS[f"tweeteval_{name}"], public_data / "tweeteval/predictions"
    folder = f"tweeteval/datasets/{name}"
    for file in (public_data / folder).rglob("test_*"):  # a copy may lack the large train files
        topic = tmp_path / file.parent.relative_to(public_data)
        topic.mkdir(parents=True, exist_ok=True)
        for split in ("train", "val", "test"):
            (topic / file.name.replace("test", split)).symlink_to(file)
    labelled = task.read(tmp_path)
    true = [task.label_names.index(it.labels[0]) for it in labelled.examples if it.split == "test"]
    files = sorted((shipped / name).glob("*.txt")) or [shipped / f"{name}.txt"]
    predicted = np.concatenate([np.loadtxt(file, int) for file in files])
    assert round(Predictions(task, np.array(true), predicted).own_score(), 4) == OFFICIAL[name]


@pytest.mark.parametrize(
    ("name", "metric", "keywords"),
    [
        ("emotion", metrics.f1_score, {"average": "macro"}),
        ("hate_davidson", metrics.f1_score, {"average": "weighted"}),
        ("irony_a", metrics.f1_score, {"pos_label": 1}),
        ("stance", metrics.f1_score, {"average": "macro", "labels": [1, 2]}),
        ("sentiment", metrics.recall_score, {"average": "macro"}),
        ("sarcasm_bamman", metrics.accuracy_score, {}),
    ],
)
def test_each_metric_is_scikit_learns(name, metric, keywords):
    labels = len(TASKS[name].labels)
    true = np.random.default_rng(0).geometric(0.5, 300).clip(max=labels) - 1
    ours = Predictions(TASKS[name], true, predicted := guesses(true, labels, 0.5, seed=1))
    assert ours.own_score() == pytest.approx(metric(true, predicted, **keywords))
    assert ours.macro_f1() == pytest.approx(metrics.f1_score(true, predicted, average="macro"))


def test_the_paired_bootstrap_gives_scipys_interval():
    true = np.arange(400) % 4
    weaker = guesses(true, 4, 0.5, seed=0)
    better = np.where(np.arange(400) < 40, true, weaker)  # so alike that only pairing tells
    bootstrap = PairedBootstrap(np.arange(len(true)))
    high, low = (
        bootstrap.scores([Predictions(TASKS["emotion"], true, it)]) for it in (better, weaker)
    )

    def gain(true, *both):
        return np.subtract(*(metrics.f1_score(true, it, average="macro") for it in both))

    theirs = scipy.stats.bootstrap(
        (true, better, weaker), gain, paired=True, n_resamples=400, method="percentile", rng=0
    )
    ours = bootstrap.difference(high, low)
    assert ours.mean == pytest.approx(gain(true, better, weaker))
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval, abs=0.005)
    assert ours.p < 0.01
    assert bootstrap.difference(low, low).p == 1


def test_uniformity_and_tolerance_follow_their_definitions():
    states, labels = np.random.default_rng(0).normal(0.5, 1, (30, 8)), np.arange(30) % 3
    units = [state / np.linalg.norm(state) for state in states]
    pairs = list(itertools.combinations(range(30), 2))
    potentials = [np.exp(-2 * np.sum((units[a] - units[b]) ** 2)) for a, b in pairs]
    cosines = [units[a] @ units[b] for a, b in pairs if labels[a] == labels[b]]
    assert geometry.uniformity(states) == pytest.approx(-np.log(np.mean(potentials)))
    assert geometry.tolerance(states, labels) == pytest.approx(np.mean(cosines))
    assert geometry.tolerance(states, np.arange(30)) is None
