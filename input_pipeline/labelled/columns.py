"""Finds the columns of a labelled table, by the user's names for them or by the usual ones."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from ...errors import InputError, unknown_name
from ..storage.manifests import read_json
from ..storage.model_files import RUN_MODEL
from ..storage.paths import parse_path
from ..tables.rows import LABEL_COLUMNS, Row
from ..tables.table import Table
from .classes import read_classes
from .examples import (
    MADE_FROM,
    SPLIT_NAMES,
    fold_label,
)
from .machine_labels import is_of_a_machine
from .votes import is_missing

_ONE_RATING = (
    "a rating is one number for a post, so it cannot be several labels; train a model for each "
    "scale or, if the columns are coders' ratings on one scale, name them with --coder-columns"
)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The user's names for the columns. Where there is none, the usual ones are looked for."""

    labels: Sequence[str] = ()
    pair: str | None = None
    split: str | None = None
    multi_label: bool | None = None
    blanks: str | None = None  # among several labels, what a row without any means
    group: str | None = None
    weight: str | None = None
    coders: Sequence[str] = ()  # in place of `labels`, a column for each coder
    votes: Sequence[str] = ()  # or one for each class
    coder_id: str | None = None
    weak: str | None = None
    rating: bool = False
    known: Sequence[str] = ()  # labels that the user or a model names: no slips, and no gaps
    may_lack_labels: bool = False  # with a question and a class file, posts alone will do
    finds_coders: bool = False  # if nothing above says where the labels are

    def __post_init__(self) -> None:
        layouts = {"--coder-columns": self.coders, "--vote-columns": self.votes}
        layouts["--coder-id-column" if self.coder_id else "--label-column"] = (
            self.coder_id or self.labels
        )
        if len(given := [flag for flag, value in layouts.items() if value]) > 1:
            raise InputError(f"{given[0]} and {given[1]} both say where the labels are; give one")
        if self.multi_label and self.rating:
            raise InputError(_ONE_RATING)
        if self.multi_label and self.votes:
            raise InputError(
                "counts of votes for several labels do not tell how many coders saw a post; give "
                "each coder's labels with --coder-columns or --coder-id-column"
            )

    @classmethod
    def named_in(cls, options: Mapping[str, Any], *, finds_coders: bool = True) -> Self:
        """By the names of `finetune`'s options."""
        labels = options["label_column"] or ()
        return cls(
            labels=[labels] if isinstance(labels, str) else labels,
            multi_label=options.get("multi_label"),
            blanks=options["blanks"],
            **{role: options[f"{role}_column"] for role in ("pair", "split", "group", "weight")},
            coders=[*filter(None, [options.get("coder_columns")])],
            votes=[*filter(None, [options.get("vote_columns")])],
            coder_id=options.get("coder_id_column"),
            weak=options.get("weak_column"),
            rating=options.get("rating", False),
            known=_labels_named_in(options),
            may_lack_labels=bool(options.get("question") and options.get("classes")),
            finds_coders=finds_coders,
        )


def _labels_named_in(options: Mapping[str, Any]) -> list[str]:
    """By the class file, by `--label-order`, or by a classifier to start from."""
    names = [name.strip() for name in (options.get("label_order") or "").split(",")]
    if classes := options.get("classes"):
        names += [described.name for described in read_classes(parse_path(str(classes)), least=1)]
    if init := options.get("init"):
        folder = parse_path(str(init))
        for path in (folder / "config.json", folder / RUN_MODEL / "config.json"):
            names += read_json(path).get("id2label", {}).values() if path.is_file() else []
    return [name for name in map(str, names) if name]


class FoundColumns(NamedTuple):
    """The table's own name for each column that is read."""

    text: str
    labels: list[str]
    pair: str | None
    split: str | None
    group: str | None
    weight: str | None
    made_from: str | None
    coder_id: str | None
    weak: str | None
    correction: str | None

    @classmethod
    def of(cls, table: Table, columns: Columns, *, needs_labels: bool = True) -> Self:
        pair, split, group, weight, coder_id, weak = (
            table.require((name,), role.replace("_", "-"))
            if (name := getattr(columns, role))
            else None
            for role in ("pair", "split", "group", "weight", "coder_id", "weak")
        )
        made_from = table.find((MADE_FROM,))
        taken = [table.text_column, pair, split, group, weight, made_from, coder_id, weak]
        taken += filter(is_of_a_machine, table.columns) if weak else ()
        others = set(table.own_columns) - {*taken}
        given = columns.coders or columns.votes or columns.labels
        named = {table.find((name,)) for name in given}
        usual = {table.find(("split",))} & others - named
        if not split and usual:
            (column,) = usual
            # The only column that is left holds the labels, unless it begins with splits.
            if others != usual or names_splits(list(itertools.islice(table.rows(), 200)), column):
                taken.append(split := column)
        role = "coder" if columns.coders else "vote" if columns.votes else "label"
        has_labels = needs_labels or given or not weak or _has_labels_beside(weak, table, taken)
        labels = _label_columns(table, given, taken, role) if has_labels else []
        if role != "label" and len(set(labels)) < 2:
            raise InputError(f"--{role}-columns names one column; give two or more, with commas")
        if role == "label" and columns.rating and len(labels) > 1:
            raise InputError(_ONE_RATING)
        correction = table.find(("label",)) if role != "label" or coder_id else None
        return cls(
            *(table.text_column, labels, pair, split, group, weight, made_from, coder_id, weak),
            correction=None if correction in (*labels, *taken) else correction,
        )

    @property
    def all(self) -> list[str]:
        return [self.text, *self.labels, *filter(None, self[2:])]

    def roles(self, columns: Columns) -> dict[str, list[str]]:
        singles = "group", "weight", "coder_id", "weak"
        rare = {role: [name] for role in singles if (name := getattr(self, role))}
        return {
            "text": [self.text],
            "coders" if columns.coders else "votes" if columns.votes else "labels": self.labels,
            "pair": [self.pair] if self.pair else [],
            **rare,
        }


def has_only_posts(table: Table, columns: Columns) -> bool:
    """Whether no column is named for labels, has a usual name and a cell, or holds a class."""
    is_named = columns.labels or columns.coders or columns.votes or columns.coder_id or columns.weak
    if is_named or not columns.may_lack_labels:
        return False
    known, usual = set(map(fold_label, columns.known)), table.find(LABEL_COLUMNS)
    others = [column for column in table.own_columns if column != table.text_column]
    return not known.intersection(map(fold_label, others)) and not any(
        row.text(usual).strip() or any(fold_label(row.text(it).strip()) in known for it in others)
        for row in table.rows()
    )


def as_far_as_in(table: Table, columns: Columns) -> Columns:
    """A table that is only scored may have plain labels, where the training table had more."""

    def has(names: Sequence[str | None]) -> bool:
        found = (table.find((name, name.split(",")[0])) for name in names if name)
        return all(found)

    absent = {"coders": (), "votes": ()} if not has([*columns.coders, *columns.votes]) else {}
    singles = {role: None for role in ("coder_id", "weak") if not has([getattr(columns, role)])}
    return dataclasses.replace(columns, **absent, **singles)


def _has_labels_beside(weak: str, table: Table, taken: Sequence[str | None]) -> bool:
    """A lone column may as well hold dates or authors. Labels have gaps, or match weak ones."""
    others = tuple(column for column in table.own_columns if column not in taken)
    if dataclasses.replace(table, columns=others).find(LABEL_COLUMNS):
        return True
    if len(others) != 1:
        return False
    fits = [
        is_missing(cell := row.text(others[0])) or fold_label(cell) in fold_label(row.text(weak))
        for row in itertools.islice(table.rows(), 1000)
        if row.text(weak).strip() and row.text(table.text_column).strip()
    ]
    return sum(fits) >= len(fits) / 10


def _label_columns(
    table: Table, given: Sequence[str], taken: Sequence[str | None], role: str
) -> list[str]:
    names = [
        part for name in given for part in ([name] if table.find((name,)) else name.split(","))
    ]
    for name in names if role != "label" else ():
        if not (table.find((name,)) or name.isdecimal()):
            raise unknown_name(f"{role} column of {table.path}", name, table.columns)
    if found := [table.require((name,), "label") for name in names]:
        if clash := set(found) & set(taken):
            raise InputError(f"{clash.pop()!r} has another use; name another --label-column")
        return found
    others = tuple(column for column in table.own_columns if column not in taken)
    if len(others) == 1:
        return [*others]
    if (usual := table.find(LABEL_COLUMNS)) in {*taken} - {None}:
        table = dataclasses.replace(table, columns=others)
        if not table.find(LABEL_COLUMNS):
            raise InputError(f"{usual!r} has another use; name another --label-column")
    column = table.require(LABEL_COLUMNS, "label")
    twins = [
        other for other in others if other.casefold().removesuffix(" (2)") == column.casefold()
    ]
    if len(twins) > 1:
        raise InputError(
            f"{table.path} has both {twins[0]!r} and {twins[1]!r}; choose with --label-column"
        )
    return [column]


def split_column(table: Table, rows: Sequence[Row], given: str | None) -> str | None:
    """Unless given, a column that is called `split`, and is one."""
    if given:
        return table.require((given,), "split")
    column = table.find(("split",))
    return column if names_splits(rows, column) else None


def names_splits(rows: Sequence[Row], column: str | None) -> bool:
    return bool(column) and any(fold_label(row.text(column).strip()) in SPLIT_NAMES for row in rows)
