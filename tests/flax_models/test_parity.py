"""Our models on packed rows, against PyTorch's on padded ones."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import pragmax as pragmax_package
from pragmax import InputError
from pragmax.flax_models.convert import to_pytorch
from pragmax.flax_models.encoders import TRANSFORMERS
from pragmax.flax_models.heads import HeadKind
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.metadata import HeadSpec

import samples

FAMILIES = {
    "roberta": {},
    "xlm-roberta": {"hidden_act": "gelu_new"},
    "bert": {},
    "ernie": {"use_task_id": True, "hidden_act": "relu"},
    "distilbert": {},
    "mpnet": {},
    "modernbert": {"classifier_pooling": "mean"},
}
EVERY_BIAS = dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), True)
TEXTS = ["tea", "the bus was late again 😡 #fedup", "my cat is so lovely today and very grey"]


def assert_agree(ours, theirs, tolerance=1e-4):
    for post, reference in zip(ours, theirs.detach().numpy(), strict=True):
        np.testing.assert_allclose(post, reference[: len(post)], rtol=0, atol=tolerance)


def test_every_family_is_tested():
    assert {*FAMILIES, "xlnet", "t5"} == TRANSFORMERS.keys()


@pytest.mark.parametrize(("family", "config"), [*FAMILIES.items(), ("modernbert", EVERY_BIAS)])
def test_masked_token_logits_agree(tmp_path, family, config):
    theirs = samples.save_tiny_model(tmp_path, family, **config)
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(folder.tokenizer, TEXTS)
    assert_agree(samples.outputs_by_post(folder.load(), posts), theirs(**samples.padded(posts))[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_classifiers_of_pairs_agree_and_their_weights_come_back_unchanged(tmp_path, family):
    auto = transformers.AutoModelForSequenceClassification
    theirs = samples.save_tiny_model(tmp_path, family, auto, num_labels=3, **FAMILIES[family])
    folder, topics = ModelFolder.open(str(tmp_path)), ["rain", "the train", "a"]
    inputs = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tmp_path / "tokenizer.json"), pad_token="<pad>"
    )(
        TEXTS,
        topics,
        padding=True,
        return_token_type_ids=family in ("bert", "ernie"),
        return_tensors="pt",
    )
    model = folder.load()
    ours = samples.outputs_by_post(model, samples.encode(folder.tokenizer, TEXTS, topics))
    assert_agree([post[0] for post in ours], theirs(**inputs).logits)
    np.testing.assert_equal(
        to_pytorch(model),
        {
            k: v.numpy()
            for k, v in theirs.state_dict().items()
            if "pooler" not in k or family != "mpnet"
        },
    )


@pytest.mark.parametrize("topics", [None, ["rain", "the train", "a"]])
def test_xlnet_agrees_with_pytorch_padded_on_the_left(tmp_path, topics):
    auto = transformers.AutoModelForSequenceClassification
    theirs = samples.save_tiny_model(tmp_path, "xlnet", auto, num_labels=3, clamp_len=9)
    folder = ModelFolder.open(str(tmp_path))
    inputs = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tmp_path / "tokenizer.json"), pad_token="<pad>", padding_side="left"
    )(TEXTS, topics, padding=True, return_token_type_ids=True, return_tensors="pt")
    model = folder.load()
    ours = samples.outputs_by_post(model, samples.encode(folder.tokenizer, TEXTS, topics))
    assert_agree([post[0] for post in ours], theirs(**inputs).logits)
    np.testing.assert_equal(
        to_pytorch(model), {k: v.numpy() for k, v in theirs.state_dict().items()}
    )


@pytest.mark.real
@torch.no_grad()
def test_roberta_base_agrees_to_four_places_wherever_float32_can():
    folder = ModelFolder.open("FacebookAI/roberta-base")
    repeated = ["Worry is a down payment, you know. ", "so so tired ", "go team! ", "ha ", *TEXTS]
    posts = samples.encode(folder.tokenizer, [*TEXTS, *(text * 30 for text in repeated)])
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder.path).eval()
    theirs = model(**samples.padded(posts), output_hidden_states=True)
    ours = folder.load()
    logits = samples.outputs_by_post(ours, posts)
    ours.head = None
    assert_agree(logits[:3], theirs.logits[:3])
    assert_agree(samples.outputs_by_post(ours, posts)[:3], theirs.hidden_states[-1][:3])

    # A repetitive post magnifies rounding, PyTorch's too, and by a luck that differs from one
    # processor to the next. So both are held against float64, on the median post.
    exact = model.double()(**samples.padded(posts)).logits.numpy()

    def error(outputs):
        pairs = zip(outputs[3:], exact[3:], posts.lengths[3:], strict=True)
        return np.median([np.abs(post[:n] - right[:n]).max() for post, right, n in pairs])

    assert error(logits) < 5 * error(theirs.logits.numpy())


@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.1), ("float16", 0.015)])
def test_half_precision_stays_close(tiny, tokenizer, dtype, tolerance):
    folder, posts = ModelFolder.open(str(tiny)), samples.encode(tokenizer, TEXTS)
    full, half = (
        np.concatenate(samples.outputs_by_post(folder.load(kind), posts))
        for kind in ("float32", dtype)
    )
    assert 1e-5 < np.abs(full - half).max() < tolerance


def test_old_names_half_precision_and_a_missing_prefix_are_read(tmp_path):
    theirs = samples.save_tiny_model(tmp_path, "bert", transformers.AutoModel).half().float()
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace(
            "Norm.bias", "Norm.beta"
        ): value.half().numpy()
        for name, value in theirs.state_dict().items()
    }
    safetensors.numpy.save_file(old, tmp_path / "model.safetensors")
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(folder.tokenizer, TEXTS)
    assert_agree(samples.outputs_by_post(folder.load(), posts), theirs(**samples.padded(posts))[0])


def test_no_weight_is_silently_left_random(tmp_path):
    samples.save_tiny_model(tmp_path)
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    del weights["roberta.encoder.layer.1.output.dense.bias"]
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lack roberta\.encoder\.layer\.1\.output\.dense\.bias"):
        ModelFolder.open(str(tmp_path)).load()


def test_a_head_is_kept_only_when_its_kind_and_labels_match(classifier):
    folder = ModelFolder.open(str(classifier))
    labels, stored = folder.metadata.labels, to_pytorch(folder.load())

    def kept(kind, labels):
        weights = to_pytorch(folder.load_with_head(HeadSpec(kind, labels), "float32", seed=0))
        return {name for name in stored if np.array_equal(weights[name], stored[name])}

    encoder = {name for name in stored if name.startswith("roberta.")}
    assert kept(HeadKind.CLASSIFIER, labels) == set(stored)
    assert kept(HeadKind.CLASSIFIER, labels[::-1]) == kept(HeadKind.SURROGATE, labels) == encoder


@pytest.mark.parametrize("family", ["mpnet", "modernbert"])
def test_far_tokens_agree_in_a_row_too_long_to_keep_its_attention(tmp_path, family):
    theirs = samples.save_tiny_model(tmp_path, family, max_position_embeddings=700)
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(
        folder.tokenizer, [*TEXTS, " ".join(samples.raw_posts(20))], max_length=560
    )
    assert posts.lengths[-1] > 300
    assert_agree(
        samples.outputs_by_post(folder.load(), posts, 576), theirs(**samples.padded(posts))[0]
    )


@pytest.mark.parametrize(
    ("family", "pretrained"), [("bert", "bert.pooler.dense"), ("modernbert", "head.dense")]
)
def test_a_new_label_head_starts_from_what_was_pretrained_even_after_masking(
    pragmax, launch, tmp_path, family, pretrained
):
    auto = (
        transformers.AutoModelForPreTraining
        if family == "bert"
        else transformers.AutoModelForMaskedLM
    )
    stored = samples.save_tiny_model(tmp_path / "base", family, auto).state_dict()[
        f"{pretrained}.weight"
    ]
    samples.tiny_tokenizer().save(str(tmp_path / "base/tokenizer.json"))
    pragmax(
        *launch("pm:naive", tmp_path / "pm", init_from=tmp_path / "base", steps=2, learning_rate=0)
    )
    for name in ("base", "pm"):
        folder = ModelFolder.open(str(tmp_path / name))
        model = folder.load_with_head(HeadSpec(HeadKind.CLASSIFIER, ("a", "b")), "float32", seed=0)
        np.testing.assert_equal(np.asarray(model.head.dense.weight[...]), stored.numpy())


def test_an_unknown_family_or_setting_is_named(tmp_path):
    samples.save_tiny_model(tmp_path, "modernbert")
    config = json.loads((tmp_path / "config.json").read_text())
    for change, named in [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'.* distilbert"),
        ({"hidden_activation": "silu"}, "hidden_activation is 'silu'"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
    ]:
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(InputError, match=named):
            ModelFolder.open(str(tmp_path))


@pytest.mark.real
@pytest.mark.parametrize(
    "name",
    [
        "answerdotai/ModernBERT-base",
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
@torch.no_grad()
def test_real_hidden_states_agree_to_four_places(name):
    folder = ModelFolder.open(name).with_pooling("first")
    sample = json.loads(
        (Path(pragmax_package.__file__).parent / "tools/commands/demo_sample.json").read_text(
            "utf-8"
        )
    )
    sentences = [text for one in sample["emotions"].values() for text in one["test"]]
    posts = samples.encode(folder.tokenizer, [*TEXTS, " ".join(sentences)], max_length=200)
    assert posts.lengths[-1] > 130, "past the local window, and past the farthest bucket"
    model = folder.load_with_head(HeadSpec(), "float32", seed=0)
    ours = samples.outputs_by_post(model, posts, 256)
    theirs = (
        transformers.AutoModel.from_pretrained(folder.path)
        .eval()(**samples.padded(posts))[0]
        .numpy()
    )
    for post, reference in zip(ours, theirs, strict=True):
        # At a few tokens ModernBERT magnifies rounding so much that PyTorch's own kernels differ.
        errors = np.abs(post - reference[: len(post)]).max(axis=-1)
        assert (np.quantile(errors, 0.9) if "Modern" in name else errors.max()) < 1e-4
        assert errors.max() < 1e-2
