"""Streams rows into a file of any type, so that a spreadsheet shows users' text as text."""

import csv
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

from ...errors import InputError
from ..storage.outputs import replacing
from ..storage.paths import PathLike
from . import excel, formulas
from .rows import as_json
from .table import Table

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")


def check_writable(path: PathLike, rows: int = 0) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot write {path}; end its name in {', '.join(SUFFIXES)}")
    if suffix == ".xlsx" and rows > excel.MAX_ROWS:
        raise InputError(
            f"Excel holds {excel.MAX_ROWS:,} rows, not {rows:,}; write .csv or .parquet"
        )


def all_columns(tables: Iterable[Table]) -> dict[str, Any]:
    return joined_columns(table.survey()[0] for table in tables)


def joined_columns(surveys: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """As `Table.survey` gives them. One whose type differs among the tables becomes text."""
    columns: dict[str, Any] = {}
    for name, kind in (column for survey in surveys for column in survey.items()):
        columns[name] = kind if columns.get(name, kind) == kind else {str}
    return columns


def write_table(
    path: PathLike,
    columns: Mapping[str, Any],
    rows: Iterable[dict[str, Any]],
    *,
    raw: bool = False,
    form: excel.Form | None = None,
) -> None:
    """`columns` are as `Table.survey` gives them."""
    check_writable(path)
    suffix = path.suffix.lower()
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            excel.write_sheets(scratch, {"Sheet1": (list(columns), rows)}, form)
        elif suffix == ".parquet":
            from . import parquet  # slow to import

            parquet.write_rows(scratch, columns, rows)
        else:
            # `backslashreplace` writes half a surrogate pair as the JSON escape that it came from.
            with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if suffix == ".jsonl":
                    file.writelines(f"{as_json(_without_nan(row))}\n" for row in rows)
                else:
                    write_delimited(
                        file, "\t" if suffix == ".tsv" else ",", list(columns), rows, raw
                    )


def write_workbook(path: PathLike, sheets: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    with replacing(path) as scratch:
        excel.write_sheets(scratch, {name: (list(rows[0]), rows) for name, rows in sheets.items()})


def write_delimited(
    file: IO[str], separator: str, columns: Sequence[str], rows: Iterable[dict[str, Any]], raw: bool
) -> None:
    """Unless `raw`, a cell that would run as a formula gets a leading apostrophe."""
    guarded = 0

    def shown(cell: Any) -> Any:
        nonlocal guarded
        if isinstance(cell, dict | list):
            return as_json(cell)
        if not raw and isinstance(cell, str) and (escaped := formulas.escape(cell)) != cell:
            guarded += 1
            return escaped
        return cell

    writer = csv.writer(file, delimiter=separator)
    writer.writerow(map(shown, columns))
    writer.writerows([shown(row.get(column)) for column in columns] for row in rows)
    if guarded:
        log.info(
            "cells that a spreadsheet would run as formulas, written with a leading ': %d", guarded
        )


def _without_nan(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(cell, float) and math.isnan(cell) else cell
        for name, cell in row.items()
    }
