"""From a table to a classifier and its report, on the command line and from Python."""

import json
import os
import random
import re
import shutil
import subprocess

import jax
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import pragmax as package
from pragmax.train.model_io.folder import ModelFolder

import runs
import samples

SCRIPT = "<script>document.title = 'hacked'</script>"


def table(path, rows):
    return samples.write_csv(path, [("text", "label", "split")[: len(rows[0])], *rows])


def scores(run):
    return json.loads((run / "scores.json").read_text())


def test_a_small_table_is_scored_out_of_fold_and_the_model_learns_from_every_row(classifier):
    metadata = ModelFolder.open(str(classifier)).metadata
    assert metadata.history[-1]["posts"] == scores(classifier)["rows"] == 300
    assert metadata.temperature != 1
    baselines = scores(classifier)["baselines"]
    assert min(scores(classifier)["macro_f1"], baselines["TF-IDF"]["macro_f1"]) > 0.8
    assert baselines["majority"]["macro_f1"] == pytest.approx(0.5 / 3)


def test_dev_rows_choose_the_epoch_and_test_rows_are_reported(pragmax, tiny, tmp_path):
    rows = [(*post, "val" if n < 30 else "") for n, post in enumerate(samples.labelled_posts(130))]
    test, run = table(tmp_path / "test.csv", samples.labelled_posts(41, seed=1)), tmp_path / "run"
    command = ["finetune", table(tmp_path / "a.csv", rows), "--test", test, "--init", tiny]
    command += ["--out", run, "--learning-rate=3e-3", "--epochs=3", "--full"]
    assert "41 test rows are scored" in pragmax(*command, "--check").out
    assert not run.exists()
    first = pragmax(*command)
    kept = ModelFolder.open(str(run)).metadata.history[-1]
    assert (kept["posts"], "macro_f1" in kept["dev"]) == (100, True)
    evaluated = json.loads(pragmax("evaluate", run, test, "--json").out)
    assert scores(run)["per_label"] == evaluated["per_label"]
    again = pragmax(*command)
    assert (again.out, "step" in again.err) == (first.out, False)


def test_a_large_table_gives_up_a_tenth_each_for_tuning_and_scoring(pragmax, tiny, tmp_path):
    path = table(tmp_path / "a.csv", samples.labelled_posts(3000))
    out = pragmax("finetune", path, "--init", tiny, "--out", tmp_path / "run", "--check").out
    assert "300 test rows are scored. The model learns from 2,400 rows, and 300 other" in out


def test_several_labels_are_learned_predicted_and_exported(pragmax, tiny, tmp_path):
    draw, words = random.Random(0), {"glad": "lovely sunny", "cross": "awful rude"}
    sets = [[name for name in words if draw.random() < 0.5] for _ in range(200)]
    rows = [
        (
            " ".join([*draw.choices(samples.FILLER, k=3), *map(words.get, it)]),
            *(int(w in it) for w in words),
        )
        for it in sets
    ]
    path = samples.write_csv(tmp_path / "a.csv", [("text", *words), *rows])
    flags = ["--label-column=glad,cross", "--class-weights", "--focal-gamma=2", "--folds=2"]
    run, exported = tmp_path / "run", tmp_path / "exported"
    pragmax("finetune", path, "--init", tiny, "--out", run, "--learning-rate=3e-3", *flags)
    pragmax("predict", run, path, "--out", tmp_path / "b.csv")
    written = samples.read_csv(tmp_path / "b.csv")

    def cell(labels):
        return ";".join(sorted(labels)) or "(none)"

    right = [row["prediction"] == cell(it) for row, it in zip(written, sets, strict=True)]
    assert np.mean(right) > 0.9

    assert "PyTorch agrees" in pragmax("export", run, "--out", exported).out
    classify = transformers.pipeline("text-classification", model=str(exported), top_k=None)
    for row, theirs in zip(written, classify([row["text"] for row in written]), strict=True):
        assert row["prediction"] == cell(it["label"] for it in theirs if it["score"] >= 0.5)
    card = (exported / "README.md").read_text(encoding="utf-8")
    example = card.split("```python")[1].split("```")[0].replace('"exported"', repr(str(exported)))
    for row in {row["prediction"]: row for row in written}.values():
        exec(example.replace("stuck on the bridge again 😩", row["text"]), names := {})
        assert cell(names["labels"]) == row["prediction"]


@pytest.mark.parametrize(
    ("posts", "objective", "more"), [(2400, "surrogate", []), (400, "masked_tokens", ["--clean"])]
)
@pytest.mark.slow
def test_adapting_predicts_cues_if_enough_posts_end_in_a_cue(
    pragmax, refusal, tiny, tmp_path, posts, objective, more
):
    (tmp_path / "posts.txt").write_text("\n".join(samples.raw_posts(posts)), encoding="utf-8")
    path = table(tmp_path / "a.csv", samples.labelled_posts(60))
    flags = ["--init", tiny, "--out", tmp_path / "run", "--frozen", *more]
    said = pragmax("finetune", path, *flags, "--adapt", tmp_path / "posts.txt").err
    adapted, _ = ModelFolder.open(str(tmp_path / "run")).metadata.history
    assert adapted["objective"] == objective
    assert adapted.get("weight_averaging") == (0.5 if objective == "surrogate" else None)
    assert "near copy of a labelled row" in said
    assert [it.name for it in (tmp_path / "run/adapted").iterdir()] in (["adapt"], ["pm"])
    (tmp_path / "posts.txt").write_text("\n".join(samples.raw_posts(posts - 9)), encoding="utf-8")
    assert "other posts" in refusal("finetune", path, *flags, "--adapt", tmp_path / "posts.txt")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_draws_in_a_browser_and_posts_stay_text(pragmax, classifier, tmp_path):
    rows = [*samples.labelled_posts(60, seed=3), (f"lovely sunny great lovely {SCRIPT}", "low")]
    pragmax(
        "evaluate", classifier, table(tmp_path / "a.csv", rows), "--report", tmp_path / "a.html"
    )

    def drawn(page):
        quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
        flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
        flags += [
            f"--user-data-dir={tmp_path / 'profile'}",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        command = ["chromium", *flags, "--dump-dom", page.as_uri()]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=120, check=True
        ).stdout

    page = drawn(tmp_path / "a.html")
    assert "<title>a.csv: classifier report</title>" in page
    assert "<script" not in page
    assert '<td>62</td><td class="post" dir="auto">lovely sunny great lovely &lt;script&gt;' in page
    page = drawn(classifier / "report.html")
    assert page.count("<polyline") == 3
    assert re.findall("</span>([^<]+)</li>", page) == ["fold 1", "fold 2", "this model", "perfect"]
    assert f"<strong>{scores(classifier)['verdict']}</strong>" in page


def test_a_report_escapes_posts_and_labels(tiny, tmp_path):
    texts, labels = zip(*samples.labelled_posts(30), strict=True)
    marked = [
        [f"{it} {SCRIPT}" for it in column] for column in (texts, labels[:15] + labels[:14:-1])
    ]
    package.finetune(*marked, out=tmp_path, init=tiny, frozen=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_python_takes_lists_and_data_frames(pragmax, classifier, tiny, tmp_path):
    frame = pd.DataFrame(samples.labelled_posts(60), columns=["Tweet", "mood"]).convert_dtypes()
    frame.loc[0, "mood"] = frame.loc[1, "Tweet"] = None
    assert (
        package.finetune(frame, out=tmp_path / "run", init=tiny, frozen=True).scores["rows"] == 58
    )

    model = package.load(classifier)
    assert model.predict(["a lovely sunny great day", None]) == ["glad", None]
    assert model.predict(frame)[:3] == model.predict(frame["Tweet"][:3]) == ["glad", None, "low"]
    for shaped in ({"text": ["lovely sunny great", ""]}, [{"text": "lovely sunny great"}, {}]):
        assert model.predict(shaped) == ["glad", None]
    with pytest.raises(package.InputError, match="give it no pairs"):
        model.predict(["a"], ["b"])
    assert model.probabilities([]).shape == (0, 3)
    with pytest.raises(package.InputError, match="differ in length"):
        package.finetune(["a", "b"], ["x"], out=tmp_path / "other")

    with torch.no_grad():
        inputs = samples.padded(samples.encode(ModelFolder.open(str(tiny)).tokenizer, ["hi @ann"]))
        theirs = transformers.AutoModel.from_pretrained(tiny)(**inputs)[0][:, 0]
    np.testing.assert_allclose(package.load(tiny).embed("hi @ann"), theirs, atol=1e-4)


def test_the_public_masking_is_that_of_training(pragmax, tiny, tmp_path):
    posts = samples.raw_posts(50)
    (tmp_path / "a.txt").write_text("\n".join(posts), encoding="utf-8")
    shown = pragmax("inspect", tmp_path / "a.txt", "--tokenizer", tiny, "--json", "--seed=4").out
    tokens = package.tokenize(posts, tiny)
    ids, selected = jax.jit(package.mask)(tokens, jax.random.key(4))
    expected = [json.loads(line)["selected"] for line in shown.splitlines()]
    assert [np.flatnonzero(row).tolist() for row in selected] == expected
    assert np.array_equal(ids[~selected], tokens.ids[~selected])
    assert 0.7 < np.mean(ids[selected] == tokens.mask_id) < 0.9


def test_a_keyword_whose_flag_takes_several_values_takes_a_list(tiny, tmp_path):
    rows = [
        dict(zip(("text", *samples.MOODS), it, strict=True)) for it in samples.posts_with_moods(60)
    ]
    given = {"out": tmp_path / "run", "init": tiny, "label_column": list(samples.MOODS)}
    with pytest.raises(package.InputError, match="label 'glum'"):
        package.finetune(rows, task_labels=["glad", "glum"], **given)
    (tmp_path / "first.txt").write_text("a post")
    with pytest.raises(package.InputError, match=r"second\.txt") as refused:
        package.finetune(rows, adapt=[tmp_path / "first.txt", tmp_path / "second.txt"], **given)
    assert "first.txt" not in str(refused.value)


def test_the_report_and_the_run_say_what_was_run_on_what_and_name_no_folder(
    pragmax, tiny, tmp_path
):
    rows = [("answer", "mood"), *samples.labelled_posts(60)]
    train, test = (
        samples.write_csv(tmp_path / it, [rows[0], *rows[n::2]])
        for n, it in ((1, "a.csv"), (2, "b.csv"))
    )
    flags = "--text-column=answer", "--frozen", "--seed=7", "--class-weights"
    said = pragmax(
        "finetune", train, "--test", test, "--init", tiny, "--out", tmp_path / "run", *flags
    )
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)) == {
        "Started from": tiny.name,
        "Learned from": "a.csv",
        "Scored on": "b.csv",
        "Columns": "text from “answer”; labels from “mood”",
        "Training": "A linear head on the frozen encoder, as --frozen asks",
        "Options": "--class-weights",
        "Seed": "7",
        "Made with": f"pragmax {package.__version__}",
    }
    assert "without --frozen" in said.out
    shared = [
        page,
        *((tmp_path / "run" / it).read_text() for it in ("scores.json", "model/pragmax.json")),
    ]
    assert not any(str(tmp_path.parent) in text for text in shared)
    run = json.loads((tmp_path / "run/run.json").read_text())
    assert (run["version"], run["files"]) == (
        package.__version__,
        {"train": "a.csv", "test": "b.csv"},
    )
    keys = "init_from", "seed", "data.text_column", "data.label_column"
    assert [run["settings"][key] for key in keys] == [str(tiny), 7, "answer", "mood"]


def test_wrong_labels_come_first_and_the_corrected_table_trains_again(
    pragmax, classifier, tmp_path
):
    posts = samples.labelled_posts(90, seed=11)
    rows = [
        (f"00{n}", f"@ann {text}", "low" if n in (30, 60) else label)
        for n, (text, label) in enumerate(posts)
    ]
    path = samples.write_csv(tmp_path / "a.csv", [("id", "text", "label"), *rows])
    command = "finetune", path, "--init", classifier, "--frozen", "--out", tmp_path / "run"
    pragmax(*command)
    written = samples.read_csv(tmp_path / "run/predictions.csv")
    assert sorted(tuple(row.values())[:3] for row in written) == sorted(rows)
    assert {(it["id"], it["line"], it["prediction"], it["agrees"]) for it in written[:2]} == {
        ("0030", "32", "glad", "no"),
        ("0060", "62", "glad", "no"),
    }
    assert np.mean([it["agrees"] == "yes" for it in written]) == pytest.approx(
        scores(tmp_path / "run")["accuracy"]
    )

    written[0]["label"] = written[1]["label"] = "glad"
    corrected = samples.write_csv(
        tmp_path / "run/predictions.csv", [written[0], *map(dict.values, written)]
    )
    assert "already finished" in pragmax(*command).err
    pragmax("finetune", corrected, "--init", classifier, "--frozen", "--out", tmp_path / "again")
    assert scores(tmp_path / "again")["accuracy"] > scores(tmp_path / "run")["accuracy"]


@pytest.mark.slow
def test_adapting_is_the_same_on_a_slow_day_and_reads_any_encoding_and_language(
    pragmax, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr("pragmax.train.finetune.adapt.FLOPS_PER_MINUTE", 1e8)
    rows = [
        (f"żółć {text}", "de" if n < 30 else "pl")
        for n, (text, _) in enumerate(samples.labelled_posts(200, 9))
    ]
    text = "\n".join(",".join(row) for row in [("text", "lang"), *rows, ("za późno", "pl")])
    (tmp_path / "posts.csv").write_bytes(text.encode("cp1250"))
    path = table(tmp_path / "a.csv", samples.labelled_posts(30))
    flags = (
        "--adapt",
        tmp_path / "posts.csv",
        "--adapt-language=pl",
        "--adapt-min-words=2",
        "--adapt-minutes=5",
    )
    flags += "--init", tiny, "--frozen"
    said = pragmax("finetune", path, *flags, "--adapt-encoding=cp1250", "--out", tmp_path / "a").err
    assert "adapts to 171" in said
    assert "dropped: 30 language tag other than 'pl' (see --adapt-language)" in said
    monkeypatch.setattr(
        "pragmax.train.finetune.time_estimate.flops_per_second", lambda _: 1.0
    )  # a slow day
    monkeypatch.setenv("PRAGMAX_CACHE", str(tmp_path / "another machine"))
    pragmax("finetune", path, *flags, "--encoding=cp1250", "--out", tmp_path / "b")
    np.testing.assert_equal(runs.weights(tmp_path / "a"), runs.weights(tmp_path / "b"))
    assert 1 < runs.results(tmp_path / "a/adapted/pm")["steps"] < 7, (
        "the minutes, not the epochs, end it"
    )
