"""Turns texts into the vectors that a head reads, with an encoder that does not learn."""

import gc
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ...errors import InputError
from ...input_pipeline.labelled.encoding import encode_texts
from ...input_pipeline.labelled.examples import Example
from ...input_pipeline.posts import Posts
from ..inference.batch_inference import BatchInference
from ..inference.lower_layers import with_lower_states
from ..inference.vector_cache import VectorCache
from ..model_io.metadata import HeadSpec
from ..model_io.pretrained import PretrainedModel

Vectors = Float[np.ndarray, "posts hidden"]


class FrozenEncoder:
    """It encodes each text once, so that a second fold costs next to nothing."""

    def __init__(self, model: PretrainedModel, precision: str, max_length: int | None) -> None:
        if not model.family.label_head.reads_pooled:
            raise InputError(f"{model.family.name} has a head of its own; leave out --frozen")
        self._model, self._precision, self._max_length = model, precision, max_length
        self._cache: dict[tuple[str, str | None], np.ndarray] = {}
        self._kept = VectorCache(model, precision)
        self._with_states: tuple[Posts, Posts] | None = None

    def encode(self, examples: Sequence[Example]) -> Vectors:
        """They are cleaned already, and any cues are hidden."""
        new = {(it.text, it.pair): it for it in examples if (it.text, it.pair) not in self._cache}
        for paired in (False, True):
            if keys := [key for key in new if (key[1] is not None) == paired]:
                self._cache.update(zip(keys, self._run([new[key] for key in keys]), strict=True))
        vectors = [self._cache[example.text, example.pair] for example in examples]
        return np.array(vectors) if vectors else np.empty((0, self._model.config.hidden_size))

    def with_lower_states(self, posts: Posts, tuned_layers: int) -> Posts:
        """So that the layers which do not learn run once, and not in every epoch and fold."""
        if not (self._with_states and self._with_states[0] is posts):
            found = with_lower_states(self._model, self._precision, posts, tuned_layers)
            self._with_states = posts, found
        return self._with_states[1]

    def _run(self, examples: Sequence[Example]) -> Vectors:
        model = self._model
        tokenizer, length = model.prompted_tokenizer, model.max_length(self._max_length)
        posts, _ = encode_texts(examples, tokenizer, length)
        pooled = self._kept.vectors(posts, self._pooled)
        shapes = model.abstract_model(HeadSpec(), jnp.float32)
        return np.asarray(shapes.head_inputs(jnp.asarray(pooled)))

    def _pooled(self, posts: Posts) -> Vectors:
        # Built anew, so that its weights do not stay on the device while another model trains.
        pooled = BatchInference(self._model, self._precision, head=False).all(posts)
        gc.collect()  # a model holds cycles, and gigabytes that the next one needs
        return pooled
