"""Hands a model to PyTorch, and checks the export there if PyTorch is installed."""

import dataclasses
import functools
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError, refuse_unused
from ...flax_models.heads import HeadKind
from ...flax_models.model import EncoderModel
from ...flax_models.pooling import Pooling
from ...input_pipeline.packing import Packer, Shape, one_slot
from ...input_pipeline.storage.outputs import new_folder, write_text
from ...input_pipeline.text.normalize import hiding, normalize
from ..learners.cue_directions import CueDirections, known_cues
from ..model_inputs import packed_inputs
from ..model_io.folder import ModelFolder
from ..model_io.metadata import ModelMetadata
from ..model_io.sentence_export import is_sentence_encoder
from ..quiet import quiet_transformers
from .model_card import model_card

_Texts = tuple[str, ...]

TOLERANCE, _INT8_TOLERANCE = 1e-4, 0.3
# Raw, so that the exported cleaning is checked along with the weights.
_PROBES = (
    "RT @kim_42: stuck on the bridge again😩😩 #mondays https://example.org/a?b=1",
    "Fish &amp; chips with the whole 👨‍👩‍👧 tonight,\nand I could not be happier",
    "ok @ann.bsky.social",
)


class Differences(NamedTuple):
    """From our own outputs for a few posts, as a share of the largest. None if not checked."""

    pytorch: float | None
    onnx: float | None


def export(
    folder: ModelFolder,
    out: Path,
    *,
    keep_head: bool = False,
    onnx: bool = False,
    int8: bool = False,
) -> Differences:
    metadata = folder.metadata
    if keep_head and metadata.head is not HeadKind.SURROGATE:
        refuse_unused(["--keep-head"], {"--keep-head": "a surrogate model; others keep theirs"})
    # With its head, `AutoModelForSequenceClassification` would refuse a new `num_labels`.
    drops_head = metadata.head is HeadKind.SURROGATE and not keep_head
    if lacking := folder.why_no_class(None if drops_head else metadata.head):
        raise InputError(
            f"transformers has no class for {lacking}, so {folder.name} cannot be exported; "
            "run it with `pragmax predict`"
        )
    if int8 and not onnx:
        raise InputError("--int8 is a kind of ONNX file; add --onnx")
    if onnx and (drops_head or not metadata.labels):
        refuse_unused(["--onnx"], {"--onnx": "a classifier, or a surrogate with --keep-head"})
    with new_folder(out) as scratch:
        learned = None if keep_head else CueDirections.of(folder)
        if learned:
            learned.write(scratch)
        if drops_head:
            write_text(scratch / "surrogate_labels.txt", "\n".join(metadata.labels) + "\n")
            metadata = dataclasses.replace(metadata, head=None, labels=())
        model = folder.load_with_head(metadata.head_spec, jnp.float32, seed=0)
        metadata = folder.save_pretrained(scratch, model, metadata, folder.seen)
        check = _Check(folder, model, metadata)
        differences = Differences(
            check.in_pytorch(scratch) if importlib.util.find_spec("torch") else None,
            check.in_onnx(scratch, int8=int8) if onnx else None,
        )
        card = model_card(
            out.resolve().name,
            metadata,
            differences.pytorch,
            embeds=is_sentence_encoder(metadata),
            onnx=onnx,
            has_decoder=folder.family.answers_questions,
            cues=known_cues(folder),
        )
        write_text(scratch / "README.md", card)
    return differences


@dataclasses.dataclass(frozen=True)
class _Check:
    """A classifier's outputs are its logits with the calibration and thresholds."""

    folder: ModelFolder
    model: EncoderModel
    metadata: ModelMetadata

    def in_pytorch(self, exported: Path) -> float:
        theirs = _pytorch_outputs(exported, self.metadata, self._probes, self._pairs)
        return self._difference(theirs, TOLERANCE, "PyTorch", "upgrade transformers")

    def in_onnx(self, exported: Path, *, int8: bool) -> float:
        """Writes the file first."""
        if not importlib.util.find_spec("onnxruntime"):
            raise InputError("ONNX Runtime has no build for this system; leave out --onnx")
        from .onnx import onnx_logits, write_onnx

        folder, metadata = self.folder, self.metadata
        separator = int(folder.tokenizer.layout(paired=False)[-1][0]) if metadata.paired else None
        stored = folder.as_stored(self.model, metadata)
        write_onnx(stored, len(metadata.labels), separator, exported, int8=int8)
        texts = zip(self._probes, self._pairs, strict=True) if self._pairs else self._probes
        theirs = onnx_logits(exported, list(texts), metadata.max_length, folder.tokenizer.pad_id)
        tolerance, flag = (_INT8_TOLERANCE, "--int8") if int8 else (TOLERANCE, "--onnx")
        return self._difference(theirs, tolerance, "ONNX Runtime", f"leave out {flag}")

    @property
    def _probes(self) -> _Texts:
        return (*_PROBES, " ".join(["so late", *self.metadata.hidden_cues, "again"]))

    @property
    def _pairs(self) -> _Texts | None:
        return self._probes[::-1] if self.metadata.paired else None

    @functools.cached_property
    def _ours(self) -> np.ndarray:
        folder, model, metadata = self.folder, self.model, self.metadata
        tokenizer = folder.prompted_tokenizer if metadata.labels else folder.tokenizer
        if not metadata.labels:  # the state at the end that is not padded
            pads_left = folder.family.tokenizer_settings.get("padding_side") == "left"
            model.pooling = Pooling("last" if pads_left else "first")
        hide = hiding(metadata.hidden_cues, metadata.cleaning)
        texts = [hide(normalize(text, metadata.cleaning)) for text in self._probes]
        pairs = texts[::-1] if metadata.paired else None
        posts, _ = tokenizer.encode(texts, metadata.max_length, pairs, mark_cues=False)
        packer = Packer((Shape(len(posts), len(posts)),), int(posts.lengths.max()), 1, one_slot)
        batch = jax.tree.map(lambda shards: shards[0], packer.pack(posts)[0])
        inputs = packed_inputs(batch, batch.tokens)
        ours = np.asarray(jax.jit(EncoderModel.predict)(model, inputs, batch.post_starts))
        if metadata.labels:
            return ours / metadata.temperature + metadata.calibration.shifts
        return ours

    def _difference(self, theirs: np.ndarray, tolerance: float, where: str, advice: str) -> float:
        """As a share of the largest output, since float32 rounds in proportion."""
        scale = max(1, np.abs(self._ours).max(), 1 / self.metadata.temperature)
        if not (difference := float(np.abs(self._ours - theirs).max() / scale)) <= tolerance:
            raise InputError(
                f"the export of {self.folder.name} differs from {where} by {difference:.1e}, so it "
                f"was not written; {advice}, or run the model with `pragmax predict`"
            )
        return difference


@quiet_transformers()
def _pytorch_outputs(
    folder: Path, metadata: ModelMetadata, probes: _Texts, pairs: _Texts | None
) -> Any:
    import torch
    import transformers

    auto: Any = transformers.AutoModel
    if metadata.head is HeadKind.MASKED_TOKENS:
        auto = transformers.AutoModelForMaskedLM
    elif metadata.head:
        auto = transformers.AutoModelForSequenceClassification
    model, loading = auto.from_pretrained(folder, output_loading_info=True)
    if missing := [name for name in loading["missing_keys"] if not name.startswith("pooler.")]:
        raise InputError(f"transformers finds no {missing[0]} in the export; upgrade transformers")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(
        list(probes),
        pairs and list(pairs),
        padding=True,
        truncation=True,
        max_length=metadata.max_length,
        return_tensors="pt",
    )
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.zeros_like(inputs["input_ids"])
    with torch.no_grad():
        outputs = model.eval()(**inputs)[0].numpy()
    read = -1 if tokenizer.padding_side == "left" else 0
    return outputs[:, read] if outputs.ndim == 3 else outputs
