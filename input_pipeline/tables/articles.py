"""Reads a table of articles as a table of their paragraphs."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from ..text.paragraphs import paragraphs, parts
from .markup import from_html
from .rows import Row, distinct
from .streams import suffix_of
from .table import Table

_NUMBERS = ("article_number", "paragraph_number")
_BLOCK_TAG, _LINE_BREAK_TAG = re.compile(r"(?i)</(p|div|li|h\d)>"), re.compile(r"(?i)<br ?/?>")
_FEW_TOO_LONG = 0.1  # of the rows. Any table of paragraphs has some, and should keep its rows.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paragraphs(Table):
    """Each row has its article's cells, with one paragraph in place of the text."""

    articles: Table
    first_number: int
    fits: Callable[[str], bool]  # whether the model reads all of a text

    @classmethod
    def of_each(cls, tables: Sequence[Table], fits: Callable[[str], bool]) -> list[Self]:
        """The articles are numbered through all the tables."""
        counts = (sum(not row.is_blank for row in _articles(table)) for table in tables[:-1])
        return [
            cls(**vars(table), articles=table, first_number=first, fits=fits)
            for table, first in zip(tables, itertools.accumulate(counts, initial=1), strict=True)
        ]

    def rows(self) -> Iterator[Row]:
        """An article without a text keeps its row."""
        column, names = self.text_column, distinct([*self.columns, *_NUMBERS])[-len(_NUMBERS) :]
        article_numbers = itertools.count(self.first_number)
        for row in _articles(self.articles):
            article = None if row.is_blank else next(article_numbers)
            whole = _paragraphs_in(row, column)
            texts = [part for paragraph in whole for part in parts(paragraph, self.fits)]
            for number, text in list(enumerate(texts, start=1)) or [(None, "")]:
                numbers = dict(zip(names, (article, number), strict=True))
                yield Row(row.line, row.cells | {column: text} | numbers)


def hold_articles(tables: Sequence[Table], fits: Callable[[str], bool]) -> bool:
    """They do if any text has several paragraphs, or if many are too long for the model."""
    texts = too_long = 0
    for table in tables:
        column = table.text_column
        if _is_prose(table):
            (whole,) = _articles(table)
            lines = [line.strip() for line in whole.text(column).strip().splitlines()]
            if _paragraphs_in(whole, column) != lines:
                return True
        for row in table.rows():
            if len(found := _paragraphs_in(row, column)) > 1:
                return True
            texts, too_long = texts + len(found), too_long + (not all(map(fits, found)))
    return too_long > _FEW_TOO_LONG * texts


def _paragraphs_in(row: Row, column: str) -> list[str]:
    """Among the blocks of HTML, only tags break a line."""
    text, typed = row.text(column), row.cells.get(column)
    if isinstance(typed, str) and _BLOCK_TAG.search(typed):
        lines = from_html(" ".join(typed.split()), {}).splitlines()
        return list(filter(None, map(str.strip, lines)))
    return paragraphs(from_html(text, {}) if _LINE_BREAK_TAG.search(text) else text)


def _is_prose(table: Table) -> bool:
    return suffix_of(table.path) == ".txt" and len(table.columns) == 1


def _articles(table: Table) -> Iterator[Row]:
    """A file of plain text is one."""
    if _is_prose(table):
        column = table.text_column
        yield Row(1, {column: "\n".join(row.text(column) for row in table.rows())})
    else:
        yield from table.rows()
