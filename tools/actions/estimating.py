"""What `estimate` does, on the command line and in a notebook alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import InputError, as_flag, refuse_unused
from ...input_pipeline.labelled.coder_sheets import with_sheets_merged
from ...input_pipeline.labelled.columns import Columns
from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.labelled.machine_labels import describe_source
from ...input_pipeline.labelled.reader import join, read_each
from ...input_pipeline.labelled.typos import refuse_misspelt_labels
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.grouping import column_names
from ...input_pipeline.tables.table import Table
from ...train.study.coders import agreement, coder_count, shared_posts
from ...train.study.findings import Estimate
from ...train.study.population import Population
from ...train.study.predictions import (
    ModelPredictions,
    Predictions,
    RatingColumn,
    StoredPredictions,
    WeakColumn,
)
from ...train.study.shares import Analysis, Study
from ..report.methods import describe_model
from ..report.shares import FIGURES, require_drawable, require_new_files, write_estimate
from ..report.study_methods import Coding, study_methods

if TYPE_CHECKING:
    from ...train.inference.predictor import Predictor


def run_estimate(
    posts: Sequence[Table],
    samples: Sequence[Table],
    predictor: "Predictor | None",
    outs: Sequence[PathLike],
    given: Mapping[str, Any],
) -> tuple[Estimate, str]:
    """With its methods paragraph. `given` has the command's other flags."""
    analysis, outs = _analysis(posts[0], given), list(dict.fromkeys(outs))
    more = {"differences": analysis.differences, "coefficients": analysis.regress}
    require_new_files(outs, [table for table, is_asked in more.items() if is_asked])
    predictions, sheets = _predictions_and_sheets(posts, samples, predictor, given)
    coding = _coding(with_sheets_merged(sheets))
    population, assume_random = Population.of(posts), given["assume_random"]
    study = Study.of(predictions, population, sheets, analysis, assume_random=assume_random)
    if any(out.suffix.lower() in FIGURES for out in outs):
        require_drawable(len(study.shown), study.groups, study.period)
    estimate = study.estimate()
    about_model = (
        describe_model(predictor.folder.metadata)
        if predictor
        else describe_source(posts, given["weak_column"] or "")
    )
    methods = study_methods(estimate, coding, about_model)
    for out in outs:
        write_estimate(out, estimate, methods)
    return estimate, methods


def _analysis(table: Table, given: Mapping[str, Any]) -> Analysis:
    by, regress = (column_names(table, given[name]) for name in ("by", "regress"))
    unused = {} if by else {"differences": "groups from --by"}
    unused |= {} if by or regress else {"per": "--by", "day_first": "--by"}
    is_given = (
        name for name in unused if given[name] or (name == "day_first" and given[name] is False)
    )
    refuse_unused(is_given, unused, as_flag)
    if len(by) > 2:
        raise InputError(f"--by takes one or two columns, not {len(by)}; for more, use --regress")
    names = "per", "day_first", "differences", "group_column", "only"
    return Analysis(by, regress, *(given[name] for name in names))


def _predictions_and_sheets(
    posts: Sequence[Table],
    samples: Sequence[Table],
    predictor: "Predictor | None",
    given: Mapping[str, Any],
) -> tuple[Predictions, LabelledData]:
    """The answers tell how to read the sheets, and the sheets what a weak column's classes are."""
    column, stored = given["weak_column"], None
    if predictor and predictor.folder.metadata.is_rating:
        stored = RatingColumn()
    elif predictor:
        stored = StoredPredictions(predictor.labels, multi_label=predictor.calibration.multi_label)
    elif not column:
        stored = RatingColumn.in_table(posts[0]) or StoredPredictions.in_table(posts[0])
    elif given["rating"]:
        stored = RatingColumn(column, f"the column {column!r}")
    if given["rating"] and isinstance(stored, StoredPredictions):
        raise InputError("the model's answers are classes; leave out --rating, or give a rater")
    unused = dict.fromkeys(f"{it}_column" for it in ("pair", "split", "group", "weight", "weak"))
    columns = Columns.named_in({**given, **unused, "rating": isinstance(stored, RatingColumn)})
    classes = columns.known
    if isinstance(stored, StoredPredictions):
        known = [*stored.labels, *classes]
        columns = dataclasses.replace(columns, multi_label=stored.multi_label, known=known)
    sheets = join([part.without_augmented() for part in read_each(samples, columns)])
    predictions: Predictions = (
        ModelPredictions(predictor, sheets)
        if predictor
        else stored or WeakColumn.in_tables(posts, column, sheets, classes)
    )
    if not columns.rating:
        refuse_misspelt_labels(sheets, [*predictions.labels, *classes])
    return predictions, sheets


def _coding(merged: LabelledData) -> Coding:
    return Coding(coder_count(merged), agreement(merged)[0] if shared_posts(merged) else None)
