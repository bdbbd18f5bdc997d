"""BERTweet's tokenizer and PyTorch's older weight files, on made-up models."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from pragmax import InputError
from pragmax.flax_models.convert import to_pytorch
from pragmax.train.model_io.folder import ModelFolder

import samples


@pytest.fixture
def bertweet(tiny, tmp_path):
    folder = tmp_path / "bertweet"
    shutil.copytree(tiny, folder, ignore=shutil.ignore_patterns("tokenizer*"))
    letters = [
        f"{letter}{joined}" for letter in "abcdefghijklmnopqrstuvwxyz:_" for joined in ("", "@@")
    ]
    words = ["@USER", "HTTPURL", "!", "the", *letters]
    (folder / "vocab.txt").write_text("".join(f"{word} 1\n" for word in words))
    (folder / "bpe.codes").write_text("t h 9\nth e</w> 8\n")
    return folder


def test_bertweet_gets_the_tokens_that_its_own_tokenizer_gives_raw_posts(bertweet):
    raw = ["@ann the bus!😡 https://t.co/x", "the cat " * 30]
    files = str(bertweet / "vocab.txt"), str(bertweet / "bpe.codes")
    theirs = transformers.BertweetTokenizer(*files, normalization=True)
    ours = samples.encode(ModelFolder.open(str(bertweet)).tokenizer, raw, max_length=40)
    expected = theirs(raw, truncation=True, max_length=40, padding=True)["input_ids"]
    assert samples.padded(ours)["input_ids"].tolist() == expected


def test_bertweet_is_benchmarked_with_its_own_settings(pragmax, bertweet, tmp_path):
    flags = "--data", samples.write_emotion(tmp_path / "data"), "--out", tmp_path / "out"
    pragmax(
        "reproduce",
        "benchmark",
        *flags,
        "--init",
        bertweet,
        "--tasks=emotion",
        "--seeds=1",
        "--steps=2",
    )
    (run,) = (tmp_path / "out").rglob("run.json")
    settings = json.loads(run.read_text())["settings"]
    assert (settings["learning_rate"], settings["batch_size"]) == (1e-5, 32)
    assert samples.read_jsonl(run.parent / "metrics.jsonl")[-1]["learning_rate"] == pytest.approx(
        1e-5
    )


def test_pickled_weights_are_read_and_nothing_else_in_a_pickle_is(tmp_path):
    theirs = samples.save_tiny_model(tmp_path)
    expected = to_pytorch(ModelFolder.open(str(tmp_path)).load())
    (tmp_path / "model.safetensors").unlink()
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    np.testing.assert_equal(to_pytorch(ModelFolder.open(str(tmp_path)).load()), expected)
    torch.save(theirs, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="holds more than weights"):
        ModelFolder.open(str(tmp_path))


@pytest.mark.slow
def test_document_vectors_are_the_same_in_every_process():
    code = (
        "from pragmax.tools.reproduce.pcl.comparisons.composite import DocumentVectors;"
        "print(DocumentVectors().fit_transform(['the bus is late', 'the tea is late']).sum())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": it}
        )
        for it in "12"
    )
    assert first == second
