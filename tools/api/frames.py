"""Texts and tables from what a notebook holds: lists, dicts and data frames."""

import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow

from ...errors import InputError
from ...input_pipeline.storage.paths import parse_path
from ...input_pipeline.tables import formulas, parquet
from ...input_pipeline.tables.rows import ReadOptions, as_text, distinct
from ...input_pipeline.tables.streams import suffix_of
from ...input_pipeline.tables.table import ARCHIVES, SUFFIXES, Table

StrPath = str | os.PathLike[str]
Texts = Any
"""One text, several, or a data frame or file with a column of them."""


class Rows(list[dict[str, Any]]):
    """A list of dicts, as `pandas.DataFrame` and `polars.DataFrame` take it."""

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self)


def texts_of(texts: Texts, text_column: str | None = None) -> list[str]:
    if not is_table(texts := listed(texts)):
        return [as_text(cell) for cell in texts]
    table = table_of(texts, ReadOptions(text_column))
    return [row.text(table.text_column) for row in table.rows()]


def listed(texts: Texts) -> Any:
    """A list of cells, unless it is a data frame, a dict of columns or the name of a file."""
    if isinstance(texts, str) and not _names_a_file(texts):
        return [texts]
    whole = isinstance(texts, str | os.PathLike | dict) or hasattr(texts, "columns")
    return texts if whole else cells_of(texts)


def is_table(texts: Any) -> bool:
    return not isinstance(texts, list) or any(isinstance(cell, dict) for cell in texts)


def _names_a_file(text: str) -> bool:
    """A post that ends in such a name has other words too, or is a link."""
    suffix = suffix_of(Path(text))
    if suffix not in (*SUFFIXES, *ARCHIVES) or "://" in text.removeprefix("gs://"):
        return False
    return (len(text.split()) == 1 and suffix in SUFFIXES) or os.path.isfile(text)  # noqa: PTH113  (it takes any text)


def names_several_files(data: Any) -> bool:
    """Whether it is a folder, or a glob that matches."""
    if not isinstance(data, str | os.PathLike):
        return False
    name = str(data)
    return os.path.isdir(name) or ("*" in name and any(glob.iglob(name, recursive=True)))  # noqa: PTH112, PTH207


def cells_of(column: Any) -> list[Any]:
    """Python's own values, with None for each library's way of saying that one is missing."""
    column = column.to_pylist() if hasattr(column, "to_pylist") else column
    values = (value.tolist() if hasattr(value, "tolist") else value for value in column)
    plain = (list(value) if isinstance(value, tuple | set) else value for value in values)
    return [None if type(value).__name__ in ("NAType", "NaTType") else value for value in plain]


def table_of(data: Any, read_options: ReadOptions) -> Table:
    if isinstance(data, str | os.PathLike):
        return Table.open(parse_path(str(data)), read_options)
    if isinstance(data, pyarrow.Table):
        data = parquet.records(data)
    if isinstance(data, dict) or hasattr(data, "columns"):
        frame: Any = data
        named = (
            frame.items()
            if hasattr(frame, "items")
            else ((name, frame[name]) for name in frame.columns)
        )
        typed = [(str(name), cells_of(column)) for name, column in named]
        columns = dict(
            zip(distinct([name for name, _ in typed]), (cells for _, cells in typed), strict=True)
        )
        if len({len(cells) for cells in columns.values()}) > 1:
            sizes = ", ".join(f"{name} {len(cells)}" for name, cells in columns.items())
            raise InputError(f"the columns differ in length ({sizes}); give each row all of them")
        data = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not all(isinstance(row, dict) for row in data):
        raise InputError("the texts have no labels; give `labels`, or a data frame with both")
    rows = [{_unguarded(name): _unguarded(cell) for name, cell in row.items()} for row in data]
    return Table.of(rows, read_options.text_column)


def _unguarded(cell: Any) -> Any:
    """Another library's reader of CSV keeps the apostrophe that we wrote before a formula."""
    return formulas.unescape(cell) if isinstance(cell, str) else cell


def tables_of(
    data: Any, read_options: ReadOptions, opened: Callable[[Any, ReadOptions], Table] = table_of
) -> list[Table]:
    """Of one table, or of a list of paths and data frames."""

    def is_whole(item: Any) -> bool:
        is_file = isinstance(item, str) and _names_a_file(item)
        return is_file or isinstance(item, os.PathLike) or hasattr(item, "columns")

    are_several = isinstance(data, list | tuple) and data and all(map(is_whole, data))
    return [opened(each, read_options) for each in (data if are_several else [data])]
