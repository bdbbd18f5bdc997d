"""The rows of files that are text: a post a line, CSV, TSV and JSON Lines."""

import functools
import gzip
import io
import itertools
import json
import logging
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import chardet

from ...errors import InputError
from ..storage.paths import PathLike
from . import delimited, formulas, tweets
from .rows import Row, RowError, distinct, fold_header

log = logging.getLogger(__name__)

MAX_LINE = 32_000_000  # characters; a v2 response has a hundred posts on one line
MAX_DEPTH = 100  # of lists and objects in JSON
MAX_COLUMNS = 16_384  # as in Excel
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
ENCODING_SAMPLE = 200_000  # bytes
_HEAD = 200  # the lines among which the header is looked for
# What spreadsheets save in. Mac Roman and Windows-1250 cannot be told from 1252 by a few letters.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")  # what `surrogateescape` leaves of a bad byte
_BAD_BYTES = "bytes of another encoding (see --encoding)"


def encoding_of(start: bytes) -> str:
    found = chardet.detect(start, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    name, as_utf_8 = found["encoding"] or "utf-8", start.decode(errors="replace")
    # chardet names a code page for plain ASCII too, and for UTF-8 with a few bad bytes.
    bad, unusual = as_utf_8.count("\ufffd"), len(as_utf_8) - len(start.decode("ascii", "ignore"))
    return "utf-8" if 3 * bad <= unusual and not name.lower().startswith("utf") else name


def lines_of(
    path: PathLike, stream: Any, encoding: str, cut_short: list[RowError]
) -> Iterator[str]:
    # Rows with bad bytes are picked out one by one, so that they do not take a file down.
    text: IO[str] = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
    number = 0
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), start=1):
            if len(line) == MAX_LINE:
                raise RowError(number, f"the line is over {MAX_LINE:,} characters").refusal(path)
            yield line.removeprefix("\ufeff") if number == 1 else line
    except GZIP_ERRORS:
        cut_short.append(RowError(number + 1, "the gzip stream is damaged or cut short"))
    except UnicodeError:
        cut_short.append(RowError(number + 1, f"from about here on, it is not {encoding}"))


def plain_rows(lines: Iterable[str], column: str) -> Iterator[Row | RowError]:
    for number, line in enumerate(lines, start=1):
        yield _decoded(number, {column: line.rstrip("\r\n")})


def delimited_rows(
    path: PathLike, lines: Iterator[str], usual_separator: str, text_names: Sequence[str]
) -> Iterator[Row | RowError]:
    head, wanted = list(itertools.islice(lines, _HEAD)), set(map(fold_header, text_names))
    header = delimited.find_header(head, usual_separator, lambda cell: fold_header(cell) in wanted)
    if header is None:
        return
    if _UNDECODED.search("".join(header.cells)):
        raise RowError(header.line, _BAD_BYTES).refusal(path)
    if len(header.cells) > MAX_COLUMNS:
        raise RowError(header.line, f"over {MAX_COLUMNS:,} columns").refusal(path)
    if any(line.strip() for line in head[: header.first_line - 1]):
        note_title(path, header.first_line)
    columns = distinct([formulas.unescape(name) for name in header.cells])
    width = len(columns)
    for number, cells in delimited.records(itertools.chain(head[header.line :], lines), header):
        if width == 1 and any(cells):
            cells = [header.separator.join(cells)]
        if any(cell.strip() for cell in cells[width:]):
            yield RowError(number, "more cells than the header has (a separator outside quotes?)")
        else:
            typed = map(formulas.unescape, cells + [""] * width)
            yield _decoded(number, dict(zip(columns, typed, strict=False)))


def headless_rows(
    lines: Iterable[str], separator: str, fields: Sequence[str]
) -> Iterator[Row | RowError]:
    header = delimited.Header(0, 0, separator, spaced=False, cells=list(fields))
    for number, cells in delimited.records(lines, header):
        yield _decoded(number, dict(zip(fields, cells + [""] * len(fields), strict=False)))


@functools.cache  # a file is read more than once
def note_title(path: PathLike, header_line: int) -> None:
    log.info(
        "%s: the header is on line %d, and what stands above it is left out", path, header_line
    )


def json_rows(path: PathLike, lines: Iterable[str]) -> Iterator[Row | RowError]:
    for number, line in enumerate(lines, start=1):
        if number == 1 and (line.lstrip().startswith("[") or line.strip() == "{"):
            raise InputError(f"{path} is one JSON document; save it as JSON Lines, a post a line")
        if not line.strip():
            continue
        record = _BAD_BYTES if _UNDECODED.search(line) else _parse(line)
        if isinstance(record, dict):
            yield from (Row(number, *post) for post in tweets.unwrap(record))
        else:
            yield RowError(number, record)


def _parse(line: str) -> dict[str, Any] | str:
    """The object, or what is wrong with it."""
    too_deep = f"JSON nested over {MAX_DEPTH} deep"
    try:
        record = json.loads(line, strict=False)
    except RecursionError:
        return too_deep
    except ValueError:
        record = None
    if not isinstance(record, dict):
        return "not a whole JSON object"
    may_be_deep = line.count("[") + line.count("{") > MAX_DEPTH
    return too_deep if may_be_deep and _depth(record) > MAX_DEPTH else record


def _depth(record: Any) -> int:
    depth, level = 0, [record]
    while level := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = [
            inner
            for child in level
            for inner in (child.values() if isinstance(child, dict) else child)
        ]
    return depth


def _decoded(line: int, cells: dict[str, str]) -> Row | RowError:
    if any(not cell.isascii() and _UNDECODED.search(cell) for cell in cells.values()):
        return RowError(line, _BAD_BYTES)
    return Row(line, cells)
