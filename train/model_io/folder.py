"""The one kind of model folder: Hugging Face's layout, with `pragmax.json` to describe it."""

import dataclasses
import functools
import hashlib
import json
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
import safetensors
from flax import nnx
from jax.typing import DTypeLike

from ...errors import InputError
from ...flax_models import convert
from ...flax_models.config import CLOSED, EncoderConfig
from ...flax_models.heads import SEVERAL_LABELS, HeadKind, JointHead, LabelHead, TokenHead
from ...flax_models.layers import LayerFactory
from ...flax_models.model import EncoderModel, abstract_model, make_head
from ...flax_models.multi_label_heads import Structure
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.model_files import ENSEMBLE, MEMBERS, METADATA, WEIGHTS
from ...input_pipeline.storage.outputs import replacing, write_json, write_text
from ...input_pipeline.storage.paths import PathLike, short_name
from ...input_pipeline.text.bertweet import BertweetTokenizer
from ...input_pipeline.text.normalize import exported_steps
from ...input_pipeline.text.tokenizer import Tokenizer, is_bertweets
from ..evaluation.calibration import Calibration
from .hub import find_model
from .metadata import ModelMetadata
from .run_manifest import require_finished
from .weights_file import find_weights, weight_names, write_weights

_CALIBRATION = "pragmax_decision"  # in the metadata of the weights
_HEADS = {
    None: HeadKind.CLASSIFIER,
    "single_label_classification": HeadKind.CLASSIFIER,
    "multi_label_classification": HeadKind.MULTI_LABEL,
}
_CLASS_SUFFIXES = {
    None: "Model",
    HeadKind.MASKED_TOKENS: "ForMaskedLM",
    HeadKind.SURROGATE: "ForSequenceClassification",
    HeadKind.CLASSIFIER: "ForSequenceClassification",
    HeadKind.MULTI_LABEL: "ForSequenceClassification",
}


@dataclasses.dataclass(frozen=True)
class ModelFolder:
    name: str
    path: Path
    weights_file: Path
    stored_config: dict[str, Any]
    config: EncoderConfig
    tokenizer: Tokenizer
    metadata: ModelMetadata

    @classmethod
    def open(cls, name: str, *, unfinished: bool = False) -> Self:
        """A run, a Hugging Face folder or a name on the hub. Its weights are not read yet."""
        if not unfinished:
            require_finished(name)
        return cls.at(name, find_model(name))

    @classmethod
    def at(cls, name: str, path: Path) -> Self:
        if (path / ENSEMBLE).exists():
            raise InputError(
                f"{name} is an ensemble, which only predicts, and has no class in transformers; "
                f"give one of the models in {path / MEMBERS}"
            )
        stored = read_json(path / "config.json")
        try:
            config = EncoderConfig.from_json(stored)
            file = find_weights(path)
            head = convert.stored_head(weight_names(file), config.family)
        except InputError as error:
            raise InputError(f"cannot use {name}: {error}") from error
        tokenizer = (BertweetTokenizer if is_bertweets(path) else Tokenizer).load(path)
        if tokenizer.vocab_size > config.vocab_size:
            raise InputError(f"{name} has more tokens than embeddings; restore its own tokenizer")
        if config.family.style == "xlnet":
            config = dataclasses.replace(config, closing_segment=tokenizer.has_closing_segment)
        return cls(
            name, path, file, stored, config, tokenizer, _describe(name, path, stored, config, head)
        )

    @functools.cached_property
    def seen(self) -> SeenRows:
        return self.metadata.seen_rows(self.path)

    def fingerprint(self) -> str:
        with self.weights_file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]

    def class_name(self, head: HeadKind | None) -> str | None:
        """In transformers, if it has one for this encoder with such a head."""
        prefix, suffix = self.config.family.class_prefix, _CLASS_SUFFIXES.get(head)
        takes_raw_posts = not isinstance(self.tokenizer, BertweetTokenizer)
        return prefix + suffix if prefix and suffix and takes_raw_posts else None

    def load(self, dtype: DTypeLike = jnp.float32) -> EncoderModel:
        own = self.metadata
        return self.load_with_head(own.head, own.labels, dtype, 0, own.structure)

    def load_with_head(
        self,
        kind: HeadKind | None,
        labels: tuple[str, ...],
        dtype: DTypeLike,
        seed: int,
        structure: Structure = (),
    ) -> EncoderModel:
        """The stored encoder. Its head too, if kind and labels match; otherwise a new one."""
        if kind is HeadKind.JOINT:
            tokens = self.load_with_head(HeadKind.MASKED_TOKENS, (), dtype, seed).head
            model = self.load_with_head(HeadKind.SURROGATE, labels, dtype, seed)
            assert isinstance(tokens, TokenHead)
            assert isinstance(model.head, LabelHead)
            model.head = JointHead(tokens, model.head)
            return model
        model = abstract_model(self.config, dtype, kind, len(labels), structure)
        own = self.metadata
        keeps_head = (kind, labels, structure) == (own.head, own.labels, own.structure)
        if kind and not keeps_head:
            layers = LayerFactory(self.config, jnp.dtype(dtype), nnx.Rngs(seed))
            model.head = make_head(layers, kind, len(labels), structure)
        try:
            # An array at a time, and not mapped, so that the weights are in memory only once.
            with safetensors.safe_open(self.weights_file, "numpy", backend="pread") as file:
                convert.fill_from_pytorch(model, file.keys(), file.get_tensor, head=keeps_head)
                noted = (file.metadata() or {}).get(_CALIBRATION)
        except InputError as error:
            raise InputError(f"cannot use {self.name}: {error}") from error
        if keeps_head and isinstance(model.head, LabelHead) and (noted or own.calibrated_weights):
            # The note is right even if a kill came between the writing of the two files.
            calibration = Calibration(**json.loads(noted)) if noted else own.calibration
            model.head.rescale(
                calibration.temperature, -calibration.temperature * calibration.shifts
            )
        return model

    def save_pretrained(
        self, folder: PathLike, model: EncoderModel, metadata: ModelMetadata, seen: SeenRows
    ) -> None:
        """Saves a model trained from this one, so that transformers gives our answers or none.

        Its tokenizer cleans raw posts, and its last layer holds the calibration and thresholds.
        """
        has_class, header = bool(self.class_name(metadata.head)), {"format": "pt"}
        calibrated = has_class and isinstance(model.head, LabelHead)
        if calibrated:
            calibration, model = metadata.calibration, nnx.clone(model)
            model.head.rescale(1 / calibration.temperature, calibration.shifts)
            header[_CALIBRATION] = json.dumps(dataclasses.asdict(calibration))
        with replacing(folder / WEIGHTS) as scratch:
            write_weights(scratch, convert.to_pytorch(model), header)
        cleaning = exported_steps(metadata.hidden_cues, rare_entities=calibrated)
        for name, content in self.tokenizer.files(cleaning if has_class else []).items():
            write_text(folder / name, content)
        write_json(folder / "tokenizer_config.json", self._tokenizer_config(metadata))
        seen.write(folder)
        stored = {"calibrated_weights": calibrated, "has_seen_rows": True}
        dataclasses.replace(metadata, **stored).write(folder)
        # Last, because a folder is taken for a model once it has this file.
        write_json(folder / "config.json", self._model_config(metadata))

    def _model_config(self, metadata: ModelMetadata) -> dict[str, Any]:
        outdated = ("id2label", "label2id", "num_labels", "_num_labels", "problem_type")
        outdated += (
            "_name_or_path",
            "torch_dtype",
            "tokenizer_class",
            "transformers_version",
            "encoder_type",
        )
        config = {key: value for key, value in self.stored_config.items() if key not in outdated}
        if name := self.class_name(metadata.head):
            config |= {"model_type": self.config.model_type, "architectures": [name]}
        else:  # or transformers would open the encoder, and give it a random head
            config |= {"model_type": CLOSED, "encoder_type": self.config.model_type}
            config["architectures"] = []
        config |= {"dtype": "float32", "tie_word_embeddings": True}
        if metadata.labels:
            config["id2label"] = dict(enumerate(metadata.labels))
            config["label2id"] = {label: number for number, label in enumerate(metadata.labels)}
            several = metadata.head in SEVERAL_LABELS
            config["problem_type"] = f"{'multi' if several else 'single'}_label_classification"
        return config

    def _tokenizer_config(self, metadata: ModelMetadata) -> dict[str, Any]:
        style = self.config.family.style
        segments = [] if style == "roberta" else ["token_type_ids"]
        return {
            "padding_side": "left" if style == "xlnet" else "right",
            "model_input_names": ["input_ids", *segments, "attention_mask"],
            "model_max_length": metadata.max_length if metadata.labels else self.config.max_length,
            # A typed `<mask>` is ordinary text, except to a model that is there to fill it in.
            "split_special_tokens": metadata.head is not HeadKind.MASKED_TOKENS,
            **self.tokenizer.settings,
        }


def _describe(
    name: str, path: Path, stored: dict[str, Any], config: EncoderConfig, head: HeadKind | None
) -> ModelMetadata:
    if (path / METADATA).exists():
        return ModelMetadata.read(path)
    labels: tuple[str, ...] = ()
    if head is HeadKind.CLASSIFIER:
        by_number = stored.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        labels = tuple(str(by_number[number]) for number in sorted(by_number, key=int))
        head = _HEADS.get(stored.get("problem_type"))
        of_sequences = all("Sequence" in name for name in stored.get("architectures") or ())
        if not (head and of_sequences and len(labels) > 1):
            head, labels = None, ()
    elif not stored.get("tie_word_embeddings", True):
        head = None  # its output matrix is not the one that our head reads
    return ModelMetadata(head, labels, config.max_length, False, short_name(name), ())
