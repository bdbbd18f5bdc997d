"""The names of `pragmax` itself: classifiers for a notebook, and masking for other JAX loops."""

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..errors import InputError, unknown_name
from ..input_pipeline import masking
from ..input_pipeline.batch import PADDING, Batch
from ..input_pipeline.files import parquet
from ..input_pipeline.files.manifests import read_json
from ..input_pipeline.files.model_names import find_model
from ..input_pipeline.files.places import typed_path
from ..input_pipeline.files.rows import Reading, as_text
from ..input_pipeline.files.tables import Table
from ..input_pipeline.labelled.examples import Example
from ..input_pipeline.labelled.reader import Columns, read_splits
from ..input_pipeline.text.cues import Kind
from ..input_pipeline.text.normalize import normalize
from ..input_pipeline.text.tokenizer import Tokenizer
from ..train.classifier.options import Options
from ..train.inference import Runner
from ..train.predictor import Predictor
from ..train.saved.ensemble import open_model
from ..train.saved.model_folder import ModelFolder
from . import finetuning
from .terminal import show_messages

PathLike = str | os.PathLike[str]
Texts = Any
"""One text, several, or a data frame with a column of them."""


class Model:
    """Get one from `load` or `finetune`. For an empty text, it predicts None and NaN."""

    def __init__(self, name: str) -> None:
        self._folder = open_model(name)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._folder.description.labels

    @property
    def scores(self) -> dict[str, Any] | None:
        """On held-out rows, if `finetune` made it."""
        path = typed_path(self._folder.name) / finetuning.SCORES
        return read_json(path) if path.exists() else None

    def predict(self, texts: Texts, pairs: Iterable[str] | None = None) -> list[Any]:
        """For each text its label, or the list of them if a post can have several."""
        named = self._predictor.named(self.probabilities(texts, pairs))
        several = self._predictor.decision.multi_label
        return [names if several or names is None else names[0] for names in named]

    def probabilities(
        self, texts: Texts, pairs: Iterable[str] | None = None
    ) -> Float[np.ndarray, "texts labels"]:
        if self._folder.description.paired and pairs is None:
            raise InputError(f"{self._folder.name} reads pairs of texts; give `pairs` too")
        self._predictor.check_pairs(pairs is not None)
        firsts, seconds = _texts(texts), None if pairs is None else _texts(pairs)
        if seconds is not None and len(seconds) != len(firsts):
            counts = f"{len(firsts)} texts and {len(seconds)} pairs"
            raise InputError(f"there are {counts}; give one each")
        return self._predictor.predict(firsts, seconds)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts hidden"]:
        """The last hidden state of each text's first token, which is what a head reads."""
        return self._encoder.on_examples([Example(normalize(it), ()) for it in _texts(texts)])

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._folder)

    @functools.cached_property
    def _encoder(self) -> Runner:
        return Runner(ModelFolder.at(self._folder.name, self._folder.path), head=False)


def load(model: PathLike) -> Model:
    """From the folder of a run, a Hugging Face folder, or a name on the hub."""
    return Model(str(model))


def finetune(
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    out: PathLike,
    init: PathLike = Options.init,
    text_column: str | None = None,
    label_column: str | Sequence[str] = (),
    pair_column: str | None = None,
    split_column: str | None = None,
    multi_label: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    dev: Any = None,
    test: Any = None,
    folds: int | None = None,
    frozen: bool = False,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    class_weights: bool = False,
    focal_gamma: float = 0.0,
    negatives: float | None = None,
    threshold: float | None = None,
    powerset: bool = False,
    chain: str | None = None,
    task_labels: str = "",
    network: str = "",
    word_vectors: PathLike = "",
    clean: bool = False,
    max_length: int = Options.max_length,
    adapt: PathLike | None = None,
    adapt_minutes: int = Options.adapt_minutes,
    adapt_text_column: str | None = None,
    precision: str = Options.precision,
    seed: int = 0,
) -> Model:
    """As the command. `data` is a data frame, a list of dicts, a path, or texts with `labels`."""
    given = dict(locals())
    if not logging.getLogger("pragmax").hasHandlers():
        show_messages()
    names = [label_column] if isinstance(label_column, str) else label_column
    columns = Columns(names, pair_column, split_column, multi_label)
    reading = Reading(text_column, encoding, sheet)
    others = {it: _table(given[it], reading) for it in ("dev", "test") if given[it] is not None}
    rows = data if labels is None else {"text": _texts(data), "label": labels}
    labelled = read_splits(_table(rows, reading), others, columns)
    shared: dict[str, Any] = {it.name: given[it.name] for it in dataclasses.fields(Options)}
    shared |= {"init": str(init), "word_vectors": str(word_vectors)}
    shared["adapt"] = [str(adapt)] if adapt else []
    finetuning.finetune(labelled, Options(**shared), typed_path(str(out)))
    return load(out)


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


class Masked(NamedTuple):
    ids: Int[Array, "posts length"]
    selected: Bool[Array, "posts length"]  # where the loss belongs


def tokenize(texts: Texts, model: PathLike = Options.init, max_length: int = 64) -> Tokens:
    """Cleans raw posts, and cuts them up with a model's tokenizer."""
    tokenizer = _tokenizer(str(model))
    posts, _ = tokenizer.encode([normalize(text) for text in _texts(texts)], max_length)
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
    return Masked(*masking.mask(batch, key, kinds, tokens.mask_id, tokens.vocab_size))


@functools.lru_cache(maxsize=1)
def _tokenizer(model: str) -> Tokenizer:
    return Tokenizer.load(find_model(model, weights=False))


def _texts(texts: Texts) -> list[str]:
    if not (isinstance(texts, dict) or hasattr(texts, "columns")):
        texts = [texts] if isinstance(texts, str) else _cells(texts)
        if not any(isinstance(cell, dict) for cell in texts):
            return [as_text(cell) for cell in texts]
    table = _table(texts, Reading())
    return [row.text(table.text_column) for row in table.rows()]


def _cells(column: Any) -> list[Any]:
    """Python's own values, with None for each library's way of saying that one is missing."""
    column = column.to_pylist() if hasattr(column, "to_pylist") else column
    values = (value.tolist() if hasattr(value, "tolist") else value for value in column)
    plain = (list(it) if isinstance(it, tuple | set) else it for it in values)
    return [None if type(it).__name__ in ("NAType", "NaTType") else it for it in plain]


def _table(data: Any, reading: Reading) -> Table:
    if isinstance(data, str | os.PathLike):
        return Table.open(typed_path(str(data)), reading)
    if isinstance(data, pyarrow.Table):
        data = parquet.records(data)
    if isinstance(data, dict) or hasattr(data, "columns"):
        columns = {str(name): _cells(data[name]) for name in getattr(data, "columns", data)}
        if len({len(cells) for cells in columns.values()}) > 1:
            sizes = ", ".join(f"{name} {len(cells)}" for name, cells in columns.items())
            raise InputError(f"the columns differ in length ({sizes}); give each row all of them")
        data = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not all(isinstance(row, dict) for row in data):
        raise InputError("the texts have no labels; give `labels`, or a data frame with both")
    return Table.of(data, reading.text_column)
