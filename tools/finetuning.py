"""What `finetune` shows and writes, on the command line and in a notebook alike."""

import logging
import sys
from typing import Any, TextIO

from ..input_pipeline.files.manifests import read_json
from ..input_pipeline.files.outputs import write_json
from ..input_pipeline.files.places import Place
from ..input_pipeline.labelled.examples import Labelled
from ..input_pipeline.tables.rows import Reading
from ..input_pipeline.tables.table import refuse_unused_reading, suffix_of
from ..train.classifier.finetune import Finetuning
from ..train.classifier.options import Options
from ..train.saved.workdir import SCORES
from .report.page import write_report
from .report.predictions import SourceRows
from .terminal import print_table, printable

log = logging.getLogger(__name__)

_REPORT = "report.html"
_LONG_MINUTES = 30


def check(
    labelled: Labelled,
    options: Options,
    reading: Reading,
    out: Place | None,
    file: TextIO | None = None,
) -> Finetuning:
    refuse_unused_reading(
        reading._replace(encoding=None) if options.adapt else reading, labelled.tables
    )
    finetuning = Finetuning(labelled, options, out)
    counts = finetuning.checkup.counts
    rows = [(label, *by_split.values()) for label, by_split in counts.items()]
    print_table([("label", *next(iter(counts.values()))), *rows], file)
    minutes = max(1, round(finetuning.estimated_seconds() / 60))
    hint = "; --frozen is far faster" * (minutes > _LONG_MINUTES and not options.frozen)
    plan = f"{finetuning.training}: about {minutes:,} min here{hint}."
    lines = [*finetuning.checkup.findings, finetuning.rows.method, plan]
    print(*map(printable, lines), sep="\n", file=file, flush=True)
    return finetuning


def finetune(labelled: Labelled, options: Options, reading: Reading, out: Place) -> dict[str, Any]:
    finetuning = check(labelled, options, reading, out, sys.stderr)
    with finetuning.holding(out):
        if (out / SCORES).exists():  # its table of predictions may have been corrected since
            log.info("%s is already finished", out)
            return read_json(out / SCORES)
        # Now, since the table may be edited while the model trains.
        sources = SourceRows.of(finetuning.rows.labelled.only(finetuning.rows.scored))
        assessment = finetuning.run(out)
        in_excel = suffix_of(labelled.tables[0].path).startswith(".xls")
        predictions = out / ("predictions.xlsx" if in_excel else "predictions.csv")
        sources.write(predictions, assessment)
        write_report(out / _REPORT, assessment, predictions)
        write_json(out / SCORES, assessment.scores)  # last, as it marks the run finished
    log.info("the classifier is in %s; open %s for its report", out, out / _REPORT)
    log.info("to correct labels, open %s: the likely wrong ones come first", predictions)
    return assessment.scores
