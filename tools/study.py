"""What `sample` and `estimate` do, on the command line and in a notebook alike."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError, as_flag, refuse_unused
from ..input_pipeline.labelled.classes import read_classes
from ..input_pipeline.labelled.columns import Columns
from ..input_pipeline.labelled.examples import label_names
from ..input_pipeline.labelled.label_order import in_order
from ..input_pipeline.labelled.reader import join, read_labelled
from ..input_pipeline.labelled.typos import refuse_misspelt_labels
from ..input_pipeline.storage.paths import PathLike, parse_path, short_name
from ..input_pipeline.tables.excel import Form
from ..input_pipeline.tables.table import Table
from ..input_pipeline.tables.writer import check_writable, write_table
from ..train.workflows.estimate import Estimate, Grouping, estimate
from ..train.workflows.post_answers import (
    ModelAnswers,
    StoredProbabilities,
    WeakColumn,
    stored_labels,
)
from ..train.workflows.sampling import LABEL, Sampling, Sheet
from .report.shares import write_shares
from .report.templates import require_new_page

if TYPE_CHECKING:
    from ..train.inference.predictor import Predictor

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
    sampling = Sampling(posts, given["n"], given["seed"])
    if given["random"]:
        sheet = sampling.at_random(labelled)
    elif predictor:
        sheet = sampling.uncertain(labelled, predictor)
    else:
        sheet = sampling.varied(labelled, given["init"])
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
    if predictor:
        predictor.require_classes("estimating shares")
    several = predictor.calibration.multi_label if predictor else None
    names = dict.fromkeys(f"{role}_column" for role in ("pair", "split", "group", "weight"))
    columns = Columns.named_in({**given, **names, "multi_label": several, "weak_column": None})
    sample = join([read_labelled(table, columns).without_augmented() for table in samples])
    refuse_misspelt_labels(sample)

    seen = None
    if predictor:
        from ..train.model_io.seen_rows import knows_its_rows, seen_rows

        answers = ModelAnswers(predictor, short_name(predictor.folder.name))
        seen = seen_rows(predictor.folder, sample)
        seen = seen if knows_its_rows(predictor.folder) or len(seen.trained) else None
    elif column := given["weak_column"]:
        answers = WeakColumn(sample.labels, column)
    else:
        answers = StoredProbabilities(stored_labels(posts[0]))
    grouping = Grouping(given["by"], given["per"], given["day_first"]) if given["by"] else None
    found = estimate(answers, posts, sample, seen, grouping, assume_random=given["assume_random"])
    if out:
        write_shares(out, found)
        log.info("wrote the charts to %s", out)
    return found


def _choices(
    classes: str | None, predictor: "Predictor | None", labelled: Sequence[Table]
) -> Sequence[str]:
    """For the drop-down."""
    if classes:
        return [own.name for own in read_classes(parse_path(str(classes)))]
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
