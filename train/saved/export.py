"""Hands a model to PyTorch, and checks the export there if PyTorch is installed."""

import dataclasses
import importlib.util
import logging
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError
from ...flax_models.dropout import Dropout
from ...flax_models.heads import HeadKind, LabelHead
from ...flax_models.model import Model
from ...input_pipeline.files.outputs import new_folder, write_text
from ...input_pipeline.packing import Packer, Shape, one_slot
from ...input_pipeline.text.normalize import normalize
from ..objectives.objective import rows_of
from .description import Description
from .model_card import model_card
from .model_folder import ModelFolder
from .quiet import quieten_transformers

log = logging.getLogger(__name__)

TOLERANCE = 1e-4
# Raw, so that the exported cleaning is checked along with the weights.
_PROBES = (
    "RT @kim_42: stuck on the bridge again😩😩 #mondays https://example.org/a?b=1",
    "Fish &amp; chips with the whole 👨‍👩‍👧 tonight,\nand I could not be happier",
    "ok",
)


def export(folder: ModelFolder, out: Path, *, keep_head: bool = False) -> float | None:
    """Returns the largest difference from PyTorch, or None where that is not installed."""
    description = folder.description
    if not folder.class_name(description.head):
        known = folder.config.family.class_prefix
        kind = f"a {description.head} head" if known else folder.config.name
        raise InputError(
            f"transformers has no class for {kind}, so {folder.name} cannot be exported; "
            "run it with `pragmax predict`"
        )
    with new_folder(out) as scratch:
        if description.head is HeadKind.SURROGATE and not keep_head:
            # With its head, `AutoModelForSequenceClassification` would refuse a new `num_labels`.
            write_text(scratch / "surrogate_labels.txt", "\n".join(description.labels) + "\n")
            description = dataclasses.replace(description, head=None, labels=())
        model = folder.load_with_head(description.head, description.labels, jnp.float32, seed=0)
        if isinstance(model.head, LabelHead):  # so that PyTorch's probabilities are calibrated too
            for param in (model.head.output.weight, model.head.output.bias):
                param.set_value(param[...] / description.temperature)
        description = dataclasses.replace(description, temperature=1.0)
        folder.save_successor(scratch, model, description, cleans_text=True)
        difference = None
        if importlib.util.find_spec("torch"):
            difference = _difference_from_pytorch(folder, model, description, scratch)
            if not difference <= TOLERANCE:
                raise RuntimeError(f"the export differs from PyTorch by {difference:.1e}")
        write_text(scratch / "README.md", model_card(out.resolve().name, description, difference))
    return difference


def _difference_from_pytorch(
    folder: ModelFolder, model: Model, description: Description, exported: Path
) -> float:
    """In each probe's probabilities, or in the hidden state that a head would read."""
    pairs = _PROBES[::-1] if description.paired else None
    ours = _our_outputs(folder, model, pairs)
    theirs = _pytorch_outputs(exported, description, pairs)
    if description.head:
        ours, theirs = map(description.decision.probabilities, (np.asarray(ours), theirs))
    return float(np.abs(ours - theirs).max())


def _our_outputs(folder: ModelFolder, model: Model, pairs: tuple[str, ...] | None) -> Any:
    texts, seconds = (probes and list(map(normalize, probes)) for probes in (_PROBES, pairs))
    posts, _ = folder.tokenizer.encode(texts or (), folder.description.max_length, seconds)
    packer = Packer((Shape(len(posts), len(posts)),), int(posts.lengths.max()), 1, one_slot)
    batch = jax.tree.map(lambda shares: shares[0], packer.pack(posts)[0])
    run = jax.jit(Model.__call__)
    return run(model, rows_of(batch, batch.tokens), batch.post_starts, Dropout())


def _pytorch_outputs(folder: Path, description: Description, pairs: tuple[str, ...] | None) -> Any:
    import torch
    import transformers

    quieten_transformers()
    auto: Any = transformers.AutoModel
    if description.head is HeadKind.MASKED_TOKENS:
        auto = transformers.AutoModelForMaskedLM
    elif description.head:
        auto = transformers.AutoModelForSequenceClassification
    model, loading = auto.from_pretrained(folder, output_loading_info=True)
    if missing := [name for name in loading["missing_keys"] if not name.startswith("pooler.")]:
        raise RuntimeError(f"the export lacks {missing[0]}")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(
        list(_PROBES),
        pairs and list(pairs),
        padding=True,
        truncation=True,
        max_length=description.max_length,
        return_tensors="pt",
    )
    with torch.no_grad():
        outputs = model.eval()(**inputs)[0].numpy()
    read = -1 if tokenizer.padding_side == "left" else 0
    return outputs[:, read] if outputs.ndim == 3 else outputs
