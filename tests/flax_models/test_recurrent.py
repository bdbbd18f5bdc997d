"""The recurrent networks on packed rows, against PyTorch on one post at a time."""

import jax
import numpy as np
import pytest
import torch

from pragmax.flax_models.convert import to_pytorch
from pragmax.flax_models.encoders.recurrent.lstm import RecurrentConfig
from pragmax.flax_models.encoders.recurrent.networks import NETWORKS
from pragmax.flax_models.heads import HeadKind
from pragmax.flax_models.model import abstract_model

import samples

TEXTS = ["tea", "the bus was late. So rude! Again", "my cat is so lovely today. Very grey"]
WIDTH = 6


def network(name, tokenizer, kind=HeadKind.MULTI_LABEL, **config):
    """With PyTorch's copy of its weights. No bias is left at zero, to hide a fault."""
    shape = {"vocab_size": tokenizer.vocab_size, **NETWORKS[name].shape(WIDTH, inner=5), **config}
    shape["hidden_size"] = min(3 * WIDTH, shape["hidden_size"])
    config = RecurrentConfig(model_type="recurrent", network=name, **shape)
    model, draw = abstract_model(config, "float32", kind, 3), np.random.default_rng(0)
    model = jax.tree.map(lambda it: draw.normal(0, 0.3, it.shape).astype("float32"), model)
    return model, {key: torch.tensor(value) for key, value in to_pytorch(model).items()}


def linear(weights, name, x):
    return torch.nn.functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def lstm(weights, name, x):
    theirs = torch.nn.LSTM(x.shape[1], weights[f"{name}.state"].shape[1])
    ours = (weights[f"{name}.{part}"] for part in ("input.weight", "state", "input.bias"))
    theirs.load_state_dict(
        dict(zip(theirs.state_dict(), [*ours, 0 * theirs.bias_hh_l0], strict=True))
    )
    return theirs(x)[0]


def bilstm(weights, name, x):
    backward = lstm(weights, f"{name}.backward", x.flip(0)).flip(0)
    return torch.cat([lstm(weights, f"{name}.forward", x), backward], dim=1)


def attended(weights, name, states):
    scores = weights[f"{name}.queries"] @ linear(weights, f"{name}.keys", states).tanh().T
    return scores.softmax(dim=1) @ states


def read(weights, name, x):
    return attended(weights, f"{name}.attention", bilstm(weights, f"{name}.lstm", x))[0]


def convolved(weights, name, x):
    filters = weights[f"{name}.filters.weight"].unflatten(1, (-1, WIDTH)).transpose(1, 2)
    padded = torch.nn.functional.pad(x.T, (0, filters.shape[2] - 1))
    return torch.conv1d(padded, filters, weights[f"{name}.filters.bias"]).relu().T


def assert_agree(model, tokenizer, reference):
    posts = samples.encode(tokenizer, TEXTS)
    assert len(samples.pack_whole(posts).tokens) == 1, "they share a row"
    for number, ours in enumerate(samples.outputs_by_post(model, posts)):
        tokens = samples.padded(posts.take([number]))["input_ids"][0]
        np.testing.assert_allclose(ours[0], reference(tokens).detach(), atol=1e-4)


def test_lsan_follows_its_papers_equations(tokenizer):
    model, weights = network("lsan", tokenizer)

    def reference(tokens):
        states = bilstm(weights, "encoder.lstm", weights["encoder.words.embedding"][tokens])
        by_self = attended(weights, "head.attention", states)
        halves = [weights["head.label_vectors"] @ it.T @ it for it in states.chunk(2, dim=1)]
        by_label = torch.cat(halves, dim=1)
        alpha = linear(weights, "head.self_gate", by_self).sigmoid()
        beta = linear(weights, "head.label_gate", by_label).sigmoid()
        mixed = (alpha * by_self + beta * by_label) / (alpha + beta)
        return linear(weights, "head.output", mixed).diagonal()

    assert_agree(model, tokenizer, reference)


def test_c_bilstm_reads_the_pooled_convolution(tokenizer):
    model, weights = network("c_bilstm", tokenizer, kind=None)

    def reference(tokens):
        x = convolved(weights, "encoder.convolution", weights["encoder.words.embedding"][tokens])
        return read(weights, "encoder.reader", torch.max_pool1d(x.T, 2, ceil_mode=True).T)

    assert_agree(model, tokenizer, reference)


def test_hahnn_reads_each_sentence_by_itself_and_then_the_sentences(tokenizer):
    marks = tuple(tokenizer.tokens_of(".!?"))
    model, weights = network("hahnn", tokenizer, kind=None, sentence_marks=marks)
    counts = []

    def sentence(tokens):
        x = weights["encoder.words.embedding"][tokens]
        features = [convolved(weights, f"encoder.convolutions.{n}", x) for n in range(3)]
        return read(weights, "encoder.word_reader", torch.cat(features, dim=1))

    def reference(tokens):
        sentences = tokens.tensor_split([n + 1 for n, it in enumerate(tokens) if it in marks])
        counts.append(len(sentences))
        return read(weights, "encoder.sentence_reader", torch.stack([*map(sentence, sentences)]))

    assert_agree(model, tokenizer, reference)
    assert counts == [1, 3, 2]


@pytest.mark.parametrize("kind", [None, HeadKind.NEXT_TOKEN])
def test_the_awd_lstm_pools_three_ways_and_scores_words_by_their_own_vectors(tokenizer, kind):
    model, weights = network("awd_lstm", tokenizer, kind)

    def reference(tokens):
        x = weights["encoder.words.embedding"][tokens]
        for number in range(3):
            x = lstm(weights, f"encoder.layers.{number}", x)
        if kind:
            return weights["encoder.words.embedding"] @ x[0] + weights["head.bias"]
        return torch.cat([x[-1], x.amax(dim=0), x.mean(dim=0)])

    assert_agree(model, tokenizer, reference)
