"""Each pooling on packed rows, against PyTorch's states of one post at a time."""

import numpy as np
import pytest
import torch
import transformers

import pragmax as library
from pragmax.configs.options import TrainingOptions, declared
from pragmax.flax_models.pooling import POOLINGS
from pragmax.input_pipeline.labelled.examples import Example
from pragmax.train.inference.batch_inference import BatchInference
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.metadata import PoolingConfig

import samples

TEXTS = ["tea", "the bus was late again 😡 #fedup", "my cat is so lovely today and grey " * 9]


@pytest.mark.parametrize("mode", POOLINGS)
def test_a_pooled_state_is_that_of_the_right_tokens(tmp_path, mode):
    theirs = samples.save_tiny_model(tmp_path, "bert", transformers.AutoModel)
    folder = ModelFolder.open(str(tmp_path)).with_pooling(mode)
    ours = BatchInference(folder, head=False).on_examples([Example(text, ()) for text in TEXTS])
    tokenizer = samples.tiny_tokenizer()
    before, after = (
        tokenizer.encode(words, add_special_tokens=False).ids for words in ("I feel so", ".")
    )
    prompt = [*before, samples.SPECIALS.index("<mask>"), *after] if mode == "mask" else []
    for text, pooled in zip(TEXTS, ours, strict=True):
        text = f" {text}" if prompt else text
        words = tokenizer.encode(text, add_special_tokens=False).ids[: 80 - len(prompt)]
        states = theirs(torch.tensor([[0, *prompt, *words, 2]]))[0][0].detach()
        expected = {
            "first": states[0],
            "mean": states.mean(0),
            "last": states[-1],
            "mask": states[1 + len(before)] if prompt else None,
        }
        np.testing.assert_allclose(pooled, expected[mode], atol=1e-4)


def test_the_mask_precedes_the_first_text_of_a_pair_in_its_segment(tmp_path):
    samples.save_tiny_model(tmp_path, "bert")
    tokenizer = ModelFolder.open(str(tmp_path)).with_pooling("mask").prompted_tokenizer
    posts, _ = tokenizer.encode(["tea", "cat"], 64, ["bus", "rain"], mark_cues=False)
    second = posts.tokens[posts.starts[1] : posts.starts[1] + posts.lengths[1]].tolist()
    assert tokenizer.decode(second[: posts.first_lengths[1]]) == "<s>I feel so<mask>. cat</s>"
    assert tokenizer.decode(second[posts.first_lengths[1] :]) == " rain</s>"


@pytest.mark.parametrize(("family", "mode"), [("roberta", "last"), ("mpnet", "mask")])
def test_a_pooling_that_transformers_lacks_is_stored_and_its_folder_is_closed(
    pragmax, refusal, tmp_path, family, mode
):
    samples.save_tiny_model(tiny := tmp_path / "tiny", family)
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label"), *samples.labelled_posts(30)])
    pragmax(
        "finetune", table, "--init", tiny, "--frozen", "--pooling", mode, "--out", tmp_path / "run"
    )
    examples = [Example(text, ()) for text in TEXTS[:2]]
    before = BatchInference(ModelFolder.open(str(tiny)).with_pooling(mode), head=False).on_examples(
        examples
    )
    after = BatchInference(ModelFolder.open(str(tmp_path / "run")), head=False).on_examples(
        examples
    )
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert f"with {mode} pooling" in refusal("export", tmp_path / "run", "--out", tmp_path / "out")
    with pytest.raises(ValueError, match="does not recognize this architecture"):
        transformers.pipeline("text-classification", str(tmp_path / "run/model"))


@pytest.mark.parametrize(
    ("family", "paired"), [("roberta", False), ("bert", True), ("distilbert", False)]
)
def test_a_pipeline_reads_the_mask_and_the_stored_encoder_is_unchanged(tmp_path, family, paired):
    samples.save_tiny_model(tmp_path / "tiny", family)
    rows = [
        {"text": text, "label": label, "topic": text[:9]}
        for text, label in samples.labelled_posts(30)
    ]
    given = {
        "init": tmp_path / "tiny",
        "pooling": "mask",
        "pair_column": "topic" if paired else None,
    }
    model = library.finetune(rows, out=tmp_path / "run", **given)
    texts, pairs = ["@ann " + text for text in TEXTS], ["tea", "a bus", "rain"] if paired else None
    inputs = (
        [{"text": a, "text_pair": b} for a, b in zip(texts, pairs, strict=True)] if pairs else texts
    )
    theirs = samples.pipeline_probabilities(tmp_path / "run/model", inputs, model.labels)
    np.testing.assert_allclose(model.probabilities(texts, pairs), theirs, atol=1e-4)

    examples = [Example(text, ()) for text in TEXTS[:2]]
    for mode in ("mask", "first"):
        folders = (
            ModelFolder.open(str(tmp_path / name)).with_pooling(mode) for name in ("tiny", "run")
        )
        before, after = (BatchInference(it, head=False).on_examples(examples) for it in folders)
        np.testing.assert_allclose(after, before, atol=1e-5)


def test_a_model_stored_with_its_mask_after_the_post_keeps_it_there(tiny):
    stored = PoolingConfig("mask", suffix=" It is {mask}.")
    tokenizer = (
        ModelFolder.open(str(tiny))
        .with_pooling_config(stored)
        .with_pooling("mask")
        .prompted_tokenizer
    )
    posts, _ = tokenizer.encode(["cat"], 64, mark_cues=False)
    assert tokenizer.decode(posts.tokens.tolist()) == "<s>cat It is<mask>.</s>"


def test_masking_cannot_pool_at_a_mask(refusal, launch, tmp_path):
    assert "would hide the prompt" in refusal(*launch("joint:emoji", tmp_path, pooling="mask"))


def test_the_option_offers_every_pooling():
    assert declared(TrainingOptions)["pooling"].choices == POOLINGS
