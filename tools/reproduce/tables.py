"""A table of results, in Markdown and in LaTeX."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...input_pipeline.storage.outputs import write_text
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.writer import write_table


class ResultTable(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]  # the first is the header
    texts: int  # the columns that come before the numbers

    def markdown(self) -> str:
        header, *body = ([re.sub(r"\b_|_\b", r"\\_", cell) for cell in row] for row in self.rows)
        rule = ["---"] * self.texts + ["---:"] * (len(header) - self.texts)
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *body))
        return "\n".join([f"## {self.title}", "", *lines, ""])

    def latex(self) -> str:
        """It needs no package."""
        header, *body = (" & ".join(map(_for_latex, row)) + r" \\" for row in self.rows)
        columns = ("l" * self.texts).ljust(len(self.rows[0]), "r")
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_for_latex(self.title)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join([*lines, ""])


def write_results(
    out: PathLike,
    rows: Sequence[dict[str, Any]],
    tables: Sequence[ResultTable],
    columns: Sequence[str] = (),
) -> None:
    write_table(out / "results.csv", dict.fromkeys(columns or rows[0]), rows)
    write_text(out / "tables.md", "\n".join(table.markdown() for table in tables))
    write_text(out / "tables.tex", "\n".join(table.latex() for table in tables))


def _for_latex(cell: str) -> str:
    """Names hold only letters, digits and `_.+-`, so there is little to escape."""
    signed = re.sub(r"(?<!\S)-(?=\d)", "$-$", cell)
    return re.sub(r"[_%]", r"\\\g<0>", signed).replace("±", r"$\pm$")
