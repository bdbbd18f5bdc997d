"""Score a classifier on a labelled table, with intervals and beside baselines.

Rows that the model has already seen are left out. If some rows are marked test, only they count.

example:
  pragmax evaluate classifier test.csv --train labelled.csv --report test.html
"""

import argparse
import json
import logging

from ...errors import InputError
from .. import options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("file", type=options.place, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    help_text = "the table that the model learned from, for a TF-IDF baseline"
    parser.add_argument("--train", type=options.place, metavar="FILE", help=help_text)
    help_text = "write a report to this new .html file"
    parser.add_argument("--report", type=options.place, metavar="FILE", help=help_text)
    help_text = "write the scored rows to this new table, likely wrong labels first"
    parser.add_argument("--predictions", type=options.place, metavar="FILE", help=help_text)
    options.add_options(parser, *options.READ_OPTIONS, *options.LABEL_OPTIONS, precision="float32")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.tables.writer import check_writable

    for flag in ("report", "predictions"):
        if (path := vars(arguments)[flag]) and path.exists():
            raise InputError(f"{path} already exists; choose another --{flag}")
    if arguments.predictions:
        check_writable(arguments.predictions)

    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import open_model
    from ...train.workflows.evaluate import evaluate
    from ..model_tables import read_labelled_for
    from ..report.page import write_report
    from ..report.predictions import SourceRows
    from ..report.scores import print_scores

    model = open_model(arguments.model, unfinished=arguments.unfinished)
    predictor = Predictor(model, arguments.precision)
    paths = [path for path in (arguments.file, arguments.train) if path]
    tables = read_labelled_for(model.metadata, paths, arguments)
    for table in tables:
        predictor.check_pairs(bool(table.columns["pair"]))
    evaluation = evaluate(predictor, *tables)
    if arguments.predictions:
        SourceRows.of(evaluation.scored).write(arguments.predictions, evaluation)
    if arguments.report:
        write_report(arguments.report, evaluation, arguments.predictions)
    if arguments.json:
        log.info(evaluation.full_method)
        print(json.dumps(evaluation.scores, ensure_ascii=False))
    else:
        print_scores(evaluation.scores)
