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
from ...flax_models.heads import HeadKind
from ...flax_models.layers import Layers
from ...flax_models.linked_labels import Structure
from ...flax_models.lsan import LsanHead
from ...flax_models.model import Model
from ...flax_models.networks import NETWORKS
from ...input_pipeline.files.model_names import short_name
from ...input_pipeline.files.places import typed_path
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.text.sentences import MARKS
from ...input_pipeline.text.word_vectors import WordVectors
from ..recipe import Recipe
from .description import Description
from .model_folder import ModelFolder


def open_origin(recipe: Recipe) -> ModelFolder:
    if recipe.word_vectors:
        words = WordVectors.read(typed_path(recipe.word_vectors))
        origin = NewNetwork.of(recipe, recipe.word_vectors, words)
    else:
        origin = ModelFolder.open(recipe.init_from)
    if recipe.network not in ("", origin.config.network):
        table = np.asarray(origin.load_with_head(None, (), jnp.float32, 0).encoder.words.embedding)
        origin = NewNetwork.of(
            recipe, origin.name, WordVectors.reduced(origin.tokenizer, table), origin.seen
        )
    if recipe.network_width not in (None, origin.config.intermediate_size):
        refuse_unused(["network_width"], {"network_width": f"a new network, unlike {origin.name}"})
    return as_read_by(recipe, origin)


def as_read_by(recipe: Recipe, model: ModelFolder) -> ModelFolder:
    if not recipe.clean:
        return model
    return dataclasses.replace(model, tokenizer=model.tokenizer.with_plain_words())


@dataclasses.dataclass(frozen=True)
class NewNetwork(ModelFolder):
    """It is on no disk yet. All but its word vectors is drawn from the seed."""

    vectors: np.ndarray
    seen_by_source: SeenRows

    @classmethod
    def of(
        cls, recipe: Recipe, source: str, words: WordVectors, seen: SeenRows | None = None
    ) -> Self:
        entries, width = words.vectors.shape
        stored = {
            "model_type": RECURRENT,
            "network": recipe.network,
            "vocab_size": entries,
            "max_position_embeddings": 4096,
            "initializer_range": 0.04,  # about that of PyTorch's LSTM, at these widths
            "sentence_marks": words.tokenizer.tokens_of(MARKS),
            **NETWORKS[recipe.network].shape(width, recipe.network_width),
        }
        config = EncoderConfig.from_json(stored)
        base = f"the word vectors of {short_name(source)}"
        description = Description(None, (), config.max_length, False, base, ())
        nowhere = typed_path(source)
        parts = stored, config, words.tokenizer, description, words.vectors, seen or SeenRows()
        return cls(recipe.network, nowhere, nowhere, *parts)  # pyright: ignore[reportArgumentType]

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
    ) -> Model:
        make = Layers(self.config, jnp.dtype(dtype), nnx.Rngs(seed))
        model = Model(make, kind, len(labels), structure)
        model.encoder.words.embedding.set_value(jnp.asarray(self.vectors))
        if isinstance(model.head, LsanHead):
            named = WordVectors(self.tokenizer, self.vectors).of_names(labels)
            vectors = model.head.label_vectors[...] * 0.1 + named  # names may be alike, or unknown
            model.head.label_vectors.set_value(vectors / jnp.linalg.norm(vectors, axis=1)[:, None])
        return model
