"""Splits an article into paragraphs, and those into parts that a model can read whole."""

import itertools
import re
from collections.abc import Callable, Sequence

_CLOSING = r"[.!?…。！？][\"'”’»)\]]*"
_CLOSED = re.compile(rf"{_CLOSING}\Z")
_CUTS = (
    re.compile(rf"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs){_CLOSING}\s+(?![a-z\s])"),  # not `Dr. Li`
    re.compile(r"\s+"),
    re.compile("."),
)
_NARROWEST, _WIDEST = 40, 132  # characters, in text that was wrapped to a page
_FULL_LINE = 0.75  # of the longest


def paragraphs(text: str) -> list[str]:
    """An empty line ends one, and so does any line break unless the lines were wrapped."""
    found = []
    for is_filled, block in itertools.groupby(map(str.strip, text.splitlines()), bool):
        if is_filled:
            found += _unwrapped(lines) if _are_wrapped(lines := list(block)) else lines
    return found


def parts(paragraph: str, fits: Callable[[str], bool]) -> list[str]:
    """Halves it until each part fits: between sentences, or else between words."""
    if len(paragraph) < 2 or fits(paragraph):
        return [paragraph]
    by_rule = ([cut.end() for cut in rule.finditer(paragraph[:-1])] for rule in _CUTS)
    place = min(next(filter(None, by_rule)), key=lambda end: abs(end - len(paragraph) / 2))
    halves = paragraph[:place].strip(), paragraph[place:].strip()
    return [part for half in halves for part in parts(half, fits)]


def _are_wrapped(lines: Sequence[str]) -> bool:
    """Then lines run nearly to one width, and all but the last may stop inside a sentence."""
    width = max(map(len, lines))
    broken = sum(
        len(line) >= _FULL_LINE * width and not _CLOSED.search(line) for line in lines[:-1]
    )
    is_closed = bool(_CLOSED.search(lines[-1]))  # unlike a list of posts without full stops
    return is_closed and _NARROWEST <= width <= _WIDEST and 2 * broken >= len(lines) - 1


def _unwrapped(lines: Sequence[str]) -> list[str]:
    """A paragraph ends at a short line, or at a full stop that has room after it for more."""
    width, found = max(map(len, lines)), [lines[0]]
    for before, line in itertools.pairwise(lines):
        has_room = len(before) + len(line.split()[0]) < width
        if len(before) < _FULL_LINE * width or (has_room and _CLOSED.search(before)):
            found.append(line)
        else:
            found[-1] += f" {line}"
    return found
