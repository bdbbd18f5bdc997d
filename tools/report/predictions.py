"""The table of held-out predictions: the user's own rows, with likely wrong labels first."""

import collections
import dataclasses
from typing import Any, Self

from ...input_pipeline.labelled.coder_sheets import cells_with_votes, vote_columns
from ...input_pipeline.labelled.examples import LabelledData, RowId
from ...input_pipeline.labelled.sheets import CODER
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.grouping import Groups, cell_reader, group_column, groups_of
from ...input_pipeline.tables.rows import Row, distinct
from ...input_pipeline.tables.writer import all_columns, write_table
from ...input_pipeline.text.normalize import normalize
from ...train.evaluation.hard_rows import counted_rows
from ...train.targets.evaluation import Evaluation


@dataclasses.dataclass(frozen=True)
class SourceRows:
    columns: dict[str, Any]  # as `Table.survey` gives them
    rows: list[list[Row]]  # those of each scored post, as typed; it may have one for each coder
    groups: Groups | None

    @classmethod
    def of(cls, scored: LabelledData, by: str | None = None) -> Self:
        wanted = {example.id: example for example in scored.examples}
        tables = {number: scored.tables[number] for number, _ in sorted(wanted)}
        found, judgements = {}, collections.defaultdict[tuple, list[Row]](list)
        for number, table in tables.items():
            pair = table.find(tuple(scored.columns["pair"]))
            for place, row in enumerate(table.rows()):
                if RowId(number, place) in wanted:
                    found[RowId(number, place)] = row
                elif "coder_id" in scored.columns:
                    text = normalize(row.text(table.text_column))
                    judgements[number, text, pair and normalize(row.text(pair))].append(row)
        groups = None
        if by:
            named = {number: group_column(table, by) for number, table in tables.items()}
            readers = {n: cell_reader(tables[n], column) for n, (column, _) in named.items()}
            cells = [readers[key.table](found[key]) for key in wanted]
            groups = groups_of(cells, *next(iter(named.values())))
        rows = [
            [found[key]._replace(cells=cells_with_votes(it, found[key].cells))]
            + judgements[key.table, it.text, it.pair]
            for key, it in wanted.items()
        ]
        columns = all_columns(tables.values())
        if votes := vote_columns(scored.examples):
            columns = {name: kind for name, kind in columns.items() if name != CODER} | votes
        has_coders = any(example.votes for example in scored.examples)
        if has_coders and not any(table.find(("label",)) for table in tables.values()):
            columns |= {"label": {str}}  # for corrections, which override the coders
        return cls(columns, rows, groups)

    def scores_by_group(self, evaluation: Evaluation) -> dict[str, Any]:
        """As fields of the scores, which it has only if it was given a column."""
        if not self.groups:
            return {}
        members = collections.defaultdict[str, list[int]](list)
        for place, row in enumerate(counted_rows(evaluation.hard)):
            members[self.groups.names[row]].append(place)
        names = (name for name in self.groups.order if name in members)
        return {"by": {name: evaluation.counted.scores_of(members[name]) for name in names}}

    def write(self, path: PathLike, evaluation: Evaluation) -> None:
        scored = evaluation.scored
        names_files = scored.has_several_files

        def answers(number: int) -> dict[str, Any]:
            example = scored.examples[number]
            file = {"file": scored.file_of(example)} if names_files else {}
            return evaluation.review_cells(number) | file | {"line": example.line}

        added = answers(0)
        # A table that was corrected and trained on again has these columns already.
        names = distinct([*self.columns, *added])[len(self.columns) :]
        types = ({type(cell)} for cell in added.values())
        columns = self.columns | dict(zip(names, types, strict=True))
        rows = (
            row.cells | dict(zip(names, answers(number).values(), strict=True))
            for number in evaluation.review_order
            for row in self.rows[number]
        )
        write_table(path, columns, rows)
