"""The posts of a study, each known by its position and by its text."""

import collections
import dataclasses
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from ...errors import InputError
from ...input_pipeline.labelled.sheets import Stream
from ...input_pipeline.tables.grouping import (
    Grouping,
    Groups,
    cell_reader,
    column_names,
    crossed,
    dates_in,
    group_column,
    groups_of,
)
from ...input_pipeline.tables.raw_posts import rows_with_text
from ...input_pipeline.tables.rows import Row
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.near_copies import Hashes

_COMPARED = 2000  # characters, since a sheet may hold only the start of a long post


class Post(NamedTuple):
    table: Table
    row: Row

    @property
    def text(self) -> str:
        return self.row.text(self.table.text_column)

    @property
    def place(self) -> str:
        return f"{self.table.path}, line {self.row.line}"


class Column(NamedTuple):
    name: str
    cells: list[str]  # of each post
    period: str | None  # if it was named by one


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """It keeps a number for each post, and reads the files again for anything more."""

    tables: Sequence[Table]
    keys: Hashes
    dropped: collections.Counter[str]
    _columns: dict[str, Column] = dataclasses.field(default_factory=dict)
    _orders: dict[Stream, np.ndarray] = dataclasses.field(default_factory=dict)
    _groups: dict[Grouping, Groups] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, tables: Sequence[Table]) -> Self:
        dropped = collections.Counter[str]()
        texts = (Post(*each).text for each in rows_with_text(tables, dropped))
        if not len(keys := np.fromiter(map(text_key, texts), np.int64)):
            raise InputError("no row of the posts has a text; give a file with posts in it")
        return cls(tables, keys, dropped)

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Post]:
        return map(Post._make, rows_with_text(self.tables, collections.Counter()))

    def at(self, positions: Iterable[int]) -> dict[int, Post]:
        wanted = set(positions)
        numbered = zip(range(max(wanted, default=-1) + 1), self, strict=False)
        return {position: post for position, post in numbered if position in wanted}

    def column(self, name: str, flag: str = "--by") -> Column:
        if name not in self._columns:
            named = [group_column(table, name, flag) for table in self.tables]
            readers = {
                id(table): cell_reader(table, column)
                for table, (column, _) in zip(self.tables, named, strict=True)
            }
            cells = [sys.intern(" ".join(readers[id(table)](row).split())) for table, row in self]
            self._columns[name] = Column(named[0][0], cells, named[0][1])
        return self._columns[name]

    def is_dated(self, name: str, day_first: bool | None, flag: str = "--by") -> bool:
        column = self.column(name, flag)
        return bool(column.period or dates_in(column.cells, column.name, day_first))

    def groups(self, grouping: Grouping) -> Groups:
        """`per` is for the columns of dates. If none looks like one, the last must be."""
        if grouping not in self._groups:
            by, per, day_first = grouping
            by = column_names(self.tables[0], by)
            dated = [name for name in by[:-1] if per and self.is_dated(name, day_first)]
            dated += by[-1:] if not dated or self.is_dated(by[-1], day_first) else ()
            parts = [
                groups_of(it.cells, it.name, (name in dated and per) or it.period, day_first)
                for name in by
                for it in [self.column(name)]
            ]
            self._groups[grouping] = crossed(parts, ",".join(by))
        return self._groups[grouping]

    def group_numbers(self, grouping: Grouping | None) -> Int[np.ndarray, "posts"]:
        """Places in the order of the groups. Without a grouping, all are 0."""
        if not grouping:
            return np.zeros(len(self), int)
        names, order, _ = self.groups(grouping)
        numbers = {name: number for number, name in enumerate(order)}
        return np.array([numbers[name] for name in names])

    def drawn(self, stream: Stream, size: int) -> list[int]:
        """The positions of its first posts."""
        if not stream.grouping:
            return stream.positions(len(self), size)
        if stream not in self._orders:  # every post is shuffled, and each sheet asks
            order = np.array(stream.positions(len(self), len(self)))
            turns = ranks_within(self.group_numbers(stream.grouping)[order])
            self._orders[stream] = order[np.argsort(turns, kind="stable")]
        return self._orders[stream][:size].tolist()


def ranks_within(groups: Int[np.ndarray, "posts"]) -> Int[np.ndarray, "posts"]:
    """For each post, how many of its group come before it."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    return np.argsort(order) - (sizes.cumsum() - sizes)[groups]


def text_key(text: str) -> int:
    """The same for texts that differ only in case, in spacing, or in a guarding apostrophe."""
    return hash(plain_text(text))


def plain_text(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).lstrip("' ")[:_COMPARED]
