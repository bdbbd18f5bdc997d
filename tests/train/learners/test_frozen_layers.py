"""What does not learn is computed once: the lower layers' states, and the pooled vectors."""

import dataclasses
import logging

import numpy as np
import pytest
import torch
import transformers

import pragmax
from pragmax.input_pipeline.labelled.examples import Example
from pragmax.train.inference import lower_layers, vector_cache
from pragmax.train.inference.batch_inference import BatchInference
from pragmax.train.inference.lower_layers import with_lower_states
from pragmax.train.learners.features import FrozenEncoder
from pragmax.train.model_io.folder import ModelFolder

import samples

TEXTS, MOODS = zip(*samples.labelled_posts(130, seed=3), strict=True)


@pytest.mark.parametrize("model_type", ["roberta", "distilbert", "mpnet"])
def test_the_states_are_pytorchs_and_the_top_layers_go_on_from_them(tmp_path, model_type):
    theirs = samples.save_tiny_model(
        tmp_path, model_type, transformers.AutoModel, num_hidden_layers=3
    )
    model = ModelFolder.open(str(tmp_path))
    posts = samples.encode(model.tokenizer, TEXTS)
    kept = with_lower_states(model, "float32", posts, tuned_layers=1)
    with torch.no_grad():
        expected = theirs(**(padded := samples.padded(posts)), output_hidden_states=True)
    real = padded["attention_mask"].bool()
    assert kept.states == pytest.approx(expected.hidden_states[2][real].numpy(), abs=1e-4)
    inference, some = BatchInference(model, head=False), np.array([7, 2, 99])
    assert inference.all(kept.take(some)) == pytest.approx(inference.all(posts)[some], abs=1e-5)
    spoilt = dataclasses.replace(kept, states=kept.states[::-1])
    assert inference.all(spoilt) != pytest.approx(inference.all(posts), abs=1e-2)


def test_no_states_are_kept_past_the_bound_or_for_an_encoder_that_cannot_take_them(
    tiny, tmp_path, monkeypatch
):
    samples.save_tiny_model(tmp_path, "modernbert")
    roberta, modernbert = ModelFolder.open(str(tiny)), ModelFolder.open(str(tmp_path))
    posts = samples.encode(roberta.tokenizer, TEXTS)
    assert with_lower_states(modernbert, "float32", posts, 1) is posts
    assert with_lower_states(roberta, "float32", posts, 2) is posts
    monkeypatch.setattr(lower_layers, "MAX_BYTES", 4 * 32 * len(posts.tokens) - 1)
    assert with_lower_states(roberta, "float32", posts, 1) is posts


def test_the_folds_learn_what_they_would_without_the_states_and_compile_once(
    tmp_path, monkeypatch, caplog
):
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    samples.save_tiny_model(base := tmp_path / "base", num_hidden_layers=7, **no_dropout)
    monkeypatch.setenv("PRAGMAX_CACHE", str(tmp_path / "cache"))

    def probabilities(name):
        model = pragmax.finetune(TEXTS, MOODS, init=base, folds=2, out=tmp_path / name)
        assert "top layers" in model.scores["run"]["training"]
        return model.probabilities(TEXTS)

    with caplog.at_level(logging.DEBUG, "jax._src.compiler"):
        with_states = probabilities("kept")
    lookups = [it for it in caplog.messages if "jit__gradient_of" in it and "with key" in it]
    assert len({message.partition("with key")[2] for message in lookups}) == 1 < len(lookups)
    monkeypatch.setattr(lower_layers, "MAX_BYTES", 0)
    assert with_states == pytest.approx(probabilities("again"), abs=1e-3)


@pytest.fixture
def encoded(tmp_path, monkeypatch):
    """Encodes texts as a new command would, and gives the number of those that the model read."""
    monkeypatch.setenv("PRAGMAX_CACHE", str(tmp_path / "cache"))
    read, usual = [], BatchInference.all
    monkeypatch.setattr(
        BatchInference, "all", lambda self, posts: read.append(len(posts)) or usual(self, posts)
    )

    def encode(model, texts):
        read.clear()
        vectors = FrozenEncoder(model, "float32", None).encode([Example(it, ()) for it in texts])
        return vectors, sum(read)

    return encode


def test_a_second_round_encodes_only_its_new_rows(tiny, tmp_path, encoded):
    model, texts = ModelFolder.open(str(tiny)), list(dict.fromkeys(TEXTS))[:60]
    first, read = encoded(model, texts[:40])
    assert read == 40
    second, read = encoded(model, texts[::-1])
    assert read == 20
    assert np.array_equal(second[::-1][:40], first)
    assert encoded(model.with_pooling("mean"), texts)[1] == 60
    samples.save_tiny_model(tmp_path / "other", seed=1)
    assert encoded(ModelFolder.open(str(tmp_path / "other")), texts)[1] == 60


def test_the_oldest_vectors_make_way_and_a_damaged_cache_costs_only_time(
    tiny, tmp_path, encoded, monkeypatch
):
    model, texts = ModelFolder.open(str(tiny)), list(dict.fromkeys(TEXTS))[:60]
    monkeypatch.setattr(vector_cache, "MAX_VECTORS", 40)
    expected, _ = encoded(model, texts[:30])
    encoded(model, texts[30:])
    assert (encoded(model, texts[20:])[1], encoded(model, texts[:20])[1]) == (0, 20)
    (tmp_path / "cache/vectors/v1.sqlite").write_bytes(b"no database" * 100)
    assert encoded(model, texts[:30])[0] == pytest.approx(expected)
