"""The README of an export: what the model is, how to call it, and where it came from."""

import html
import json
import re
from typing import Any

from ...flax_models.heads import HeadKind
from ...input_pipeline.text.normalize import EXPORTED_ENTITIES
from .description import Description

_LABELS_SHOWN = 50

_CLASSIFY = """from transformers import pipeline

classify = pipeline("text-classification", model={name})
classify({example}, truncation=True, top_k=None)"""
_FILL_MASK = """from transformers import pipeline

fill = pipeline("fill-mask", model={name})
fill(f"stuck on the bridge {{fill.tokenizer.mask_token}} 😩")"""
_NEW_HEAD = """from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({name})
model = AutoModelForSequenceClassification.from_pretrained({name}, num_labels=3)"""

_KINDS = {
    HeadKind.CLASSIFIER: ("A classifier of posts", "text-classification", _CLASSIFY),
    HeadKind.MULTI_LABEL: ("A multi-label classifier of posts", "text-classification", _CLASSIFY),
    HeadKind.SURROGATE: ("A model of the cue that closes a post", "text-classification", _CLASSIFY),
    HeadKind.MASKED_TOKENS: ("A masked language model", "fill-mask", _FILL_MASK),
    None: ("An encoder to fine-tune with a new head", "feature-extraction", _NEW_HEAD),
}


def model_card(name: str, description: Description, difference: float | None) -> str:
    summary, task, usage = _KINDS[description.head]
    example = '"stuck on the bridge again 😩"'
    if description.paired:
        example = f'{{"text": {example}, "text_pair": "traffic"}}'
    sections = [
        f"---\nlibrary_name: transformers\npipeline_tag: {task}\ntags: [pragmax]\n---",
        f"# {_plain(name)}",
        f"{summary}, made with pragmax from {_plain(description.base_model)}.",
        f"```python\n{usage.format(name=json.dumps(name), example=example)}\n```",
        *_labels(description.labels),
        *_thresholds(description),
        *_training(description.history),
        "## Text",
        "Give it raw posts. Its tokenizer cleans them as in training: mentions become `USER`, "
        "links `URL`, a leading `RT USER:` goes, and emoji get spaces. Of the HTML entities it "
        f"decodes only `{' '.join(EXPORTED_ENTITIES)}`, where pragmax decodes all. "
        f"It was trained on up to {description.max_length} tokens a post.",
        "## Limits",
        "It has learned from what people post, their biases included. A dev score holds for data "
        "like its own, and is optimistic where dev chose the step. The terms of the base model and "
        "of the data still apply.",
        "PyTorch was not installed, so the export was not checked against it."
        if difference is None
        else f"On export, PyTorch agreed with pragmax to {difference:.0e}.",
    ]
    return "\n\n".join(sections) + "\n"


def _labels(labels: tuple[str, ...]) -> list[str]:
    more = f", and {len(labels) - _LABELS_SHOWN:,} more" * (len(labels) > _LABELS_SHOWN)
    return ["## Labels", ", ".join(map(_plain, labels[:_LABELS_SHOWN])) + more] if labels else []


def _thresholds(description: Description) -> list[str]:
    pairs = zip(description.labels[::-1], description.thresholds[::-1], strict=False)
    listed = ", ".join(f"{_plain(label)} {threshold}" for label, threshold in reversed(list(pairs)))
    if not listed:
        return []
    return [
        f"A pipeline applies no thresholds. pragmax gives a label from this score up: {listed}."
    ]


def _training(history: tuple[dict[str, Any], ...]) -> list[str]:
    lines = ["| Objective | Data | Posts | Steps | Batch | Rate | Seed | Dev |", "|---" * 8 + "|"]
    for stage in history:
        cues = f" (cues: {stage['cues']})" if stage.get("cues") else ""
        dev = ", ".join(f"{name} {score:.3f}" for name, score in (stage.get("dev") or {}).items())
        numbers = (
            stage.get(key, "") for key in ("posts", "steps", "batch_size", "learning_rate", "seed")
        )
        cells = [
            stage["objective"] + cues,
            _plain(stage["data"]),
            *map(str, numbers),
            dev or "none",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return ["## Training", "\n".join(lines)] if history else []


def _plain(text: str) -> str:
    """Users' words, kept from being read as Markdown or HTML."""
    return html.escape(re.sub(r"([\\`*\[\]|#])", r"\\\1", " ".join(text.split())), quote=False)
