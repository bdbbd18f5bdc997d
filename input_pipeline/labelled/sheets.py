"""What a sheet from `sample` records of its draw, in columns that any spreadsheet keeps."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from ...errors import InputError
from ..tables.grouping import PERIODS, Grouping
from ..tables.raw_posts import sample_of
from ..tables.rows import Row
from ..tables.table import Table
from .examples import RowId, fold_label
from .ratings import as_number

FORMAT_VERSION, LABEL = 2, "label"
RANDOM, STRATIFIED, VARIED, UNCERTAIN = "random", "stratified", "varied", "uncertain"
CODER = "sample_coder"
FINAL = "final"  # the coder of a sheet on which disagreements are settled
_DATE_ORDERS = {"day-first": True, "month-first": False}
_THOUSANDS = re.compile(r"[,.'’\s](?=\d{3}(?!\d))")  # these numbers are whole


class Stream(NamedTuple):
    """A random order of the posts. A random sample is its start, and so can be continued.

    With a `grouping`, the groups take turns to give their next post in that order.
    """

    seed: int
    format: int = FORMAT_VERSION
    grouping: Grouping | None = None

    @property
    def is_shared(self) -> bool:
        """Whether the posts to train on were picked from the start of the same order."""
        return self.format == 1

    def positions(self, posts: int, size: int) -> list[int]:
        """Before any groups take turns."""
        return sample_of(range(posts), size, self.seed, None if self.is_shared else RANDOM)


class Draw(NamedTuple):
    """Of one row. Its columns are these names, after `sample_`."""

    method: str
    number: int  # from 1, in the order of drawing
    out_of: int  # the posts that could have been drawn
    seed: int
    format: int = FORMAT_VERSION  # the first had no such column
    group_size: int = 0  # this and the next two are only for a stratified sample
    by: str = ""
    dates: str = ""  # what --per and --day-first said

    @classmethod
    def first_of(cls, stream: Stream, posts: int) -> Self:
        if not stream.grouping:
            return cls(RANDOM, 1, posts, stream.seed, stream.format)
        by, per, day_first = stream.grouping
        order = (word for word, meaning in _DATE_ORDERS.items() if meaning == day_first)
        dates = " ".join(filter(None, (per, *order)))
        return cls(STRATIFIED, 1, posts, stream.seed, stream.format, 0, ",".join(by), dates)

    @property
    def is_random(self) -> bool:
        return self.method in (RANDOM, STRATIFIED)

    @property
    def stream(self) -> Stream:
        if self.method != STRATIFIED:
            return Stream(self.seed, self.format)
        words = self.dates.split()
        per = next((word for word in words if word in PERIODS), None)
        day_first = next((_DATE_ORDERS[word] for word in words if word in _DATE_ORDERS), None)
        return Stream(self.seed, self.format, Grouping((self.by,), per, day_first))

    @property
    def cells(self) -> dict[str, Any]:
        return {
            f"sample_{name}": value
            for name, value in self._asdict().items()
            if value or name not in ("group_size", "by", "dates")
        }

    @classmethod
    def of(cls, row: Row, columns: Sequence[str | None]) -> Self | None:
        method, *cells, version, size, by, dates = (row.text(it).strip() for it in columns)
        typed = (*cells, version or "1", size or "0")
        numbers = [as_number(_THOUSANDS.sub("", cell)) for cell in typed]
        method = fold_label(method).rstrip(".")
        if not method or None in numbers or (method == STRATIFIED and not by):
            return None
        return cls._make([method, *(int(it or 0) for it in numbers), by, fold_label(dates)])


DRAW_COLUMNS = tuple(f"sample_{name}" for name in Draw._fields)


def draws_in(table: Table) -> Iterator[Draw | None]:
    columns = [table.find((name,)) for name in DRAW_COLUMNS]
    for row in table.rows():
        if (draw := Draw.of(row, columns)) and draw.format > FORMAT_VERSION:
            raise InputError(
                f"{table.path}, line {row.line} has the sample_format {draw.format}, and this "
                f"reads {FORMAT_VERSION}; restore that cell, or upgrade pragmax"
            )
        yield draw


def draws_by_row(tables: Sequence[Table]) -> dict[RowId, Draw]:
    return {
        RowId(place, number): draw
        for place, table in enumerate(tables)
        if table.find(DRAW_COLUMNS[:1])
        for number, draw in enumerate(draws_in(table))
        if draw
    }


def coder_of(table: Table) -> Callable[[Row], str]:
    """Whose row each is. It is empty unless the sheet came from `--coders` or `agree`."""
    column = table.find((CODER,))
    return lambda row: fold_label(row.text(column).strip())


def is_final(table: Table) -> bool:
    """Whether it is a sheet of disagreements from `agree`."""
    coder = coder_of(table)
    return bool(table.find((CODER,))) and {*map(coder, table.rows())} - {""} == {FINAL}
