"""A model gives one answer, with honest probabilities, wherever it is asked."""

import logging
import random
import re

import numpy as np
import pandas as pd
import pytest
import transformers

import pragmax as library

import samples


def rare_rows(count, seed, others=("usual",)):
    """6% are rare, and the text says only that a row may be."""
    draw = random.Random(seed)
    return [
        (
            text,
            "rare"
            if mood == "cross" and draw.random() < 0.18
            else others[-1 if mood == "low" else 0],
        )
        for text, mood in samples.labelled_posts(count, seed)
    ]


def assert_one_honest_answer(pragmax, run, posts, share, tmp_path, label="rare"):
    model = library.load(run)
    labels, probabilities = model.predict(posts), model.probabilities(posts)
    assert probabilities[:, model.labels.index(label)].mean() == pytest.approx(share, abs=0.02)
    assert labels != [model.labels[best] for best in probabilities.argmax(axis=1)], "by a threshold"

    table = samples.write_csv(tmp_path / "posts.csv", zip(["text", *posts]))
    pragmax("predict", run, table, "--out", tmp_path / "said.csv")
    assert [row["prediction"] for row in samples.read_csv(tmp_path / "said.csv")] == labels
    pragmax("export", run, "--out", tmp_path / "exported")
    for folder in (run / "model", tmp_path / "exported"):
        classify = transformers.pipeline("text-classification", str(folder))
        assert [answer["label"] for answer in classify(posts, batch_size=50)] == labels

    names = {"classify": classify, "posts": posts[:20]}
    card = (tmp_path / "exported/README.md").read_text(encoding="utf-8")
    exec(re.search(r"(?s)```python\n(import torch.*?)```", card)[1], names)
    np.testing.assert_allclose(names["probabilities"], probabilities[:20], atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "others"),
    [
        (["--frozen"], ["usual"]),
        (["--frozen", "--class-weights", "--threshold=0.1"], ["usual"]),
        (["--frozen"], ["usual", "low"]),
        (
            ["--class-weights", "--focal-gamma=2", "--negatives=4", "--learning-rate=3e-3"],
            ["usual"],
        ),
    ],
)
@pytest.mark.slow
def test_a_rare_class_keeps_its_share_whatever_the_loss(
    pragmax, classifier, tmp_path, flags, others
):
    rows = rare_rows(900, 20, others)
    table, run = samples.write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), tmp_path / "run"
    said = pragmax("finetune", table, "--init", classifier, "--out", run, "--folds=2", *flags).out
    assert ("labelled “rare” from a probability of 0.1 up" in said) == ("--threshold=0.1" in flags)
    posts = [text for text, _ in rare_rows(300, 21)]
    posts[::9] = [f"RT @ann: {text}&#128514;" for text in posts[::9]]
    assert_one_honest_answer(
        pragmax, run, posts, np.mean([it == "rare" for _, it in rows]), tmp_path
    )


def test_a_config_with_class_weights_is_calibrated_on_its_dev_rows(
    pragmax, launch, classifier, tmp_path
):
    rows = [(*row, "dev" if n < 900 else "train") for n, row in enumerate(rare_rows(1500, 22))]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label", "split"), *rows])
    keys = {"data.path": table, "init_from": classifier, "class_weights": True, "epochs": 1}
    pragmax(*launch("downstream:table", tmp_path / "run", **keys))
    posts, share = (
        [text for text, _ in rare_rows(300, 21)],
        np.mean([it[1] == "rare" for it in rows[:900]]),
    )
    assert_one_honest_answer(pragmax, tmp_path / "run", posts, share, tmp_path)


@pytest.mark.real
def test_real_posts_with_six_percent_of_hate_speech(pragmax, public_data, tmp_path):
    posts = pd.read_csv(public_data / "hate_davidson/labeled_data.csv").sample(1200, random_state=1)
    labels = np.where(posts["class"] == 0, "hate", "other")
    given = {
        "init": "sentence-transformers/all-MiniLM-L6-v2",
        "frozen": True,
        "class_weights": True,
    }
    library.finetune(posts.tweet[:1000], labels[:1000], out=tmp_path / "run", **given)
    new, share = posts.tweet[1000:].tolist(), np.mean(labels[:1000] == "hate")
    assert_one_honest_answer(pragmax, tmp_path / "run", new, share, tmp_path, "hate")


def test_a_model_reads_the_columns_that_it_learned_from(pragmax, classifier, tmp_path):
    def frame(seed):
        answers, moods = zip(*samples.labelled_posts(45, seed), strict=True)
        return pd.DataFrame({"text": "how are you", "answer": answers, "label": "x", "mood": moods})

    columns = {"text_column": "answer", "label_column": "mood"}
    model = library.finetune(
        frame(30), out=tmp_path / "run", init=classifier, frozen=True, **columns
    )
    new, path = frame(31), tmp_path / "new.csv"
    new.to_csv(path, index=False)
    expected = model.predict(new["answer"])
    assert len(set(expected)) == 3
    assert model.predict(new) == model.predict(path) == model.predict(str(path)) == expected
    pragmax("predict", tmp_path / "run", path, "--out", tmp_path / "said.csv")
    assert [row["prediction"] for row in samples.read_csv(tmp_path / "said.csv")] == expected
    assert (
        "texts from 'answer', labels from 'mood'" in pragmax("evaluate", tmp_path / "run", path).err
    )

    new.drop(columns="answer").to_csv(path, index=False)
    assert "learned from the column 'answer'" in pragmax("predict", tmp_path / "run", path).err
    with pytest.raises(library.InputError, match=r"absent\.csv is not a file"):
        model.predict("absent.csv")
    assert len(model.predict("look at results.csv") + model.predict("https://a.org/b.csv")) == 2


def test_a_classifier_reads_whole_texts_and_python_says_when_it_cannot(tmp_path, caplog):
    samples.save_tiny_model(tmp_path / "long", max_position_embeddings=514)
    texts, labels = zip(*samples.labelled_posts(30), strict=True)
    model = library.finetune(
        texts, labels, out=tmp_path / "run", init=tmp_path / "long", frozen=True
    )
    logger = logging.getLogger("pragmax")
    logger.addHandler(caplog.handler)
    try:
        first, second = model.probabilities(["tea " * 400 + end for end in ("lovely", "awful")])
        assert (np.abs(first - second).max() > 1e-5, "were cut" in caplog.text) == (True, False)
        model.predict(["tea " * 600, "tea"])
    finally:
        logger.removeHandler(caplog.handler)
    assert "1 of 2 texts were cut to 512 tokens" in caplog.text
