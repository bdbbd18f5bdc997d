"""The model that a recipe starts from: a stored one, or a new recurrent network."""

import dataclasses
import functools
import hashlib
from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from ...errors import refuse_unused
from ...flax_models.config import RECURRENT, EncoderConfig
from ...flax_models.encoders.recurrent.lsan import LsanHead
from ...flax_models.encoders.recurrent.networks import NETWORKS
from ...flax_models.heads import HeadKind
from ...flax_models.layers import LayerFactory
from ...flax_models.model import EncoderModel
from ...flax_models.multi_label_heads import Structure
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.paths import parse_path, short_name
from ...input_pipeline.text.sentences import MARKS
from ...input_pipeline.text.word_vectors import WordVectors
from ..config import TrainConfig
from ..model_io.folder import ModelFolder
from ..model_io.metadata import ModelMetadata


def open_base_model(train_config: TrainConfig) -> ModelFolder:
    if train_config.word_vectors:
        words = WordVectors.read(parse_path(train_config.word_vectors))
        base_model = NewNetwork.of(train_config, train_config.word_vectors, words)
    else:
        base_model = ModelFolder.open(train_config.init_from)
    if train_config.network not in ("", base_model.config.network):
        table = np.asarray(
            base_model.load_with_head(None, (), jnp.float32, 0).encoder.words.embedding
        )
        base_model = NewNetwork.of(
            train_config,
            base_model.name,
            WordVectors.reduced(base_model.tokenizer, table),
            base_model.seen,
        )
    if train_config.network_width not in (None, base_model.config.intermediate_size):
        refuse_unused(
            ["network_width"], {"network_width": f"a new network, unlike {base_model.name}"}
        )
    return with_cleaning(train_config, base_model)


def with_cleaning(train_config: TrainConfig, model: ModelFolder) -> ModelFolder:
    if not train_config.clean:
        return model
    return dataclasses.replace(model, tokenizer=model.tokenizer.with_plain_words())


@dataclasses.dataclass(frozen=True)
class NewNetwork(ModelFolder):
    """It is on no disk yet. All but its word vectors is drawn from the seed."""

    vectors: np.ndarray
    seen_by_source: SeenRows

    @classmethod
    def of(
        cls,
        train_config: TrainConfig,
        source: str,
        words: WordVectors,
        seen: SeenRows | None = None,
    ) -> Self:
        entries, width = words.vectors.shape
        stored = {
            "model_type": RECURRENT,
            "network": train_config.network,
            "vocab_size": entries,
            "max_position_embeddings": 4096,
            "initializer_range": 0.04,  # about that of PyTorch's LSTM, at these widths
            "sentence_marks": words.tokenizer.tokens_of(MARKS),
            **NETWORKS[train_config.network].shape(width, train_config.network_width),
        }
        config = EncoderConfig.from_json(stored)
        base = f"the word vectors of {short_name(source)}"
        metadata = ModelMetadata(None, (), config.max_length, False, base, ())
        nowhere = parse_path(source)
        parts = stored, config, words.tokenizer, metadata, words.vectors, seen or SeenRows()
        return cls(train_config.network, nowhere, nowhere, *parts)  # pyright: ignore[reportArgumentType]

    @functools.cached_property
    def seen(self) -> SeenRows:
        return self.seen_by_source

    def fingerprint(self) -> str:
        """Coarse, as the principal components round differently on each processor."""
        return hashlib.sha256(f"{self.tokenizer.source}{self.config}".encode()).hexdigest()[:24]

    def load_with_head(
        self,
        kind: HeadKind | None,
        labels: tuple[str, ...],
        dtype: DTypeLike,
        seed: int,
        structure: Structure = (),
    ) -> EncoderModel:
        make = LayerFactory(self.config, jnp.dtype(dtype), nnx.Rngs(seed))
        model = EncoderModel(make, kind, len(labels), structure)
        model.encoder.words.embedding.set_value(jnp.asarray(self.vectors))
        if isinstance(model.head, LsanHead):
            named = WordVectors(self.tokenizer, self.vectors).of_names(labels)
            vectors = model.head.label_vectors[...] * 0.1 + named  # names may be alike, or unknown
            model.head.label_vectors.set_value(vectors / jnp.linalg.norm(vectors, axis=1)[:, None])
        return model
