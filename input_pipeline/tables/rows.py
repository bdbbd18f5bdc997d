"""What every kind of file is read as."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ..storage.paths import PathLike

LABEL_COLUMNS = ("label", "labels", "class", "category", "target", "sentiment", "emotion", "stance")


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]
    full_text: Any = None  # of a tweet, which is read in place of its `text`

    def cell(self, column: str | None) -> Any:
        if column == "text" and self.full_text:
            return self.full_text
        return None if column is None else self.cells.get(column)

    def text(self, column: str | None) -> str:
        return as_text(self.cell(column))

    @property
    def is_blank(self) -> bool:
        return not any(self.text(column).strip() for column in self.cells)


class RowError(NamedTuple):
    line: int
    reason: str

    def refusal(self, path: PathLike) -> InputError:
        return InputError(f"{path}, line {self.line}: {self.reason}; correct it and run again")


class ReadOptions(NamedTuple):
    """What the user has said of a file. None lets the reader find out."""

    text_column: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    fields: Sequence[str] = ()  # the first columns of a published file that has no header


def as_text(cell: Any) -> str:
    missing = cell is None or (isinstance(cell, float) and math.isnan(cell))
    return "" if missing else str(cell)


def fold_header(header: str) -> str:
    return "_".join(header.casefold().split())


def names_labels(cells: list[str]) -> bool:
    """Beside a name for the text, this marks a header beyond doubt."""
    return any(fold_header(cell) in LABEL_COLUMNS for cell in cells)


def distinct(names: list[str]) -> list[str]:
    """Numbers a repeated name, so that neither of its columns is lost."""
    uses = (names[: number + 1].count(name) for number, name in enumerate(names))
    return [name if use == 1 else f"{name} ({use})" for name, use in zip(names, uses, strict=True)]
