"""What a sheet to label shows of its posts, and which of them each coder gets."""

import itertools
import logging
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

from ...errors import InputError, unknown_name
from ...input_pipeline.labelled.examples import fold_label
from ...input_pipeline.labelled.machine_labels import is_of_a_machine
from ...input_pipeline.labelled.sheets import CODER, DRAW_COLUMNS, FINAL, LABEL
from ...input_pipeline.labelled.weak_labels import label_finder
from ...input_pipeline.tables.grouping import PATH_COLUMNS, path_cells
from ...input_pipeline.tables.rows import as_text, fold_header
from ...input_pipeline.tables.table import Table
from ...input_pipeline.tables.writer import all_columns
from .predictions import answer_columns
from .sampling import Drawn

log = logging.getLogger(__name__)

_MAX_CODERS = 50
_NAMES_LABELS = re.compile(r"label|(^|_)(class|sentiment|emotion|stance|llm|gpt|claude)(\b|_|\d)")


class Sheet(NamedTuple):
    columns: dict[str, Any]
    rows: list[dict[str, Any]]
    text_column: str

    @classmethod
    def of(cls, tables: Sequence[Table], drawn: Drawn, hidden: Sequence[str]) -> Self:
        """It has no answer of pragmax's and no earlier label, which would sway a coder."""
        text, source = tables[0].text_column, all_columns(tables)
        answers = {name for table in tables for name in answer_columns(table)}
        answers |= {name for name in source if is_of_a_machine(name) or fold_header(name) == LABEL}
        answers |= {_named(name, source, text) for name in hidden}
        filled = (it for it in source if it in answers and any(p.row.text(it) for p, _ in drawn))
        if left_out := ", ".join(itertools.islice(filled, 20)):
            log.info("left out, so that no coder is swayed: %s", left_out)
        kept = [
            (name, kind)
            for name, kind in source.items()
            if name == text or not (name in answers or fold_header(name) in (*DRAW_COLUMNS, CODER))
        ]
        of_path = path_cells(tables)
        rows = [
            {name: post.row.cells.get(name) for name, _ in kept}
            | ({} if post.table.text_column == text else {text: post.text})
            | of_path[id(post.table)]
            | {LABEL: None}
            | draw.cells
            for post, draw in drawn
        ]
        place = next((n + 1 for n, (name, _) in enumerate(kept) if name == text), len(kept))
        added = of_path[id(tables[0])] | drawn[0][1].cells
        kept[place:place] = [(LABEL, {str})]
        return cls(dict(kept) | {name: {type(cell)} for name, cell in added.items()}, rows, text)

    def columns_of_labels(self, classes: Sequence[str]) -> list[str]:
        """The user's own columns that seem to hold somebody's labels, by name or by content."""
        find = label_finder(classes)

        def holds_classes(name: str) -> bool:
            cells = [cell for row in self.rows if (cell := as_text(row.get(name)).strip())]
            named = [cell for cell in cells if not cell.isdecimal() and find(cell) is not None]
            return 2 * len(named) > len(cells)

        own = (it for it in self.columns if it not in (self.text_column, LABEL, *PATH_COLUMNS))
        return [it for it in own if _NAMES_LABELS.search(fold_header(it)) or holds_classes(it)]

    def without(self, names: Collection[str]) -> Self:
        columns = {name: kind for name, kind in self.columns.items() if name not in names}
        rows = [{name: row.get(name) for name in columns} for row in self.rows]
        return self._replace(columns=columns, rows=rows)

    def shared_out(self, coders: Sequence[str], overlap: int) -> list[Self]:
        """All get `overlap` of the posts, evenly spaced, so that they may stop early too."""
        size, turns = len(self.rows), itertools.cycle(coders)
        rows: dict[str, list[dict[str, Any]]] = {coder: [] for coder in coders}
        for number, row in enumerate(self.rows):
            for coder in coders if number * overlap % size < overlap else [next(turns)]:
                rows[coder].append(row | {CODER: coder})
        if not all(rows.values()):
            raise InputError(f"{size} posts are too few for {len(coders)} coders; raise --n")
        columns = self.columns | {CODER: {str}}
        return [self._replace(columns=columns, rows=rows[coder]) for coder in coders]


def coder_names(given: str | Sequence[str]) -> list[str]:
    """Each becomes part of a file's name."""
    names = [str(it).strip() for it in (given.split(",") if isinstance(given, str) else given)]
    for name in names:
        if not re.fullmatch(r"\w([\w .'-]{0,38}\w)?", name) or fold_label(name) == FINAL:
            raise InputError(f"--coders cannot have the name {name[:50]!r}; write it as ann,bo")
    if not (len(set(map(fold_label, names))) == len(names) and 2 <= len(names) <= _MAX_CODERS):
        raise InputError(f"--coders needs 2 to {_MAX_CODERS} different names, as in ann,bo")
    return names


def overlap_of(given: str | float | None, size: int) -> int:
    """From a number of posts, a percentage or a fraction. By default it is all of them."""
    typed = str("100%" if given is None else given).strip()
    if found := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", typed):
        number = float(found[1])
        share = number / 100 if found[2] else number if "." in typed else None
        if (posts := number if share is None else share * size) <= size:
            return round(posts)
    raise InputError(
        f"--overlap is {typed[:20]!r}; give up to {size:,} posts, or a share such as 25%"
    )


def _named(name: str, columns: Collection[str], text: str) -> str:
    found = [it for it in columns if it != text and fold_header(it) == fold_header(name)]
    if not found:
        raise unknown_name("column for --hide", name, [it for it in columns if it != text])
    return found[0]
