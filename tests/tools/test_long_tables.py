"""On a long table, the hardware's short numbers are used unasked, and change no label."""

import json
import re
import signal
import subprocess
import sys
from subprocess import PIPE

import numpy as np
import pandas as pd
import pytest

import pragmax as library
from pragmax.input_pipeline.text.chunks import Chunk
from pragmax.tools.actions import predicting
from pragmax.train.evaluation.calibration import Calibration
from pragmax.train.inference import arithmetic, fast
from pragmax.train.inference.predictor import Predictor
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.workflows import distill_budget

import samples

ROWS = 2400


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    labelled = enumerate(samples.labelled_posts(ROWS, 6))
    rows = [(f"{text} number {n}", mood) for n, (text, mood) in labelled]
    return samples.write_csv(tmp_path_factory.mktemp("long") / "a.csv", [("text", "truth"), *rows])


@pytest.fixture
def with_units(monkeypatch):
    """A tiny model's table counts as long, on a processor with the features that are given."""
    monkeypatch.setattr(arithmetic, "_LEAST_FLOPS", 1)
    return lambda *features: monkeypatch.setattr(arithmetic, "cpu_features", lambda: {*features})


def predicted(pragmax, model, posts, out, *flags):
    said = pragmax("predict", model, posts, "--out", out, *flags).err
    return said, pd.read_csv(out)


@pytest.mark.parametrize(("units", "name"), [("avx512_vnni", "int8"), ("avx512_bf16", "bfloat16")])
def test_predict_uses_the_processors_units_and_keeps_every_label(
    pragmax, classifier, posts, tmp_path, with_units, units, name
):
    with_units(units)
    said, quick = predicted(pragmax, classifier, posts, tmp_path / "quick.csv")
    told, plain = predicted(pragmax, classifier, posts, tmp_path / "b.csv", "--precision=float32")
    assert re.search(f"{name}.* is used, and close calls are redone", said)
    assert name not in told
    assert quick["prediction"].equals(plain["prediction"])
    assert 0 < (quick["p_glad"] - plain["p_glad"]).abs().mean() < 0.02
    assert predicted(pragmax, classifier, posts, tmp_path / "again.csv")[1].equals(quick)


@pytest.mark.parametrize("reason", ["no units", "a short job", "too many close calls"])
def test_float32_stays_where_nothing_is_gained(
    pragmax, classifier, posts, tmp_path, with_units, monkeypatch, reason
):
    with_units("avx2" if reason == "no units" else "avx512_bf16")
    if reason == "a short job":
        monkeypatch.setattr(arithmetic, "_LEAST_FLOPS", 1e13)
    if reason == "too many close calls":
        monkeypatch.setattr(fast, "safe_margin", lambda *_: 100.0)
    said, found = predicted(pragmax, classifier, posts, tmp_path / "out.csv")
    expected = library.load(classifier).probabilities(found["text"])
    np.testing.assert_allclose(found[["p_cross", "p_glad", "p_low"]], expected, atol=1e-6)
    assert "is used" not in said
    assert ("will take about" in said) == (reason != "a short job")


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_safe_margin_lets_next_to_no_answer_change(multi_label):
    rng, calibration = np.random.default_rng(0), Calibration(multi_label, 2.0, (0.3, 0.4, 0.5))
    expected = rng.normal(0, 2, (200_000, 3))
    found = expected + rng.normal(0, 0.05, expected.shape)
    margin = fast.safe_margin(calibration, expected[:256], found[:256])
    is_close = calibration.margins(found, found).min(axis=1) <= margin
    before, after = (calibration.chosen(calibration.probabilities(it)) for it in (expected, found))
    changed = (before != after).any(axis=1)
    assert changed.sum() > 1000
    assert (changed & ~is_close).sum() <= 2
    assert is_close.mean() < 0.3


def test_a_long_predict_says_how_long_a_student_would_take(
    pragmax, classifier, posts, tmp_path, with_units, monkeypatch
):
    with_units()
    monkeypatch.setattr(arithmetic.Trial, "seconds_a_post", lambda *_: 6.0)
    said, _ = predicted(pragmax, classifier, posts, tmp_path / "a.csv")
    assert "2,400 rows will take about 4 h here" in said
    assert "distill" not in said, "this model is smaller than a student"

    monkeypatch.setattr(arithmetic.Trial, "flops_per_post", 1e12)
    monkeypatch.setattr(distill_budget, "FLOPS_PER_MINUTE", 2e13)  # so 30 pay for 600 readings
    said, _ = predicted(pragmax, classifier, posts, tmp_path / "b.csv")
    assert re.search("distill` would take about 60 min .* labels them in 1 min", said)


def test_a_few_first_rows_vouch_for_no_arithmetic(classifier, with_units):
    with_units("avx512_bf16")
    exact = Predictor(ModelFolder.open(str(classifier)))
    texts = [text for text, _ in samples.labelled_posts(256, 6)]
    assert arithmetic.Trial(exact, Chunk(texts)).choose(10**6)
    assert not arithmetic.Trial(exact, Chunk([*texts[:20], *[""] * 4000])).choose(10**6)


def test_workers_say_which_rows_the_model_learned_from(pragmax, classifier, tmp_path, monkeypatch):
    learned = [row["text"] for row in samples.read_csv(classifier.parent / "a.csv")][:50]
    texts = [text for n, old in enumerate(learned) for text in (old, f"unheard of {n}", "new")]
    table = samples.write_csv(tmp_path / "a.csv", [("id", "text"), *enumerate(texts)])
    monkeypatch.setattr("pragmax.train.inference.batch_inference._MAX_POSTS", 7)
    monkeypatch.setattr(predicting, "workers_for", lambda _: 1)
    _, found = predicted(pragmax, classifier, table, tmp_path / "out.csv")
    assert found["in_training"].tolist() == ["yes", "no", "no"] * 50


@pytest.mark.slow
def test_ctrl_c_among_workers_gives_one_line(classifier, tmp_path):
    table = samples.write_csv(tmp_path / "a.csv", [("text",), *[("a lovely day",)] * 60_000])
    command = [sys.executable, "-m", "pragmax.tools", "predict", classifier, table]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as process:
        for _ in range(2):  # then the pipe fills, and it cannot finish
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, said) == (130, "pragmax: stopped\n")


def test_estimate_and_sample_give_the_results_of_float32(
    pragmax, classifier, posts, tmp_path, with_units
):
    rows = [row | {"label": row["truth"]} for row in library.sample(posts, 150, random=True)]
    pd.DataFrame(rows).to_csv(sheet := tmp_path / "sheet.csv", index=False)

    def results(name):
        estimated = pragmax("estimate", classifier, posts, "--labelled", sheet, "--json")
        out = tmp_path / f"{name}.csv"
        drawn = pragmax("sample", posts, "--model", classifier, "--n=12", "--out", out)
        shares = [line["share"] for line in map(json.loads, estimated.out.splitlines())]
        used = ["bfloat16 is used" in it.err for it in (estimated, drawn)]
        return used, shares, set(pd.read_csv(out)["text"])

    with_units()
    plain = results("plain")
    with_units("avx512_bf16")
    quick = results("quick")
    assert (plain[0], quick[0]) == ([False, False], [True, True])
    assert quick[1] == pytest.approx(plain[1], abs=0.001)
    assert len(quick[2] & plain[2]) >= 10
