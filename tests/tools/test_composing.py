"""The flags of `finetune` work together, and a weak column works alone."""

import itertools
import json
import random

import numpy as np
import pytest

import pragmax as library

import samples

MOODS = sorted(samples.MOODS)
FLAGS = "classes", "adapt", "weak", "rating", "coders", "pairs", "several", "epochs"
REFUSED = {("classes", "rating"): "not for ratings", ("rating", "several"): "rating"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Random, but its mean tells which words a post has."""
    return samples.save_sentence_encoder(tmp_path_factory.mktemp("encoder"))


def posts(count, flags, seed):
    """Each text with its label: a mood, a list of moods, or a number that follows the mood."""
    rows = samples.labelled_posts(count, seed)
    if "several" in flags:
        others = random.Random(seed).sample(rows, count)
        rows = [
            (f"{text} {more}", ";".join(sorted({mood, other}))) if n % 2 else (text, mood)
            for n, ((text, mood), (more, other)) in enumerate(zip(rows, others, strict=True))
        ]
    return (
        [(text, 1 + 2 * MOODS.index(it)) for text, it in rows]
        if flags & {"rating"} and "several" not in flags
        else rows
    )


def command(folder, flags, count, weak=30):
    rows = [(text, label, label, "") for text, label in posts(count, flags, seed=0)]
    if "weak" in flags:
        rows = [(*row[:3], row[1]) for row in rows]
        rows += [(text, "", "", label) for text, label in posts(weak, flags, seed=1)]
    header = "text", "ann", "bo", "llm", "topic"
    table = samples.write_csv(folder / "a.csv", [header, *((*row, "the bus") for row in rows)])
    classes, raw = folder / "classes.txt", folder / "posts.txt"
    lines = (f"{mood}: {emoji} {tag}\n" for mood, (_, emoji, tag) in samples.MOODS.items())
    classes.write_text("".join(lines), encoding="utf-8")
    raw.write_text("\n".join(samples.raw_posts(150, 5)), encoding="utf-8")
    words = {
        "classes": ["--classes", classes],
        "adapt": ["--adapt", raw, "--adapt-minutes=1"],
        "weak": ["--weak-column=llm"],
        "rating": ["--rating"],
        "coders": ["--coder-columns=ann,bo"],
        "pairs": ["--pair-column=topic"],
        "several": ["--multi-label"],
        "epochs": ["--epochs=1"],
    }
    labels = [] if "coders" in flags else ["--label-column=ann"]
    return "finetune", table, *labels, *itertools.chain(*(words[flag] for flag in sorted(flags)))


@pytest.mark.slow
@pytest.mark.parametrize("pair", [*itertools.combinations(FLAGS, 2)], ids="+".join)
def test_each_pair_of_flags_trains_or_has_no_meaning(
    pragmax, refusal, monkeypatch, encoder, tmp_path, pair
):
    monkeypatch.setattr("pragmax.train.finetune.adapt.FLOPS_PER_MINUTE", 1e7)
    flags, run = set(pair), tmp_path / "run"
    if pair in REFUSED:
        assert REFUSED[pair] in refusal(*command(tmp_path, flags, 60), "--init", encoder, "--check")
        return
    large = pragmax(*command(tmp_path, flags, 2400), "--init", encoder, "--check").out
    assert "test rows are scored" in large
    pragmax(*command(tmp_path, flags, 60), "--init", encoder, "--folds=2", "--out", run)
    scores, manifest = (json.loads((run / it).read_text()) for it in ("scores.json", "run.json"))
    plan, metadata = manifest["plan"], json.loads((run / "model/pragmax.json").read_text())
    adapting = scores["run"].get("adapting")  # a few posts may do harm, and are then not used
    acted = {
        "classes": any("#" in line for line in plan["classes"]),
        "adapt": bool(adapting) and len(metadata["history"]) == 1 + adapting["is_used"],
        "weak": plan["weak_labels"] > 0 and len(scores["baselines"]) == 3,
        "rating": "pearson" in scores,
        "coders": scores.get("krippendorff_alpha") == 1,
        "pairs": metadata["paired"],
        "several": plan["target"] == "SeveralLabels",
        "epochs": (plan["method"], manifest["settings"]["epochs"]) == ("top_layers", 1),
    }
    assert {flag for flag in FLAGS if acted[flag]} == flags
    assert scores["leads"]["chance"]["difference"] > 0
    assert "rating" not in flags or scores["mae"] < scores["baselines"]["mean"]["mae"] + 0.2


def quality(run, flags):
    texts, labels = zip(*posts(150, flags, seed=9), strict=True)
    predicted = library.load(run).predict(texts)
    if "rating" in flags:
        return np.corrcoef(predicted, labels)[0, 1]
    if "several" in flags:
        predicted = [";".join(answer) for answer in predicted]
    return np.mean(np.equal(predicted, labels))


@pytest.mark.parametrize("kind", ["one class", "several", "rating"])
def test_a_weak_column_alone_trains_a_model_that_has_no_score(pragmax, encoder, tmp_path, kind):
    rows = [*posts(400, {kind}, seed=1), ("the tea is cold", "Sorry, I cannot say")]
    table, run = samples.write_csv(tmp_path / "a.csv", [("text", "llm"), *rows]), tmp_path / "run"
    words = "finetune", table, "--weak-column=llm", "--init", encoder, "--out", run
    words += ("--rating",) if kind == "rating" else ()
    said = pragmax(*words)
    assert "There is no score" in said.out
    assert "'Sorry, I cannot say'), left out: 1" in said.err
    assert not (run / "scores.json").exists()
    assert quality(run, {kind}) > (0.5 if kind == "several" else 0.8)
    assert "already finished" in pragmax(*words).err


@pytest.mark.slow
def test_with_a_weak_column_alone_the_schedule_is_for_those_labels(
    pragmax, refusal, encoder, tmp_path
):
    rows, run = posts(90, set(), seed=1), tmp_path / "run"
    table = samples.write_csv(tmp_path / "a.csv", [("text", "llm"), *rows])
    words = "finetune", table, "--weak-column=llm", "--init", encoder, "--epochs=2"
    assert "weak labels first tune its top layers (2 epochs" in pragmax(*words, "--out", run).err
    tuned, _ = json.loads((run / "model/pragmax.json").read_text())["history"]
    assert tuned["steps"] == 2 * -(-tuned["posts"] // 16)
    labelled = samples.write_csv(tmp_path / "b.csv", [("text", "label"), *rows])
    assert "has already seen 90 of the 90" in refusal("evaluate", run, labelled)


@pytest.mark.slow
def test_a_student_learns_ratings_and_keeps_to_their_range(pragmax, encoder, tmp_path):
    teacher, student = tmp_path / "teacher", tmp_path / "student"
    pragmax(*command(tmp_path, {"rating"}, 90), "--init", encoder, "--out", teacher)
    texts = [text for text, _ in posts(600, set(), seed=3)]
    (tmp_path / "many.txt").write_text("\n".join(texts), encoding="utf-8")
    flags = "--init", encoder, "--learning-rate=5e-3", "--epochs=10", "--out", student
    said = pragmax("distill", teacher, tmp_path / "many.txt", *flags).out
    theirs, ours = (np.array(library.load(run).predict(texts)) for run in (teacher, student))
    assert "ratings correlate with the teacher's" in said
    assert np.abs(theirs - ours).mean() < 0.25 * theirs.std()
    assert 1 <= ours.min() < ours.max() <= 5


def test_a_weak_rating_on_another_scale_is_left_out(pragmax, encoder, tmp_path):
    rows = [(text, rating, "") for text, rating in posts(30, {"rating"}, seed=0)]
    rows += [("so late", "", "Rating: 4"), ("so dull", "", "2/5")]
    rows += [("so early", "", 80), ("so slow", "", "low")]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label", "llm"), *rows])
    said = pragmax("finetune", table, "--rating", "--weak-column=llm", "--init", encoder, "--check")
    assert "teach by their label in 'llm': 2" in said.out
    assert "(such as '80', 'low'), left out: 2" in said.out


def test_one_wild_answer_does_not_set_the_scale_of_weak_ratings_alone(pragmax, encoder, tmp_path):
    rows = [("text", "llm"), *posts(90, {"rating"}, seed=0), ("so early", 80)]
    words = samples.write_csv(tmp_path / "a.csv", rows), "--rating", "--weak-column=llm"
    said = pragmax("finetune", *words, "--init", encoder, "--check")
    assert "(such as '80'), left out: 1" in said.out


@pytest.mark.parametrize("layout", ["--coder-columns=ann,bo", "--coder-id-column=coder"])
def test_a_correction_in_the_table_of_predictions_wins_and_no_judgement_is_lost(
    pragmax, encoder, tmp_path, layout
):
    rows = samples.labelled_posts(45)
    table = [("text", "ann", "bo"), *((text, mood, mood) for text, mood in rows)]
    flags = [layout, "--init", encoder]
    if "coder-id" in layout:
        table = [("text", "mood", "coder"), *((*row, it) for row in rows for it in ("ann", "bo"))]
        flags.append("--label-column=mood")
    first, second = tmp_path / "first", tmp_path / "second"
    pragmax("finetune", samples.write_csv(tmp_path / "a.csv", table), *flags, "--out", first)
    written = samples.read_csv(first / "predictions.csv")
    assert len(written) == len(table) - 1
    text = written[0]["text"]
    written[0]["label"] = other = next(mood for mood in MOODS if mood != dict(rows)[text])
    corrected = [tuple(written[0]), *(tuple(row.values()) for row in written)]
    pragmax("finetune", samples.write_csv(tmp_path / "b.csv", corrected), *flags, "--out", second)
    scores = json.loads((second / "scores.json").read_text())
    assert scores["per_label"][other]["rows"] == 16
    assert scores["krippendorff_alpha"] == 1
