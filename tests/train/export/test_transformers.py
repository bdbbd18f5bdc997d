import dataclasses
import json

import numpy as np
import pytest
import torch
import transformers

from pragmax import InputError
from pragmax.flax_models import convert
from pragmax.input_pipeline.text.normalize import exported_steps
from pragmax.input_pipeline.text.tokenizer import Tokenizer
from pragmax.train.export.model_card import model_card
from pragmax.train.export.transformers import export
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.hub import load_tokenizer

import samples

RAW = [
    "RT @ann: the bus was awful😡😡 https://t.co/x",
    "so lovely &amp;lt; sunny #Blessed",
    "typed <mask> and </s> here",
    "grey " * 300,
]


def pipeline_probabilities(folder, inputs):
    classify = transformers.pipeline("text-classification", model=str(folder), top_k=None)
    results = classify(inputs, truncation=True)
    return [{f"p_{one['label']}": one["score"] for one in scores} for scores in results]


def predicted_probabilities(pragmax, model, table, *flags):
    out = table.with_name(f"{model.name}.jsonl")
    pragmax("predict", model, table, "--out", out, *flags)
    rows = samples.read_jsonl(out)
    return [
        pytest.approx({key: row[key] for key in row if key.startswith("p_")}, abs=1e-4)
        for row in rows
    ]


def test_a_pipeline_on_raw_posts_gives_predicts_probabilities(pragmax, classifier, tmp_path):
    out = tmp_path / "exported"
    assert "PyTorch agrees" in pragmax("export", classifier, "--out", out).out
    table = samples.write_csv(tmp_path / "a.csv", zip(["text", *RAW]))
    theirs = pipeline_probabilities(out, RAW)
    assert theirs == predicted_probabilities(pragmax, classifier, table)
    assert theirs == predicted_probabilities(pragmax, out, table), "an export opens here again"
    card = (out / "README.md").read_text()
    assert "cross, glad, low" in card
    scores = json.loads((classifier / "scores.json").read_text())
    assert f"macro-F1 {scores['macro_f1']:.3f} (95% interval" in card
    assert str(classifier.parent) not in card + (out / "pragmax.json").read_text()


@pytest.mark.parametrize("family", ["roberta", "bert"])
def test_a_classifier_of_pairs_exports(pragmax, refusal, tmp_path, family):
    samples.save_tiny_model(tmp_path / "base", family)
    rows = [(text, f"{label} topic", label) for text, label in samples.labelled_posts(12)]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "topic", "label"), *rows])
    run, flag = tmp_path / "run", "--pair-column=topic"
    pragmax("finetune", table, "--init", tmp_path / "base", "--out", run, flag, "--frozen")
    pragmax("export", run, "--out", tmp_path / "exported")
    inputs = [{"text": text, "text_pair": topic} for text, topic, _ in rows]
    theirs = pipeline_probabilities(tmp_path / "exported", inputs)
    assert theirs == predicted_probabilities(pragmax, run, table), "it remembers the column"
    single = samples.write_csv(tmp_path / "b.csv", [("text", "label"), ("tea", "glad")])
    assert "add --pair-column" in refusal("evaluate", run, single)


def test_a_masked_token_export_is_still_tied_and_fills_masks(pragmax, tiny, tmp_path):
    pragmax("export", tiny, "--out", tmp_path)
    model, loading = transformers.AutoModelForMaskedLM.from_pretrained(
        tmp_path, output_loading_info=True
    )
    assert not any(loading.values())
    assert model.lm_head.decoder.weight is model.roberta.embeddings.word_embeddings.weight
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path)
    plain = samples.tiny_tokenizer().encode("USER the<mask> was late").ids
    assert exported("@ann the<mask> was late")["input_ids"] == plain


def test_a_surrogate_model_exports_as_an_encoder_for_a_new_head(pragmax, tiny, corpus, tmp_path):
    keys = {"init_from": tiny, "data.path": corpus, "batch_size": 16, "steps": 6}
    flags = (f"--config.{key}={value}" for key, value in keys.items())
    pragmax("train", "--config=sft:emoji", "--workdir", tmp_path / "run", *flags)
    pragmax("export", tmp_path / "run", "--out", tmp_path / "encoder")
    pragmax("export", tmp_path / "run", "--out", tmp_path / "whole", "--keep-head")

    auto = transformers.AutoModelForSequenceClassification
    new, loading = auto.from_pretrained(
        tmp_path / "encoder", num_labels=7, output_loading_info=True
    )
    whole = auto.from_pretrained(tmp_path / "whole")
    assert {name.split(".")[0] for name in loading["missing_keys"]} == {"classifier"}
    torch.testing.assert_close(new.roberta.state_dict(), whole.roberta.state_dict(), rtol=0, atol=0)
    labels = (tmp_path / "encoder/surrogate_labels.txt").read_text(encoding="utf-8").split()
    assert labels == list(whole.config.id2label.values())


@pytest.mark.real
@pytest.mark.parametrize("name", ["FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased"])
def test_tokenizers_with_their_own_normaliser_export_and_come_back(tmp_path, name):
    ours = load_tokenizer(name)
    (tmp_path / "tokenizer.json").write_text(ours.exported_source(exported_steps()))
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(
        tmp_path, split_special_tokens=True
    )
    assert sum(theirs(RAW[:3])["input_ids"], []) == samples.encode(ours, RAW[:3]).tokens.tolist()  # noqa: RUF017
    again = Tokenizer.load(tmp_path)
    assert np.array_equal(samples.encode(again, RAW).tokens, samples.encode(ours, RAW).tokens)


def test_an_export_that_pytorch_reads_differently_is_not_written(classifier, tmp_path, monkeypatch):
    true = convert.to_pytorch

    def transposed(model):
        weights = true(model)
        return weights | {"classifier.dense.weight": weights["classifier.dense.weight"].T.copy()}

    monkeypatch.setattr(convert, "to_pytorch", transposed)
    with pytest.raises(InputError, match="differs from PyTorch"):
        export(ModelFolder.open(str(classifier)), tmp_path / "exported")
    assert list(tmp_path.iterdir()) == []


def test_large_hidden_states_are_held_to_a_relative_bound(pragmax, tmp_path):
    model = samples.save_tiny_model(tmp_path / "large", auto=transformers.AutoModel)
    with torch.no_grad():
        model.encoder.layer[-1].output.LayerNorm.weight *= 1e4
    model.save_pretrained(tmp_path / "large")
    assert "PyTorch agrees" in pragmax("export", tmp_path / "large", "--out", tmp_path / "out").out


def test_a_card_shows_labels_as_text(classifier):
    metadata = ModelFolder.open(str(classifier)).metadata
    labels = "_i_", "not_hate", "<b>~x~"
    card = model_card("name", dataclasses.replace(metadata, labels=labels), None)
    assert r"\_i\_, not_hate, &lt;b&gt;\~x\~" in card


def test_pickled_weights_are_not_read_by_a_pytorch_that_would_run_their_code(
    refusal, tmp_path, monkeypatch
):
    model = samples.save_tiny_model(tmp_path / "old", intermediate_size=7)
    (tmp_path / "old/model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "old/pytorch_model.bin")
    monkeypatch.setattr(torch, "__version__", "2.5.1+cpu")
    assert "install 2.6 or later" in refusal("export", tmp_path / "old", "--out", tmp_path / "out")
