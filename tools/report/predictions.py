"""The table of held-out predictions: the user's own rows, with likely wrong labels first."""

import dataclasses
import itertools
from typing import Any, Self

from ...input_pipeline.labelled.examples import LabelledData, RowId
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.writer import write_table
from ...train.workflows.evaluate import Evaluation


@dataclasses.dataclass(frozen=True)
class SourceRows:
    columns: dict[str, Any]  # as `Table.survey` gives them
    cells: list[dict[str, Any]]  # of each scored row, as typed

    @classmethod
    def of(cls, scored: LabelledData) -> Self:
        wanted = dict.fromkeys(example.id for example in scored.examples)
        columns, cells = {}, {}
        for number in sorted({table for table, _ in wanted}):
            table = scored.tables[number]
            for name, kind in table.survey()[0].items():
                columns[name] = kind if columns.get(name, kind) == kind else {str}
            rows = ((RowId(number, place), row.cells) for place, row in enumerate(table.rows()))
            cells |= {key: row for key, row in rows if key in wanted}
        return cls(columns, [cells[key] for key in wanted])

    def write(self, path: PathLike, evaluation: Evaluation) -> None:
        labels = evaluation.labels
        added = {"prediction": {str}, "agrees": {str}, "label_probability": {float}}
        added |= {f"p_{label}": {float} for label in labels} | {"line": {int}}
        names = _unused_names(list(added), list(self.columns))

        def row(number: int) -> dict[str, Any]:
            predicted = evaluation.predicted[number]
            values = (
                ";".join(labels[label] for label in predicted),
                "yes" if predicted == evaluation.true[number] else "no",
                round(float(evaluation.given_label_probs[number]), 4),
                *evaluation.probabilities[number].astype(float).round(4).tolist(),
                evaluation.scored.examples[number].line,
            )
            return self.cells[number] | dict(zip(names, values, strict=True))

        columns = self.columns | dict(zip(names, added.values(), strict=True))
        write_table(path, columns, map(row, evaluation.review_order))


def _unused_names(wanted: list[str], taken: list[str]) -> list[str]:
    """A table that was corrected and trained on again has these columns already."""
    names = []
    for name in wanted:
        spellings = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        names.append(next(spelling for spelling in spellings if spelling not in taken))
    return names
