"""Reads labelled posts from a table: one label a row, a list in a cell, or columns of 0 and 1."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import InputError, as_flag, refuse_unused, unknown_name
from ..tables.rows import LABEL_COLUMNS, Broken, Row, as_text
from ..tables.table import Table
from ..text.normalize import normalize
from .examples import MADE_FROM, MADE_UP, SPLIT_NAMES, TRAIN, Example, Labelled, folded
from .typos import refuse_misspelt_labels

log = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
_MARKS: dict[str, bool] = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_SEPARATOR, _BRACKETED = re.compile("[,;|]"), re.compile(r"\[.*\]|\(.*\)|\{.*\}")
_SHARE_OF_LISTS = 0.05

BLANKS = _UNLABELLED, _NONE = "unlabelled", "none"

_Labels = tuple[str, ...] | None  # None where the label cells are blank


class _LabelCells(NamedTuple):
    labels: Sequence[_Labels]
    multi_label: bool = True
    says_no: bool = False  # with a 0 or a `[]`, so that a blank must mean something else


@dataclasses.dataclass(frozen=True)
class Columns:
    """The user's names for the columns. Where there is none, the usual ones are looked for."""

    labels: Sequence[str] = ()
    pair: str | None = None
    split: str | None = None
    multi_label: bool | None = None
    blanks: str | None = None  # among several labels, what a row without any means


def read_labelled(table: Table, columns: Columns) -> Labelled:
    """The rows that have a text and a label. The others are counted aloud."""
    pair = table.require((columns.pair,), "pair") if columns.pair else None
    split = split_column(table, columns.split)
    source = table.find((MADE_FROM,))
    taken = [table.text_column, pair, split, source]
    label_columns = _label_columns(table, columns.labels, taken)
    log.info(
        "%s: texts from %r, labels from %r", table.path, table.text_column, ",".join(label_columns)
    )
    used = [table.text_column, *label_columns, *filter(None, (pair, split, source))]
    numbered = {
        number: Row(row.line, {column: row.cell(column) for column in used})
        for number, row in enumerate(itertools.islice(table.rows(), MAX_ROWS + 1))
    }
    if len(numbered) > MAX_ROWS:
        raise InputError(f"{table.path} has over {MAX_ROWS:,} rows; give a sample of them")
    examples, dropped = [], collections.Counter[str]()
    header = {column: column for column in used}
    for number in [number for number, row in numbered.items() if row.cells == header]:
        dropped["the header again"] += 1  # as where files were joined
        del numbered[number]
    rows = list(numbered.values())
    cells = [row.cells[label_columns[0]] for row in rows]
    only_marks = {folded(as_text(cell).strip()) for cell in cells} <= {"", *_MARKS}
    if len(label_columns) > 1 or (columns.multi_label and only_marks):
        found = _marked(table, rows, label_columns)
    else:
        found = _listed(table, cells, columns.multi_label)

    multi_label, blank = found.multi_label, _meaning_of_blanks(table, rows, found, columns.blanks)
    for (number, row), names in zip(numbered.items(), found.labels, strict=True):
        names = blank if names is None else names
        if (text := normalize(row.text(table.text_column))) and names is not None:
            second = normalize(row.text(pair)) if pair else None
            original = normalize(row.text(source))
            place = MADE_UP if original else split_of(table, row, split)
            examples.append(Example(text, names, second, place, row.line, original, row=number))
        else:
            dropped["no label" if text else "no text"] += 1
    for reason, count in dropped.items():
        log.warning("%s: %s in %d rows, which are left out", table.path, reason, count)
    if not examples:
        raise InputError(f"{table.path} has no row with both a text and a label; fill them in")
    roles = {"text": [table.text_column], "labels": label_columns, "pair": [pair] if pair else []}
    return Labelled(table.path.name, examples, multi_label, dict(dropped), [table], roles)


def read_for_model(table: Table, columns: Columns, labels: Sequence[str]) -> Labelled:
    """Real rows, on which to score a model with these labels. They may each have a column."""
    if columns.multi_label and not columns.labels and all(table.find((it,)) for it in labels):
        columns = dataclasses.replace(columns, labels=labels)
    return read_labelled(table, columns).without_made_up()


def read_splits(train: Table, others: dict[str, Table], columns: Columns) -> Labelled:
    """A table to learn from, perhaps with a file of its own for dev or test."""
    whole = read_labelled(train, columns)
    examples, dropped = list(whole.examples), collections.Counter(whole.dropped)
    for number, (split, table) in enumerate(others.items(), start=1):
        alike = dataclasses.replace(columns, split=None, multi_label=whole.multi_label)
        part = read_labelled(table, alike).without_made_up()
        examples += [example._replace(split=split, table=number) for example in part.examples]
        dropped.update(part.dropped)
    tables = [train, *others.values()]
    joined = dataclasses.replace(whole, examples=examples, dropped=dict(dropped), tables=tables)
    if len(whole.columns["labels"]) == 1:
        joined.require_learnable()
        refuse_misspelt_labels(joined)
    return joined


def _label_columns(table: Table, given: Sequence[str], taken: Sequence[str | None]) -> list[str]:
    names = [it for name in given for it in ([name] if table.find((name,)) else name.split(","))]
    if found := [table.require((name,), "label") for name in names]:
        if clash := set(found) & set(taken):
            raise InputError(f"{clash.pop()!r} has another use; name another --label-column")
        return found
    others = tuple(column for column in table.columns if column not in taken)
    if len(others) == 1:
        return [*others]
    if table.find(LABEL_COLUMNS) in {*taken} - {None}:
        table = dataclasses.replace(table, columns=others)
    column = table.require(LABEL_COLUMNS, "label")
    twins = [it for it in others if it.casefold().removesuffix(" (2)") == column.casefold()]
    if len(twins) > 1:
        raise InputError(
            f"{table.path} has both {twins[0]!r} and {twins[1]!r}; choose with --label-column"
        )
    return [column]


def _marked(table: Table, rows: Sequence[Row], columns: Sequence[str]) -> _LabelCells:
    """Beside another mark, a blank is a 0."""

    def mark(row: Row, column: str) -> bool | None:
        cell = folded(row.text(column).strip())
        if cell and cell not in _MARKS:
            reason = f"{column!r} holds {row.text(column)[:40]!r}, where 0 or 1 belongs"
            raise Broken(row.line, reason).refusal(table.path)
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
    texts = [" ".join(as_text(cell).split()) for cell in cells]
    nested = any(isinstance(cell, list) for cell in cells)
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
        else _items(text)
        for cell, text in zip(cells, texts, strict=True)
    ]
    filled = set(lists) - {()}
    marks = {folded(item) for items in filled for item in items} <= _MARKS.keys()
    if marks and len(widths := set(map(len, filled))) == 1 and widths != {1}:
        log.info("%s: each list is read as marks, for labels numbered from 0", table.path)
        numbered = [
            tuple(str(n) for n, mark in enumerate(items) if _MARKS[folded(mark)]) if items else None
            for items in lists
        ]
        return _LabelCells(numbered, says_no=True)
    labels = [items if text else None for items, text in zip(lists, texts, strict=True)]
    return _LabelCells(labels, says_no=() in labels)


def _meaning_of_blanks(
    table: Table, rows: Sequence[Row], cells: _LabelCells, told: str | None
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
    if len(filled) == 1:
        return ()  # there would be nothing else to tell that label from
    raise InputError(
        f"{table.path} has {len(blank):,} rows without a label, the first on line {blank[0]}; add "
        "--blanks unlabelled to leave them out, or --blanks none if no label applies to them"
    )


def _are_lists(table: Table, cells: collections.Counter[str]) -> bool:
    """`['a', 'b']` is, and so is `a; b` if such cells are common and their items stand alone."""
    if cells and all(map(_BRACKETED.fullmatch, cells)):
        return True
    items = {cell: tuple(map(folded, _items(cell))) for cell in cells}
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


def _items(cell: str) -> tuple[str, ...]:
    if _BRACKETED.fullmatch(cell):
        cell = cell[1:-1]
        if quoted := re.findall(r"""(["'])(.*?)\1""", cell):
            return tuple(item for _, item in quoted if item)
        if re.fullmatch(r"[\d. ]+", cell):  # as NumPy prints numbers
            return tuple(cell.split())
    return tuple(filter(None, map(str.strip, _SEPARATOR.split(cell))))


def split_of(table: Table, row: Row, column: str | None) -> str:
    cell = row.text(column).strip().casefold() or TRAIN
    if cell not in SPLIT_NAMES:
        reason = f"{column!r} holds {cell[:40]!r}, where train, dev or test belongs"
        raise Broken(row.line, reason).refusal(table.path)
    return SPLIT_NAMES[cell]


def split_column(table: Table, given: str | None) -> str | None:
    """Unless given, a column that is called `split`, and is one."""
    if given:
        return table.require((given,), "split")
    column = table.find(("split",))
    cells = (row.text(column).strip().casefold() for row in table.rows())
    return column if column and any(cell in SPLIT_NAMES for cell in cells) else None
