"""Reads labelled posts from a table: finds its columns, and counts the rows that it leaves out."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Sequence

from ...errors import InputError
from ..tables.rows import LABEL_COLUMNS, Row, RowError
from ..tables.table import Table
from ..text.normalize import normalize
from .examples import AUGMENTED, MADE_FROM, SPLIT_NAMES, TRAIN, Example, LabelledData, fold_label
from .label_cells import read_labels
from .typos import refuse_misspelt_labels

log = logging.getLogger(__name__)

MAX_ROWS = 2_000_000


@dataclasses.dataclass(frozen=True)
class Columns:
    """The user's names for the columns. Where there is none, the usual ones are looked for."""

    labels: Sequence[str] = ()
    pair: str | None = None
    split: str | None = None
    multi_label: bool | None = None
    blanks: str | None = None  # among several labels, what a row without any means


def read_labelled(table: Table, columns: Columns) -> LabelledData:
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
    multi_label, labels = read_labels(
        table, rows, label_columns, columns.multi_label, columns.blanks
    )
    for (number, row), names in zip(numbered.items(), labels, strict=True):
        if (text := normalize(row.text(table.text_column))) and names is not None:
            second = normalize(row.text(pair)) if pair else None
            original = normalize(row.text(source))
            place = AUGMENTED if original else split_of(table, row, split)
            examples.append(Example(text, names, second, place, row.line, original, row=number))
        else:
            dropped["no label" if text else "no text"] += 1
    for reason, count in dropped.items():
        log.warning("%s: %s in %d rows, which are left out", table.path, reason, count)
    if not examples:
        raise InputError(f"{table.path} has no row with both a text and a label; fill them in")
    roles = {"text": [table.text_column], "labels": label_columns, "pair": [pair] if pair else []}
    return LabelledData(table.path.name, examples, multi_label, dict(dropped), [table], roles)


def read_for_model(table: Table, columns: Columns, labels: Sequence[str]) -> LabelledData:
    """Real rows, on which to score a model with these labels. They may each have a column."""
    if columns.multi_label and not columns.labels and all(table.find((label,)) for label in labels):
        columns = dataclasses.replace(columns, labels=labels)
    return read_labelled(table, columns).without_augmented()


def read_splits(train: Table, others: dict[str, Table], columns: Columns) -> LabelledData:
    """A table to learn from, perhaps with a file of its own for dev or test."""
    whole = read_labelled(train, columns)
    examples, dropped = list(whole.examples), collections.Counter(whole.dropped)
    for number, (split, table) in enumerate(others.items(), start=1):
        alike = dataclasses.replace(columns, split=None, multi_label=whole.multi_label)
        part = read_labelled(table, alike).without_augmented()
        examples += [example._replace(split=split, table=number) for example in part.examples]
        dropped.update(part.dropped)
    tables = [train, *others.values()]
    joined = dataclasses.replace(whole, examples=examples, dropped=dict(dropped), tables=tables)
    if len(whole.columns["labels"]) == 1:
        joined.require_learnable()
        refuse_misspelt_labels(joined)
    return joined


def _label_columns(table: Table, given: Sequence[str], taken: Sequence[str | None]) -> list[str]:
    names = [
        part for name in given for part in ([name] if table.find((name,)) else name.split(","))
    ]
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
    twins = [
        other for other in others if other.casefold().removesuffix(" (2)") == column.casefold()
    ]
    if len(twins) > 1:
        raise InputError(
            f"{table.path} has both {twins[0]!r} and {twins[1]!r}; choose with --label-column"
        )
    return [column]


def split_of(table: Table, row: Row, column: str | None) -> str:
    cell = fold_label(row.text(column).strip()) or TRAIN
    if cell not in SPLIT_NAMES:
        reason = f"{column!r} holds {cell[:40]!r}, where train, dev or test belongs"
        raise RowError(row.line, reason).refusal(table.path)
    return SPLIT_NAMES[cell]


def split_column(table: Table, given: str | None) -> str | None:
    """Unless given, a column that is called `split`, and is one."""
    if given:
        return table.require((given,), "split")
    column = table.find(("split",))
    cells = (fold_label(row.text(column).strip()) for row in table.rows())
    return column if column and any(cell in SPLIT_NAMES for cell in cells) else None
