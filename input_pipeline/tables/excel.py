"""Reads and writes Excel workbooks, a row at a time."""

import contextlib
import datetime
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from ...errors import InputError, unknown_name
from ..storage.paths import PathLike
from .rows import Row, as_text, distinct, fold_header, names_labels
from .text_formats import note_title

MAX_ROWS, MAX_CELL = 1_048_575, 32_767  # Excel's own limits, below the header and in characters
_MAX_UNPACKED = 1_000_000_000  # bytes
_HEADER_WITHIN = 30  # rows
_EXACT_DIGITS = 15


def read_rows(
    path: PathLike, stream: IO[bytes], text_names: Sequence[str], sheet: str | None
) -> Iterator[Row]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > _MAX_UNPACKED:
            raise InputError(f"{path} unpacks to over {_MAX_UNPACKED:,} bytes; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # about styles that it does not know
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        wanted = set(map(fold_header, text_names))
        yield from _rows(path, _choose(path, book.worksheets, wanted, sheet), wanted)
    except InputError:
        raise
    except Exception as error:  # of zip, XML or openpyxl itself
        raise InputError(
            f"{path} is not a whole Excel workbook ({type(error).__name__}); "
            "save it again as .xlsx, without a password"
        ) from error


def write_rows(file: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Text stays text: it is never made a formula, a link or a number."""
    import xlsxwriter.exceptions

    settings = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    settings |= {"default_date_format": "yyyy-mm-dd hh:mm", "tmpdir": str(file.parent)}
    book = xlsxwriter.Workbook(file, settings)  # no `with`, which would pack an abandoned book too
    sheet: Any = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    cells = ([row.get(column) for column in columns] for row in rows)
    try:
        for number, values in enumerate(itertools.chain([columns], cells)):
            for place, value in enumerate(map(_storable, values)):
                write = sheet.write_string if isinstance(value, str) else sheet.write
                if value not in ("", None) and write(number, place, value):
                    raise InputError(
                        f"row {number:,} does not fit Excel's {MAX_ROWS:,} rows of {MAX_CELL:,} "
                        "characters a cell; write .csv or .parquet"
                    )
        book.close()
    except xlsxwriter.exceptions.XlsxFileError as error:  # as it reports a full disk
        raise OSError(f"cannot write the workbook: {error}") from error
    finally:
        with contextlib.suppress(OSError):
            sheet.row_data_fh.close()


def _storable(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**_EXACT_DIGITS)
    if (exact and abs(value) < float("inf")) or isinstance(value, datetime.date | datetime.time):
        return value
    return as_text(value).encode(errors="backslashreplace").decode()


def _choose(path: PathLike, sheets: list[Any], wanted: set[str], given: str | None) -> Any:
    if given:
        if found := [sheet for sheet in sheets if fold_header(sheet.title) == fold_header(given)]:
            return found[0]
        raise unknown_name(f"sheet of {path}", given, [sheet.title for sheet in sheets])
    heads = {sheet: _head(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    filled = [sheet for sheet, head in heads.items() if any(map(any, head))]
    named = [
        sheet
        for sheet in filled
        if any(wanted & set(map(fold_header, row)) for row in heads[sheet])
    ]
    if len(named or filled) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in named or filled)
        raise InputError(f"{path} has the sheets {titles}; choose one with --sheet")
    return (named or filled or sheets)[0]


def _head(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = itertools.islice(sheet.iter_rows(), _HEADER_WITHIN)
    return [[as_text(_value(cell)).strip() for cell in row] for row in rows]


def _rows(path: PathLike, sheet: Any, wanted: set[str]) -> Iterator[Row]:
    head = _head(sheet)
    if not (widths := [sum(map(bool, row)) for row in head]):
        return
    # A title fills one cell. A data frame's header leaves one empty, above its index.
    full = [n for n, width in enumerate(widths) if width >= min(2, max(widths))]
    first = next(n for n in full if widths[n] >= max(widths) - 1)
    named = next((n for n in full if wanted & set(map(fold_header, head[n]))), first)
    fuller = widths[named] > widths[first] + (not head[first][0])
    header = named if named < first or fuller or names_labels(head[named]) else first
    if any(widths[:header]):
        note_title(path, header + 1)
    names = head[header]
    columns = distinct(names)
    headed, last = set(itertools.compress(columns, names)), header + 1
    for line, row in enumerate(sheet.iter_rows(min_row=header + 2), start=header + 2):
        values = list(map(_value, row))
        if len(values) > len(columns):
            columns = distinct(names + [""] * (len(values) - len(names)))
        cells = itertools.zip_longest(columns, values)
        kept = {name: value for name, value in cells if value is not None or name in headed}
        if any(value is not None for value in values):
            if len(headed) == 1:  # in one column, a blank row between others is an empty cell
                yield from (Row(blank, dict.fromkeys(headed)) for blank in range(last + 1, line))
            yield Row(last := line, kept)


def _value(cell: Any) -> Any:
    """As the user sees it: `007`, where a format pads a number with zeros."""
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return unescape(cell.value)
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return f"{cell.value:0{len(cell.number_format)}}"
    return cell.value
