"""`reproduce pcl` on made-up paragraphs, with its scores checked by scikit-learn."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from pragmax.input_pipeline.tasks.pcl import KINDS, read_pcl
from pragmax.train.evaluation.pcl_scores import TASK_SCORES, task_scores

import runs
import samples


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return samples.write_pcl(tmp_path_factory.mktemp("pcl"))


@pytest.fixture
def words(data, tiny, tmp_path):
    keys = "--config.learning_rate=5e-3", "--config.batch_size=16", "--config.data.max_length=32"
    return "reproduce", "pcl", "--data", data, "--out", tmp_path / "out", "--init", tiny, *keys


def write_glove(folder):
    (folder / "glove.txt").write_text("tea 1 2\n")
    return folder / "glove.txt"


def pragmax_json(system):
    return json.loads((system / "model/pragmax.json").read_text())


def as_of_first_release(member):
    run = json.loads((member / "run.json").read_text())
    for newer in ("data.graded", "pooling", "tuned_layers", "head_learning_rate", "expected_f1"):
        del run["settings"][newer]
    (member / "run.json").write_text(json.dumps(run | {"version": "0.1.0"}))


def submitted(path):
    return np.loadtxt(path, int, delimiter=",")


def test_yes_to_everything_scores_as_published(public_data):
    labelled = read_pcl(public_data, "pcl", "official")
    rows = [labelled.examples[row] for row in labelled.rows_in("test")]
    truth = np.array([[label in row.labels for label in ("pcl", *KINDS)] for row in rows])
    scores = task_scores(("pcl", *KINDS), truth, np.ones_like(truth), np.arange(len(rows)))
    assert [round(scores[name].value, 4) for name in TASK_SCORES] == [0.1736, 0.0585, 0.4499]


def test_scores_equal_scikit_learns_also_for_a_kind_that_never_occurs():
    truth, said = np.random.default_rng(0).random((2, 300, 7)) < [0.3, 0.2, 0.1, 0.1, 0.1, 0.02, 0]
    scores = task_scores(KINDS, truth, said, np.arange(300))
    for name, rows in (("task_b_f1", slice(None)), ("task_b_f1_positives", truth.any(axis=1))):
        score = scores[name]
        expected = f1_score(truth[rows], said[rows], average="macro", zero_division=0)
        assert score.low < score.value == pytest.approx(expected)
        assert score.value < score.high


@pytest.mark.parametrize(
    ("system", "named"), [("recommended", []), ("light_ensemble", ["--systems=light_ensemble"])]
)
@pytest.mark.slow
def test_a_system_for_both_tasks_resumes_and_submits_what_predict_answers(
    pragmax, attempt, words, data, tmp_path, system, named
):
    out, words = (
        tmp_path / "out",
        (*words, "--config.epochs=6", "--config.checkpoint_every=10", *named),
    )
    with runs.interrupted_after(15):
        assert attempt(*words).status == 130
    assert "resuming from step" in pragmax(*words).err

    listed = samples.read_csv(data / "dontpatronizeme/dev_semeval_parids-labels.csv")
    kinds = np.array([json.loads(row["label"]) for row in listed])
    a, b = (submitted(out / f"dev/task{number}.txt") for number in (1, 2))
    positive = kinds.any(axis=1)
    expected = {
        "task_a_f1": f1_score(positive, a),
        "task_b_f1": f1_score(kinds, b, average="macro"),
        "task_b_f1_positives": f1_score(kinds[positive], b[positive], average="macro"),
    }
    (row,) = samples.read_csv(out / "results.csv")
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)
    assert a[-7] + b[-7].sum() == 0, "the empty paragraph"

    table = [("text",), *((text,) for text, *_ in samples.posts_with_moods(12, seed=1))]
    flags = samples.write_csv(tmp_path / "a.csv", table), "--out", tmp_path / "said.jsonl"
    pragmax("predict", out / "systems" / system, *flags)
    said = [row["prediction"] or "" for row in samples.read_jsonl(tmp_path / "said.jsonl")]
    assert submitted(out / "test/task1.txt").tolist() == ["pcl" in it for it in said]
    by_kind = [[kind in it for kind in KINDS] for it in said]
    assert submitted(out / "test/task2.txt").tolist() == by_kind

    with runs.interrupted_after(0):
        pragmax(*words)
    assert samples.read_csv(out / "results.csv") == [row]


@pytest.mark.parametrize("system", ["recommended", "light"])
@pytest.mark.slow
def test_train_gives_the_thresholds_of_reproduce_and_an_export_tells_scores_and_terms(
    pragmax, words, data, tiny, tmp_path, system
):
    pragmax(*words, "--config.epochs=3", "--systems", system)
    keys = *words[-3:], "--config.epochs=3", f"--config.data.path={data}"
    run, reproduced = tmp_path / "run", tmp_path / "out/systems" / system
    pragmax(
        "train", f"--config=pcl:{system}", *keys, f"--config.init_from={tiny}", "--workdir", run
    )
    for fitted in ("thresholds", "biases", "temperature"):
        assert pragmax_json(run)[fitted] == pytest.approx(pragmax_json(reproduced)[fitted])
    assert len(set(pragmax_json(run)["thresholds"])) > 1

    (row,) = samples.read_csv(tmp_path / "out/results.csv")
    for model in (run, reproduced):
        pragmax("export", model, "--out", exported := tmp_path / f"exported-{model.name}")
        card = (exported / "README.md").read_text()
        assert "For research only" in card
        assert "- `compassion`: flowery words stir pity." in card
        for name, title in TASK_SCORES.items():
            value, low = float(row[name]), float(row[f"{name}_low"])
            assert f"| {title} | {value:.3f} ({low:.3f} to " in card


@pytest.mark.slow
def test_tasks_that_stop_at_their_own_steps_are_scored(pragmax, words, tmp_path):
    pragmax(*words, "--systems=multi_task", "--config.epochs=2")
    model = tmp_path / "out/systems/multi_task/model"
    assert min(int(member.name) for member in (model / "members").iterdir()) > 1
    (row,) = samples.read_csv(tmp_path / "out/results.csv")
    listed = samples.read_csv(words[3] / "dontpatronizeme/dev_semeval_parids-labels.csv")
    truth = ["1" in paragraph["label"] for paragraph in listed]
    assert float(row["task_a_f1"]) == f1_score(truth, submitted(tmp_path / "out/dev/task1.txt"))


def test_with_positives_only_task_b_is_still_scored_on_every_paragraph(data):
    whole, only = (read_pcl(data, "pcl_b", "official", positives_only=on) for on in (False, True))
    assert len(only.examples) < len(whole.examples)
    for split in ("train", "dev", "test"):
        every, kept = ([it.examples[row].text for row in it.rows_in(split)] for it in (whole, only))
        moods = [mood for name in ("glad", "low") for mood in samples.MOODS[name][0]]
        positive = [text for text in every if any(mood in text for mood in moods)]
        assert kept == (every if split == "test" else positive)


@pytest.mark.slow
def test_a_system_that_had_other_members_is_replaced_only_if_asked(pragmax, words, tmp_path):
    out, words = tmp_path / "out", (*words, "--steps=2")
    pragmax(*words)
    as_of_first_release(out / "members/recommended-roberta_large-seed0")
    (out / "systems/recommended").rename(old := out / "systems/recommended_ensemble")
    outcome = json.loads((old / "outcome.json").read_text()) | {"init": "three seeds"}
    (old / "outcome.json").write_text(json.dumps(outcome))
    assert "add --overwrite" in pragmax(*words, "--systems=recommended_ensemble").out
    assert not (old / "model/members").exists()
    pragmax(*words, "--systems=recommended_ensemble", "--overwrite")
    assert len(list((old / "model/members").iterdir())) == 2


@pytest.mark.slow
def test_a_system_that_the_first_release_finished_keeps_its_thresholds_and_its_scores(
    pragmax, words, tmp_path
):
    """`recommended` was then `light`, but for its encoder and its rates."""
    out, words = tmp_path / "out", (*words, "--steps=4")
    pragmax(*words, "--systems=light")
    (before,), thresholds = (
        samples.read_csv(out / "results.csv"),
        pragmax_json(out / "systems/light")["thresholds"],
    )
    member = out / "members/recommended-roberta_large-seed0"
    (out / "members/light-roberta-seed0").rename(member)
    (out / "systems/light").rename(out / "systems/recommended")
    as_of_first_release(member)
    with runs.interrupted_after(0):
        pragmax(*words)
    assert pragmax_json(out / "systems/recommended")["thresholds"] == thresholds
    assert samples.read_csv(out / "results.csv") == [before | {"system": "recommended"}]


@pytest.mark.slow
def test_a_member_that_an_earlier_release_began_is_left_to_that_release(
    attempt, refusal, words, tmp_path
):
    words = *words, "--steps=4", "--config.checkpoint_every=2", "--systems=light"
    with runs.interrupted_after(3):
        attempt(*words)
    as_of_first_release(member := tmp_path / "out/members/light-roberta-seed0")
    before = (member / "run.json").read_text()
    assert "unfinished run of pragmax 0.1.0" in refusal(*words)
    assert (member / "run.json").read_text() == before


@pytest.mark.slow
def test_a_system_for_task_a_leaves_task_b_to_the_next_one_named(pragmax, words, tmp_path):
    out = tmp_path / "out"
    pragmax(*words, "--steps=4", "--systems", "modernbert", "svm_word")
    assert json.loads((out / "submitted.json").read_text()) == {"a": "modernbert", "b": "svm_word"}
    assert pragmax_json(out / "systems/modernbert")["labels"] == ["pcl"]


@pytest.mark.slow
def test_the_papers_systems_run_and_one_without_weights_is_skipped(
    pragmax, refusal, words, tmp_path
):
    translators = "--translators", tmp_path / "absent", tmp_path / "absent"
    systems = "--systems", "ensemble", "vote", "eda", "back-translation"
    outcome = pragmax(*words, "--steps=2", *systems, *translators)
    assert "skipped back_translation: cannot load" in outcome.out
    rows = {row["system"]: row for row in samples.read_csv(tmp_path / "out/results.csv")}
    assert list(rows) == ["ensemble", "vote", "eda"]
    assert [bool(row["task_b_f1"]) for row in rows.values()] == [True, True, False]
    assert "the poorer the merrier" in (tmp_path / "out/tables.md").read_text()
    member = tmp_path / "out/members/a-troberta-seed0/model/pragmax.json"
    stages = [stage["objective"] for stage in json.loads(member.read_text())["history"]]
    assert stages == ["masked_tokens", "classifier"]
    kept = {path.name for path in (tmp_path / "out").rglob("*")}
    assert not kept & {"made_up.json", "related.jsonl", "corpus.json"}, "these hold texts"
    assert "steps was 2, and is 3" in refusal(*words, "--steps=3")


def test_what_is_missing_or_misspelt_is_named(refusal, words, tmp_path):
    assert "lsan" in refusal(*words, "--systems", "lsam")
    assert "ask its owners" in refusal(*words, "--data", tmp_path)
    assert "not a key to set" in refusal(*words, "--config.word_vectors=glove.txt")
    assert "--word-vectors would have no effect" in refusal(
        *words, "--word-vectors", write_glove(tmp_path)
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_comparisons_answer_both_tasks_and_are_named_for_their_vectors(
    pragmax, refusal, words, tmp_path
):
    vectors, out = tmp_path / "ELMo.jsonl", tmp_path / "out"
    vectors.write_text('{"text": "tea", "vector": [1, 2]}')
    words = *words, "--vectors", vectors, "--steps=2"
    assert "skipped lr_elmo" in pragmax(*words, "--systems", "lr_elmo").out
    moods = [mood for mood, *_ in samples.MOODS.values()]
    with vectors.open("w") as file:
        for row in samples.read_jsonl(out / "texts_to_encode.jsonl"):
            counts = [sum(map(row["text"].count, mood)) for mood in moods]
            print(json.dumps(row | {"vector": [0.1, *counts]}), file=file)

    systems = ["hahnn", "elmo_bilstm", "svm_word", "svm_composite", "lr_elmo", "rf_char"]
    pragmax(*words, "--systems", *systems)
    rows = samples.read_csv(out / "results.csv")
    assert [row["system"] for row in rows] == systems
    # Those from scikit-learn, which train to the end. Yes to everything scores 0.67 and 0.35.
    assert min(float(row["task_a_f1"]) for row in rows[2:]) > 0.8
    assert min(float(row["task_b_f1"]) for row in rows[2:]) > 0.6
    new = samples.write_csv(tmp_path / "a.csv", [("text",), ("a new sentence",)])
    assert "only for the sentences" in refusal("predict", out / "systems/elmo_bilstm/task_a", new)
    a_paragraph = samples.posts_with_moods(1)[0][0].encode()
    files = (path for path in out.glob("[ms]*/**/*") if path.is_file())
    assert not [path for path in files if a_paragraph in path.read_bytes()]


@pytest.mark.slow
def test_ulmfit_learns_the_language_first(pragmax, words, tmp_path):
    pragmax(*words, "--systems", "ulmfit_own_texts", "--steps=30", "--config.network_width=16")
    run = runs.results(tmp_path / "out/members/language_model-pcl")
    assert run["dev"]["loss"] < run["dev_before"]["loss"] - 0.5
    model = tmp_path / "out/systems/ulmfit_own_texts/task_b/pragmax.json"
    stages = [stage["objective"] for stage in json.loads(model.read_text())["history"]]
    assert stages == ["next_token", "classifier"]


def test_a_submission_stays_until_it_is_replaced_and_other_data_is_refused(
    pragmax, refusal, words, tmp_path
):
    def submitter(*flags):
        pragmax(*words, "--systems", *flags)
        owner = json.loads((tmp_path / "out/submitted.json").read_text())["b"]
        files = (tmp_path / "out" / it / "dev/task2.txt" for it in (".", f"systems/{owner}"))
        assert len({file.read_text() for file in files}) == 1
        return owner

    assert submitter("svm_word") == submitter("lr_char") == "svm_word"
    assert submitter("lr_char", "svm_word", "--overwrite") == "lr_char"
    other = samples.write_pcl(tmp_path / "other", paragraphs=246)
    assert "fingerprint was" in refusal(*words, "--data", other)
