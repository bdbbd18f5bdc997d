"""Classifiers for a notebook."""

import contextlib
import dataclasses
import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from ...configs.options import FinetuneOptions, TableOptions, declared
from ...errors import InputError, refuse_unused
from ...input_pipeline.labelled.columns import Columns
from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.labelled.reader import read_splits
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.paths import parse_path
from ...input_pipeline.tables.rows import ReadOptions, as_text
from ...input_pipeline.text.chunks import Chunk
from ...train.inference.arithmetic import Trial
from ...train.inference.batch_inference import BatchInference
from ...train.inference.embedder import Embedder
from ...train.inference.explain import explain
from ...train.inference.predictor import Predictor
from ...train.model_io.ensemble import open_model
from ...train.model_io.folder import ModelFolder
from ...train.model_io.run_manifest import SCORES
from ..actions import finetuning, model_tables
from ..report.terminal import showing_messages
from .frames import StrPath, Texts, cells_of, is_table, listed, table_of, tables_of, texts_of


class Model:
    """Get one from `load` or `finetune`. For an empty text, it predicts None and NaN."""

    def __init__(self, name: str, *, unfinished: bool = False) -> None:
        self._folder = open_model(name, unfinished=unfinished)

    @property
    def name(self) -> str:
        """Its folder, or its name on the hub."""
        return self._folder.name

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, in the order of the columns of `probabilities`."""
        return self._folder.metadata.labels

    @property
    def scores(self) -> dict[str, Any] | None:
        """On held-out rows, if `finetune` made it."""
        path = parse_path(self._folder.name) / SCORES
        return read_json(path) if path.exists() else None

    def predict(
        self, texts: Texts, pairs: Iterable[str] | None = None, *, fast: bool = False
    ) -> list[Any]:
        """For each text its label, the list of them if a post can have several, or its rating."""
        outputs = self._outputs(texts, pairs, fast=fast)
        if self._folder.metadata.is_rating:
            return [None if np.isnan(rating) else rating for rating in outputs[:, 0].tolist()]
        named = self._predictor.named(outputs)
        several = self._predictor.calibration.multi_label
        return [names if several or names is None else names[0] for names in named]

    def probabilities(
        self, texts: Texts, pairs: Iterable[str] | None = None, *, fast: bool = False
    ) -> Float[np.ndarray, "texts labels"]:
        """Calibrated probabilities, with a row for each text and a column for each of `labels`."""
        self._predictor.require_classes("`probabilities`")
        return self._outputs(texts, pairs, fast=fast)

    def explain(self, texts: Texts, pairs: Iterable[str] | None = None) -> list[list[str]]:
        """For each text, the words and cues that moved its answer, strongest first."""
        return explain(self._predictor, *self._inputs(texts, pairs))

    def _outputs(self, texts: Texts, pairs: Iterable[str] | None, *, fast: bool) -> np.ndarray:
        firsts, seconds = rows = self._inputs(texts, pairs)
        quicker = Trial(self._predictor, rows).choose(len(firsts), fast=True) if fast else None
        with self._noting_cuts(self._predictor, len(firsts)):
            return self._predictor.predict(firsts, seconds, quicker and quicker.start)

    def _inputs(self, texts: Texts, pairs: Iterable[str] | None) -> Chunk:
        firsts, seconds = self._columns_of(texts)
        if pairs is not None:
            seconds = texts_of([pairs] if isinstance(pairs, str) else pairs)
        if self._folder.metadata.paired and seconds is None:
            raise InputError(f"{self._folder.name} reads pairs of texts; give `pairs` too")
        self._predictor.check_pairs(seconds is not None)
        if seconds is not None and len(seconds) != len(firsts):
            counts = f"{len(firsts)} texts and {len(seconds)} pairs"
            raise InputError(f"there are {counts}; give one each")
        return Chunk(firsts, seconds)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts hidden"]:
        """A vector for each text, by the model's own pooling. It needs no classifier."""
        firsts = self._columns_of(texts)[0]
        with self._noting_cuts(self._embedder.encoder, len(firsts)):
            return self._embedder.embed(firsts)

    def _columns_of(self, texts: Texts) -> tuple[list[str], list[str] | None]:
        """The texts, and their pairs if a table has the model's own column for those."""
        metadata = self._folder.metadata
        if not is_table(texts := listed(texts)):
            return texts_of(texts), None
        if isinstance(texts, str | os.PathLike):
            table = model_tables.open_for(metadata, parse_path(str(texts)), ReadOptions())
        else:
            table = model_tables.with_learned_column(
                metadata, functools.partial(table_of, texts), ReadOptions()
            )
        rows, pair = list(table.rows()), model_tables.pair_column(metadata, table, None)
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


def predictor_of(model: "Model | StrPath") -> Predictor:
    return (model if isinstance(model, Model) else load(model))._predictor


def load(model: StrPath, *, unfinished: bool = False) -> Model:
    """From the folder of a run, a Hugging Face folder, or a name on the hub."""
    return Model(str(model), unfinished=unfinished)


def _with_options(function: Callable[..., Model]) -> Callable[..., Model]:
    """Shows each option in the function's signature and docstring, in place of `**options`."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for field in dataclasses.fields(FinetuneOptions)
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *keywords])
    lines = (f"    {name}: {option.help}" for name, option in declared(FinetuneOptions).items())
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
    return function


@_with_options
def finetune(
    data: Any = None,
    labels: Iterable[Any] | None = None,
    *,
    out: StrPath,
    dev: Any = None,
    test: Any = None,
    **options: Any,
) -> Model:
    """Trains a classifier, scores it on rows that it did not learn from, and returns it.

    Args:
        data: a data frame, a dict of columns, a list of dicts, a path, a list of several
            tables, or texts with `labels`;
            with `classes`, it may be left out
        labels: one for each text, if `data` holds only texts
        out: a new folder for the model and its report, or that of this call, to resume
        dev: a table of its own to tune on
        test: a table of its own to score
    """
    labels = None if labels is None else cells_of(labels)
    lists = (cell if isinstance(cell, list) else [cell] for cell in labels or ())
    known = [as_text(label) for cell in lists for label in cell]
    return finetune_knowing(known, data, labels, out=out, dev=dev, test=test, **options)


@showing_messages()
def finetune_knowing(
    known: Iterable[str],
    data: Any,
    labels: Iterable[Any] | None = None,
    *,
    out: StrPath,
    dev: Any = None,
    test: Any = None,
    **options: Any,
) -> Model:
    """The caller has named the labels in `known`, so none of them is taken for a slip."""
    chosen = FinetuneOptions.from_keywords(**options)
    read_options = ReadOptions(chosen.text_column, chosen.encoding, chosen.sheet)
    held_out, labelled = {"dev": dev, "test": test}, None
    if data is None:
        given = {"labels": labels, **held_out}
        unused = dict.fromkeys(given, "a labelled table")
        refuse_unused((name for name in given if given[name] is not None), unused)
    others = {
        split: table_of(table, read_options)
        for split, table in held_out.items()
        if table is not None
    }
    if labels is not None:
        data = {chosen.text_column or "text": texts_of(data, chosen.text_column), "label": labels}
        columns = [
            name
            for name in declared(TableOptions)
            if name.endswith("_column") and name != "text_column"
        ] + ["coder_columns", "coder_id_column", "vote_columns", "weak_column", "by"]
        refuse_unused(chosen.given(), dict.fromkeys(columns, "a table without `labels`"))
    elif chosen.question and chosen.classes and _are_texts(data):
        data = {chosen.text_column or "text": texts_of(data)}
    if data is not None:
        table, *more = tables_of(data, read_options)
        named = Columns.named_in(vars(chosen))
        named = dataclasses.replace(named, known=[*{*known, *named.known} - {""}])
        labelled = read_splits(table, others, named, more)
    if not finetuning.finetune(labelled, chosen, read_options, parse_path(str(out))):
        logging.getLogger(__name__).info(finetuning.without_score(parse_path(str(out))))
    return load(out)


def _are_texts(data: Any) -> bool:
    """And not a table, or the names of files."""
    cells = [] if data is None else listed(data)
    return not is_table(cells) and any(
        isinstance(it, str) and not is_table(listed(it)) for it in cells
    )
