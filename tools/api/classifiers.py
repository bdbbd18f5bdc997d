"""Classifiers for a notebook."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ...configs.options import FinetuneOptions
from ...errors import InputError, refuse_unused
from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.labelled.reader import Columns, read_splits
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.paths import parse_path
from ...input_pipeline.tables.rows import ReadOptions
from ...train.inference.batch_inference import BatchInference
from ...train.inference.embedder import Embedder
from ...train.inference.predictor import Predictor
from ...train.model_io.ensemble import open_model
from ...train.model_io.folder import ModelFolder
from ...train.model_io.run_manifest import SCORES
from .. import finetuning, model_tables
from ..terminal import show_messages
from .frames import StrPath, Texts, is_table, listed, table_of, texts_of


class Model:
    """Get one from `load` or `finetune`. For an empty text, it predicts None and NaN."""

    def __init__(self, name: str, *, unfinished: bool = False) -> None:
        self._folder = open_model(name, unfinished=unfinished)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._folder.metadata.labels

    @property
    def scores(self) -> dict[str, Any] | None:
        """On held-out rows, if `finetune` made it."""
        path = parse_path(self._folder.name) / SCORES
        return read_json(path) if path.exists() else None

    def predict(self, texts: Texts, pairs: Iterable[str] | None = None) -> list[Any]:
        """For each text its label, or the list of them if a post can have several."""
        named = self._predictor.named(self.probabilities(texts, pairs))
        several = self._predictor.calibration.multi_label
        return [names if several or names is None else names[0] for names in named]

    def probabilities(
        self, texts: Texts, pairs: Iterable[str] | None = None
    ) -> Float[np.ndarray, "texts labels"]:
        firsts, seconds = self._columns_of(texts)
        if pairs is not None:
            seconds = texts_of([pairs] if isinstance(pairs, str) else pairs)
        if self._folder.metadata.paired and seconds is None:
            raise InputError(f"{self._folder.name} reads pairs of texts; give `pairs` too")
        self._predictor.check_pairs(seconds is not None)
        if seconds is not None and len(seconds) != len(firsts):
            counts = f"{len(firsts)} texts and {len(seconds)} pairs"
            raise InputError(f"there are {counts}; give one each")
        with self._noting_cuts(self._predictor, len(firsts)):
            return self._predictor.predict(firsts, seconds)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts hidden"]:
        """A vector for each text, by the model's own pooling. It needs no classifier."""
        firsts = self._columns_of(texts)[0]
        with self._noting_cuts(self._embedder.encoder, len(firsts)):
            return self._embedder.embed(firsts)

    def _columns_of(self, texts: Texts) -> tuple[list[str], list[str] | None]:
        """The texts, and their pairs if a table has the model's own column for those."""
        own = self._folder.metadata
        if not is_table(texts := listed(texts)):
            return texts_of(texts), None
        if isinstance(texts, str | os.PathLike):
            table = model_tables.open_for(own, parse_path(str(texts)), ReadOptions())
        else:
            table = model_tables.with_own_column(
                own, functools.partial(table_of, texts), ReadOptions()
            )
        rows, pair = list(table.rows()), model_tables.pair_column(own, table, None)
        seconds = [row.text(pair) for row in rows] if pair else None
        return [row.text(table.text_column) for row in rows], seconds

    @contextlib.contextmanager
    def _noting_cuts(self, reader: Predictor | BatchInference, texts: int) -> Iterator[None]:
        before = reader.truncated
        yield
        note_cut(reader.truncated - before, texts, self._folder.metadata.max_length)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._folder)

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(ModelFolder.at(self._folder.name, self._folder.path))


def load(model: StrPath, *, unfinished: bool = False) -> Model:
    """From the folder of a run, a Hugging Face folder, or a name on the hub."""
    return Model(str(model), unfinished=unfinished)


def finetune(
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    out: StrPath,
    init: StrPath = FinetuneOptions.init,
    text_column: str | None = None,
    label_column: str | Sequence[str] = (),
    pair_column: str | None = None,
    split_column: str | None = None,
    multi_label: bool | None = None,
    blanks: str | None = None,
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
    task_labels: str | Sequence[str] = "",
    network: str = "",
    word_vectors: StrPath = "",
    clean: bool = False,
    pooling: str | None = None,
    keep_cues: bool = False,
    max_length: int | None = None,
    adapt: StrPath | Sequence[StrPath] | None = None,
    adapt_minutes: int | None = None,
    adapt_text_column: str | None = None,
    adapt_encoding: str | None = None,
    adapt_sheet: str | None = None,
    adapt_language: str | None = None,
    adapt_min_words: int | None = None,
    precision: str = FinetuneOptions.precision,
    seed: int = 0,
) -> Model:
    """As the command. `data` is a data frame, a list of dicts, a path, or texts with `labels`."""
    given = dict(locals())
    if not logging.getLogger("pragmax").hasHandlers():
        show_messages()
    columns = Columns(_listed(label_column), pair_column, split_column, multi_label, blanks)
    read_options = ReadOptions(text_column, encoding, sheet)
    others = {
        split: table_of(given[split], read_options)
        for split in ("dev", "test")
        if given[split] is not None
    }
    rows = data
    if labels is not None:
        rows = {text_column or "text": texts_of(data, text_column), "label": labels}
        unused: dict[str, str] = dict.fromkeys(
            ("label_column", "pair_column", "split_column"), "a table without `labels`"
        )
        refuse_unused((name for name in unused if given[name]), unused)
    labelled = read_splits(table_of(rows, read_options), others, columns)
    shared: dict[str, Any] = {
        field.name: given[field.name] for field in dataclasses.fields(FinetuneOptions)
    }
    shared |= {"init": str(init), "word_vectors": str(word_vectors)}
    shared |= {"adapt": _listed(adapt or ()), "task_labels": ",".join(_listed(task_labels))}
    finetuning.finetune(labelled, FinetuneOptions(**shared), read_options, parse_path(str(out)))
    return load(out)


def _listed(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [str(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
