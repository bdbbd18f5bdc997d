"""The one kind of model folder: Hugging Face's layout, with `pragmax.json` to describe it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Float

from ...errors import InputError
from ...flax_models.config import EncoderConfig
from ...flax_models.convert import StoredWeights, encoder_params, head_params
from ...flax_models.encoders import FAMILIES, read_config
from ...flax_models.heads import Head, HeadKind
from ...flax_models.layers import LayerFactory
from ...flax_models.model import EncoderModel, head_variant, make_head
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.model_files import (
    ENSEMBLE,
    MEMBERS,
    METADATA,
    MODULES,
)
from ...input_pipeline.storage.paths import PathLike, short_name
from ...input_pipeline.text.bertweet import BertweetTokenizer
from ...input_pipeline.text.tokenizer import Tokenizer, is_bertweets
from ..evaluation.calibration import Calibration
from .hub import find_model, hub_commit
from .metadata import HeadSpec, ModelMetadata, PoolingConfig
from .pretrained import CALIBRATION_KEY, PretrainedModel
from .run_manifest import require_finished
from .sentence_modules import DenseLayer, read_dense_layers, read_pooling
from .weights_file import find_weights, open_weights

_HEADS = {
    None: HeadKind.CLASSIFIER,
    "single_label_classification": HeadKind.CLASSIFIER,
    "multi_label_classification": HeadKind.MULTI_LABEL,
}


@dataclasses.dataclass(frozen=True)
class ModelFolder(PretrainedModel):
    path: Path
    weights_files: tuple[Path, ...]
    is_mapped: bool = False

    def read_only(self) -> Self:
        return dataclasses.replace(self, is_mapped=True)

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
        with _naming(name):
            family = FAMILIES[read_config(stored).family_name]
            with open_weights(*(files := find_weights(path))) as opened:
                head = StoredWeights(opened.names, opened.read, family).head_kind()
        recorded = ModelMetadata.read(path) if (path / METADATA).exists() else None
        kind = BertweetTokenizer if is_bertweets(path) else Tokenizer
        tokenizer = kind.load(path, recorded and recorded.post_processor)
        config = read_config(stored | {"closing_segment": tokenizer.has_closing_segment})
        if tokenizer.vocab_size > config.vocab_size:
            raise InputError(f"{name} has more tokens than embeddings; restore its own tokenizer")
        metadata = recorded or _infer_metadata(name, path, stored, config, head)
        if commit := hub_commit(path):
            metadata = metadata.from_hub(short_name(name), commit)
        if metadata.has_mean_layer:
            config = dataclasses.replace(config, num_hidden_layers=config.num_hidden_layers - 1)
        folder = cls(name, stored, config, tokenizer, metadata, path, files)
        return folder if metadata.pooling.mode else folder.with_pooling(config.default_pooling)

    @property
    def is_ours(self) -> bool:
        return (self.path / METADATA).exists()

    @functools.cached_property
    def seen(self) -> SeenRows:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.metadata.seen_rows(self.path)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in self.weights_files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()[:24]

    def load(self, dtype: DTypeLike = jnp.float32) -> EncoderModel:
        return self.load_with_head(self.metadata.head_spec, dtype, seed=0)

    def load_with_head(self, head: HeadSpec, dtype: DTypeLike, seed: int) -> EncoderModel:
        model = self.abstract_model(head, dtype)
        with self._weights() as (weights, _):
            weights.fill(encoder_params(model))
        if self.metadata.has_mean_layer and self.family.mean_layer:
            self.family.mean_layer.restore(model.encoder)
        if self.metadata.post_processor:  # by the stored prompt, as the pooling may have changed
            self._exchange_mask_and_first(model, ModelMetadata.read(self.path).pooling.prompt)
        if head.kind is HeadKind.JOINT:
            tokens = HeadSpec(HeadKind.MASKED_TOKENS)
            labels = HeadSpec(HeadKind.SURROGATE, head.labels)
            model.head.tokens = self._load_head(model.head.tokens, tokens, dtype, seed)
            model.head.labels = self._load_head(model.head.labels, labels, dtype, seed)
        elif head.kind:
            model.head = self._load_head(model.head, head, dtype, seed)
        return model

    def pretrained_head_weights(self) -> dict[str, np.ndarray]:
        with self._weights() as (weights, _):
            return weights.pretrained()

    def answer_vectors(self) -> Float[np.ndarray, "vocab hidden"]:
        with self._weights() as (weights, _):
            name = weights.find(f"{self.family.weight_prefix}.{self.family.answer_weights}")
            assert name  # or the model would not have loaded
            return np.asarray(weights.read(name), np.float32)

    def dense_layers(self) -> list[DenseLayer]:
        """The last ones in the folder, since one before them may only undo a `MeanLayer`."""
        if not (count := len(self.metadata.pooling.dense)):
            return []
        with _naming(self.name):
            if len(layers := read_dense_layers(self.path)) < count:
                raise InputError(f"its {MODULES} lacks a dense layer; copy the whole folder again")
        return layers[-count:]

    def save_again(self, folder: PathLike, metadata: ModelMetadata, seen: SeenRows) -> None:
        self.save_pretrained(folder, self.read_only().load(), metadata, seen)

    def _load_head(self, abstract: Any, wanted: HeadSpec, dtype: DTypeLike, seed: int) -> Head:
        metadata, (kind, labels, structure) = self.metadata, wanted
        assert kind
        with self._weights() as (weights, header):
            if wanted != metadata.head_spec:
                factory = LayerFactory(self.config, jnp.dtype(dtype), nnx.Rngs(seed))
                head = make_head(factory, kind, len(labels), structure)
                weights.fill_pretrained(head, head_variant(self.config, kind))
                return head
            weights.fill(head_params(abstract, kind, self.config))
        if (noted := header.get(CALIBRATION_KEY)) or metadata.calibrated_weights:
            # The note is right even if a kill came between the writing of the two files.
            calibration = Calibration(**json.loads(noted)) if noted else metadata.calibration
            abstract.rescale(calibration.temperature, -calibration.temperature * calibration.shifts)
        return abstract

    @contextlib.contextmanager
    def _weights(self) -> Iterator[tuple[StoredWeights, dict[str, str]]]:
        """With the header of their file."""
        with _naming(self.name), open_weights(*self.weights_files, mapped=self.is_mapped) as file:
            yield StoredWeights(file.names, file.read, self.family), file.header


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot use {name}: {error}") from error


def _infer_metadata(
    name: str, path: Path, stored: dict[str, Any], config: EncoderConfig, head: HeadKind | None
) -> ModelMetadata:
    """Of a folder from elsewhere."""
    labels: tuple[str, ...] = ()
    if FAMILIES[config.family_name].answers_questions:
        head = None  # transformers trains its head on another of the decoder's states
    elif head is HeadKind.CLASSIFIER:
        by_number = stored.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        labels = tuple(str(by_number[number]) for number in sorted(by_number, key=int))
        head = _HEADS.get(stored.get("problem_type"))
        of_sequences = all("Sequence" in name for name in stored.get("architectures") or ())
        if not (head and of_sequences and len(labels) > 1):
            head, labels = None, ()
    elif not stored.get("tie_word_embeddings", True):
        head = None  # its output matrix is not the one that our head reads
    pooling = (None if labels else read_pooling(path)) or PoolingConfig()
    base = ModelMetadata.of_base(short_name(name), config, pooling)
    return dataclasses.replace(base, head=head, labels=labels)
