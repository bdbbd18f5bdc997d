"""Parses CSV and TSV as people save them, without letting a stray quote swallow rows."""

import collections
import contextlib
import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .rows import names_labels

_SEPARATORS = ",;\t|"
_HEADER_WITHIN, _HEADER_LINES = 30, 10  # lines
_LARGEST_CELL = 32_000_000  # characters


class Header(NamedTuple):
    first_line: int
    line: int  # its last, as a name may hold a line break
    separator: str
    spaced: bool  # as in `id, text, label`
    cells: list[str]

    @property
    def filled(self) -> int:
        """Its named columns. A data frame leaves the name of its index empty."""
        return 1 + sum(map(bool, self.cells[1:]))


def find_header(
    lines: list[str], usual_separator: str, names_text: Callable[[str], bool]
) -> Header | None:
    """The line that names the text column; failing that, the widest of the first lines."""
    candidates = [
        Header(number, number + more, separator, f"{separator} " in line, cells)
        for number, line in enumerate(lines[:_HEADER_WITHIN], start=1)
        for separator in dict.fromkeys(usual_separator + _SEPARATORS)
        for cells, more in [_first_record(lines[number - 1 :], separator)]
        if any(cells)
    ]

    def fits_its_rows(header: Header) -> bool:
        rows = list(itertools.islice(records(lines[header.line :], header), _HEADER_WITHIN))
        fitting = sum(len(cells) == len(header.cells) for _, cells in rows)
        return 2 * fitting >= len(rows) > 0 or (header.first_line == 1 and not rows)

    def below_a_fuller_line(header: Header) -> bool:
        """Then it is a row that happens to hold a word such as `post`."""
        return (
            len(header.cells) > 1
            and not names_labels(header.cells)
            and any(
                (other.separator, len(other.cells)) == (header.separator, len(header.cells))
                and other.line < header.line
                and other.filled >= header.filled
                for other in candidates
            )
        )

    named = [header for header in candidates if any(map(names_text, header.cells))]
    if named := list(itertools.filterfalse(below_a_fuller_line, named)):
        return max(named, key=lambda header: header.filled > 1 and fits_its_rows(header))
    return max(filter(fits_its_rows, candidates), key=lambda header: header.filled, default=None)


def records(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record, from the lines below the header.

    A record whose quoting does not hold is one line long, and its quotes are ordinary text.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LARGEST_CELL))
    source = iter(lines)
    taken: list[str] = []
    returned: collections.deque[str] = collections.deque()

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(source, ""):
            taken.append(line)
            yield line

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(
            feed(), delimiter=header.separator, skipinitialspace=header.spaced, strict=True
        )

    number, reader = header.line + 1, new_reader()
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or (len(taken) > 1 and _swallows_rows(cells, taken, header)):
            cells = taken[0].rstrip("\r\n").split(header.separator)
            returned.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = new_reader()
        if cells or len(header.cells) == 1:  # in one column, a blank line is an empty cell
            yield number, cells
        number += len(taken)
        taken.clear()


def _swallows_rows(cells: list[str], lines: list[str], header: Header) -> bool:
    """Whether a record of several lines is really one stray quote that met another."""
    width = len(header.cells)
    if any(cells[width:]):
        return True
    ends_are_rows = all(line.count(header.separator) >= width - 1 for line in (lines[0], lines[-1]))
    # Posts are full of commas, so those prove nothing against a record of the right width.
    return width > 1 and ends_are_rows and (header.separator == "\t" or len(cells) < width)


def _first_record(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Its cells, and how many more lines than one it takes."""
    for taken, strict in ((lines[:_HEADER_LINES], True), (lines[:1], False)):
        reader = csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=strict)
        with contextlib.suppress(csv.Error):
            return [cell.strip() for cell in next(reader, [])], reader.line_num - 1
    return [], 0
