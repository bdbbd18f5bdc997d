"""What `sample` and `estimate` do, on the command line and in a notebook alike."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import InputError, as_flag, refuse_unused
from ...input_pipeline.labelled.classes import read_classes
from ...input_pipeline.labelled.columns import Columns
from ...input_pipeline.labelled.examples import label_names
from ...input_pipeline.labelled.label_order import in_order
from ...input_pipeline.labelled.machine_labels import describe_source
from ...input_pipeline.labelled.reader import join, read_labelled
from ...input_pipeline.labelled.typos import refuse_misspelt_labels
from ...input_pipeline.storage.paths import PathLike, parse_path
from ...input_pipeline.tables.excel import Form
from ...input_pipeline.tables.table import Table
from ...input_pipeline.tables.writer import check_writable, write_table
from ...train.study.population import Population
from ...train.study.predictions import ModelPredictions, Predictions, StoredPredictions, WeakColumn
from ...train.study.sampling import LABEL, Sheet, random_sheet, uncertain_sheet, varied_sheet
from ...train.study.shares import Estimate, Grouping, estimate
from ..report.methods import describe_model
from ..report.shares import write_shares
from ..report.templates import require_new_page

if TYPE_CHECKING:
    from ...train.inference.predictor import Predictor

log = logging.getLogger(__name__)

_MAX_CHOICES = 200


def draw_sheet(
    posts: Sequence[Table],
    labelled: Sequence[Table],
    predictor: "Predictor | None",
    out: PathLike | None,
    given: Mapping[str, Any],
) -> Sheet:
    """`given` has the command's other flags."""
    unused = {"init": "picking varied posts"} if given["random"] or predictor else {}
    refuse_unused((name for name in unused if given[name]), unused, as_flag)
    if out:
        check_writable(out, given["n"])
        if out.exists():  # it may hold somebody's labels, so nothing overwrites it
            raise InputError(f"{out} already exists; choose another --out")
    choices = _choices(given["classes"], predictor, labelled)
    draw = Population.of(posts), given["n"], given["seed"], labelled
    if given["random"]:
        sheet = random_sheet(*draw)
    elif predictor:
        sheet = uncertain_sheet(*draw, predictor)
    else:
        sheet = varied_sheet(*draw, given["init"])
    if out:
        form = Form(sheet.text_column, LABEL, choices)
        write_table(out, sheet.columns, sheet.rows, form=form)
        log.info("wrote %s posts to %s; fill in its column %r", f"{len(sheet.rows):,}", out, LABEL)
    return sheet


def estimate_shares(
    posts: Sequence[Table],
    samples: Sequence[Table],
    predictor: "Predictor | None",
    out: PathLike | None,
    given: Mapping[str, Any],
) -> Estimate:
    """`given` has the command's other flags."""
    require_new_page(out)
    if not given["by"]:
        of_dates = {"per": "--by", "day_first": "--by"}
        refuse_unused((name for name in of_dates if given[name] is not None), of_dates, as_flag)
    column, stored = given["weak_column"], None
    if predictor:
        predictor.require_classes("estimating shares")
        stored = StoredPredictions(predictor.labels, multi_label=predictor.calibration.multi_label)
    elif not column:
        stored = StoredPredictions.in_table(posts[0])
    unused = dict.fromkeys(
        f"{role}_column" for role in ("pair", "split", "group", "weight", "weak")
    )
    columns = Columns.named_in({**given, **unused})
    classes = columns.known
    if stored:
        known = [*stored.labels, *classes]
        columns = dataclasses.replace(columns, multi_label=stored.multi_label, known=known)
    sheets = join([read_labelled(sheet, columns).without_augmented() for sheet in samples])
    predictions: Predictions = (
        ModelPredictions(predictor, sheets)
        if predictor
        else stored or WeakColumn.in_tables(posts, column, sheets.labels, classes)
    )
    refuse_misspelt_labels(sheets, [*predictions.labels, *classes])
    grouping = Grouping(given["by"], given["per"], given["day_first"]) if given["by"] else None
    found = estimate(predictions, posts, sheets, grouping, assume_random=given["assume_random"])
    if out:
        source = (
            describe_model(predictor.folder.metadata)
            if predictor
            else describe_source(posts, column or "")
        )
        write_shares(out, found, source)
        log.info("wrote the charts to %s", out)
    return found


def _choices(
    classes: str | None, predictor: "Predictor | None", labelled: Sequence[Table]
) -> Sequence[str]:
    """For the drop-down."""
    if classes:
        return [described.name for described in read_classes(parse_path(str(classes)))]
    if predictor:
        labels = () if predictor.folder.metadata.is_rating else predictor.labels
    else:
        cells = (
            row.text(column).strip()
            for table in labelled
            if (column := table.find((LABEL,)))
            for row in table.rows()
        )
        labels = label_names(filter(None, cells))
    return in_order(labels) if len(labels) <= _MAX_CHOICES else ()
