"""Set runs or classifiers side by side: their settings, scores and curves, and a paired test.

The first one is the baseline. The test uses the rows that all of them were scored on.

examples:
  pragmax compare runs/usual runs/mine --out comparison.html
  pragmax compare classifier other-classifier --on test.csv
"""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING

from ...errors import InputError
from .. import options

if TYPE_CHECKING:
    from ...train.run.scored_rows import ScoredRows

_OF_THE_TABLE = (*options.READ_OPTIONS, *options.LABEL_OPTIONS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "the folder of a run from `train` or `finetune`, or any classifier"
    parser.add_argument("runs", nargs="+", metavar="RUN", help=help_text)
    help_text = "score every classifier on this labelled table, less the rows that any has seen"
    parser.add_argument("--on", type=options.place, metavar="FILE", help=help_text)
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")
    help_text = "write it, with charts of the curves, to this new .html file"
    parser.add_argument("--out", type=options.place, metavar="PAGE", help=help_text)
    options.add_options(parser, *_OF_THE_TABLE)


def run(arguments: argparse.Namespace) -> None:
    names, out = arguments.runs, arguments.out
    if not arguments.on:
        options.refuse_unused_flags(arguments, dict.fromkeys(_OF_THE_TABLE, "the table of --on"))
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]} is given twice; give each run once")

    from ...train.workflows.compare import MAX_RUNS, Run, compare
    from ..report import comparison as report
    from ..report.templates import require_new_page

    if not 2 <= len(names) <= MAX_RUNS:
        raise InputError(f"give from 2 to {MAX_RUNS} runs to compare, and not {len(names):,}")
    require_new_page(out)
    runs = {name: Run.open(name) for name in names}
    for name in names if arguments.on else ():
        runs[name] = dataclasses.replace(runs[name], rows=_scored_anew(name, arguments))
    comparison = compare(runs)
    if out:
        report.write(out, comparison)
    if arguments.json:
        print(json.dumps(report.as_json(comparison), ensure_ascii=False))
    else:
        report.show(comparison)


def _scored_anew(name: str, arguments: argparse.Namespace) -> "ScoredRows":
    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import open_model
    from ..actions.evaluating import evaluate_tables
    from ..actions.model_tables import open_each_for

    predictor = Predictor(open_model(name))
    tables = open_each_for(
        predictor.folder.metadata, [arguments.on], options.read_options(arguments)
    )
    return evaluate_tables(predictor, tables, None, vars(arguments)).scored_rows()
