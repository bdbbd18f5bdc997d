"""Finds several coders' labels in one table, where no flag says that they are there."""

import collections
import dataclasses
import itertools
import logging
import re

from ...errors import InputError
from ..tables.rows import LABEL_COLUMNS, fold_header
from ..tables.table import Table
from .columns import Columns
from .examples import fold_label
from .sheets import DRAW_COLUMNS, LABEL
from .votes import is_missing

log = logging.getLogger(__name__)

_PERSON = "coder|rater|annotator|judge|worker"
_OF_A_CODER = re.compile(rf"(.+[_.-])?({_PERSON})([_.-]\w.*|\d.*|[a-c])")
_NAMES_CODERS = re.compile(rf"_?({_PERSON})_?(id|name)?")
_NO_CODER = re.compile(r"machine|model|llm|gpt|predict|probab|earlier|sample_coder|_(id|name)$")
_SURVEYED, _MOST_COLUMNS, _MOST_CLASSES = 20_000, 60, 30
_COMPARED, _LEAST_CORRECTIONS = 300, 3  # rows
_LEAST_AGREED, _LEAST_REPEATED = 0.2, 0.1  # of the posts


def with_coders_found(table: Table, columns: Columns) -> Columns:
    """Columns that are only alike might be anything, so they get a refusal that names the flag."""
    if (
        columns.coders
        or columns.votes
        or columns.coder_id
        or (columns.multi_label and columns.labels)
    ):
        return columns
    if coder_id := _coder_id(table):
        log.info("%s: each row is read as a judgement by its %r", table.path, coder_id)
        return dataclasses.replace(columns, coder_id=coder_id)
    if columns.labels:
        return columns
    usual, rows = table.find(LABEL_COLUMNS), list(itertools.islice(table.rows(), _SURVEYED))
    if usual and all(row.text(usual).strip() for row in rows):
        return columns
    used = table.text_column, usual, columns.weak, columns.pair, columns.group, columns.split
    taken = {table.find((name,)) for name in (*used, *DRAW_COLUMNS) if name}
    cells = {
        name: ["" if is_missing(it := row.text(name)) else fold_label(it.strip()) for row in rows]
        for name in table.own_columns[:_MOST_COLUMNS]
        if name not in taken and not _NO_CODER.search(fold_header(name))
    }
    named = {name: cells[name] for name in cells if _OF_A_CODER.fullmatch(fold_header(name))}
    settled = [bool(row.text(usual).strip()) for row in rows]
    if any(settled) and fold_header(usual or "") != LABEL:
        return columns
    if coders := _alike(named, columns.rating):
        if sum(settled) < sum(map(any, zip(*map(cells.get, coders), strict=True))):
            return dataclasses.replace(columns, coders=coders)
    elif coders := _alike(cells, columns.rating):
        units = zip(*map(cells.get, coders), strict=True)
        disputed = [len({*unit} - {""}) > 1 for unit in units]
        if sum(settled) >= _LEAST_CORRECTIONS and disputed == settled:
            return dataclasses.replace(columns, coders=coders)
        if not (any(settled) or columns.weak):
            raise InputError(
                f"{table.path} has no filled column 'label'; if {' and '.join(map(repr, coders))} "
                f"are coders, add --coder-columns {','.join(coders)!r}, or else name the labels "
                "with --label-column"
            )
    return columns


def _alike(cells: dict[str, list[str]], rating: bool) -> list[str]:
    """The most columns that share a few values, and agree on some posts as coders would."""

    values = {name: {*column} - {""} for name, column in cells.items()}
    few = [
        name for name, it in values.items() if len(it) > 1 and (rating or len(it) <= _MOST_CLASSES)
    ]

    def are_alike(first: str, second: str) -> bool:
        if 2 * len(values[first] & values[second]) < len(values[first] | values[second]):
            return False
        both = filter(all, zip(cells[first], cells[second], strict=True))
        agreed = [one == other for one, other in itertools.islice(both, _COMPARED)]
        return rating or sum(agreed) >= _LEAST_AGREED * len(agreed)

    kinds = [[other for other in few if are_alike(name, other)] for name in few]
    return max((names for names in kinds if len(names) > 1), key=len, default=[])


def _coder_id(table: Table) -> str | None:
    """A column of coders, several of whom have judged many of the same texts."""
    column = next((it for it in table.columns if _NAMES_CODERS.fullmatch(fold_header(it))), None)
    if not column or table.find(DRAW_COLUMNS[:1]):  # there, copies of a text are different posts
        return None
    judges = collections.defaultdict[str, set[str]](set)
    for row in itertools.islice(table.rows(), _SURVEYED):
        judges[row.text(table.text_column)].add(fold_label(row.text(column).strip()))
    repeated = sum(len(names - {""}) > 1 for names in judges.values())
    return column if repeated >= _LEAST_REPEATED * len(judges) else None
