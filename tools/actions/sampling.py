"""What `sample` and `agree` do, on the command line and in a notebook alike."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import InputError, as_flag, refuse_unused
from ...input_pipeline.labelled.classes import read_classes
from ...input_pipeline.labelled.coder_sheets import with_sheets_merged
from ...input_pipeline.labelled.columns import Columns
from ...input_pipeline.labelled.examples import label_names
from ...input_pipeline.labelled.label_order import in_order
from ...input_pipeline.labelled.reader import join, read_each
from ...input_pipeline.labelled.sheets import CODER, DRAW_COLUMNS, LABEL
from ...input_pipeline.labelled.typos import refuse_misspelt_labels
from ...input_pipeline.storage.paths import PathLike, parse_path
from ...input_pipeline.tables.excel import Form
from ...input_pipeline.tables.grouping import Grouping, column_names
from ...input_pipeline.tables.table import Table
from ...input_pipeline.tables.writer import check_writable, write_table
from ...train.study import coders
from ...train.study.findings import Line
from ...train.study.population import Population
from ...train.study.sampling import (
    Drawn,
    describe_widths,
    note_dropped,
    random_posts,
    uncertain_posts,
    varied_posts,
)
from ...train.study.sheet import Sheet, coder_names, overlap_of

if TYPE_CHECKING:
    from ...train.inference.predictor import Predictor

log = logging.getLogger(__name__)

_MAX_CHOICES = 200


def draw_sheets(
    posts: Sequence[Table],
    labelled: Sequence[Table],
    predictor: "Predictor | None",
    out: PathLike | None,
    given: Mapping[str, Any],
) -> list[Sheet]:
    """One, or one for each coder. `given` has the command's other flags."""
    unused = {"init": "picking varied posts"} if given["random"] or predictor else {}
    unused |= {} if given["random"] else {"by": "--random"}
    unused |= {} if given["by"] else {"per": "--by", "day_first": "--by"}
    unused |= {} if given["coders"] else {"overlap": "--coders"}
    refuse_unused((name for name in unused if given[name] is not None), unused, as_flag)
    names = coder_names(given["coders"]) if given["coders"] else []
    overlap_of(given["overlap"], given["n"])  # refuses a wrong one before the work
    paths = [out.with_name(f"{out.stem}-{name}{out.suffix}") for name in names] if out else []
    for path in (paths := paths or [*filter(None, [out])]):
        _require_new(path, given["n"])
    choices = _choices(given["classes"], predictor, labelled)
    drawn = _drawn(Population.of(posts), labelled, predictor, given)
    sheet = Sheet.of(posts, drawn, column_names(posts[0], given["hide"]))
    swaying, hidden = sheet.columns_of_labels(choices), []
    is_excel = bool(out and out.suffix.lower() == ".xlsx")
    if swaying:
        fate = "left out" if names else "hidden" if is_excel else "kept (see --hide)"
        log.warning("columns that seem to hold labels, and are %s: %s", fate, ", ".join(swaying))
    sheets = [sheet]
    if names:
        overlap = overlap_of(given["overlap"], len(drawn))
        sheets = sheet.without(swaying).shared_out(names, overlap)
        log.info("all the coders get %s of the %s posts", f"{overlap:,}", f"{len(drawn):,}")
        pair = predictor.folder.metadata.columns.get("pair", []) if predictor else []
        hidden = [it for it in sheets[0].columns if it not in (sheet.text_column, LABEL, *pair)]
    for path, each in zip(paths, sheets, strict=False):
        form = Form(each.text_column, LABEL, choices, hidden or swaying)
        write_table(path, each.columns, each.rows, form=form)
        log.info("wrote %s posts to %s; fill in its column %r", f"{len(each.rows):,}", path, LABEL)
    return sheets


def compare_coders(
    sheets: Sequence[Table], out: PathLike | None, given: Mapping[str, Any]
) -> tuple[list[Line], Sheet]:
    """Their agreement, and the sheet of their disagreements."""
    if out:
        _require_new(out)
    unused = dict.fromkeys(f"{it}_column" for it in ("split", "group", "weight", "weak"))
    columns = Columns.named_in({**given, **unused})
    joined = join([part.without_augmented() for part in read_each(sheets, columns)])
    if not columns.rating:
        refuse_misspelt_labels(joined, columns.known)
    merged = with_sheets_merged(joined)
    lines, sheet = coders.agreement(merged, given["label_order"]), coders.disagreement_sheet(merged)
    if not columns.rating and (confusion := coders.commonest_confusion(merged)):
        log.info(
            "the commonest disagreement is between %r and %r: %d posts", *confusion[0], confusion[1]
        )
    if out and sheet.rows:
        choices = columns.known or [line["label"] for line in lines[1:]]
        form = Form(sheet.text_column, LABEL, choices[:_MAX_CHOICES], (*DRAW_COLUMNS, CODER))
        write_table(out, sheet.columns, sheet.rows, form=form)
        log.info(
            "wrote %s disagreements to %s; fill in its column %r, and give it with the others",
            *(f"{len(sheet.rows):,}", out, LABEL),
        )
    elif out:
        log.info("the coders agree on every post, so %s is not written", out)
    return lines, sheet


def _drawn(
    population: Population,
    labelled: Sequence[Table],
    predictor: "Predictor | None",
    given: Mapping[str, Any],
) -> Drawn:
    draw = population, given["n"], given["seed"], labelled
    if given["random"]:
        by = column_names(population.tables[0], given["by"])
        grouping = Grouping(by, given["per"], given["day_first"]) if by else None
        drawn, positions = random_posts(*draw, grouping)
        log.info("%s", describe_widths(population, positions, drawn[0][1].stream.grouping))
    elif predictor:
        drawn = uncertain_posts(*draw, predictor)
    else:
        drawn = varied_posts(*draw, given["init"])
    note_dropped(population.dropped)
    if len(drawn) < given["n"]:
        log.warning("there are only %s posts to draw from, so all are taken", f"{len(drawn):,}")
    return drawn


def _require_new(path: PathLike, rows: int = 0) -> None:
    check_writable(path, rows)
    if path.exists():  # it may hold somebody's labels, so nothing overwrites it
        raise InputError(f"{path} already exists; choose another --out")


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
