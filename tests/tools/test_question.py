"""`finetune --question`, and the other commands on the model that it makes."""

import json
import re
import shlex

import numpy as np
import pytest
import safetensors.numpy
import transformers

import pragmax as library
from pragmax.input_pipeline.text.normalize import normalize
from pragmax.train.finetune import inputs
from pragmax.train.learners.answer_prior import distinguishing_tokens
from pragmax.train.model_io.folder import ModelFolder

import samples

QUESTION = "How is the day?"
RAW = [
    "RT @ann: the bus was awful😡😡 https://t.co/x",
    "so  lovely &amp; sunny 👍🏽 👨‍👩‍👧 🇫🇷 ❤️",
    "grey </s> <extra_id_0> " * 200,
    "tea",
]
POSTS = samples.labelled_posts(90)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """Each mood's words are the same to it, and its answers are the moods."""
    folder = tmp_path_factory.mktemp("t5")
    samples.save_tiny_t5(folder)
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    tokenizer, words = ModelFolder.open(str(folder)).tokenizer, weights["shared.weight"]
    for said, *_ in samples.MOODS.values():
        ids = [tokenizer.ids_of(word)[0] for word in said]
        words[ids] = words[ids[0]]
    words[[tokenizer.ids_of(word)[0] for word in samples.FILLER]] *= 0
    for name in (name for name in weights if name.endswith(".q.weight")):
        weights[name] *= 0.1  # so that it attends to the whole post
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})

    model = library.load(folder)
    model._embedder.encoder.folder = asked = ModelFolder.open(str(folder)).with_question(
        QUESTION, tuple(sorted(samples.MOODS))
    )
    vectors, moods = model.embed([text for text, _ in POSTS]), np.array([it for _, it in POSTS])
    weights["lm_head.weight"] = np.zeros_like(words)
    scale = vectors.var(axis=0) + 1e-6
    for mood in samples.MOODS:
        direction = (vectors[moods == mood].mean(axis=0) - vectors.mean(axis=0)) / scale
        weights["lm_head.weight"][asked.tokenizer.ids_of(mood)[0]] = direction
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="module")
def asked(tmp_path_factory, t5):
    texts, labels = zip(*POSTS, strict=True)
    out = tmp_path_factory.mktemp("asked") / "run"
    return library.finetune(texts, labels, init=t5, question=QUESTION, out=out)


@pytest.fixture
def table(tmp_path):
    return samples.write_csv(tmp_path / "table.csv", [("text", "label"), *POSTS])


@pytest.fixture
def classes(tmp_path):
    (tmp_path / "classes.txt").write_text("glad\ncross\nlow\n")
    return tmp_path / "classes.txt"


def accuracy(model, names=None):
    texts, moods = zip(*samples.labelled_posts(150, seed=7), strict=True)
    return np.mean(np.array(model.predict(texts)) == [(names or {}).get(it, it) for it in moods])


def card_outputs(folder, monkeypatch, *texts):
    """What the card's own code gives, for these texts in place of its example."""
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (folder / "README.md").read_text())
    monkeypatch.chdir(folder.parent)
    given = {"texts": texts}
    exec(re.sub(r"tokenizer\(\[.*\], pad", "tokenizer(*texts, pad", code), given)
    return given


def test_the_model_reads_the_post_with_named_emoji_and_then_the_whole_question(asked):
    folder = ModelFolder.open(asked.name)

    def read(text, pair=None):
        posts, _ = folder.prompted_tokenizer.encode([normalize(text)], 160, pair, mark_cues=False)
        return folder.tokenizer.decode(posts.tokens.tolist())

    ending = f'" {QUESTION} OPTIONS: - cross - glad - low</s>'
    assert read("tea👍🏽🇫🇷❤️") == f'Post: " tea [thumbs up] [France] [red heart]{ending}'
    assert read("tea", ["rain"]) == f'Post: " tea" Context: " rain{ending}'
    assert read(RAW[2]).endswith(ending)
    assert read(RAW[2]).count("</s>") == 1


def test_it_learns_and_the_report_has_the_question(asked):
    assert accuracy(asked) > 0.9
    assert QUESTION in asked.scores["methods"]


def test_the_cards_code_gives_our_probabilities_and_a_pipeline_refuses(
    asked, tmp_path, monkeypatch
):
    out = library.export(asked, tmp_path / "out")
    found, ours = card_outputs(out, monkeypatch, RAW), asked.probabilities(RAW)
    assert ours.std(axis=0).min() > 0.01, "or any model would agree"
    np.testing.assert_allclose(found["probabilities"], ours, atol=1e-4)
    assert found["labels"] == asked.predict(RAW)
    np.testing.assert_allclose(library.load(out).probabilities(RAW), ours, atol=1e-5)
    assert "pragmax distill" in (out / "README.md").read_text()
    with pytest.raises(ValueError, match="decoder_start_token_id"):
        transformers.pipeline("text-classification", str(out))(RAW[0])


@pytest.mark.parametrize("kind", ["pairs", "several", "rating", "threshold"])
def test_every_kind_of_label_is_learned_and_exported(t5, tmp_path, monkeypatch, kind):
    texts, moods = map(list, zip(*POSTS, strict=True))
    marks = list(zip(*samples.posts_with_moods(120), strict=True))
    data, options = {
        "pairs": ({"text": ["tea"] * 90, "topic": texts, "label": moods}, {"pair_column": "topic"}),
        "several": (
            dict(zip(["text", *samples.MOODS], marks, strict=True)),
            {"label_column": list(samples.MOODS)},
        ),
        "rating": (
            {"text": texts, "label": [3 * (it == "glad") + n % 2 for n, it in enumerate(moods)]},
            {"rating": True},
        ),
        "threshold": ({"text": texts, "label": [it == "glad" for it in moods]}, {"threshold": 0.2}),
    }[kind]
    if kind == "pairs":  # or every row would be a copy of the first
        data["text"] = [text for text, _ in samples.labelled_posts(90, seed=3)]
        data["text"] = [
            " ".join(w for w in it.split() if w in samples.FILLER) for it in data["text"]
        ]
    model = library.finetune(data, init=t5, question=QUESTION, out=tmp_path / "run", **options)
    assert model.scores["pearson" if kind == "rating" else "macro_f1"] > 0.7
    given = (RAW, RAW[::-1]) if kind == "pairs" else (RAW,)
    found = card_outputs(library.export(model, tmp_path / "out"), monkeypatch, *given)
    if kind == "rating":
        np.testing.assert_allclose(found["ratings"], model.predict(*given), atol=1e-3)
    else:
        np.testing.assert_allclose(found["probabilities"], model.probabilities(*given), atol=1e-4)
        assert found["labels"] == model.predict(*given)


@pytest.mark.parametrize("source", ["file", "blank labels", "adapt"])
def test_with_no_labels_its_own_answers_are_centred_on_the_posts(
    pragmax, t5, classes, tmp_path, source
):
    header = ("text", "label" if source == "blank labels" else "day")
    rows = [(text, "" if source == "blank labels" else n % 7) for n, (text, _) in enumerate(POSTS)]
    posts = samples.write_csv(tmp_path / "posts.csv", [header, *rows])
    given = ["--adapt", posts] if source == "adapt" else [posts]
    flags = "--question", QUESTION, "--classes", classes, "--init", t5, "--out", tmp_path / "run"
    said = pragmax("finetune", *given, *flags)
    assert "measured on 90 of your posts" in said.err
    assert "no score" in said.out
    assert accuracy(library.load(tmp_path / "run")) > 0.8
    labelled = [{"text": text, "label": mood} for text, mood in POSTS]
    assert library.evaluate(tmp_path / "run", labelled)["rows"] == 90


def test_yes_and_no_are_answers_enough_beside_a_list_of_posts(t5, tmp_path):
    (tmp_path / "classes.txt").write_text("Yes\nNo\n")
    options = {"question": "Is it sunny?", "classes": tmp_path / "classes.txt", "init": t5}
    model = library.finetune([text for text, _ in POSTS], out=tmp_path / "run", **options)
    assert ModelFolder.open(model.name).metadata.pooling.answers == ("No", "Yes")
    with pytest.raises(library.InputError, match="or give a table of posts"):
        library.finetune(out=tmp_path / "other", **options)


def test_a_class_file_alone_is_enough(pragmax, t5, classes, tmp_path):
    flags = "--question", QUESTION, "--classes", classes, "--init", t5, "--out", tmp_path / "run"
    assert " min here" in pragmax("finetune", *flags).err
    assert library.load(tmp_path / "run").labels == ("cross", "glad", "low")


@pytest.mark.parametrize("names", [("cross", "low", "glad"), ("0", "1", "2")])
def test_names_that_mislead_or_say_nothing_do_no_harm(t5, tmp_path, names):
    renamed = dict(zip(samples.MOODS, names, strict=True))
    data = [{"text": text, "label": renamed[mood]} for text, mood in POSTS[:33]]
    model = library.finetune(data, init=t5, question=QUESTION, out=tmp_path / "run")
    assert accuracy(model, renamed) > 0.85


def test_answers_that_begin_alike_are_told_apart():
    very, good, bad, neutral = 1, 2, 3, 4
    answers = [[very, good], [very, bad], [neutral], [good], [neutral, bad]]
    assert distinguishing_tokens(answers) == [good, bad, neutral, good, bad]


def test_the_other_commands_take_the_model(pragmax, asked, tiny, tmp_path):
    rows = samples.labelled_posts(400, seed=5)
    posts = samples.write_csv(tmp_path / "posts.csv", [("text", "truth"), *rows])
    scores = pragmax("evaluate", asked.name, posts, "--label-column=truth", "--json").out
    assert json.loads(scores)["accuracy"] > 0.9
    pragmax("sample", posts, "--n=9", "--model", asked.name, "--out", tmp_path / "hard.csv")
    assert len(samples.read_csv(tmp_path / "hard.csv")) == 9
    sheet = [row | {"label": row["truth"]} for row in library.sample(posts, 90, random=True)]
    for line in library.estimate(asked, posts, sheet):
        assert line["method"] == "PPI++"
        assert line["share"] == pytest.approx(1 / 3, abs=0.05)
    assert asked.explain("the tea was awful")[0][0] == "awful"
    pragmax("distill", asked.name, posts, "--init", tiny, "--epochs=1", "--out", tmp_path / "small")
    student = library.load(tmp_path / "small")
    theirs = samples.pipeline_probabilities(tmp_path / "small/model", RAW[:2], student.labels)
    np.testing.assert_allclose(student.probabilities(RAW[:2]), theirs, atol=1e-4)


@pytest.mark.slow
def test_fast_keeps_the_labels_and_onnx_is_right_or_refused(attempt, asked, tmp_path):
    texts = [text for text, _ in samples.labelled_posts(2100, seed=6)]
    assert np.mean(np.array(asked.predict(texts, fast=True)) == asked.predict(texts)) > 0.99
    outcome = attempt("export", asked.name, "--onnx", "--out", tmp_path / "out")
    assert (outcome.status, "leave out --onnx" in outcome.err) == (2, True)


def test_a_model_keeps_its_question_unless_it_is_given_another(asked, table, tmp_path):
    for name, given in (("same", None), ("other", "Is it rude?")):
        model = library.finetune(
            table,
            init=asked.name,
            question=given,
            out=tmp_path / name,
            test=[
                {"text": text, "label": mood} for text, mood in samples.labelled_posts(30, seed=9)
            ],
        )
        assert ModelFolder.open(model.name).metadata.pooling.question == (given or QUESTION)


def test_a_run_does_not_resume_with_another_question(pragmax, refusal, t5, table, tmp_path):
    flags = "finetune", table, "--init", t5, "--out", tmp_path / "run", "--question"
    pragmax(*flags, QUESTION)
    assert "already finished" in pragmax(*flags, QUESTION).err
    assert "other questions" in refusal(*flags, "Is it rude?")


def test_a_script_that_it_lacks_gets_the_usual_model(pragmax, monkeypatch, t5, tiny, tmp_path):
    monkeypatch.setattr(inputs, "QUESTION_MODEL", str(t5))
    monkeypatch.setattr(inputs, "MULTILINGUAL_MODEL", str(tiny))
    arabic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "ابتثجحخدذرزسشصضطظعغفقكلمنه")
    rows = [(text.translate(arabic), mood) for text, mood in POSTS]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    said = pragmax("finetune", table, "--question", QUESTION, "--out", tmp_path / "run").err
    assert "no tokens for 100% of the letters" in said
    assert "would probably help" not in said
    assert ModelFolder.open(str(tmp_path / "run")).family.name == "roberta"


def test_a_run_without_a_question_proposes_one_that_a_shell_reads_whole(pragmax, tiny, tmp_path):
    labels = {"glad": "it's $(fine)", "cross": "NOT_OK", "low": "low"}
    rows = [(f"I think that this is the {text}", labels[mood]) for text, mood in POSTS]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    said = pragmax("finetune", table, "--init", tiny, "--check").out
    (line,) = [line for line in said.splitlines() if "--question" in line]
    flag, question = shlex.split(line.partition("try ")[2])
    assert flag == "--question"
    assert all(name in question for name in ("it's $(fine)", "not ok", "low"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "add one, as in --question"),
        (["--question= ?"], "has no words"),
        (["--question=Why?", "--full"], "--full would have no effect"),
        (["--question=Why?", "--epochs=2"], "--epochs would have no effect"),
        (["--question=Why?", "--adapt=a.csv"], "leave out --adapt or --question"),
        (["--question=" + "why " * 600], "leaves no room"),
        (["--question=Why?", "--init={tiny}"], "cannot answer a question"),
    ],
)
def test_what_cannot_go_with_a_question_is_refused(refusal, t5, tiny, table, flags, expected):
    flags = [flag.format(tiny=tiny) for flag in flags]
    assert expected in refusal("finetune", table, "--check", "--init", t5, *flags)
