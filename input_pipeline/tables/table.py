"""The one table reader: streams the rows of a file of any type, and finds its columns."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from ...errors import InputError, as_flag, refuse_unused
from ..storage.paths import PathLike
from . import (
    headers,
    json_formats,
    long_posts,
    markup,
    sources,
    statistical,
    streams,
    text_formats,
    workbooks,
)
from .rows import TEXT_COLUMNS, ReadOptions, Row, RowError, fold_header
from .streams import suffix_of

_BINARY = (*workbooks.SUFFIXES, *statistical.SUFFIXES, ".parquet")
SUFFIXES = (".txt", *streams.DELIMITED, *streams.JSON, *_BINARY)
ARCHIVES = (".zip", ".js")  # these are read only if they are named, and not with their folder
MAX_TEXT = 100_000  # characters
# Taken only if they are the wordiest, since such a column often holds ids.
_ARTICLE_COLUMNS = ("article", "article_text", "maintext", "story", "paragraph")
_SAMPLE = 200  # the rows from which the columns are learned


@dataclasses.dataclass(frozen=True)
class Table:
    """A file of posts, or the same in memory. Cells stay as they were typed."""

    path: PathLike
    columns: tuple[str, ...]
    read_options: ReadOptions
    records: Sequence[dict[str, Any]] | None = None
    source: sources.Source = sources.OTHER
    as_given: str | None = None  # the text column, by which the header was found

    @classmethod
    def open(cls, path: PathLike, read_options: ReadOptions = ReadOptions()) -> Self:  # noqa: B008  (a tuple)
        if path.is_dir():
            raise InputError(f"{path} is a folder; give the file in it that has the posts")
        if not path.is_file():
            raise InputError(f"{path} is not a file; check the path")
        if suffix_of(path) not in (*SUFFIXES, *ARCHIVES):
            raise InputError(f"cannot read {path}; save it as one of {', '.join(SUFFIXES)}")
        if not path.stat().st_size:
            raise EmptyTableError(path)
        if suffix_of(path) not in _BINARY:
            with contextlib.closing(streams.parts_of(path)) as parts:
                encoding = streams.encoding_of(path, next(parts)[1], read_options.encoding)
            read_options = read_options._replace(encoding=encoding)
        return cls(path, (), read_options, as_given=read_options.text_column)._with_columns()

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]], text_column: str | None = None) -> Self:
        return cls(Path("the data"), (), ReadOptions(text_column), records)._with_columns()

    @property
    def text_column(self) -> str:
        return self.read_options.text_column or ""

    @property
    def own_columns(self) -> tuple[str, ...]:
        """Those that may hold labels, as its source has no use for them."""
        taken = {
            *self.source.text_paths,
            *self.source.bookkeeping,
            *(["text"] if self.source.text else []),
        }
        return tuple(column for column in self.columns if column not in taken)

    def find(self, names: Sequence[str]) -> str | None:
        """The column with the first of these names, whatever its case and spacing.

        A dotted path counts as a column, and so do the `sources.FIELDS` of a known source.
        """
        for name in names:
            if name in self.columns:
                return name
            for column in self.columns:
                if fold_header(column) == fold_header(name):
                    return column
            is_field = name in sources.FIELDS and getattr(self.source, name)
            if (is_field or "." in name) and any(
                row.cell(name) is not None for row in self._sample()
            ):
                return name
        return None

    def require(self, names: Sequence[str], role: str) -> str:
        """The column with the first of `names`, or its number, or the only one with another."""
        if column := self.find(names[:1]):
            return column
        if names[0].isdecimal() and 0 < int(names[0]) <= len(self.columns):
            return self.columns[int(names[0]) - 1]
        found = [column for name in names if (column := self.find((name,)))]
        if len(found) > 1:
            raise InputError(
                f"{self.path} has both {found[0]!r} and {found[1]!r}; choose with --{role}-column"
            )
        if found:
            return found[0]
        if headers.is_numbered(self.columns):
            raise InputError(
                f"{self.path} has no header; give the number of its {role} column with "
                f"--{role}-column, from 1 to {len(self.columns)}"
            )
        shown = ", ".join(repr(column[:40]) for column in self.columns[:30])
        is_nested = any(
            isinstance(cell, dict) for row in self._sample() for cell in row.cells.values()
        )
        how = ", by a path such as a.b if it is nested" if is_nested else ""
        raise InputError(
            f"{self.path} has no column {names[0]!r}, only {shown}; "
            f"name its {role} column with --{role}-column{how}"
        )

    def rows_and_faults(self) -> Iterator[Row | RowError]:
        column = self.text_column
        for row in self._stored_rows():
            yield row if isinstance(row, RowError) else self._with_plain_text(row, column)

    def rows(self) -> Iterator[Row]:
        """Every row, for uses in which none may be skipped."""
        for row in self.rows_and_faults():
            if isinstance(row, RowError):
                raise row.refusal(self.path)
            yield row

    def survey(self) -> tuple[dict[str, Any], int]:
        """Every column with its type, and the number of rows. A broken row is refused now."""
        types: dict[str, Any] = {}
        count = 0
        for count, row in enumerate(self.rows(), start=1):  # noqa: B007
            for column, cell in row.cells.items():
                kinds = types.setdefault(column, set())
                kinds.add(type(cell))
                if isinstance(cell, int) and abs(cell) > 2**53:  # more than a float holds
                    kinds.add("long" if abs(cell) < 2**63 else str)
        if suffix_of(self.path) == ".parquet":
            from . import parquet

            for _, stream in streams.parts_of(self.path):
                types |= parquet.stored_types(stream)
        return types, count

    def _with_plain_text(self, row: Row, column: str) -> Row | RowError:
        if self.source is not sources.OTHER:
            row = self.source.read(row, column)
        if isinstance(text := row.cell(column), dict | list | bytes):
            return RowError(row.line, "the text is not a string")
        if isinstance(text, str):
            if len(text) > MAX_TEXT:
                return RowError(row.line, f"the text is over {MAX_TEXT:,} characters")
            if markup.is_html(text):
                row = row._replace(derived={**row.derived, column: markup.from_html(text, {})})
            if "." in column and column not in row.cells:  # or a spreadsheet would show only JSON
                row = row._replace(cells={column: text} | row.cells)
        return row

    def _sample(self) -> list[Row]:
        rows = itertools.islice(self._stored_rows(), _SAMPLE)
        return [self.source.read(row, "text") for row in rows if isinstance(row, Row)]

    def _with_columns(self) -> Self:
        sample = list(itertools.islice(self._stored_rows(), _SAMPLE))
        if not (rows := [row for row in sample if isinstance(row, Row)]):
            for broken in (row for row in sample if isinstance(row, RowError)):
                raise broken.refusal(self.path)
            raise EmptyTableError(self.path)
        source = sources.source_of(rows)
        rows = [source.read(row, "text") for row in rows]
        names = (name for row in rows for name in [*row.cells, *row.derived.keys() & {"text"}])
        table = dataclasses.replace(self, columns=tuple(dict.fromkeys(names)), source=source)
        found = self.read_options._replace(text_column=table._find_text_column(rows))
        return dataclasses.replace(table, read_options=found)

    def _find_text_column(self, rows: Sequence[Row]) -> str:
        if self.text_column:
            return self.require((self.text_column,), "text")
        if any("text" in row.derived for row in rows):
            return "text"
        named = [name for name in self.columns if name]
        if len(named) == 1:
            return named[0]
        cells = {
            name: [
                row.text(name)
                for row in rows
                if row.text(name) and not isinstance(row.cell(name), dict | list)
            ]
            for name in self.columns
        }
        place = headers.wordiest([*cells.values()])
        wordiest = None if place is None else self.columns[place]
        is_of_articles = fold_header(wordiest or "") in _ARTICLE_COLUMNS and not self.find(
            TEXT_COLUMNS
        )
        if wordiest and (is_of_articles or all(map(str.isdecimal, named))):
            return wordiest
        column = self.find(("full_text", "text")) or self.require(TEXT_COLUMNS, "text")
        filled, others = cells[column], cells[wordiest] if wordiest else []
        are_numbers = len(filled) > 2 and all(map(str.isdecimal, filled))
        if are_numbers or (len(others) > 5 * max(1, len(filled)) and not self.source.text):
            fault = "holds only numbers" if are_numbers else "is nearly empty"
            raise InputError(
                f"the column {column!r} of {self.path} {fault}; "
                "name the column of posts with --text-column"
            )
        return column

    def _stored_rows(self) -> Iterator[Row | RowError]:
        if self.records is not None:
            yield from itertools.starmap(Row, enumerate(self.records, start=1))
            return
        path, options = self.path, self.read_options._replace(text_column=self.as_given)
        for suffix, stream in streams.parts_of(path):
            if suffix == ".parquet":
                from . import parquet  # slow to import

                yield from parquet.read_rows(path, stream)
            elif suffix in workbooks.SUFFIXES:
                yield from workbooks.read_rows(path, suffix, stream, options)
            elif suffix in statistical.SUFFIXES:
                yield from statistical.read_rows(path, suffix, stream, options.encoding)
            else:
                text = streams.Text(path, stream, options.encoding or "utf-8")
                rows = _text_rows(path, suffix, text, options)
                yield from long_posts.completed(path, rows) if suffix == ".js" else rows
                yield from text.faults


def _text_rows(
    path: PathLike, suffix: str, text: streams.Text, options: ReadOptions
) -> Iterator[Row | RowError]:
    separator = "," if suffix == ".csv" else "\t"
    if suffix in (*streams.JSON, ".js"):
        return json_formats.json_rows(text, suffix, options.text_column)
    if options.fields:
        return text_formats.headless_rows(text.lines(), separator, options.fields)
    if suffix == ".txt":
        return text_formats.txt_rows(path, text.lines(), options.text_column)
    return text_formats.delimited_rows(path, text.lines(), separator, options.text_column)


def refuse_unused_read_options(read_options: ReadOptions, tables: Sequence[Table]) -> None:
    """`read_options` is what was said of all these tables."""
    suffixes = {suffix_of(table.path) for table in tables if table.records is None}
    unused = {} if suffixes & {*workbooks.SUFFIXES} else {"sheet": "an Excel file"}
    if not suffixes - {*workbooks.SUFFIXES, ".parquet"}:
        unused["encoding"] = "a file of text, such as CSV"
    refuse_unused(
        (name for name, value in read_options._asdict().items() if value), unused, as_flag
    )


class EmptyTableError(InputError):
    """A file without a single row."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(f"{path} has no rows; give a file with posts in it")
