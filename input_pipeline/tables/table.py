"""The one table reader: streams the rows of a file of any type, and finds its columns."""

import codecs
import contextlib
import dataclasses
import gzip
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from ...errors import InputError, as_flag, refuse_unused
from ..storage.paths import PathLike
from . import excel, text_formats
from .rows import ReadOptions, Row, RowError, fold_header

log = logging.getLogger(__name__)

_JSON, _EXCEL = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
SUFFIXES = (".txt", ".csv", ".tsv", *_JSON, *_EXCEL, ".parquet")
TEXT_COLUMNS = (
    *("text", "full_text", "tweet_text", "tweet", "post", "content", "body", "message"),
    *("sentence", "comment", "review"),
)
MAX_TEXT = 100_000  # characters
_SAMPLE = 200  # the rows from which the columns are learned
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")


@dataclasses.dataclass(frozen=True)
class Table:
    """A file of posts, or the same in memory. Cells stay as they were typed."""

    path: PathLike
    columns: tuple[str, ...]
    read_options: ReadOptions
    records: Sequence[dict[str, Any]] | None = None

    @classmethod
    def open(cls, path: PathLike, read_options: ReadOptions = ReadOptions()) -> Self:  # noqa: B008  (a tuple)
        if not path.is_file():
            raise InputError(f"{path} is not a file; check the path")
        if suffix_of(path) not in SUFFIXES:
            raise InputError(f"cannot read {path}; save it as one of {', '.join(SUFFIXES)}")
        with _open(path) as stream:
            start = b""
            with contextlib.suppress(*text_formats.GZIP_ERRORS):  # reading the rows reports it
                start = stream.read(text_formats.ENCODING_SAMPLE)
        if start and suffix_of(path) not in (*_EXCEL, ".parquet"):
            read_options = read_options._replace(
                encoding=_encoding(path, start, read_options.encoding)
            )
        elif not start and path.suffix.lower() != ".gz":
            raise EmptyTableError(f"{path} has no rows; give a file with posts in it")
        return cls(path, (), read_options)._with_columns()

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]], text_column: str | None = None) -> Self:
        return cls(Path("the data"), (), ReadOptions(text_column), records)._with_columns()

    @property
    def text_column(self) -> str:
        return self.read_options.text_column or ""

    def find(self, names: Sequence[str]) -> str | None:
        """The column with the first of these names, whatever its case and spacing."""
        for name in names:
            if name in self.columns:
                return name
            for column in self.columns:
                if fold_header(column) == fold_header(name):
                    return column
        return None

    def require(self, names: Sequence[str], role: str) -> str:
        """The column with the first of `names`, or the only one that has any of them."""
        if column := self.find(names[:1]):
            return column
        found = [column for name in names if (column := self.find((name,)))]
        if len(found) > 1:
            raise InputError(
                f"{self.path} has both {found[0]!r} and {found[1]!r}; choose with --{role}-column"
            )
        if found:
            return found[0]
        shown = ", ".join(repr(column[:40]) for column in self.columns[:30])
        raise InputError(
            f"{self.path} has no column {names[0]!r}, only {shown}; "
            f"name its {role} column with --{role}-column, or give the file a header row"
        )

    def rows_and_faults(self) -> Iterator[Row | RowError]:
        column = self.text_column
        for row in self._unchecked_rows():
            if isinstance(row, RowError):
                yield row
            elif isinstance(row.cell(column), dict | list | bytes):
                yield RowError(row.line, "the text is not a string")
            elif len(row.text(column)) > MAX_TEXT:
                yield RowError(row.line, f"the text is over {MAX_TEXT:,} characters")
            else:
                yield row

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

            with _open(self.path) as stream:
                types |= parquet.stored_types(stream)
        return types, count

    def _with_columns(self) -> Self:
        sample = list(itertools.islice(self._unchecked_rows(), _SAMPLE))
        rows = [row for row in sample if isinstance(row, Row)]
        if not rows:
            for broken in (row for row in sample if isinstance(row, RowError)):
                raise broken.refusal(self.path)
            raise EmptyTableError(f"{self.path} has no rows; give a file with posts in it")
        names = (
            name for row in rows for name in [*row.cells, *(["text"] if row.full_text else [])]
        )
        columns = tuple(dict.fromkeys(names))
        table = dataclasses.replace(self, columns=columns)
        found = self.read_options._replace(text_column=table._find_text_column())
        return dataclasses.replace(table, read_options=found)

    def _find_text_column(self) -> str:
        if self.text_column:
            return self.require((self.text_column,), "text")
        # From JSON, `text` gives a tweet's fullest text.
        usual = ("text",) if suffix_of(self.path) in _JSON else ("full_text", "text")
        if plain := self.find(usual):
            return plain
        if len(self.columns) == 1 and not self.find(TEXT_COLUMNS):
            log.info("%s: taking %r for the header of its one column", self.path, self.columns[0])
            return self.columns[0]
        return self.require(TEXT_COLUMNS, "text")

    def _unchecked_rows(self) -> Iterator[Row | RowError]:
        if self.records is not None:
            yield from itertools.starmap(Row, enumerate(self.records, start=1))
            return
        path, suffix = self.path, suffix_of(self.path)
        names = TEXT_COLUMNS if self.read_options.text_column is None else (self.text_column,)
        cut_short: list[RowError] = []
        with _open(path) as stream:
            lines = text_formats.lines_of(
                path, stream, self.read_options.encoding or "utf-8", cut_short
            )
            if suffix == ".parquet":
                from . import parquet  # slow to import

                yield from parquet.read_rows(path, stream)
            elif suffix in _EXCEL:
                yield from excel.read_rows(path, stream, names, self.read_options.sheet)
            elif suffix in _JSON:
                yield from text_formats.json_rows(path, lines)
            elif self.read_options.fields:
                separator = "," if suffix == ".csv" else "\t"
                yield from text_formats.headless_rows(lines, separator, self.read_options.fields)
            elif suffix == ".txt":
                yield from text_formats.plain_rows(lines, names[0])
            else:
                separator = "\t" if suffix == ".tsv" else ","
                yield from text_formats.delimited_rows(path, lines, separator, names)
        yield from cut_short


def refuse_unused_read_options(read_options: ReadOptions, tables: Sequence[Table]) -> None:
    """`read_options` is what was said of all these tables."""
    suffixes = {suffix_of(table.path) for table in tables if table.records is None}
    unused = {} if suffixes & {*_EXCEL} else {"sheet": "an Excel file"}
    unused |= (
        {} if suffixes - {*_EXCEL, ".parquet"} else {"encoding": "a file of text, such as CSV"}
    )
    refuse_unused(
        (name for name, value in read_options._asdict().items() if value), unused, as_flag
    )


class EmptyTableError(InputError):
    """A file without a single row."""


def suffix_of(path: PathLike) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def _open(path: PathLike) -> Iterator[Any]:
    with path.open("rb") as file:
        stream: Any = file
        yield gzip.GzipFile(fileobj=stream) if path.suffix.lower() == ".gz" else stream


def _encoding(path: PathLike, start: bytes, given: str | None) -> str:
    try:
        text = start.decode(encoding := given or text_formats.encoding_of(start), "replace")
    except LookupError:
        raise InputError(f"unknown encoding {given!r}; give one such as utf-8 or cp1252") from None
    if len(_CONTROL.findall(text)) > max(2, len(text) // 20):
        raise InputError(f"{path} is binary, not text; check its type, and the end of its name")
    word = re.search(r"\S{0,12}[^\0-\x7f]\S{0,12}", text)
    if word and not (given or codecs.lookup(encoding).name.startswith("utf")):
        log.warning("%s: read as %s; if %r is garbled, set --encoding", path, encoding, word[0])
    return encoding
