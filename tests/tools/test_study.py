"""`sample` and `estimate`, from raw posts to shares."""

import json
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pragmax as library
from pragmax.train.evaluation.calibration import Calibration
from pragmax.train.inference.predictor import Predictor
from pragmax.train.study.sampling import most_uncertain, most_varied

import samples
import studies

POSTS = [
    (text, mood, f"2024-0{1 + n % 2}-{1 + n % 27:02}", "<b>=north" if n % 5 else "south")
    for n, (text, mood) in enumerate(samples.labelled_posts(1200, seed=11))
    if mood != "low" or n % 4 == 0
]
TRUTH = {text: mood for text, mood, *_ in POSTS}


@pytest.fixture
def posts(tmp_path):
    rows = [(n, text, *rest) for n, (text, _, *rest) in enumerate(POSTS)]
    return samples.write_csv(tmp_path / "posts.csv", [("id", "text", "date", "place"), *rows])


def filled(sheet, keep=lambda number: True):
    rows = samples.read_csv(sheet)
    for number, row in enumerate(rows):
        row["label"] = TRUTH[row["text"]] if keep(number) else ""
    path = sheet.with_name(f"filled-{sheet.name}")
    return samples.write_csv(path, [list(rows[0]), *(row.values() for row in rows)], delimiter=";")


@pytest.fixture
def sheet(pragmax, posts, tmp_path):
    pragmax("sample", posts, "--n=200", "--random", "--out", tmp_path / "random.csv")
    return tmp_path / "random.csv"


def shares(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_sheets_go_back_into_finetune_as_they_are(pragmax, refusal, posts, tiny, tmp_path):
    first, second, run = (tmp_path / name for name in ("first.xlsx", "second.csv", "run"))
    (tmp_path / "classes.txt").write_text("glad\ncross\nlow\n")
    flags = "--classes", tmp_path / "classes.txt", "--init", tiny
    pragmax("sample", posts, "--n=40", "--out", first, *flags)
    book = openpyxl.load_workbook(first)
    (rule,) = book.active.data_validations.dataValidation
    assert (str(rule.sqref)[:3], rule.formula1) == ("C2:", "choices!$A$1:$A$3")
    assert [cell.value for cell in book["choices"]["A"]] == ["glad", "cross", "low"]
    for _, text, label, *_ in book.active.iter_rows(min_row=2):
        label.value = TRUTH[text.value]
    book.save(first)
    assert "already exists" in refusal("sample", posts, "--n=40", "--out", first)

    pragmax("finetune", first, "--init", tiny, "--out", run)
    pragmax("sample", posts, "--n=30", "--model", run, "--out", second)
    rows = samples.read_csv(second)
    assert list(rows[0])[:5] == ["id", "text", "label", "date", "place"]
    assert not {row["text"] for row in rows} & {cell.value for cell in book.active["B"]}
    ran = pragmax("finetune", first, filled(second), "--init", tiny, "--out", tmp_path / "again")
    assert "Each of 70 rows" in ran.out
    assert "picked for being hard" in ran.err
    assert "picked as uncertain" in refusal("estimate", run, posts, "--labelled", filled(second))


def test_only_a_random_sample_keeps_copies_and_labelled_posts(tiny):
    texts = ["a lovely day", "A lovely day!", "an awful bus", "grey rain", "tea again", " "]
    posts = {"text": texts, "Label": ["", "", "cross", "", "", ""]}
    varied = library.sample(posts, 9, init=tiny, labelled=["tea again"])
    assert sorted(row["text"] for row in varied) == ["a lovely day", "grey rain"]
    drawn = library.sample(posts, 9, random=True)
    assert sorted(row["text"] for row in drawn) == sorted(texts[:5])
    assert {(row["label"], row["sample_out_of"]) for row in drawn} == {(None, 5)}
    assert not [row for row in drawn if "cross" in row.values()], "nobody sees an earlier label"


def test_every_post_is_as_likely_to_be_drawn():
    posts = [f"post number {n}" for n in range(5)]
    firsts = [library.sample(posts, 1, random=True, seed=seed)[0]["text"] for seed in range(300)]
    assert all(40 < firsts.count(post) < 80 for post in posts)


def test_a_rare_class_gets_its_turn_and_each_cluster_a_post():
    logits = np.array([[0.1, 0, -9], [0, 0.2, -9], [0.3, 0, -9], [2, -9, 0], [9, 0, -9]])
    assert most_uncertain(logits, Calibration(False), 3).tolist() == [0, 1, 3]
    corners = np.repeat(np.eye(3), [50, 5, 1], axis=0)
    assert sorted(corners[most_varied(corners, 3, 0)].argmax(axis=1)) == [0, 1, 2]


def test_shares_by_month_hold_the_truth(pragmax, classifier, posts, sheet, tmp_path):
    page, flags = tmp_path / "shares.html", ("--labelled", filled(sheet), "--json")
    ran = pragmax("estimate", classifier, posts, *flags, "--by=month", "--out", page)
    assert "labels" in ran.err
    found = shares(ran)
    assert [line["group"] for line in found] == [None] * 3 + ["2024-01"] * 3 + ["2024-02"] * 3
    for line in found:
        own = [mood for _, mood, date, _ in POSTS if date.startswith(line["group"] or "")]
        assert line["low"] <= own.count(line["label"]) / len(own) <= line["high"]
        assert line["high"] - line["low"] <= np.ptp(line["labels_alone"][1:])
    assert all(it["high"] - it["low"] < 0.7 * np.ptp(it["labels_alone"][1:]) for it in found[:3])
    assert page.read_text().count("<svg") == 4

    pragmax("predict", classifier, posts, "--out", tmp_path / "predicted.xlsx")
    for model in ([], [classifier]):
        again = shares(pragmax("estimate", *model, tmp_path / "predicted.xlsx", *flags))
        for field in ("share", "plain_count"):
            expected = [it[field] for it in found[:3]]
            assert [it[field] for it in again] == pytest.approx(expected, abs=1e-5)
    pragmax("estimate", classifier, posts, *flags, "--by=place", "--out", tmp_path / "places.html")
    assert "<b>" not in (tmp_path / "places.html").read_text()


def test_a_biased_column_of_labels_is_corrected(pragmax, posts, sheet):
    def answer(number, text):
        return (
            "I cannot say" if number % 9 == 0 else {"low": "Cross."}.get(TRUTH[text], TRUTH[text])
        )

    frame = pd.read_csv(posts)
    frame["llm"] = [answer(*pair) for pair in enumerate(frame["text"])]
    frame.to_csv(posts, index=False)
    for words in (["llm", posts], [posts, "--weak-column=llm"]):
        *_, low = shares(pragmax("estimate", *words, "--labelled", filled(sheet), "--json"))
        assert (low["label"], low["plain_count"]) == ("low", 0)
        assert low["low"] < 1 / 9 < low["high"]
    in_python = library.estimate(
        None, frame, pd.read_csv(filled(sheet), sep=";"), weak_column="llm"
    )
    assert in_python[-1] == low


def test_a_sample_that_would_bias_the_shares_is_refused(pragmax, refusal, classifier, posts, sheet):
    command, trained = ("estimate", classifier, posts, "--labelled"), classifier.parent / "a.csv"
    assert "does not say how it was drawn" in refusal(*command, trained)
    assert "is not among the posts" in refusal(*command, trained, "--assume-random")
    assert "whose sample_number is 4" in refusal(*command, filled(sheet, lambda n: n != 3))
    early = pragmax(*command, filled(sheet, lambda n: n < 90), filled(sheet, lambda n: n < 90)).out
    assert "corrected by 90 labelled" in early
    fewer = samples.write_csv(posts.with_name("fewer.csv"), [("text",), ("a lovely day",)])
    assert "from 900 posts, and these are 1" in refusal(
        "estimate", classifier, fewer, "--labelled", filled(sheet)
    )


def test_predictions_say_which_model_wrote_them_and_what_it_learned_from(
    pragmax, refusal, classifier, tmp_path
):
    trained = classifier.parent / "a.csv"
    texts = [row["text"] for row in samples.read_csv(trained)]
    new = [f"{text} number {n}" for n, (text, *_) in enumerate(POSTS)]
    rows = ((text, "an earlier model") for text in texts + new)
    posts = samples.write_csv(tmp_path / "posts.csv", [("text", "predicted_by"), *rows])
    pragmax("predict", classifier, posts, "--out", out := tmp_path / "predicted.csv")
    written = samples.read_csv(out)
    assert [row["in_training"] for row in written] == ["yes"] * 300 + ["no"] * 900
    assert {row["predicted_by (2)"][:5] for row in written} == {"run ("}
    for model in ([], [classifier]):
        said = refusal("estimate", *model, out, "--labelled", trained, "--assume-random")
        assert f"{written[0]['predicted_by (2)']} has learned from 300 of the 300" in said


def test_only_a_models_own_predictions_are_read_back(
    pragmax, classifier, posts, sheet, tmp_path, monkeypatch
):
    pragmax("predict", classifier, posts, "--out", out := tmp_path / "predicted.csv")
    own, labelled = pd.read_csv(out), filled(sheet)
    expected = library.estimate(classifier, posts, labelled)[0]["share"]
    swapped = own.assign(p_cross=own["p_glad"], p_glad=own["p_cross"])
    for frame in (swapped.assign(predicted_by="run (0)"), swapped.drop(columns="predicted_by")):
        assert library.estimate(classifier, frame, labelled)[0]["share"] == pytest.approx(expected)
    renamed = shutil.copytree(classifier / "model", tmp_path / "renamed")
    monkeypatch.delattr(Predictor, "predict")
    assert library.estimate(renamed, own, labelled)[0]["share"] == pytest.approx(expected)


def test_a_random_sample_of_many_posts_meets_the_first_sheet_only_by_chance(tiny):
    posts = [post["text"] for post in studies.posts(40_000) if "RT" not in post["text"]]
    varied = {row["text"] for row in library.sample(posts, 250, init=tiny)}
    drawn = {row["text"] for row in library.sample(posts, 300, random=True)}
    assert len(varied & drawn) < 9  # chance gives 2.3, and one order for both would give 19


def test_a_random_sample_goes_on_after_its_last_label(pragmax, posts, sheet, tmp_path):
    begun, more = filled(sheet, lambda number: number < 120), tmp_path / "more.csv"
    pragmax("sample", posts, "--n=80", "--random", "--labelled", begun, "--out", more)
    assert samples.read_csv(more) == samples.read_csv(sheet)[120:]


def test_a_model_reads_only_some_of_many_posts_and_says_so(classifier, monkeypatch):
    rows = samples.labelled_posts(20_000, seed=12)
    posts = [{"text": f"{text} {n}", "truth": mood} for n, (text, mood) in enumerate(rows)]
    sheet, read, predict = studies.filled_sheet(posts, 120), [], Predictor.predict
    monkeypatch.setattr(
        Predictor, "predict", lambda self, texts, *rest: read.extend(texts) or predict(self, texts)
    )
    found = library.estimate(classifier, posts, sheet)
    assert 240 <= len(read) == len(set(read)) < 15_000
    assert f"a random {len(read):,} posts" in found.methods
    monkeypatch.undo()
    probabilities = library.load(classifier).probabilities([post["text"] for post in posts])
    labels = library.load(classifier).labels
    stored = pd.DataFrame(posts).assign(prediction=np.array(labels)[probabilities.argmax(axis=1)])
    stored[[f"p_{label}" for label in labels]] = probabilities
    for few, every in zip(found, library.estimate(None, stored, sheet), strict=True):
        assert 1 < (few["high"] - few["low"]) / (every["high"] - every["low"]) < 1.05
        assert few["share"] == pytest.approx(every["share"], abs=0.015)


def test_the_predictions_for_a_folder_keep_its_groups(
    pragmax, refusal, classifier, posts, tmp_path
):
    folder, sheet, out = tmp_path / "posts", tmp_path / "s.csv", tmp_path / "predicted.csv"
    for number, (_, rows) in enumerate(pd.read_csv(posts).groupby("place")):
        (folder / f"event {number}").mkdir(parents=True)
        rows.to_csv(folder / f"event {number}" / "tweets.csv", index=False)
    pragmax("sample", folder, "--n=100", "--random", "--by=folder", "--out", sheet)
    pragmax("predict", classifier, folder, "--out", out)
    flags = "--labelled", filled(sheet), "--by=folder", "--json"
    stored, fresh = (
        shares(pragmax("estimate", *it, *flags)) for it in ([out], [classifier, folder])
    )
    assert stored[-1]["group"] == "event 1"
    assert [it["share"] for it in stored] == pytest.approx([it["share"] for it in fresh], abs=1e-5)
    own = folder / "event 0" / "tweets.csv"
    assert "is the input" in refusal("predict", classifier, folder, "--out", own, "--overwrite")
    assert "name it first" in refusal("estimate", out, classifier, *flags)
