"""Score a classifier on a labelled table, with intervals and beside baselines.

example:
  pragmax evaluate classifier test.csv --train labelled.csv --report test.html
"""

import argparse
import json

from ...errors import InputError
from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("file", type=options.place, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    about = "the table that the model learned from, for a TF-IDF baseline and a check of overlap"
    parser.add_argument("--train", type=options.place, metavar="FILE", help=about)
    about = "write a report to this new .html file"
    parser.add_argument("--report", type=options.place, metavar="FILE", help=about)
    options.add_reading(parser)
    options.add_labels(parser)
    options.add_columns(parser, "pair")
    options.add_precision(parser, "float32")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.labelled.reader import Columns, read_for_model
    from ...input_pipeline.tables.table import Table

    if arguments.report and arguments.report.exists():
        raise InputError(f"{arguments.report} already exists; choose another --report")
    paths = filter(None, (arguments.file, arguments.train))
    tables = [Table.open(path, options.reading(arguments)) for path in paths]

    from ...train.classifier.assessment import assess
    from ...train.predictor import Predictor
    from ...train.saved.ensemble import open_model
    from ..report.page import write_report
    from ..report.scores import print_scores

    predictor = Predictor(open_model(arguments.model), arguments.precision)
    predictor.check_pairs(bool(arguments.pair_column))
    several = predictor.decision.multi_label
    columns = Columns(arguments.label_column, arguments.pair_column, multi_label=several)
    labelled = (read_for_model(table, columns, predictor.labels) for table in tables)
    assessment = assess(predictor, *labelled)
    if arguments.report:
        write_report(arguments.report, assessment)
    if arguments.json:
        print(json.dumps(assessment.scores, ensure_ascii=False))
    else:
        print_scores(assessment.scores)
