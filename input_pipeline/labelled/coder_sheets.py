"""Joins the sheets on which several coders have labelled the same posts."""

import collections
import dataclasses
import itertools
import logging
import statistics
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ..tables.rows import distinct, fold_header
from .examples import AUGMENTED, Example, LabelledData, fold_label
from .sheets import CODER, FINAL, LABEL, draws_by_row
from .votes import as_vote, with_majority

log = logging.getLogger(__name__)

_LEAST_SHARED, _LEAST_SHARE = 5, 0.1  # of a sheet's posts; fewer may be copies that met by chance


class _Sheet(NamedTuple):
    """Its places in the list of examples, by two kinds of key."""

    coder: str
    by_draw: dict[Hashable, int]
    by_text: dict[Hashable, int]


def with_sheets_merged(labelled: LabelledData) -> LabelledData:
    """One example for each post, with a vote from each sheet. A sheet from `agree` settles it."""
    examples = labelled.examples
    sources = {(it.id.table, it.coder) for it in examples}
    if len(sources) <= 1 and all(coder != FINAL for _, coder in sources):
        return labelled
    sheets, first_of, copies = _sheets_of(labelled), list(range(len(examples))), set[int]()
    for earlier, later in itertools.combinations(sheets, 2):
        pairs = _shared(earlier, later, examples)
        for ours, theirs in pairs:
            if first_of[theirs] == theirs:
                first_of[theirs] = first_of[ours]
        same = (_judged(examples[ours]) == _judged(examples[theirs]) for ours, theirs in pairs)
        if earlier.coder == later.coder and sum(same) == len(later.by_text) == len(earlier.by_text):
            copies.update(later.by_text.values())
    posts = collections.defaultdict[int, list[Example]](list)
    for place, first in enumerate(first_of):
        if examples[first].coder == FINAL:
            raise InputError(
                f"{labelled.file_of(examples[first])}, line {examples[first].line} settles a post "
                "that no other sheet has; give the coders' sheets beside it"
            )
        posts[first] += [] if place in copies else [examples[place]]
    if len(posts) == len(examples):
        return labelled
    merged = [_merged(labelled, rows) if rows[1:] else rows[0] for rows in posts.values()]
    log.info(
        "posts with several coders: %s; settled on a sheet of disagreements: %s",
        f"{sum(len(it.votes) > 1 for it in merged):,}",
        f"{sum(it.coder == FINAL for it in examples):,}",
    )
    dropped = labelled.dropped | ({"a copy on another sheet": len(copies)} if copies else {})
    return dataclasses.replace(labelled, examples=merged, dropped=dropped)


def _sheets_of(labelled: LabelledData) -> list[_Sheet]:
    """One file may hold several coders' rows. Corrections come last."""
    draws = draws_by_row(labelled.tables)
    sheets, met = dict[tuple[int, str], _Sheet](), collections.Counter[Hashable]()
    for place, example in enumerate(labelled.examples):
        if example.split != AUGMENTED:
            key, post = (example.id.table, example.coder), (example.text, example.pair)
            sheet = sheets.setdefault(key, _Sheet(example.coder, {}, {}))
            met[key, post] += 1
            sheet.by_text[example.split, post, met[key, post]] = place
            if draw := draws.get(example.id):
                sheet.by_draw[example.split, draw] = place
    return sorted(sheets.values(), key=lambda sheet: sheet.coder == FINAL)


def _shared(first: _Sheet, second: _Sheet, examples: Sequence[Example]) -> list[tuple[int, int]]:
    """The places of the posts that both have.

    The draw tells copies apart, and survives a spreadsheet that loses emoji. But two rounds of
    `sample` number different posts alike, so some of the texts must bear it out.
    """

    def pairs(ours: dict[Hashable, int], theirs: dict[Hashable, int]) -> list[tuple[int, int]]:
        return [(ours[key], place) for key, place in theirs.items() if key in ours]

    by_draw, by_text = pairs(first.by_draw, second.by_draw), pairs(first.by_text, second.by_text)
    same = sum(examples[ours].text == examples[theirs].text for ours, theirs in by_draw)
    if same and same >= _LEAST_SHARE * len(by_draw):
        return by_draw
    if first.by_draw and second.by_draw:
        return []
    smaller = min(len(first.by_text), len(second.by_text))
    is_meant = len(by_text) >= max(_LEAST_SHARED, _LEAST_SHARE * smaller) or second.coder == FINAL
    return by_text if is_meant else []


def _judged(example: Example) -> Hashable:
    return frozenset(map(fold_label, example.labels)), example.votes, example.is_corrected


def _merged(labelled: LabelledData, rows: Sequence[Example]) -> Example:
    rows = sorted(rows, key=lambda row: row.coder == FINAL)
    named = [judgement for row in rows if row.coder != FINAL for judgement in _votes(labelled, row)]
    coders, votes = zip(*named, strict=True)
    example = rows[0]._replace(votes=votes, coders=tuple(distinct(coders)))
    if corrections := [row for row in rows if row.is_corrected]:
        labels, rating = corrections[-1].labels, corrections[-1].rating
        return example._replace(labels=labels, rating=rating, soft_target=None, is_corrected=True)
    if example.rating is not None:
        return example._replace(rating=statistics.fmean(map(float, votes)))
    return with_majority(example, labelled.multi_label)


def _votes(labelled: LabelledData, row: Example) -> Iterator[tuple[str, str]]:
    coder = row.coder or labelled.file_of(row).partition(".")[0]
    own = as_vote(row.labels) if row.rating is None else str(row.rating)
    return ((coder, vote) for vote in row.votes or [own])


def vote_columns(examples: Sequence[Example]) -> dict[str, set[type]]:
    """For a table of merged examples. It is read back by these names."""
    return {f"coder_{coder}": {str} for example in examples for coder in example.coders}


def cells_with_votes(example: Example, cells: dict[str, Any]) -> dict[str, Any]:
    """The first coder's row, in which `label` now holds only a correction."""
    if not example.coders:
        return cells
    label = as_vote(example.labels) if example.rating is None else example.rating
    cells = {name: cell for name, cell in cells.items() if fold_header(name) != CODER}
    column = next((name for name in cells if fold_header(name) == LABEL), LABEL)
    votes = {
        f"coder_{name}": vote for name, vote in zip(example.coders, example.votes, strict=True)
    }
    return cells | {column: label if example.is_corrected else None} | votes
