"""Writes Excel workbooks, a row at a time."""

import collections
import contextlib
import datetime
import itertools
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from .rows import as_json, as_text

log = logging.getLogger(__name__)

MAX_ROWS, MAX_CELL = 1_048_575, 32_767  # Excel's own limits, below the header and in characters
_EXACT_DIGITS = 15
_FIRST_MONTH = 1900, 3  # Excel has no day before 1900, and takes that year for a leap year


class Form(NamedTuple):
    """Makes a sheet one to fill in. A cell that is too long for Excel is then cut short."""

    shown: str  # the column to read
    filled: str
    choices: Sequence[str]
    hidden: Collection[str] = ()  # columns


Contents = tuple[Sequence[str], Iterable[dict[str, Any]]]
"""A sheet's columns and rows."""


def write_sheets(file: Path, sheets: Mapping[str, Contents], form: Form | None = None) -> None:
    """Text stays text: it is never made a formula, a link or a number."""
    import xlsxwriter.exceptions

    settings = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    settings |= {"default_date_format": "yyyy-mm-dd hh:mm", "tmpdir": str(file.parent)}
    book = xlsxwriter.Workbook(file, settings)  # no `with`, which would pack an abandoned book too
    try:
        for name, (columns, rows) in sheets.items():
            sheet: Any = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            if form:
                _set_up_form(book, sheet, columns, form)
            _write_rows(sheet, columns, rows, may_shorten=bool(form))
        book.close()
    except xlsxwriter.exceptions.XlsxFileError as error:  # as it reports a full disk
        raise OSError(f"cannot write the workbook: {error}") from error
    finally:
        for sheet in book.worksheets():
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()


def _write_rows(
    sheet: Any, columns: Sequence[str], rows: Iterable[dict[str, Any]], *, may_shorten: bool
) -> None:
    cells = ([row.get(column) for column in columns] for row in rows)
    shortened = collections.Counter[str]()
    for number, values in enumerate(itertools.chain([columns], cells)):
        for place, value in enumerate(map(_storable, values)):
            if isinstance(value, str) and (fitting := _fitting(value)) != value:
                if not may_shorten:
                    raise InputError(
                        f"in row {number:,}, {columns[place][:40]!r} is over Excel's "
                        f"{MAX_CELL:,} characters a cell; write .csv or .parquet"
                    )
                value = fitting
                shortened[columns[place]] += 1
            write = sheet.write_string if isinstance(value, str) else sheet.write
            if value not in ("", None) and write(number, place, value):
                raise InputError(
                    f"row {number:,} does not fit an Excel sheet; write .csv or .parquet"
                )
    for column, count in shortened.items():
        log.info("cells of %r that are too long for Excel, and are cut short: %d", column, count)


def _fitting(text: str) -> str:
    """Excel counts in UTF-16, where an emoji is two characters."""
    if len(text) <= MAX_CELL // 2 or len(units := text.encode("utf-16-le")) <= 2 * MAX_CELL:
        return text
    return units[: 2 * (MAX_CELL - 1)].decode("utf-16-le", "ignore") + "…"


def _set_up_form(book: Any, sheet: Any, columns: Sequence[str], form: Form) -> None:
    """The choices lie on a hidden sheet, since a typed list holds no commas and little text."""
    filled = columns.index(form.filled)
    sheet.set_column(filled, filled, 18, book.add_format({"num_format": "@", "valign": "top"}))
    if form.shown in columns:
        shown = columns.index(form.shown)
        sheet.set_column(shown, shown, 80, book.add_format({"text_wrap": True, "valign": "top"}))
    for place in (place for place, name in enumerate(columns) if name in form.hidden):
        sheet.set_column(place, place, None, None, {"hidden": True})
    if form.choices:
        hidden = book.add_worksheet("choices")
        hidden.hide()
        for number, choice in enumerate(form.choices):
            hidden.write_string(number, 0, choice)
        source = f"=choices!$A$1:$A${len(form.choices)}"
        rule = {"validate": "list", "source": source, "error_type": "warning"}
        sheet.data_validation(1, filled, MAX_ROWS, filled, rule)


def _storable(value: Any) -> Any:
    if isinstance(value, dict | list):
        return as_json(value)
    exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**_EXACT_DIGITS)
    if isinstance(value, datetime.date):
        exact = (value.year, value.month) >= _FIRST_MONTH
        has_offset = isinstance(value, datetime.datetime) and value.utcoffset()  # Excel has none
        return value if exact and not has_offset else str(value).removesuffix(" 00:00:00")
    if (exact and abs(value) < float("inf")) or isinstance(value, datetime.time):
        return value
    return as_text(value).encode(errors="backslashreplace").decode()
