"""Reads a table of articles as a table of their paragraphs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from ..text.paragraphs import paragraphs, parts
from .rows import Row, distinct
from .streams import suffix_of
from .table import Table

_NUMBERS = ("article_number", "paragraph_number")
_FEW_TOO_LONG = 0.1  # of the rows. Any table of paragraphs has some, and should keep its rows.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paragraphs(Table):
    """Each row has its article's cells, with one paragraph in place of the text."""

    articles: Table
    fits: Callable[[str], bool]  # whether the model reads all of a text

    @classmethod
    def of_articles(cls, articles: Table, fits: Callable[[str], bool]) -> Self:
        return cls(**vars(articles), articles=articles, fits=fits)

    def rows(self) -> Iterator[Row]:
        """An article without a text keeps its row."""
        column, names = self.text_column, distinct([*self.columns, *_NUMBERS])[-len(_NUMBERS) :]
        for article, row in enumerate(_articles(self.articles), start=1):
            whole = paragraphs(row.text(column))
            texts = [part for paragraph in whole for part in parts(paragraph, self.fits)]
            for number, text in list(enumerate(texts, start=1)) or [(None, "")]:
                numbers = dict(zip(names, (article, number), strict=True))
                yield Row(row.line, row.cells | {column: text} | numbers)


def hold_articles(tables: Sequence[Table], fits: Callable[[str], bool]) -> bool:
    """They do if any text has several paragraphs, or if many are too long for the model."""
    texts = too_long = 0
    for table in tables:
        lines = [row.text(table.text_column) for row in table.rows()]
        if _is_prose(table):
            filled = "\n".join(map(str.strip, lines)).strip()
            if paragraphs(filled) != filled.splitlines():
                return True
        for text in filter(str.strip, lines):
            if len(paragraphs(text)) > 1:
                return True
            texts, too_long = texts + 1, too_long + (not fits(text))
    return too_long > _FEW_TOO_LONG * texts


def _is_prose(table: Table) -> bool:
    return suffix_of(table.path) == ".txt" and len(table.columns) == 1


def _articles(table: Table) -> Iterator[Row]:
    """A file of plain text is one."""
    if _is_prose(table):
        column = table.text_column
        yield Row(1, {column: "\n".join(row.text(column) for row in table.rows())})
    else:
        yield from table.rows()
