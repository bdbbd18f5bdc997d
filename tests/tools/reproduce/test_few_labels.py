"""The comparison with the peers: its draws, its scores, and that it goes on where it stopped."""

import collections

import pytest
from sklearn.metrics import f1_score

import pragmax as library
from pragmax.input_pipeline.labelled.classes import read_classes
from pragmax.input_pipeline.text.near_copies import near_copy_hash
from pragmax.tools.reproduce.few_labels import experiment, tasks
from pragmax.tools.reproduce.few_labels.results import Result, read_results, tables
from pragmax.tools.reproduce.few_labels.tasks import TASKS, Rows, draw_rows, read_rows

import samples


def test_a_draw_is_seeded_and_has_two_of_each_class():
    pool = Rows([str(n) for n in range(500)], ["rare" if n < 3 else "usual" for n in range(500)])
    draws = [draw_rows(pool, 32, draw) for draw in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
    for drawn in draws:
        assert len(set(drawn.texts)) == 32
        assert collections.Counter(drawn.labels)["rare"] >= 2


def test_only_closing_hashtags_are_taken_from_a_bare_task():
    assert tasks._bare("a #good day #not 😡 #irony URL") == "a #good day 😡 URL"
    assert tasks._bare("#only #tags") == "#only #tags"


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_each_class_file_names_its_tasks_labels(task):
    assert {own.name for own in read_classes(task.classes)} == set(task.source.label_names)


@pytest.mark.parametrize("name", ["sarcasm", "sentiment_ar", "emoevent_es"])
def test_no_scored_post_can_be_drawn(public_data, name):
    pool, scored = read_rows(TASKS[name], public_data, "test", 500)
    assert len(scored.texts) == 500
    assert not set(map(near_copy_hash, pool.texts)) & set(map(near_copy_hash, scored.texts))


def test_the_lead_is_paired_by_draw_and_leaves_out_what_a_system_lacks():
    scores = {"pragmax": [0.5, 0.6, 0.7], "setfit": [0.4, 0.48, 0.56]}
    results = [
        Result(task, system, 32, draw, score, 1, "")
        for task in ("emotion", "irony")
        for system, own in scores.items()
        for draw, score in enumerate(own)
    ]
    (table,) = tables([*results, Result("emotion", "tfidf", 32, 0, 0.3, 1, "")])
    rows = {name: cells for name, *cells in table.rows}
    # Student's t for two degrees of freedom is 4.303, and the leads have a deviation of 0.02.
    assert rows["lead of pragmax"] == ["", "0.120 ± 0.050", ""]
    assert rows["mean"] == ["0.600 ± 0.248", "0.480 ± 0.199", ""]


def test_it_scores_what_predict_gives_and_runs_nothing_twice(pragmax, monkeypatch, tiny, tmp_path):
    data, out = samples.write_emotion(tmp_path), tmp_path / "out"
    words = (
        "reproduce",
        "few-labels",
        "--data",
        data,
        "--tasks=emotion",
        "--labels=12",
        "--systems=tfidf",
    )
    pragmax(*words, "--init", f"tiny={tiny}", "--draws=2", "--out", out)
    rows = samples.read_csv(out / "results.csv")
    assert list(rows[0])[:6] == ["task", "system", "labels", "draw", "macro_f1", "seconds"]
    assert (out / "few-labels.png").read_bytes().startswith(b"\x89PNG")

    pool, scored = read_rows(TASKS["emotion"], data, "test", 500)
    model = library.finetune(*draw_rows(pool, 12, 1), init=tiny, seed=1, out=tmp_path / "run")
    expected = f1_score(scored.labels, model.predict(scored.texts), average="macro")
    assert float(rows[-1]["macro_f1"]) == pytest.approx(expected, abs=1e-4)

    monkeypatch.setattr(experiment.systems, "tfidf", None)
    pragmax(*words, "--draws=2", "--out", out)
    assert samples.read_csv(out / "results.csv") == rows
    monkeypatch.setattr(experiment, "STORED_PEERS", out / "results.csv")
    pragmax(*words, "--draws=1", "--out", tmp_path / "other")
    assert [result.stored for result in read_results(tmp_path / "other/results.csv")] == [True]
