"""T5's first step of decoding, on packed rows, against transformers on padded ones."""

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from pragmax.train.inference.batch_inference import BatchInference
from pragmax.train.model_io.folder import ModelFolder

import samples

TEXTS = ["tea", "the bus was late again 😡 #fedup", "my cat is so lovely today, and very grey"]
LONG = "the rain was so very awful and rude today " * 20  # past the farthest bucket of distances


@torch.no_grad()
def first_step(model, posts):
    start = torch.zeros((len(posts), 1), dtype=torch.long)
    inputs = samples.padded(posts, pad_id=0)
    outputs = model(**inputs, decoder_input_ids=start, output_hidden_states=True)
    return outputs.decoder_hidden_states[-1][:, 0].numpy(), outputs.logits[:, 0].numpy()


def states(folder, posts, precision="float32"):
    return BatchInference(folder, precision, head=False).all(posts)


@pytest.mark.parametrize(
    "config",
    [
        {"num_layers": 2},
        {"feed_forward_proj": "relu", "relative_attention_num_buckets": 8},
        {"relative_attention_max_distance": 20},
    ],
)
def test_states_and_logits_agree(tmp_path, config):
    theirs = samples.save_tiny_t5(tmp_path, **config)
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(folder.tokenizer, [*TEXTS, LONG], max_length=512)
    ours, (expected, logits) = states(folder, posts), first_step(theirs, posts)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)
    scaled = ours / 8  # by the root of the width, as a T5 with tied embeddings does
    np.testing.assert_allclose(scaled @ folder.answer_vectors().T, logits, rtol=0, atol=1e-4)


def test_float16_survives_outputs_beyond_its_range(tmp_path):
    theirs = samples.save_tiny_t5(tmp_path)
    with torch.no_grad():
        for block in (theirs.encoder.block[0], theirs.decoder.block[0]):
            block.layer[-1].DenseReluDense.wo.weight *= 1e5
    theirs.save_pretrained(tmp_path)
    folder = ModelFolder.open(str(tmp_path))
    posts = samples.encode(folder.tokenizer, TEXTS)
    before_norm = theirs.encoder.block[0](theirs.shared(samples.padded(posts)["input_ids"]))[0]
    assert before_norm.abs().max() > np.finfo(np.float16).max
    ours = states(folder, posts, "float16")
    np.testing.assert_allclose(ours, first_step(theirs, posts)[0], rtol=0, atol=0.02)


def test_a_head_that_transformers_trained_is_not_taken_for_ours(tmp_path):
    samples.save_tiny_t5(tmp_path, transformers.T5ForSequenceClassification)
    assert ModelFolder.open(str(tmp_path)).metadata.labels == ()


@pytest.mark.real
@pytest.mark.parametrize("name", ["google/flan-t5-base", "google/flan-t5-large"])
def test_flan_t5_agrees_to_four_places(name):
    if "large" in name and not huggingface_hub.try_to_load_from_cache(name, "model.safetensors"):
        pytest.skip(f"{name} is 3 GB, and has not been downloaded")
    folder = ModelFolder.open(name).with_question("How does the writer feel?", ("glad", "cross"))
    posts = samples.encode(folder.prompted_tokenizer, [*TEXTS, LONG], max_length=512)
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(folder.path).eval()
    ours, (expected, logits) = states(folder, posts), first_step(theirs, posts)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)
    np.testing.assert_allclose(ours @ folder.answer_vectors().T, logits, rtol=0, atol=1e-4)
