"""Finds the rows of filled sheets among the posts, whatever a spreadsheet has done to them."""

import collections
import random
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
import scipy.stats

from ...errors import InputError
from ...input_pipeline.labelled.ratings import as_number
from ...input_pipeline.labelled.sheets import Draw, Stream
from ...input_pipeline.tables.rows import as_text, lookup
from .population import Population, Post, plain_text, text_key

_IN_ORDER = 0.9  # of a sheet's rows, from which the posts must be in the order of the draw
_BY_CHANCE = 1e-6
_FORMULA_ERROR = re.compile(r"(?i)#[^\W\d][\w/]*[!?]|#n/a|err:\d+")  # in any of Excel's languages
_PUNCTUATION = regex.compile(r"[\p{P}\p{Z}\p{C}\p{M}\ufffd`]+")
_FORMULA, _NUMBER = "a formula", "a number"  # no text is folded to these, as they have a space


class SampledRow(NamedTuple):
    post: Post  # as the sheet has it
    draw: Draw | None


def find_posts(rows: Sequence[SampledRow], population: Population) -> list[int]:
    """Each row's position among the posts.

    A draw is repeated from its seed, which tells the very copy of a post that was drawn. If the
    posts have been sorted since, or the sample was drawn elsewhere, its texts are searched for.
    """
    sheets = collections.defaultdict[tuple[int, Stream | None], list[int]](list)
    for number, (post, draw) in enumerate(rows):
        sheets[id(post.table), draw and draw.stream].append(number)
    copies, positions = _Copies(population), [0] * len(rows)
    for (_, stream), numbers in sheets.items():
        sheet = [rows[number] for number in numbers]
        if not (candidates := stream and _as_drawn(sheet, stream, population)):
            candidates = _by_other_cells(sheet, _by_text(sheet, population), population)
        for number, position in zip(numbers, copies.choose(sheet, candidates), strict=True):
            positions[number] = position
    return positions


def _as_drawn(
    rows: Sequence[SampledRow], stream: Stream, population: Population
) -> list[list[int]] | None:
    """None if the posts are no longer in the order from which the rows were drawn."""
    numbers = [row.draw.number for row in rows if row.draw]
    order = population.drawn(stream, max(numbers))
    drawn = [order[number - 1] for number in numbers]
    changed = [
        (row, position)
        for row, position in zip(rows, drawn, strict=True)
        if text_key(row.post.text) != population.keys[position]
    ]
    posts = population.at(position for _, position in changed)
    strays = [row for row, at in changed if _loose(row.post.text) not in _spellings(posts[at])]
    if not strays:
        return [[position] for position in drawn]

    found = _by_text(strays, population)  # a row that is no post at all is the plainer fault
    ranks = np.argsort(population.drawn(stream, len(population))) + 1
    pairs = zip(strays, found, strict=True)
    single = {
        row.draw.number: ranks[copies[0]] for row, copies in pairs if row.draw and len(copies) == 1
    }
    is_few = len(strays) <= (1 - _IN_ORDER) * len(rows)
    if is_few or _follow_the_draw(single, len(population)):
        raise InputError(
            f"{strays[0].post.place}: this is not the post that was drawn under its sample_number, "
            "as happens if a row is replaced, the rows are numbered anew, or only some columns "
            "are sorted; restore the sheet, and give the posts as they were"
        )
    return None


def _follow_the_draw(true_numbers: dict[int, int], posts: int) -> bool:
    """By the numbers in a sheet. Had the posts been sorted, these would be any numbers at all."""
    typed, true = list(true_numbers), list(true_numbers.values())
    if len(set(true)) < 3:
        return False
    early = sum(number <= max(typed) for number in true)
    in_turn: Any = scipy.stats.kendalltau(typed, true, alternative="greater")
    as_early = scipy.stats.binom.sf(early - 1, len(true), max(typed) / posts)
    return bool(min(as_early, in_turn.pvalue) < _BY_CHANCE)


def _by_text(rows: Sequence[SampledRow], population: Population) -> list[list[int]]:
    """For each row, the posts that it may be."""
    keys = [text_key(row.post.text) for row in rows]
    exact = collections.defaultdict[int, list[int]](list)
    for position in np.flatnonzero(np.isin(population.keys, keys)).tolist():
        exact[int(population.keys[position])].append(position)
    loose: dict[str, list[int]] = {
        _loose(row.post.text): [] for row, key in zip(rows, keys, strict=True) if key not in exact
    }
    for position, post in enumerate(population) if loose else ():
        for spelling in _spellings(post) & loose.keys():
            loose[spelling].append(position)
    found = [
        exact.get(key) or loose[_loose(row.post.text)] for row, key in zip(rows, keys, strict=True)
    ]
    if missing := [row.post for row, copies in zip(rows, found, strict=True) if not copies]:
        others = f", nor are {len(missing) - 1:,} more of its rows" if missing[1:] else ""
        raise InputError(
            f"{missing[0].place}: {missing[0].text[:40]!r} is not among the posts{others}; "
            "give the posts that the sample was drawn from, or restore its texts"
        )
    return found


def _by_other_cells(
    rows: Sequence[SampledRow], found: list[list[int]], population: Population
) -> list[list[int]]:
    """Tells copies apart, by the columns in which no row of the sheet is retyped or stale."""
    if all(len(copies) == 1 for copies in found):
        return found
    posts = population.at(set().union(*{id(copies): copies for copies in found}.values()))
    for column in rows[0].post.table.columns:
        if not (theirs := population.tables[0].find((column,))):
            continue
        cells = {position: plain_text(post.row.text(theirs)) for position, post in posts.items()}
        typed = (plain_text(row.post.row.text(column)) for row in rows)
        fitting = [
            [position for position in copies if cells[position] == cell]
            for copies, cell in zip(found, typed, strict=True)
        ]
        found = fitting if all(fitting) else found
    for row, copies in zip(rows, found, strict=True):
        if len(set(population.keys[copies].tolist())) > 1:
            raise InputError(
                f"{row.post.place}: {row.post.text[:40]!r} could be any of several posts, as a "
                "spreadsheet has retyped it; restore its text, or the order of the posts"
            )
    return found


class _Copies:
    """Chooses among copies by lot, which is how a random draw would have met them."""

    def __init__(self, population: Population) -> None:
        self._keys, self._lot = population.keys, random.Random("copies")
        self._chosen: dict[Hashable, int] = {}
        self._taken = collections.defaultdict[Stream | None, set[int]](set)

    def choose(self, rows: Sequence[SampledRow], candidates: Sequence[list[int]]) -> list[int]:
        """Two sheets of one draw get the same copies, however their rows are sorted."""
        met, positions = collections.Counter[int](), [0] * len(rows)
        numbers = [row.draw.number if row.draw else 0 for row in rows]
        for n in sorted(range(len(rows)), key=lambda n: (numbers[n], candidates[n][0])):
            draw, copies = rows[n].draw, candidates[n]
            met[copies[0]] += 1
            name = (draw, int(self._keys[copies[0]])) if draw else (copies[0], met[copies[0]])
            if name not in self._chosen:
                taken = self._taken[draw and draw.stream]
                self._chosen[name] = self._lot.choice(
                    [at for at in copies if at not in taken] or copies
                )
                taken.add(self._chosen[name])
            positions[n] = self._chosen[name]
        return positions


def _spellings(post: Post) -> set[str]:
    """With its network's markup too, which a sheet may no longer be recognised to have."""
    stored = as_text(lookup(post.row.cells, post.table.text_column)) or post.text
    return set().union(*map(_retyped, {post.text, stored}))


def _retyped(text: str) -> set[str]:
    """What spreadsheet programs make of a text, each as `_loose` folds it."""
    stored = text.encode(errors="backslashreplace")
    spellings: Iterable[str] = (
        stored.decode(),
        stored.decode("cp1252", "replace"),  # opened in the wrong encoding
        stored.decode("mac_roman"),
        text.encode("cp1252", "replace").decode("cp1252"),  # saved in one without emoji
        text.encode("ascii", "replace").decode(),
    )
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return {*map(_loose, spellings), *([_FORMULA] if is_formula else [])}


def _loose(cell: str) -> str:
    if _FORMULA_ERROR.fullmatch(cell.strip()):
        return _FORMULA
    if as_number(cell) is not None or re.fullmatch(r"[\d\s:/.,%+-]*\d[\s.%]*", cell):
        return _NUMBER  # or a date
    return _PUNCTUATION.sub("", plain_text(cell))
