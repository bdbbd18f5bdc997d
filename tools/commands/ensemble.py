"""Join classifiers into one, which `predict` and `evaluate` take like any other.

methods:
  weighted   a mean of their probabilities, with weights searched on --dev
  mean       the same with equal weights
  vote       what most of them answer

example:
  pragmax ensemble runs/first runs/second runs/third --dev dev.csv --out joined
"""

import argparse

from ...errors import InputError
from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help=options.MODEL_HELP)
    options.add_out_folder(parser, local=True)
    about = "default: weighted with --dev, and mean without"
    parser.add_argument("--method", choices=("weighted", "mean", "vote"), help=about)
    about = "a table to tune on: rows that no model learned from, and that you do not report"
    parser.add_argument("--dev", type=options.place, metavar="FILE", help=about)
    options.add_threshold(parser)
    options.add_reading(parser)
    options.add_labels(parser)
    options.add_columns(parser, "pair")
    options.add_precision(parser, "float32")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.files.outputs import new_folder, require_unused
    from ...input_pipeline.labelled.reader import Columns, read_for_model
    from ...input_pipeline.tables.table import Table

    method = arguments.method or ("weighted" if arguments.dev else "mean")
    if method == "weighted" and not arguments.dev:
        raise InputError("weights are searched on labelled rows; add --dev FILE")
    if method == "vote" and arguments.dev:
        raise InputError("a vote has nothing to tune; leave out --dev")
    require_unused(arguments.out)
    table = arguments.dev and Table.open(arguments.dev, options.reading(arguments))

    from ...train.classifier.ensembling import Joining, Tuning
    from ...train.predictor import Predictor
    from ...train.saved.ensemble import open_model

    joining = Joining([open_model(name) for name in arguments.models], arguments.threshold)
    tuning = None
    if table:
        columns = Columns(arguments.label_column, arguments.pair_column, None, joining.multi_label)
        tuning = Tuning(read_for_model(table, columns, joining.labels), logits := [])
        for member in joining.members:
            predictor = Predictor(member, arguments.precision)
            predictor.check_pairs(bool(arguments.pair_column))
            logits.append(predictor.on_examples(tuning.rows.examples))
    with new_folder(arguments.out) as scratch:
        joining.save(scratch, method, tuning)
    print(f"the {method} ensemble is in {arguments.out}")
