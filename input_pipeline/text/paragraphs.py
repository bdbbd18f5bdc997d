"""Splits an article into paragraphs, and those into parts that a model can read whole."""

import itertools
import re
from collections.abc import Callable, Sequence

_CLOSING = r"[.!?…。！？][\"'”’»)\]]*"
_CLOSED = re.compile(rf"{_CLOSING}\Z")
_CUTS = (
    re.compile(rf"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs){_CLOSING}\s+(?![a-z\s])"),  # not `Dr. Li`
    re.compile(r"(?<=[a-z]{2})[.!?](?=[A-Z][a-z])"),  # as scrapers join paragraphs
    re.compile(r"\s+"),
    re.compile("."),
)
_NARROWEST, _WIDEST = 40, 132  # characters, in text that was wrapped to a page
_FULL_LINE = 0.75  # of the longest


def paragraphs(text: str) -> list[str]:
    """An empty line ends one, and so does any line break unless the lines were wrapped."""
    lines = [line.rstrip() for line in text.splitlines()]
    width, found = _wrapping_width(lines), []
    for before, line in itertools.pairwise(["", *lines]):
        if line and width and _runs_on(before, line, width):
            found[-1] += f" {line.strip()}"
        elif line:
            found.append(line.strip())
    return found


def parts(paragraph: str, fits: Callable[[str], bool]) -> list[str]:
    """Halves it until each part fits: between sentences, or else between words."""
    if len(paragraph) < 2 or fits(paragraph):
        return [paragraph]
    by_rule = ([cut.end() for cut in rule.finditer(paragraph[:-1])] for rule in _CUTS)
    place = min(next(filter(None, by_rule)), key=lambda end: abs(end - len(paragraph) / 2))
    halves = paragraph[:place].strip(), paragraph[place:].strip()
    return [part for half in halves for part in parts(half, fits)]


def _wrapping_width(lines: Sequence[str]) -> int | None:
    """Wrapped lines run nearly to one width, and mostly stop inside a sentence."""
    width = max((len(line) for line in lines if " " in line), default=0)  # a link cannot wrap
    followed = [before for before, line in itertools.pairwise(lines) if before and line]
    broken = sum(len(line) >= _FULL_LINE * width and not _CLOSED.search(line) for line in followed)
    is_prose = any(map(_CLOSED.search, lines))  # unlike a list of posts without full stops
    is_wrapped = is_prose and _NARROWEST <= width <= _WIDEST and 2 * broken >= len(followed)
    return width if is_wrapped else None


def _runs_on(before: str, line: str, width: int) -> bool:
    """Not after a short line, or a full stop with room after it, or where the indent grows."""
    indents = [len(it) - len(it.lstrip()) for it in (before, line)]
    has_room = len(before) + len(line.split()[0]) < width
    is_last = len(before) < _FULL_LINE * width or (has_room and _CLOSED.search(before))
    return not is_last and indents[1] <= indents[0]
