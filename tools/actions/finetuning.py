"""What `finetune` shows and writes, on the command line and in a notebook alike."""

import logging
import sys
from typing import Any, TextIO

from ...configs.options import FinetuneOptions
from ...input_pipeline.labelled.data_report import DataReport
from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.outputs import write_json
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables import workbooks
from ...input_pipeline.tables.grouping import group_column
from ...input_pipeline.tables.rows import ReadOptions
from ...input_pipeline.tables.streams import suffix_of
from ...input_pipeline.tables.table import refuse_unused_read_options
from ...train.finetune.describe import (
    describe_encoder,
    describe_training,
    findings_of,
    suggest_question,
)
from ...train.finetune.inputs import read_inputs
from ...train.finetune.plan import TrainingPlan, make_plan
from ...train.finetune.run import run_plan
from ...train.finetune.time_estimate import estimated_seconds, seconds_a_post
from ...train.finetune.workdir import lock_workdir
from ...train.model_io.run_manifest import SCORES
from ..report.page import full_scores, write_report
from ..report.predictions import SourceRows
from ..report.terminal import print_table, printable

log = logging.getLogger(__name__)

_REPORT = "report.html"
_LONG_MINUTES = 30


def check(
    labelled: LabelledData | None,
    options: FinetuneOptions,
    read_options: ReadOptions,
    file: TextIO | None = None,
) -> TrainingPlan:
    """Makes the plan and prints it. Without a table, there must be a class file."""
    if labelled:
        of_table = read_options._replace(encoding=None) if options.adapt else read_options
        refuse_unused_read_options(of_table, labelled.tables)
        for table in labelled.tables if options.by else ():
            group_column(table, options.by or "")  # refuses one that is not there
    plan = make_plan(read_inputs(labelled, options))
    lines = [*findings_of(plan), *([plan.splits.description] if plan.splits.scored else [])]
    lines.append(describe_encoder(plan))
    if labelled and not labelled.unlabelled:
        counts = DataReport.of(plan.default.encoded).counts
        rows = [(label, *by_split.values()) for label, by_split in counts.items()]
        print_table([("label", *next(iter(counts.values()))), *rows], file)
    lines += _about_time(plan) if labelled or plan.inputs.options.question else []
    lines += suggest_question(plan)
    print(*map(printable, lines), sep="\n", file=file, flush=True)
    return plan


def _about_time(plan: TrainingPlan) -> list[str]:
    options, minutes = plan.inputs.options, max(1, round(estimated_seconds(plan) / 60))
    is_long = minutes > _LONG_MINUTES and not (options.frozen or options.adapt or options.question)
    hint = "; --frozen is far faster" if is_long else ""
    hint += ", with the adapting" if plan.adaptation and plan.adaptation.flops_left else ""
    lines = [f"{describe_training(plan)}: about {minutes:,} min here{hint}."]
    if options.question:
        minutes = max(1, round(1000 * seconds_a_post(plan) / 60))
        lines.append(f"It will then label 1,000 posts in about {minutes:,} min.")
    return lines


def finetune(
    labelled: LabelledData | None,
    options: FinetuneOptions,
    read_options: ReadOptions,
    out: PathLike,
) -> dict[str, Any] | None:
    """Its scores, if there are labels of the user's."""
    plan = check(labelled, options, read_options, sys.stderr)
    with lock_workdir(plan, out) as is_finished:
        if is_finished:  # its table of predictions may have been corrected since
            log.info("%s is already finished", out)
            return read_json(out / SCORES) if plan.splits.scored else None
        # Now, since the table may be edited while the model trains.
        sources = SourceRows.of(plan.splits.labelled.only(plan.splits.scored), options.by)
        if not (evaluation := run_plan(plan, out)):
            log.info("the model is in %s", out)
            return None
        in_excel = suffix_of(evaluation.scored.tables[0].path) in workbooks.SUFFIXES
        predictions = out / ("predictions.xlsx" if in_excel else "predictions.csv")
        sources.write(predictions, evaluation)
        evaluation.scored_rows().write(out)
        scores = full_scores(evaluation, sources)
        write_report(out / _REPORT, evaluation, scores, predictions)
        write_json(out / SCORES, scores)  # last, as it marks the run finished
    log.info("the classifier is in %s; open %s for its report", out, out / _REPORT)
    log.info("to correct labels, open %s: the likely wrong ones come first", predictions)
    return scores


def without_score(out: PathLike) -> str:
    return (
        "There is no score, as there are no labels of yours, and the model is not calibrated. "
        f"For a score, label 100 random posts or more, and run: pragmax evaluate {out} labelled.csv"
    )
