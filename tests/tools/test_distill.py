import json

import numpy as np
import pytest
import tokenizers
import transformers

import pragmax as library
from pragmax.train.model_io.emoji_tokens import WithEmoji
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.metadata import HeadSpec
from pragmax.train.workflows import distill, distill_budget

import samples


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    samples.save_tiny_model(folder, "bert", num_hidden_layers=1, seed=3)
    return folder


def test_a_student_learns_its_teachers_answers(pragmax, refusal, classifier, student, tmp_path):
    posts = [text for text, _ in samples.labelled_posts(700, seed=8)]
    table = samples.write_csv(tmp_path / "a.csv", [("text",), *zip([*posts, posts[0], " "])])
    out = tmp_path / "small"
    command = "distill", classifier, table, "--out", out, "--init", student, "--learning-rate=5e-3"
    ran = pragmax(*command)
    assert "times as fast as the teacher" in ran.out
    assert "near copies" in ran.err
    new, labels = zip(*samples.labelled_posts(150, seed=9), strict=True)
    small = library.load(out)
    assert np.mean(np.array(small.predict(new)) == labels) > 0.9
    assert json.loads((out / "scores.json").read_text())["agreement"] > 0.9
    assert "already finished" in pragmax(*command).err
    assert "holds another run" in refusal(*command, "--epochs=1")
    # The teacher learned from these rows, so they cannot score its student.
    assert "already seen" in refusal("evaluate", out, classifier.parent / "a.csv")


def test_a_student_is_not_scored_on_the_posts_that_it_learned_from(
    pragmax, classifier, student, tmp_path
):
    rows = [
        (f"{text} number {n}", mood) for n, (text, mood) in enumerate(samples.labelled_posts(2000))
    ]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "truth"), *rows])
    flags = "--out", tmp_path / "small", "--init", student, "--epochs=1", "--max-posts=200"
    pragmax("distill", classifier, table, *flags)
    assert library.evaluate(tmp_path / "small", table)["rows"] == 2000 - 180
    sheet = [row | {"label": row["truth"]} for row in library.sample(table, 200, random=True)]
    assert 160 < library.evaluate(tmp_path / "small", sheet)["rows"] < 200  # chance leaves 182
    assert library.estimate(tmp_path / "small", table, sheet)[0]["labelled"] == 200


def test_a_student_keeps_several_labels_and_their_thresholds(pragmax, tiny, student, tmp_path):
    rows = samples.posts_with_moods(150)
    table = samples.write_csv(tmp_path / "a.csv", [("text", *samples.MOODS), *rows])
    flags = "--frozen", "--init", tiny, "--label-column=glad,cross,low", "--threshold=0.3"
    pragmax("finetune", table, "--out", tmp_path / "big", "--folds=2", *flags)
    flags = "--out", tmp_path / "small", "--init", student, "--epochs=1"
    pragmax("distill", tmp_path / "big", table, *flags)
    calibration = ModelFolder.open(str(tmp_path / "small")).metadata.calibration
    assert (calibration.multi_label, calibration.thresholds) == (True, (0.3, 0.3, 0.3))


@pytest.fixture
def many_posts(tmp_path):
    posts = [f"{text} number {n}" for n, (text, _) in enumerate(samples.labelled_posts(3000))]
    return samples.write_csv(tmp_path / "a.csv", [("text",), *zip(posts)])


def posts_used(out):
    return len(np.load(out / "teacher.npy"))


def test_a_budget_buys_the_posts_that_a_hand_calculation_gives(monkeypatch):
    monkeypatch.setattr(distill_budget, "FLOPS_PER_MINUTE", 1000)
    cost = distill_budget.DistillingCost(teacher=10, student=1, epochs=2)
    # 1,000 posts and 256 timed ones at 10 each, and 900 at 2 × 3 × 1.3: 19,580 in all.
    assert cost.flops(1000) == pytest.approx(19_580)
    assert cost.affordable(5000, minutes=20) == 1024  # which cost 19,992, and one more 20,002
    assert cost.affordable(700, minutes=20) == 700
    assert cost.affordable(5000, minutes=4) == 0


def test_minutes_decide_how_many_posts_are_used(
    pragmax, refusal, classifier, student, many_posts, tmp_path, monkeypatch
):
    for module in (distill, distill_budget):
        monkeypatch.setattr(module, "FLOPS_PER_MINUTE", 1e8)
    command = "distill", classifier, many_posts, "--init", student, "--epochs=1", "--out"
    assert "raise --minutes" in refusal(*command, tmp_path / "none", "--minutes=1")
    assert not (tmp_path / "none").exists()
    said = pragmax(*command, tmp_path / "usual").err
    assert "as many as --minutes allows" in said
    assert "give it more --minutes" in said
    pragmax(*command, tmp_path / "long", "--minutes=40")
    pragmax(*command, tmp_path / "counted", "--max-posts=2900")
    usual, long, counted = (posts_used(tmp_path / it) for it in ("usual", "long", "counted"))
    assert 1.3 * usual < long < counted == 2900
    assert "already finished" in pragmax(*command, tmp_path / "usual", "--minutes=30").err
    assert "a run with --minutes 30" in refusal(*command, tmp_path / "usual", "--minutes=40")


def test_the_default_student_is_four_layers_that_pytorch_runs(
    pragmax, refusal, classifier, many_posts, tmp_path, monkeypatch
):
    samples.save_tiny_model(deep := tmp_path / "deep", "bert", num_hidden_layers=6)
    monkeypatch.setattr(distill, "STUDENT_MODEL", str(deep))
    monkeypatch.setattr(distill, "is_english", lambda _: True)
    command = "distill", classifier, many_posts, "--max-posts=200", "--epochs=1", "--out"
    pragmax(*command, tmp_path / "cut")
    pragmax(*command, tmp_path / "whole", "--init", deep)
    cut, whole = (ModelFolder.open(str(tmp_path / it)).config for it in ("cut", "whole"))
    assert (cut.num_hidden_layers, whole.num_hidden_layers) == (4, 6)
    assert cut.hidden_dropout_prob == 0.1, "a model that is tuned from it has dropout again"
    small, texts = library.load(tmp_path / "cut"), ["a lovely day", "the bus is late"]
    theirs = samples.pipeline_probabilities(tmp_path / "cut/model", texts, small.labels)
    np.testing.assert_allclose(small.probabilities(texts), theirs, atol=1e-4)
    assert "holds another run" in refusal(*command, tmp_path / "cut", "--init", deep)


def test_too_few_posts_are_refused(refusal, classifier, student, tmp_path):
    (tmp_path / "a.txt").write_text("a lovely day\n" * 500)
    flags = "--out", tmp_path / "small", "--init", student
    assert "there are 1 different posts" in refusal(
        "distill", classifier, tmp_path / "a.txt", *flags
    )


def test_an_unknown_emoji_begins_as_the_words_of_its_name(tmp_path):
    model = samples.save_tiny_model(tmp_path, "bert", transformers.AutoModel)
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", "[unused0]", "red", "heart"]
    vocab = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    start = WithEmoji.of(ModelFolder.open(str(tmp_path)), ["red ❤️", "❤️ 😡"])
    assert start.tokenizer.ids_of("❤️ 😡") == [5, 3]
    found = start.load_with_head(HeadSpec(), "float32", 0).encoder.word_embeddings.embedding[5]
    expected = model.embeddings.word_embeddings.weight[6:8].mean(axis=0).detach()
    np.testing.assert_allclose(found, expected, atol=1e-6)
