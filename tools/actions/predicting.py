"""The rows that `predict` writes: a table's own, each with a model's answer."""

import collections
import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...input_pipeline.tables.grouping import path_cells
from ...input_pipeline.tables.rows import Record, distinct
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.chunks import Chunk, workers_for
from ...train.inference.explain import explain
from ...train.inference.fast import LEAST_ROWS, FastPredictor, fastest
from ...train.inference.predictor import Predictor
from ...train.study.provenance import PROVENANCE_COLUMNS, Provenance

log = logging.getLogger(__name__)

_EXPLAINED_AT_ONCE = 128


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
    explained: bool = False,
) -> Iterator[dict[str, Any]]:
    waiting: collections.deque[tuple[list[Record], Chunk]] = collections.deque()

    def read() -> Iterator[Chunk]:
        source = ((table, row) for table in tables for row in table.rows())
        size, of_path = (
            _EXPLAINED_AT_ONCE if explained else predictor.chunk_size,
            path_cells(tables),
        )
        while rows := list(itertools.islice(source, size)):
            pairs = [row.text(pair_column) for _, row in rows] if pair_column else None
            chunk = Chunk([row.text(table.text_column) for table, row in rows], pairs)
            waiting.append(([row.cells | of_path[id(table)] for table, row in rows], chunk))
            yield chunk

    chunks, added, empty = read(), list(added_columns(predictor, explained=explained)), 0
    provenance, last = Provenance(predictor), list(provenance_columns(columns))
    first = next(chunks)
    quicker = quicker_than(predictor, first, total) if fast else None
    chunks = itertools.chain([first], chunks)
    for outputs in predictor.stream(chunks, quicker and quicker.start, workers_for(total)):
        rows, chunk = waiting.popleft()
        answers = _cells(predictor, outputs)
        if explained:
            for cells, words in zip(answers, explain(predictor, *chunk), strict=True):
                cells += [" ".join(words)] if cells else []
        for row, cells, source in zip(rows, answers, provenance.cells(chunk.texts), strict=True):
            empty += not cells
            filled = [*cells, *source] if cells else [None] * (len(added) + len(last))
            yield row | dict(zip([*added, *last], filled, strict=True))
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
        [] if names is None else [";".join(names), *values]
        for names, values in zip(predictor.named(outputs), rounded, strict=True)
    ]


def quicker_than(predictor: Predictor, first: Chunk, total: int) -> FastPredictor | None:
    if total < LEAST_ROWS:
        log.info("float32 is used, as --fast gains nothing on under %s rows", f"{LEAST_ROWS:,}")
        return None
    log.info("trying each kind of arithmetic on the first rows")
    quicker = fastest(predictor, first)
    log.info("the quickest is %s", quicker.name if quicker else "float32")
    return quicker
