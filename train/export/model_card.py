"""The README of an export: what the model is, how to call it, and where it came from."""

import html
import json
import re
import shlex
from typing import Any

from ...flax_models.heads import HeadKind
from ...input_pipeline.corpus.tone import TOPIC
from ..evaluation.pcl_scores import TASK_SCORES
from ..model_io.metadata import ModelMetadata
from ..model_io.pcl_record import SCORES, last_learned_pcl
from . import pcl_card

_LABELS_SHOWN = 50

_CLASSIFY = """from transformers import pipeline

classify = pipeline("text-classification", model={name})
classify({example}, truncation=True, top_k=None)"""
_CLASSIFY_SEVERAL = """from transformers import pipeline

classify = pipeline("text-classification", model={name})
scores = classify({example}, truncation=True, top_k=None)
labels = [it["label"] for it in scores if it["score"] >= 0.5]  # there may be none"""
_RATE = """from transformers import pipeline

rate = pipeline("text-classification", model={name})
rating = rate([{example}], truncation=True)[0]["score"]"""
_CLIP = "\nrating = min(max(rating, {}), {})  # the range of the ratings that it learned from"
_FILL_MASK = """from transformers import pipeline

fill = pipeline("fill-mask", model={name})
fill(f"stuck on the bridge {{fill.tokenizer.mask_token}} 😩")"""
_NEW_HEAD = """from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({name})
model = AutoModelForSequenceClassification.from_pretrained({name}, num_labels=3)  # your classes"""

_ASK = """import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({name})
model = AutoModelForSequenceClassification.from_pretrained({name})
inputs = tokenizer({example}, padding=True, truncation=True, return_tensors="pt")
with torch.no_grad():  # every step of the decoder is made its first
    logits = model(**inputs, decoder_input_ids=torch.zeros_like(inputs["input_ids"])).logits
"""
_NO_PIPELINE = (
    "A plain `pipeline` cannot run it, and says that `decoder_start_token_id` is missing. "
    "`pragmax distill` makes a small copy of it that a `pipeline` does run. transformers lists "
    "`lm_head` among the weights as unexpected, which is harmless."
)

_EMBED = """from sentence_transformers import SentenceTransformer

SentenceTransformer({name}).encode(["stuck on the bridge again 😩"])"""
_MEAN_LAYER = (
    "It reads the mean of a post's tokens. Its last layer only computes that mean, so train it "
    "further with pragmax, and not in PyTorch."
)
_ONNX = (
    "`onnx/model.onnx` is the same model for ONNX Runtime. It takes the `input_ids` and "
    "`attention_mask` that this folder's tokenizer gives, and returns `logits`."
)
_LOGITS = """import torch

inputs = classify.tokenizer(posts, padding=True, truncation=True, return_tensors="pt")
logits = classify.model(**inputs).logits.detach()"""
_ONE_LABEL = "labels = [model.config.id2label[n] for n in logits.argmax(-1).tolist()]"
_SEVERAL_LABELS = (
    "labels = [[it for n, it in model.config.id2label.items() if row[n] >= 0] for row in logits]"
)
_UNDO_ONE = "probabilities = (logits + thresholds.log()).softmax(-1)"
_UNDO_SEVERAL = "probabilities = (logits + thresholds.logit()).sigmoid()"

_KINDS = {
    HeadKind.CLASSIFIER: ("A classifier of posts", "text-classification", _CLASSIFY),
    HeadKind.RATING: ("A model that rates posts", "text-classification", _RATE),
    HeadKind.MULTI_LABEL: (
        "A multi-label classifier of posts",
        "text-classification",
        _CLASSIFY_SEVERAL,
    ),
    HeadKind.SURROGATE: ("A model of the cue that closes a post", "text-classification", _CLASSIFY),
    HeadKind.MASKED_TOKENS: ("A masked language model", "fill-mask", _FILL_MASK),
    None: ("An encoder to fine-tune with a new head", "feature-extraction", _NEW_HEAD),
}


def model_card(
    name: str,
    metadata: ModelMetadata,
    difference: float | None,
    *,
    embeds: bool = False,
    onnx: bool = False,
    has_decoder: bool = False,
    cues: tuple[str, ...] = (),
) -> str:
    summary, task, usage = _KINDS[metadata.head]
    cues = tuple(cue for cue in cues if cue != TOPIC)
    if metadata.rating_range:
        usage += _CLIP.format(*metadata.rating_range)
    base_model = _hub_name(metadata.base_model, metadata.base_commit)
    example = '"stuck on the bridge again 😩"'
    labels, give, source = _labels(metadata.labels, cues), "raw posts", "what people post, their"
    if metadata.labels and last_learned_pcl(metadata):
        summary, example = pcl_card.SUMMARY, pcl_card.EXAMPLE
        labels, give, source = pcl_card.labels(metadata.labels), "single paragraphs", "news, its"
    if metadata.paired:
        example = f'{{"text": {example}, "text_pair": "traffic"}}'
    notes = _thresholds(metadata)
    if has_decoder and metadata.labels:
        usage, notes = _ASK + _outputs_from_logits(metadata), _decision(metadata)
        example = '["stuck on the bridge again 😩"]' + (', ["traffic"]' if metadata.paired else "")
    sections = [
        f"---\nlibrary_name: transformers\npipeline_tag: {task}\ntags: [pragmax]\n---",
        f"# {_plain(name)}",
        f"{summary}, made with pragmax from {base_model}.",
        *pcl_card.terms(metadata),
        f"```python\n{usage.format(name=json.dumps(name), example=example)}\n```",
        *([_NO_PIPELINE] if has_decoder else []),
        *_question(metadata),
        *_embeddings(name, metadata, embeds),
        *([_ONNX] if onnx else []),
        *_for_few_labels(name, cues),
        *labels,
        *notes,
        *pcl_card.scores(metadata),
        *_training(metadata.history),
        "## Text",
        f"Give it {give}. Its tokenizer cleans them as in training: mentions become `USER`, "
        "links `URL`, a leading `RT USER:` goes, emoji get spaces, and HTML entities are decoded. "
        f"It reads up to {metadata.max_length} tokens a post.",
        *_hidden(metadata.hidden_cues),
        "## Limits",
        f"It has learned from {source} biases included. A dev score holds for data "
        "like its own, and is optimistic where dev chose the step. The terms of the base model and "
        "of the data still apply. It holds no text of a post. `seen_rows.npz` has a hash of each "
        "post that it learned from, by which someone who has a post can tell whether it was one "
        "of them.",
        "PyTorch was not installed, so the export was not checked against it."
        if difference is None
        else f"On export, PyTorch agreed with pragmax to {difference:.0e}.",
    ]
    return "\n\n".join(sections) + "\n"


def _embeddings(name: str, metadata: ModelMetadata, embeds: bool) -> list[str]:
    sections = [_MEAN_LAYER] if metadata.has_mean_layer else []
    if embeds:
        sections += [
            "It also gives embeddings:",
            f"```python\n{_EMBED.format(name=json.dumps(name))}\n```",
        ]
    return sections


def _for_few_labels(name: str, cues: tuple[str, ...]) -> list[str]:
    sentence = (
        "It has learned which hashtags and emoji close a post. pragmax uses those that match your "
        "classes to give a new classifier a start, so that fewer labels are needed:"
    )
    command = f"pragmax finetune labelled.csv --init {shlex.quote(name)} --out classifier"
    return [sentence, f"```sh\n{command}\n```"] if cues else []


def _labels(classes: tuple[str, ...], cues: tuple[str, ...]) -> list[str]:
    title = "Labels" if classes else "Hashtags and emoji that it has learned"
    labels = classes or cues
    more = f", and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
    return [f"## {title}", ", ".join(map(_plain, labels[:_LABELS_SHOWN])) + more] if labels else []


def _question(metadata: ModelMetadata) -> list[str]:
    question = metadata.pooling.prompt.question
    sentence = "Its tokenizer writes emoji as their names, and adds this question to each post:"
    return [f"{sentence} {_plain(question)}"] if question else []


def _decision(metadata: ModelMetadata) -> list[str]:
    sentence = metadata.calibration.describe_thresholds(metadata.labels) if metadata.labels else ""
    return [_plain(sentence)] if sentence else []


def _thresholds(metadata: ModelMetadata) -> list[str]:
    if not (decision := _decision(metadata)):
        return []
    rule = "the pipeline's top label is the right one"
    if metadata.calibration.multi_label:
        rule = "a label applies from a score of 0.5"
    return [
        f"{decision[0]} That is built in, so {rule}. It shifts the pipeline's scores, and "
        "this gives the calibrated probabilities of a list of `posts`:",
        f"```python\n{_LOGITS}\n{_probabilities(metadata)}\n```",
    ]


def _probabilities(metadata: ModelMetadata) -> str:
    """Code that takes the thresholds back out of the `logits`."""
    thresholds, several = metadata.thresholds, metadata.calibration.multi_label
    if not thresholds:
        return f"probabilities = logits.{'sigmoid()' if several else 'softmax(-1)'}"
    if len(thresholds) == 1 and not several:
        thresholds = (1 - thresholds[0], *thresholds)
    values = ", ".join(f"{threshold:.7g}" for threshold in thresholds)
    return f"thresholds = torch.tensor([{values}])\n{_UNDO_SEVERAL if several else _UNDO_ONE}"


def _outputs_from_logits(metadata: ModelMetadata) -> str:
    if metadata.is_rating:
        clip = ".clip({}, {})".format(*metadata.rating_range) if metadata.rating_range else ""
        return f"ratings = logits[:, 0]{clip}"
    labels = _SEVERAL_LABELS if metadata.calibration.multi_label else _ONE_LABEL
    return f"{labels}\n{_probabilities(metadata)}"


def _hidden(cues: tuple[str, ...]) -> list[str]:
    listed = " ".join(map(_plain, cues))
    return [f"It removes these, which gave the labels away in training: {listed}"] if cues else []


def _training(history: tuple[dict[str, Any], ...]) -> list[str]:
    lines = [
        "| Objective | Data | Posts | Steps | Batch | Learning rate | Seed | Scores |",
        "|---" * 8 + "|",
    ]
    for stage in history:
        cues = f" (cues: {stage['cues']})" if stage.get("cues") else ""
        numbers = (
            stage.get(key, "") for key in ("posts", "steps", "batch_size", "learning_rate", "seed")
        )
        cells = [
            stage["objective"] + cues,
            _plain(stage["data"]),
            *map(str, numbers),
            _scores(stage),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    published = [
        f"After stage {number}, it was {_hub_name(stage['hub_model'], stage['hub_commit'])}."
        for number, stage in enumerate(history, start=1)
        if "hub_commit" in stage
    ]
    return ["## Training", "\n".join(lines), *published] if history else []


def _hub_name(name: str, commit: str | None) -> str:
    return _plain(f"{name} at commit {commit}" if commit else name)


def _scores(stage: dict[str, Any]) -> str:
    if scores := stage.get(SCORES):
        return ", ".join(
            f"{TASK_SCORES[it]} {scores[it][0]:.3f}" for it in TASK_SCORES if it in scores
        )
    if held_out := stage.get("held_out"):
        key, name = ("pearson", "Pearson") if "pearson" in held_out else ("macro_f1", "macro-F1")
        low, high = held_out[f"{key}_interval"]
        return (
            f"{name} {held_out[key]:.3f} (95% interval {low:.3f} to {high:.3f}) "
            f"on {held_out['rows']:,} held-out rows"
        )
    dev = ", ".join(
        f"{_plain(name)} {score:.3f}" for name, score in (stage.get("dev") or {}).items()
    )
    return f"dev {dev}" if dev else "not recorded"


def _plain(text: str) -> str:
    """Users' words, kept from being read as Markdown or HTML."""
    marks = r"[\\`*\[\]|#~$]|\b_+|_+\b|\A[-+]|(?<=\A\d)[.)]"  # an `_` inside a word is no mark
    escaped = re.sub(
        marks, lambda found: "".join(f"\\{mark}" for mark in found[0]), " ".join(text.split())
    )
    return html.escape(escaped, quote=False)
