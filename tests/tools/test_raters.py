"""Models that give ratings: their range, their ensembles, and their quick arithmetic."""

import dataclasses
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers

import pragmax as library
from pragmax.train.inference import arithmetic
from pragmax.train.onnx.runtimes import import_quietly

import samples

VALUES = {"glad": 4.0, "cross": 1.0, "low": 2.2}
TEXTS, MOODS = map(list, zip(*samples.labelled_posts(40, 1), strict=True))
TRUE = np.array([VALUES[mood] for mood in MOODS])


def with_range(rater, folder, rating_range):
    shutil.copytree(rater, folder)
    stored = json.loads((folder / "pragmax.json").read_text())
    del stored["rating_range"]  # as in an older model
    stored |= {"rating_range": rating_range} if rating_range else {}
    (folder / "pragmax.json").write_text(json.dumps(stored))
    return folder


def in_pytorch(rater):
    answers = transformers.pipeline("text-classification", str(rater))(TEXTS)
    return np.array([answer["score"] for answer in answers])


def trained(tiny, folder, values):
    rows = [{"text": text, "label": values[mood]} for text, mood in samples.labelled_posts(60)]
    library.finetune(rows, out=folder / "run", init=tiny, rating=True, frozen=True, pooling="mean")
    library.export(folder / "run", folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def rater(tiny, tmp_path_factory):
    return trained(tiny, tmp_path_factory.mktemp("rater"), VALUES)


@pytest.fixture(scope="module")
def other_rater(tiny, tmp_path_factory):
    return trained(tiny, tmp_path_factory.mktemp("other"), {"glad": 1, "cross": 4, "low": 3})


def test_ratings_are_clipped_to_the_range_if_the_model_has_one(pragmax, rater, tmp_path):
    unclipped = in_pytorch(rater)
    low, high = np.quantile(unclipped, [0.25, 0.75]).round(2).tolist()
    expected = np.array([min(max(rating, low), high) for rating in unclipped])
    older = library.load(with_range(rater, tmp_path / "older", None))
    assert older.predict(TEXTS) == pytest.approx(unclipped, abs=1e-3)

    folder = with_range(rater, tmp_path / "clipped", [low, high])
    table = samples.write_csv(
        tmp_path / "a.csv", [("text", "label"), *zip(TEXTS, TRUE, strict=True)]
    )
    pragmax("predict", folder, table, "--out", tmp_path / "out.csv")
    for found in (
        pd.read_csv(tmp_path / "out.csv")["prediction"],
        library.load(folder).predict(TEXTS),
    ):
        assert list(found) == pytest.approx(expected, abs=1e-3)
        assert (min(found), max(found)) == (low, high)
    scores = library.evaluate(folder, table)
    assert scores["rows"] == len(TEXTS)
    assert scores["mae"] == pytest.approx(np.abs(expected - TRUE).mean(), abs=1e-3)
    assert library.load(folder).explain(TEXTS[:8]) == older.explain(TEXTS[:8])

    library.export(folder, exported := tmp_path / "exported")
    code = re.search(r"(?s)```python\n(.*?)```", (exported / "README.md").read_text())[1]
    code = code.replace('"exported"', repr(str(exported)))
    for post in unclipped.argmin(), unclipped.argsort()[20], unclipped.argmax():
        exec(code.replace("stuck on the bridge again 😩", TEXTS[post]), names := {})
        assert names["rating"] == pytest.approx(expected[post], abs=1e-3)


def test_an_ensemble_of_raters_gives_the_mean_of_their_ratings(
    pragmax, rater, other_rater, tmp_path
):
    first = with_range(rater, tmp_path / "first", [2, 3.2])
    second = with_range(other_rater, tmp_path / "second", [1.8, 3])
    pragmax("ensemble", first, second, "--out", tmp_path / "mean")
    expected = (in_pytorch(rater).clip(2, 3.2) + in_pytorch(other_rater).clip(1.8, 3)) / 2
    assert library.load(tmp_path / "mean").predict(TEXTS) == pytest.approx(expected, abs=1e-3)
    scores = library.evaluate(tmp_path / "mean", {"text": TEXTS, "label": TRUE.tolist()})
    assert scores["pearson"] == pytest.approx(np.corrcoef(TRUE, expected)[0, 1], abs=1e-2)


def test_weights_of_raters_are_found_on_dev(pragmax, rater, other_rater, tmp_path):
    members = [with_range(it, tmp_path / it.parent.name, None) for it in (rater, other_rater)]
    mixed = 0.7 * in_pytorch(rater) + 0.3 * in_pytorch(other_rater)
    dev = samples.write_csv(
        tmp_path / "a.csv", [("text", "label"), *zip(TEXTS, mixed, strict=True)]
    )
    pragmax("ensemble", *members, "--dev", dev, "--out", tmp_path / "joined")
    assert library.load(tmp_path / "joined").predict(TEXTS) == pytest.approx(mixed, abs=1e-3)


def test_what_has_no_meaning_for_raters_is_refused(refusal, rater, classifier, tmp_path):
    def refused(*words):
        return refusal("ensemble", *words, "--out", tmp_path / "out")

    assert "one gives ratings and the other labels" in refused(classifier, rater)
    assert "not voted on" in refused(rater, rater, "--method=vote")
    assert "--threshold" in refused(rater, rater, "--threshold=0.3")
    assert "nothing to tune" in refused(rater, rater, "--method=mean", "--dev=a.csv")
    scales = (with_range(rater, tmp_path / str(high), [0, high]) for high in (5, 100))
    assert "different scales" in refused(*scales)


@dataclasses.dataclass
class Shifted:
    part: object
    shift: float

    def start(self, posts):
        return lambda: self.part.start(posts)() + self.shift


@pytest.fixture
def many_texts(monkeypatch):
    clock = iter([0, 9, *range(10, 100)])  # by which float32 is the slowest
    monkeypatch.setattr(arithmetic, "perf_counter", lambda: next(clock))
    return [text for text, _ in samples.labelled_posts(2100, 6)]


def test_fast_ratings_are_near_those_of_float32_and_in_range(pragmax, rater, many_texts, tmp_path):
    folder = with_range(rater, tmp_path / "clipped", [1.5, 3.3])
    table = samples.write_csv(tmp_path / "a.csv", [("id", "text"), *enumerate(many_texts)])
    said = pragmax("predict", folder, table, "--fast", "--out", tmp_path / "out.csv").err
    assert "had a rating within" in said
    quick, plain = (
        pd.read_csv(tmp_path / "out.csv")["prediction"],
        library.load(folder).predict(many_texts),
    )
    assert 1e-5 < np.abs(quick - plain).mean() < 0.05 * np.std(plain)
    assert (quick.min(), quick.max()) == (1.5, 3.3)


@pytest.mark.parametrize(("deviations", "is_taken"), [(0.1, True), (0.4, False)])
def test_arithmetic_that_moves_ratings_far_is_not_taken(
    rater, many_texts, tmp_path, monkeypatch, deviations, is_taken
):
    model = library.load(with_range(rater, tmp_path / "older", None))
    plain = np.array(model.predict(many_texts))
    shift = deviations * plain.std()

    def shifted(trial):
        return [arithmetic.Candidate("shifted", [Shifted(trial.exact.parts[0], shift)])]

    monkeypatch.setattr(arithmetic.Trial, "_candidates", shifted)
    moved = np.median(model.predict(many_texts, fast=True) - plain)
    assert moved == pytest.approx(shift if is_taken else 0, abs=1e-4)


def test_a_rater_is_exported_in_int8(rater, tmp_path):
    library.export(rater, tmp_path / "out", onnx=True, int8=True)
    session = import_quietly("onnxruntime").InferenceSession(tmp_path / "out/onnx/model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    inputs = tokenizer(TEXTS, padding=True, return_tensors="np")
    (found,) = session.run(None, {name: inputs[name] for name in ("input_ids", "attention_mask")})
    assert found[:, 0] == pytest.approx(in_pytorch(rater), abs=0.1)
