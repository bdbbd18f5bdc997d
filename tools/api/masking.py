"""Pragmatic masking, for other JAX loops."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ...configs.options import DEFAULT_MODEL
from ...errors import unknown_name
from ...input_pipeline import masking
from ...input_pipeline.batch import PADDING, Batch
from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.masking import Masked
from ...input_pipeline.text.cues import Kind
from ...input_pipeline.text.normalize import normalize
from ...input_pipeline.text.tokenizer import Tokenizer
from ...train.model_io.hub import load_tokenizer
from .frames import StrPath, Texts, texts_of


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tokens:
    """Posts padded to one length, with their hashtags and emoji marked. It can pass through jit."""

    ids: Int[Array, "posts length"]
    attention_mask: Bool[Array, "posts length"]
    kinds: Int[Array, "posts length"]  # 0 plain, 1 hashtag, 2 emoji, 3 special or padding
    cues: Int[Array, "posts length"]  # numbers each post's cues from 1
    mask_id: int = dataclasses.field(metadata={"static": True})
    vocab_size: int = dataclasses.field(metadata={"static": True})


def tokenize(texts: Texts, model: StrPath = DEFAULT_MODEL, max_length: int = 64) -> Tokens:
    """Cleans raw posts, and cuts them up with a model's tokenizer. A long post keeps its end."""
    tokenizer = _tokenizer(str(model))
    posts, cut = tokenizer.encode([normalize(text) for text in texts_of(texts)], max_length)
    note_cut(int(cut.sum()), len(posts), max_length)
    real = np.arange(max_length) < posts.lengths[:, None]

    def padded(values: np.ndarray, padding: int) -> Array:
        rows = np.full(real.shape, padding, np.int32)
        rows[real] = values
        return jnp.asarray(rows)

    ids, kinds = padded(posts.tokens, tokenizer.pad_id), padded(posts.kinds, Kind.SPECIAL)
    marked = jnp.asarray(real), kinds, padded(posts.cues, 0)
    return Tokens(ids, *marked, tokenizer.mask_id, tokenizer.vocab_size)


def mask(tokens: Tokens, key: PRNGKeyArray, cues: str = "both") -> Masked:
    """Pragmatic masking, just as in training. `cues` is both, hashtag, emoji or none."""
    if cues not in masking.CUE_KINDS:
        raise unknown_name("cues", cues, masking.CUE_KINDS)
    rows, positions = jnp.indices(tokens.ids.shape)
    places, unused = jnp.where(tokens.attention_mask, rows, PADDING), jnp.zeros(0, int)
    batch = Batch(tokens.ids, tokens.kinds, tokens.cues, unused, positions, places, *[unused] * 4)
    kinds = masking.CUE_KINDS[cues]
    return masking.mask(batch, key, kinds, tokens.mask_id, tokens.vocab_size)


@functools.lru_cache(maxsize=1)
def _tokenizer(model: str) -> Tokenizer:
    return load_tokenizer(model)
