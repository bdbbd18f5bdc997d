"""What `evaluate` does, on the command line and in a notebook alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InputError
from ...input_pipeline.labelled.coder_sheets import with_sheets_merged
from ...input_pipeline.labelled.reader import join
from ...input_pipeline.labelled.sheets import is_final
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.grouping import group_column
from ...input_pipeline.tables.table import Table
from ...input_pipeline.tables.writer import check_writable
from ...train.inference.predictor import Predictor
from ...train.targets.evaluation import Evaluation
from ...train.workflows.evaluate import evaluate
from ..report.page import full_scores, write_report
from ..report.predictions import SourceRows
from .model_tables import labelled_for


def evaluate_tables(
    predictor: Predictor, tables: Sequence[Table], train: Table | None, given: Mapping[str, Any]
) -> Evaluation:
    """`tables` are scored together, and the model may have learned from `train`."""
    every = [*sorted(tables, key=is_final), *filter(None, [train])]
    labelled = labelled_for(predictor.folder.metadata, every, given)
    for table in labelled:
        predictor.check_pairs(bool(table.columns["pair"]))
    scored = with_sheets_merged(join(labelled[: len(tables)]))
    return evaluate(predictor, scored, *labelled[len(tables) :])


def score_tables(
    predictor: Predictor,
    tables: Sequence[Table],
    train: Table | None,
    given: Mapping[str, Any],
    report: PathLike | None,
    predictions: PathLike | None,
) -> dict[str, Any]:
    for flag, path in (("report", report), ("predictions", predictions)):
        if path and path.exists():
            raise InputError(f"{path} already exists; choose another --{flag}")
    if predictions:
        check_writable(predictions)
    if given.get("by"):
        group_column(tables[0], given["by"])  # refuses one that is not there
    evaluation = evaluate_tables(predictor, tables, train, given)
    sources = SourceRows.of(evaluation.scored, given.get("by"))
    scores = full_scores(evaluation, sources)
    if predictions:
        sources.write(predictions, evaluation)
    if report:
        write_report(report, evaluation, scores, predictions)
    return scores
