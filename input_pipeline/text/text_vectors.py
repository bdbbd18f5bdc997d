"""Reads a table that gives whole texts their vectors, made by a model from elsewhere."""

import re

import numpy as np

from ...errors import InputError
from ..storage.paths import PathLike
from ..tables.rows import RowError
from ..tables.table import Table
from .normalize import normalize

_MAX_ROWS, _WIDEST = 400_000, 8192


def read_text_vectors(path: PathLike) -> dict[str, np.ndarray]:
    table, vectors, width = Table.open(path), {}, 0
    if not (column := table.find(("vector", "embedding"))):
        raise InputError(f"{path} has no column 'vector'; add one, with a list of numbers a row")
    for row in (row for row in table.rows() if row.text(table.text_column).strip()):
        try:
            vector = np.array(re.findall(r"[^][\s,;]+", row.text(column)), np.float32)
        except ValueError:
            vector = np.array([np.nan])
        width = width or len(vector)
        if not (0 < len(vector) == width <= _WIDEST and np.isfinite(vector).all()):
            reason = f"its vector is not {width if vectors else f'1 to {_WIDEST:,}'} numbers"
            raise RowError(row.line, reason).refusal(path)
        text = row.text(table.text_column)
        vectors[text] = vector  # it may be normalised already, and a second time can change it
        vectors.setdefault(normalize(text), vector)
        if len(vectors) > _MAX_ROWS:
            raise InputError(f"{path} has over {_MAX_ROWS:,} texts; give only those of the task")
    if not vectors:
        raise InputError(f"no row of {path} has a text; give each vector its text")
    return vectors
