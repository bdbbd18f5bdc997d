"""The rows that `predict` writes: a table's own, each with a model's answer."""

import collections
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...configs.options import DISTILL_POSTS
from ...input_pipeline.labelled.label_cells import as_cell
from ...input_pipeline.tables.grouping import path_cells
from ...input_pipeline.tables.rows import Record, distinct
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.chunks import Chunk, hash_chunk, mapped_ahead, workers_for
from ...train.inference.arithmetic import Trial
from ...train.inference.explain import explain
from ...train.inference.fast import FastPredictor
from ...train.inference.predictor import Predictor
from ...train.study.provenance import PROVENANCE_COLUMNS, Provenance
from ...train.workflows.distill_budget import DistillingCost

log = logging.getLogger(__name__)

_EXPLAINED_AT_ONCE = 128
_WORTH_DISTILLING = 0.5  # of the time without a student


def added_columns(predictor: Predictor, *, explained: bool = False) -> dict[str, set[type]]:
    columns: dict[str, set[type]] = {"prediction": {float}}
    if not predictor.folder.metadata.is_rating:
        columns = {"prediction": {str}} | {f"p_{label}": {float} for label in predictor.labels}
    return columns | ({"because": {str}} if explained else {})


def provenance_columns(taken: Iterable[str]) -> dict[str, set[type]]:
    """They are numbered if the table has those of an earlier model."""
    names = distinct([*taken, *PROVENANCE_COLUMNS])[-len(PROVENANCE_COLUMNS) :]
    return {name: {str} for name in names}


def predicted_rows(
    tables: Sequence[Table],
    columns: Iterable[str],
    pair_column: str | None,
    predictor: Predictor,
    total: int,
    *,
    fast: bool = False,
    precision_is_set: bool = False,
    explained: bool = False,
) -> Iterator[dict[str, Any]]:
    unhashed: collections.deque[tuple[list[Record], Chunk]] = collections.deque()
    waiting: collections.deque[tuple[list[Record], Chunk, Sequence[Any]]] = collections.deque()

    def read() -> Iterator[Chunk]:
        source = ((table, row) for table in tables for row in table.rows())
        size, of_path = (
            _EXPLAINED_AT_ONCE if explained else predictor.chunk_size,
            path_cells(tables),
        )
        while rows := list(itertools.islice(source, size)):
            pairs = [row.text(pair_column) for _, row in rows] if pair_column else None
            chunk = Chunk([row.text(table.text_column) for table, row in rows], pairs)
            unhashed.append(([row.cells | of_path[id(table)] for table, row in rows], chunk))
            yield chunk

    chunks, added, empty = read(), list(added_columns(predictor, explained=explained)), 0
    provenance, last = Provenance(predictor), list(provenance_columns(columns))
    first = next(chunks)
    trial = Trial(predictor, first)
    quicker = None if precision_is_set or explained else trial.choose(total, fast=fast)
    if trial.is_long(total) and not explained:
        _say_how_long(trial, quicker, total)
    workers, names = workers_for(total), [*added, *last]

    def once_hashed() -> Iterator[Chunk]:
        for hashes in mapped_ahead(hash_chunk, itertools.chain([first], chunks), workers):
            rows, chunk = unhashed.popleft()
            waiting.append((rows, chunk, provenance.cells(hashes)))
            yield chunk

    for outputs in predictor.stream(once_hashed(), quicker and quicker.start, workers):
        rows, chunk, sources = waiting.popleft()
        answers = _cells(predictor, outputs)
        if explained:
            for cells, words in zip(answers, explain(predictor, *chunk), strict=True):
                cells += [" ".join(words)] if cells else []
        for row, cells, source in zip(rows, answers, sources, strict=True):
            empty += not cells
            filled = [*cells, *source] if cells else [None] * len(names)
            yield row | dict(zip(names, filled, strict=True))
    if quicker:
        log.info("%s", quicker.summary)
    if empty:
        log.warning("rows that have no text, and so no prediction: %s", f"{empty:,}")


def _cells(predictor: Predictor, outputs: np.ndarray) -> list[list[Any]]:
    """None for an empty text."""
    rounded = outputs.astype(float).round(7).tolist()
    if predictor.folder.metadata.is_rating:
        return [[] if math.isnan(rating) else [rating] for (rating,) in rounded]
    return [
        [] if names is None else [as_cell(names), *values]
        for names, values in zip(predictor.named(outputs), rounded, strict=True)
    ]


def _say_how_long(trial: Trial, quicker: FastPredictor | None, total: int) -> None:
    seconds, flops = trial.seconds_a_post(quicker), trial.flops_per_post
    log.info("%s rows will take about %s here", f"{total:,}", _duration(total * seconds))
    cost = DistillingCost.with_usual_student(flops, trial.tokens_per_post)
    posts = cost.affordable(min(total, DISTILL_POSTS))
    if trial.exact.folder.metadata.paired or not posts:
        return
    distilling = cost.flops(posts) / flops * trial.seconds_a_post(None)
    labelling = total * cost.student / flops * seconds
    if distilling + labelling < _WORTH_DISTILLING * total * seconds:
        log.info(
            "`pragmax distill` would take about %s to make a small model, which gives mostly the "
            "same answers, and labels them in %s",
            *map(_duration, (distilling, labelling)),
        )


def _duration(seconds: float) -> str:
    return f"{max(1, round(seconds / 60))} min" if seconds < 7200 else f"{seconds / 3600:,.0f} h"
