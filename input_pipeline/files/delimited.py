"""Parses CSV and TSV as people save them, without letting a stray quote swallow rows."""

import collections
import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # lines


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


def find_header(
    lines: list[str], usual_separator: str, names_text: Callable[[str], bool]
) -> Header | None:
    """The line that names the text column; failing that, the widest of the first lines."""
    candidates = [
        Header(number, separator, cells)
        for number, line in enumerate(lines[:_HEADER_WITHIN], start=1)
        for separator in dict.fromkeys(usual_separator + _SEPARATORS)
        if any(cells := [cell.strip() for cell in _split_line(line, separator)])
    ]

    def filled(header: Header) -> int:
        return sum(map(bool, header.cells))

    def fits_its_rows(header: Header) -> bool:
        rows = itertools.islice(records(lines[header.line :], header), _HEADER_WITHIN)
        fits = [len(cells) == len(header.cells) for _, cells in rows]
        return 2 * sum(fits) >= len(fits)

    def below_a_fuller_line(header: Header) -> bool:
        """Then it is a row that happens to hold a word such as `post`."""
        above = (h for h in candidates if h.line < header.line and h.separator == header.separator)
        return len(header.cells) > 1 and any(
            len(other.cells) == len(header.cells) and filled(other) >= filled(header)
            for other in above
        )

    named = [header for header in candidates if any(map(names_text, header.cells))]
    if named := list(itertools.filterfalse(below_a_fuller_line, named)):
        return max(named, key=lambda header: filled(header) > 1 and fits_its_rows(header))
    return max(filter(fits_its_rows, candidates), key=filled, default=None)


def records(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record, from the lines below the header.

    A record whose quoting does not hold is one line long, and its quotes are ordinary text.
    """
    source = iter(lines)
    taken: list[str] = []
    returned: collections.deque[str] = collections.deque()

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(source, ""):
            taken.append(line)
            yield line

    number = header.line + 1
    reader = csv.reader(feed(), delimiter=header.separator, strict=True)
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
            reader = csv.reader(feed(), delimiter=header.separator, strict=True)
        if cells:
            yield number, cells
        number += len(taken)
        taken.clear()


def _swallows_rows(cells: list[str], lines: list[str], header: Header) -> bool:
    """Whether a record of several lines is really one stray quote that met another."""
    width = len(header.cells)
    if len(cells) != width:
        return True
    # Posts are full of commas, but a line with a tab for every column is a row.
    whole_rows = (line.count("\t") >= width - 1 for line in lines if line.strip())
    return header.separator == "\t" and width > 1 and all(whole_rows)


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
