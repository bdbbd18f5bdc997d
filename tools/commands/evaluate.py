"""Score a classifier on a labelled table, with intervals and beside baselines.

Rows that the model has already seen are left out. If some rows are marked test, only they count.

example:
  pragmax evaluate classifier test.csv --train labelled.csv --report test.html
"""

import argparse
import json
import logging

from .. import options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    help_text = f"{options.TABLE_HELP}; give several to join them"
    parser.add_argument("file", nargs="+", type=options.place, metavar="FILE", help=help_text)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    help_text = "the table that the model learned from, for a TF-IDF baseline"
    parser.add_argument("--train", type=options.place, metavar="FILE", help=help_text)
    help_text = "write a report to this new .html file"
    parser.add_argument("--report", type=options.place, metavar="FILE", help=help_text)
    help_text = "write the scored rows to this new table, likely wrong labels first"
    parser.add_argument("--predictions", type=options.place, metavar="FILE", help=help_text)
    options.add_options(parser, *options.READ_OPTIONS, *options.LABEL_OPTIONS, "coder_columns")
    options.add_options(parser, "by", precision="float32")


def run(arguments: argparse.Namespace) -> None:
    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import open_model
    from ..actions.evaluating import score_tables
    from ..actions.model_tables import open_each_for
    from ..report.scores import print_scores

    model = open_model(arguments.model, unfinished=arguments.unfinished)
    paths = [*dict.fromkeys(arguments.file), *filter(None, [arguments.train])]
    tables = open_each_for(model.metadata, paths, options.read_options(arguments))
    train = tables.pop() if arguments.train else None
    predictor = Predictor(model, arguments.precision)
    scores = score_tables(
        predictor, tables, train, vars(arguments), arguments.report, arguments.predictions
    )
    if arguments.json:
        log.info(scores["method"])
        print(json.dumps(scores, ensure_ascii=False))
    else:
        print_scores(scores)
