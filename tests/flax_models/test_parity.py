"""Our models on packed rows, against PyTorch's on padded ones."""

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from pragmax import InputError
from pragmax.flax_models.convert import to_pytorch
from pragmax.flax_models.heads import HeadKind
from pragmax.train.inference.batch_inference import BatchInference
from pragmax.train.model_io.folder import ModelFolder

import samples

FAMILIES = {
    "roberta": {},
    "xlm-roberta": {"hidden_act": "gelu_new"},
    "bert": {},
    "ernie": {"use_task_id": True, "hidden_act": "relu"},
}
TEXTS = ["tea", "the bus was late again 😡 #fedup", "my cat is so lovely today and very grey"]


def assert_agree(ours, theirs, tolerance=1e-4):
    for post, reference in zip(ours, theirs.detach().numpy(), strict=True):
        np.testing.assert_allclose(post, reference[: len(post)], rtol=0, atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_masked_token_logits_agree(tmp_path, family):
    theirs = samples.save_tiny_model(tmp_path, family, **FAMILIES[family])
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
    )(TEXTS, topics, padding=True, return_token_type_ids=True, return_tensors="pt")
    model = folder.load()
    ours = samples.outputs_by_post(model, samples.encode(folder.tokenizer, TEXTS, topics))
    assert_agree([post[0] for post in ours], theirs(**inputs).logits)
    np.testing.assert_equal(
        to_pytorch(model), {k: v.numpy() for k, v in theirs.state_dict().items()}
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
        weights = to_pytorch(folder.load_with_head(kind, labels, "float32", seed=0))
        return {name for name in stored if np.array_equal(weights[name], stored[name])}

    encoder = {name for name in stored if name.startswith("roberta.")}
    assert kept(HeadKind.CLASSIFIER, labels) == set(stored)
    assert kept(HeadKind.CLASSIFIER, labels[::-1]) == kept(HeadKind.SURROGATE, labels) == encoder


def test_a_sentence_vector_is_the_mean_of_its_tokens_states(tmp_path):
    theirs = samples.save_tiny_model(tmp_path, "bert", transformers.AutoModel)
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(folder.tokenizer, TEXTS)
    ours = BatchInference(folder.with_pooling("mean"), head=False).all(posts)
    states = zip(theirs(**samples.padded(posts))[0], posts.lengths, strict=True)
    assert_agree(ours, torch.stack([post[:length].mean(dim=0) for post, length in states]))
