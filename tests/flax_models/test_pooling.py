"""Each pooling on packed rows, against PyTorch's states of one post at a time."""

import numpy as np
import pytest
import torch
import transformers

from pragmax.configs.options import TrainingOptions, declared
from pragmax.flax_models.pooling import POOLINGS
from pragmax.input_pipeline.labelled.examples import Example
from pragmax.train.inference.batch_inference import BatchInference
from pragmax.train.model_io.folder import ModelFolder

import samples

TEXTS = ["tea", "the bus was late again 😡 #fedup", "my cat is so lovely today and grey " * 9]


@pytest.mark.parametrize("mode", POOLINGS)
def test_a_pooled_state_is_that_of_the_right_tokens(tmp_path, mode):
    theirs = samples.save_tiny_model(tmp_path, "bert", transformers.AutoModel)
    folder = ModelFolder.open(str(tmp_path)).with_pooling(mode)
    ours = BatchInference(folder, head=False).on_examples([Example(text, ()) for text in TEXTS])
    tokenizer = samples.tiny_tokenizer()
    before, after = (
        tokenizer.encode(words, add_special_tokens=False).ids for words in (" It is", ".")
    )
    suffix = [*before, samples.SPECIALS.index("<mask>"), *after] if mode == "mask" else []
    for text, pooled in zip(TEXTS, ours, strict=True):
        words = tokenizer.encode(text, add_special_tokens=False).ids[: 80 - len(suffix)]
        states = theirs(torch.tensor([[0, *words, *suffix, 2]]))[0][0].detach()
        expected = {
            "first": states[0],
            "mean": states.mean(0),
            "last": states[-1],
            "mask": states[-2 - len(after)],
        }
        np.testing.assert_allclose(pooled, expected[mode], atol=1e-4)


def test_the_mask_follows_the_second_text_of_a_pair_in_its_segment(tmp_path):
    samples.save_tiny_model(tmp_path, "bert")
    tokenizer = ModelFolder.open(str(tmp_path)).with_pooling("mask").prompted_tokenizer
    posts, _ = tokenizer.encode(["tea", "cat"], 64, ["bus", "rain"], mark_cues=False)
    second = posts.tokens[posts.starts[1] : posts.starts[1] + posts.lengths[1]].tolist()
    assert tokenizer.decode(second[: posts.first_lengths[1]]) == "<s>cat</s>"
    assert tokenizer.decode(second[posts.first_lengths[1] :]) == "rain It is<mask>.</s>"


@pytest.mark.parametrize("mode", ["last", "mask"])
def test_a_pooling_that_transformers_lacks_is_stored_and_its_folder_is_closed(
    pragmax, refusal, tiny, tmp_path, mode
):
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


def test_a_corpus_has_no_mask_to_pool_at(refusal, launch, tmp_path):
    assert "only for a classifier" in refusal(*launch("sft:emoji", tmp_path, pooling="mask"))


def test_the_option_offers_every_pooling():
    assert declared(TrainingOptions)["pooling"].choices == POOLINGS
