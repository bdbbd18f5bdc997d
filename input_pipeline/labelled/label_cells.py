"""Reads the labels of rows: one in a cell, a list in a cell, or columns of 0 and 1."""

import collections
import itertools
import logging
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ...errors import InputError, as_flag, refuse_unused, unknown_name
from ..tables.label_studio import answer_in
from ..tables.rows import Row, RowError, as_text
from ..tables.table import Table
from .examples import fold_label
from .votes import Votes, as_vote, is_missing, votes_by_coder

log = logging.getLogger(__name__)

_MARKS: dict[str, bool] = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_SEPARATOR, _BRACKETED = re.compile("[,;|]"), re.compile(r"\[.*\]|\(.*\)|\{.*\}")
_BETWEEN_WORDS, _BETWEEN_TAGS = re.compile(r"(?<=\S)#(?=[^\s#])"), re.compile(r"(?<=[^\s#])#(?=\S)")
_SHARE_OF_LISTS = 0.05

NONE_APPLIES = "(none)"
BLANKS = UNLABELLED, _NONE = "unlabelled", "none"

_Labels = tuple[str, ...] | None  # None where the label cells are blank


class _LabelCells(NamedTuple):
    labels: Sequence[_Labels]
    multi_label: bool = True
    says_no: bool = False  # with a 0 or a `[]`, so that a blank must mean something else


def read_labels(
    table: Table,
    rows: Sequence[Row],
    columns: Sequence[str],
    multi_label: bool | None,
    blanks: str | None,
    *,
    expects_gaps: bool = False,
) -> tuple[bool, list[_Labels]]:
    """Whether a post can have several, and each row's. They are None if nobody has labelled it."""
    cells = [row.cells[columns[0]] for row in rows]
    only_marks = {fold_label(as_text(cell).strip()) for cell in cells} <= {"", *_MARKS}
    if len(columns) > 1 or (multi_label and only_marks):
        found = _marked(table, rows, columns)
    else:
        found = _listed(table, cells, multi_label)
    blank = _meaning_of_blanks(table, rows, found, blanks, expects_gaps)
    return found.multi_label, [blank if names is None else names for names in found.labels]


def holds_lists(
    table: Table, rows: Sequence[Row], columns: Sequence[str], classes: Collection[str] = ()
) -> bool:
    filled = [
        row.cells[name] for row in rows for name in columns if votes_by_coder(row, [name], classes)
    ]
    return _listed(table, filled, None).multi_label


def read_coders_lists(
    table: Table,
    rows: Sequence[Row],
    coders: Sequence[str],
    classes: Collection[str],
    blanks: str | None,
    *,
    expects_gaps: bool,
) -> list[Votes]:
    """Each row's votes. A blank may mean that no label applies, but `NA` never does."""
    places = [
        (place, coder)
        for place, row in enumerate(rows)
        for coder in coders
        if not (cell := row.text(coder).strip()) or not is_missing(cell, classes)
    ]
    found = _listed(table, [rows[place].cells[coder] for place, coder in places], True)
    of_cells = [rows[place] for place, _ in places]
    blank = _meaning_of_blanks(table, of_cells, found, blanks, expects_gaps, "coders' cells")
    votes: list[Votes] = [()] * len(rows)
    for (place, _), labels in zip(places, found.labels, strict=True):
        if (given := blank if labels is None else labels) is not None:
            votes[place] += (as_vote(given),)
    return votes


def _marked(table: Table, rows: Sequence[Row], columns: Sequence[str]) -> _LabelCells:
    """Beside another mark, a blank is a 0."""

    def mark(row: Row, column: str) -> bool | None:
        cell = fold_label(row.text(column).strip())
        if cell and cell not in _MARKS:
            reason = f"{column!r} holds {row.text(column)[:40]!r}, where 0 or 1 belongs"
            raise RowError(row.line, reason).refusal(table.path)
        return _MARKS.get(cell)

    marks = [[mark(row, column) for column in columns] for row in rows]
    for column, cells in zip(columns, zip(*marks, strict=True), strict=False):
        if not any(cells):
            log.warning("%s: no row has %r, so it cannot be learned or scored", table.path, column)
    labels = [
        None if set(row) == {None} else tuple(itertools.compress(columns, row)) for row in marks
    ]
    return _LabelCells(labels, says_no=any(False in row for row in marks))


def _listed(table: Table, cells: list[Any], multi_label: bool | None) -> _LabelCells:
    cells = _as_tools_mean_them(table, cells, multi_label)
    texts = [" ".join(as_text(cell).split()) for cell in cells]
    joined = _without_hash_joins(texts, multi_label)
    nested = any(isinstance(cell, list) for cell in cells) or joined != texts
    texts = joined
    if any(isinstance(cell, dict) for cell in cells) or (nested and multi_label is False):
        raise InputError(f"{table.path} has several labels in a cell; give each row one")
    if multi_label is None:
        multi_label = nested or _are_lists(table, collections.Counter(filter(None, texts)))
        if multi_label:
            log.info("%s: label cells are read as lists (see --no-multi-label)", table.path)
    if not multi_label:
        return _LabelCells([(text,) if text else None for text in texts], multi_label=False)
    lists = [
        tuple(filter(None, map(str.strip, map(as_text, cell))))
        if isinstance(cell, list)
        else items_in(text)
        for cell, text in zip(cells, texts, strict=True)
    ]
    filled = set(lists) - {()}
    marks = {fold_label(item) for items in filled for item in items} <= _MARKS.keys()
    if marks and len(widths := set(map(len, filled))) == 1 and widths != {1}:
        log.info("%s: each list is read as marks, for labels numbered from 0", table.path)
        numbered = [
            tuple(str(n) for n, mark in enumerate(items) if _MARKS[fold_label(mark)])
            if items
            else None
            for items in lists
        ]
        return _LabelCells(numbered, says_no=True)
    labels = [items if text else None for items, text in zip(lists, texts, strict=True)]
    return _LabelCells(labels, says_no=() in labels)


def _as_tools_mean_them(table: Table, cells: list[Any], multi_label: bool | None) -> list[Any]:
    """Annotation tools give even a single label as a list, and an unlabelled row an empty one."""
    choices = list(map(answer_in, cells))
    if any(choice is not None for choice in choices):
        cells = [
            ([cell] if cell and isinstance(cell, str) else cell) if choice is None else choice
            for choice, cell in zip(choices, cells, strict=True)
        ]
    if table.source.bookkeeping:
        cells = [None if cell == [] else cell for cell in cells]
    if not multi_label and all(len(cell) == 1 for cell in cells if isinstance(cell, list)):
        return [cell[0] if isinstance(cell, list) else cell for cell in cells]
    return cells


def _without_hash_joins(texts: list[str], multi_label: bool | None) -> list[str]:
    """doccano's CSV has `joy#anger` for two labels. `C#` and `#metoo` are one each."""
    cells = set(texts)
    if multi_label is False or any(map(_SEPARATOR.search, cells)):
        return texts
    items = {
        cell: (_BETWEEN_TAGS if cell[:1] == "#" else _BETWEEN_WORDS).split(cell) for cell in cells
    }
    joined = {item for each in items.values() if len(each) > 1 for item in each}
    return [";".join(items[text]) for text in texts] if multi_label or joined & cells else texts


def _meaning_of_blanks(
    table: Table,
    rows: Sequence[Row],
    cells: _LabelCells,
    told: str | None,
    expects_gaps: bool,
    what: str = "rows",
) -> _Labels:
    """None if nobody has labelled such a row yet, and no labels if none applies to it."""
    if told and told not in BLANKS:
        raise unknown_name("meaning of blanks", told, BLANKS)
    if not cells.multi_label:
        refuse_unused(["blanks"] if told else [], {"blanks": "several labels a post"}, as_flag)
        return None
    if told:
        return () if told == _NONE else None
    blank = [
        row.line
        for row, names in zip(rows, cells.labels, strict=True)
        if names is None and row.text(table.text_column).strip()
    ]
    filled = set(cells.labels) - {None}
    if cells.says_no or not (blank and filled):
        return None
    if expects_gaps:
        log.info("%s: a blank is read as unlabelled; write [] where no label applies", table.path)
        return None
    if len(filled) == 1:
        return ()  # there would be nothing else to tell that label from
    raise InputError(
        f"{table.path} has {len(blank):,} {what} without a label, the first on line {blank[0]}; "
        "add --blanks unlabelled to leave them out, or --blanks none if no label applies to them"
    )


def _are_lists(table: Table, cells: collections.Counter[str]) -> bool:
    """`['a', 'b']` is, and so is `a; b` if such cells are common and their items stand alone."""
    if cells and all(map(_BRACKETED.fullmatch, cells)):
        return True
    items = {cell: tuple(map(fold_label, items_in(cell))) for cell in cells}
    uses = collections.Counter(item for each in set(items.values()) for item in set(each))
    several = [cell for cell in cells if len(items[cell]) > 1]
    if not any(min(uses[item] for item in items[cell]) > 1 for cell in several):
        return False
    alone = {each[0] for each in items.values() if len(each) == 1}
    common = sum(cells[cell] for cell in several) >= _SHARE_OF_LISTS * cells.total()
    decimals = all(re.fullmatch(r"\d+,[05]", cell) for cell in several)
    if common and 2 * len(alone) >= len(uses) and not decimals:
        return True
    raise InputError(
        f"in {table.path}, {several[0][:40]!r} may be one label or several; "
        "add --multi-label or --no-multi-label"
    )


def as_cell(labels: Sequence[str]) -> str:
    """Never blank, which would say that the post was not read."""
    return ";".join(labels) or NONE_APPLIES


def items_in(cell: str) -> tuple[str, ...]:
    """Of `joy; anger`, or of a list as Python or JSON writes it."""
    if cell.casefold() == NONE_APPLIES:
        return ()
    if _BRACKETED.fullmatch(cell):
        cell = cell[1:-1]
        if quoted := re.findall(r"""(["'])(.*?)\1""", cell):
            return tuple(item for _, item in quoted if item)
        if re.fullmatch(r"[\d. ]+", cell):  # as NumPy prints numbers
            return tuple(cell.split())
    return tuple(filter(None, map(str.strip, _SEPARATOR.split(cell))))
