"""A model that training can start from, and how the models trained from it are saved."""

import abc
import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Float

from ...errors import InputError
from ...flax_models import convert
from ...flax_models.config import EncoderConfig
from ...flax_models.encoders import FAMILIES, OWN_MODEL_TYPE
from ...flax_models.family import Family
from ...flax_models.heads import OF_TOKENS, SEVERAL_LABELS, HeadKind
from ...flax_models.model import EncoderModel, abstract_model
from ...flax_models.pooling import Pooling
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.model_files import WEIGHTS
from ...input_pipeline.storage.outputs import replacing, write_json, write_text
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.text.normalize import exported_steps
from ...input_pipeline.text.prompts import Prompt
from ...input_pipeline.text.tokenizer import Tokenizer
from .metadata import HeadSpec, ModelMetadata, PoolingConfig
from .sentence_export import is_sentence_encoder, write_modules
from .sentence_modules import DenseLayer
from .weights_file import write_weights

CALIBRATION_KEY = "pragmax_decision"  # in the header of the weights
_CLASS_SUFFIXES = {
    None: "Model",
    HeadKind.MASKED_TOKENS: "ForMaskedLM",
    HeadKind.SURROGATE: "ForSequenceClassification",
    HeadKind.CLASSIFIER: "ForSequenceClassification",
    HeadKind.RATING: "ForSequenceClassification",
    HeadKind.MULTI_LABEL: "ForSequenceClassification",
}

_OUTDATED_KEYS = (
    *("id2label", "label2id", "num_labels", "_num_labels", "problem_type", "_name_or_path"),
    *("torch_dtype", "tokenizer_class", "transformers_version", "encoder_type"),
)


@dataclasses.dataclass(frozen=True)
class PretrainedModel(abc.ABC):
    name: str
    stored_config: dict[str, Any]
    config: EncoderConfig
    tokenizer: Tokenizer
    metadata: ModelMetadata

    @property
    @abc.abstractmethod
    def seen(self) -> SeenRows: ...

    @abc.abstractmethod
    def fingerprint(self) -> str: ...

    @abc.abstractmethod
    def load_with_head(self, head: HeadSpec, dtype: DTypeLike, seed: int) -> EncoderModel:
        """Its encoder. Its head too, if that is the one asked for; otherwise a new one."""

    def read_only(self) -> Self:
        """One whose weights may stay in their file, since nothing will train them."""
        return self

    def pretrained_head_weights(self) -> dict[str, np.ndarray]:
        return {}

    def answer_vectors(self) -> Float[np.ndarray, "vocab hidden"]:
        """Their products with a post's state are the logits of an answer's first token."""
        raise NotImplementedError

    def dense_layers(self) -> list[DenseLayer]:
        return []

    @property
    def members(self) -> Sequence[Any]:
        """It has none, unlike an `Ensemble`."""
        return ()

    @property
    def family(self) -> Family:
        return FAMILIES[self.config.family_name]

    @property
    def pooling(self) -> Pooling:
        mode = self.metadata.pooling.mode
        return Pooling(mode, self.tokenizer.mask_id if mode == "mask" else 0)

    @functools.cached_property
    def prompted_tokenizer(self) -> Tokenizer:
        """For the texts that are pooled. A corpus is tokenised without a prompt."""
        return self.metadata.pooling.prompt.apply(self.tokenizer)

    def max_length(self, asked: int | None = None) -> int:
        """Where texts are cut: as asked or as it usually reads, and never past its positions."""
        return self.metadata.pooling.cut_at(self.config.max_length, asked)

    def with_pooling(self, mode: str) -> Self:
        return self.with_pooling_config(self.metadata.pooling.with_mode(mode))

    def with_pooling_config(self, pooling: PoolingConfig) -> Self:
        if pooling.mode not in self.family.poolings:
            raise InputError(f"{self.family.name} has no {pooling.mode} pooling; leave that out")
        return dataclasses.replace(
            self, metadata=dataclasses.replace(self.metadata, pooling=pooling)
        )

    def with_question(self, question: str, answers: tuple[str, ...] = ()) -> Self:
        if not self.family.answers_questions:
            raise InputError(
                f"{self.name} cannot answer a question; leave out --init, or name a FLAN-T5"
            )
        pooling = dataclasses.replace(self.metadata.pooling, question=question, answers=answers)
        return self.with_pooling_config(pooling)

    def abstract_model(self, head: HeadSpec, dtype: DTypeLike) -> EncoderModel:
        kind, labels, structure = head
        return abstract_model(self.config, dtype, kind, len(labels), structure, self.pooling)

    def why_no_class(self, head: HeadKind | None) -> str | None:
        """What transformers lacks to run this encoder with such a head, or None if nothing."""
        family, mode = self.family, self.metadata.pooling.mode
        if not family.class_prefix:
            return family.name
        if not self.tokenizer.takes_cleaning:
            return "BERTweet that cleans posts as pragmax does"
        if head not in _CLASS_SUFFIXES:
            return f"a {head} head"
        has_pooling = (
            mode in family.classifier_poolings
            or (mode == "mean" and family.mean_layer)
            or (self.metadata.pooling.opening and family.position_table)
        )
        if head and head not in OF_TOKENS and not has_pooling:
            return f"a {family.name} classifier with {mode} pooling"
        return None

    def save_pretrained(
        self, folder: PathLike, model: EncoderModel, metadata: ModelMetadata, seen: SeenRows
    ) -> ModelMetadata:
        """Saves a model trained from this one. transformers answers as we do, or refuses it.

        Its tokenizer cleans raw posts, and its last layer holds the calibration and thresholds.
        Returns the metadata as it was stored.
        """
        has_class = not self.why_no_class(metadata.head)
        for_pipeline = has_class and bool(metadata.labels)
        mode, prompt, tokenizer = metadata.pooling.mode, metadata.pooling.prompt, self.tokenizer
        rebuilt = for_pipeline and mode not in self.family.classifier_poolings
        metadata = dataclasses.replace(
            metadata,
            calibrated_weights=for_pipeline,
            has_mean_layer=rebuilt and mode == "mean",
            post_processor=tokenizer.post_processor if rebuilt and mode == "mask" else None,
            has_seen_rows=True,
        )
        self._write_weights(folder, model, metadata)
        if metadata.post_processor:
            tokenizer = tokenizer.with_post_processor(prompt.mask_first_template(tokenizer))
        if prompt.question:
            tokenizer = prompt.asking(tokenizer)
        prompt_steps = prompt.steps if for_pipeline else ()
        cleaning = exported_steps(
            metadata.hidden_cues,
            cleaning=metadata.cleaning,
            rare_entities=for_pipeline,
            prompt_steps=prompt_steps,
        )
        for name, content in tokenizer.files(cleaning if has_class else []).items():
            write_text(folder / name, content)
        write_json(folder / "tokenizer_config.json", self._tokenizer_config(metadata))
        if is_sentence_encoder(metadata):
            write_modules(folder, self.config, metadata, self.dense_layers())
        seen.write(folder)
        metadata.write(folder)
        # Last, because a folder is taken for a model once it has this file.
        write_json(folder / "config.json", self._model_config(metadata))
        return metadata

    def as_stored(self, model: EncoderModel, metadata: ModelMetadata) -> EncoderModel:
        """A copy that is calibrated, and reads the tokens of the stored tokenizer."""
        calibration, model = metadata.calibration, nnx.clone(model)
        if metadata.calibrated_weights:
            model.head.rescale(1 / calibration.temperature, calibration.shifts)
        if metadata.post_processor:
            self._exchange_mask_and_first(model, metadata.pooling.prompt)
            model.pooling = Pooling("first")
        return model

    def _write_weights(
        self, folder: PathLike, model: EncoderModel, metadata: ModelMetadata
    ) -> None:
        header, model = {"format": "pt"}, self.as_stored(model, metadata)
        if metadata.calibrated_weights:
            header[CALIBRATION_KEY] = json.dumps(dataclasses.asdict(metadata.calibration))
        if metadata.has_mean_layer and self.family.mean_layer:
            self.family.mean_layer.append_to(model.encoder)
        arrays = self.pretrained_head_weights() | convert.to_pytorch(model)
        with replacing(folder / WEIGHTS) as scratch:
            write_weights(scratch, arrays, header)

    def _exchange_mask_and_first(self, model: EncoderModel, prompt: Prompt) -> None:
        """Their positions' embeddings; see `mask_first_template`. A second call undoes it."""
        assert self.family.position_table
        table = self.family.position_table(model.encoder).embedding
        rows = self.config.first_position + np.array([0, prompt.mask_position(self.tokenizer)])
        embeddings = np.array(table[...])  # in NumPy, since only the first host saves
        embeddings[rows] = embeddings[rows[::-1]]
        table.set_value(jnp.asarray(embeddings))

    def _model_config(self, metadata: ModelMetadata) -> dict[str, Any]:
        config = {
            key: value for key, value in self.stored_config.items() if key not in _OUTDATED_KEYS
        }
        if self.why_no_class(metadata.head):
            # Or transformers would open the encoder, and give it a random head.
            config |= {
                "model_type": OWN_MODEL_TYPE,
                "encoder_type": self.config.model_type,
                "architectures": [],
            }
        else:
            name = f"{self.family.class_prefix}{_CLASS_SUFFIXES[metadata.head]}"
            config |= {"model_type": self.config.model_type, "architectures": [name]}
        layers = self.config.num_hidden_layers + (1 if metadata.has_mean_layer else 0)
        config[self.config.STORED_AS.get("num_hidden_layers", "num_hidden_layers")] = layers
        config |= self.family.classifier_poolings.get(metadata.pooling.mode, {})
        config |= {"dtype": "float32", "tie_word_embeddings": True}
        if metadata.labels:
            config["id2label"] = dict(enumerate(metadata.labels))
            config["label2id"] = {label: number for number, label in enumerate(metadata.labels)}
            several = metadata.head in SEVERAL_LABELS
            classification = f"{'multi' if several else 'single'}_label_classification"
            config["problem_type"] = "regression" if metadata.is_rating else classification
        return config

    def _tokenizer_config(self, metadata: ModelMetadata) -> dict[str, Any]:
        return {
            "padding_side": "right",
            "model_input_names": ["input_ids", "attention_mask"],
            "model_max_length": metadata.max_length if metadata.labels else self.config.max_length,
            # A typed `<mask>` is ordinary text, except to a model that is there to fill it in.
            "split_special_tokens": metadata.head is not HeadKind.MASKED_TOKENS,
            **self.family.tokenizer_settings,
            **self.tokenizer.settings,
        }
