"""Train a classifier on a labelled table, and score it on rows that it did not learn from.

It writes the model, report.html, scores.json, and a table of its held-out predictions with
likely wrong labels first. Unless told, it chooses the model and the way of learning by
the table. Run it again, and it resumes.

examples:
  pragmax finetune labelled.xlsx --out classifier
  pragmax finetune labelled.xlsx --question "Is this post ironic?" --out irony
  pragmax finetune labelled.csv --label-column joy,anger,fear --frozen --out quick
  pragmax finetune first.xlsx second.xlsx --coder-columns ann,bo --out coded
  pragmax finetune --classes classes.txt --adapt posts/ --out no-labels
"""

import argparse

from ...configs.options import FinetuneOptions, declared
from ...errors import InputError
from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="*",
        type=options.place,
        metavar="FILE",
        help=f"{options.TABLE_HELP}; give several to join them; with --classes, it may be left out",
    )
    parser.add_argument("--out", type=options.place, metavar="DIR", help=options.OUT_HELP)
    help_text = "only check the table and any unlabelled posts, and estimate the time"
    parser.add_argument("--check", action="store_true", help=help_text)
    for split, use in (("dev", "tune on"), ("test", "score")):
        help_text = f"a table of its own to {use}"
        parser.add_argument(f"--{split}", type=options.place, metavar="FILE", help=help_text)
    options.add_options(parser, *declared(FinetuneOptions))
    options.add_deterministic(parser)


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.labelled.columns import Columns
    from ...input_pipeline.labelled.reader import read_splits
    from ...input_pipeline.tables.table import Table

    if not (arguments.out or arguments.check):
        raise InputError("there is nowhere to put the classifier; add --out DIR")
    given, read_options = vars(arguments), options.read_options(arguments)
    chosen = FinetuneOptions(**{name: given[name] for name in declared(FinetuneOptions)})
    labelled = None
    if arguments.file:
        splits = (split for split in ("dev", "test") if given[split])
        others = {split: Table.open(given[split], read_options) for split in splits}
        table, *more = (Table.open(path, read_options) for path in dict.fromkeys(arguments.file))
        labelled = read_splits(table, others, Columns.named_in(given), more)
        if labelled.examples:
            labelled.require_learnable()
    else:
        options.refuse_unused_flags(arguments, dict.fromkeys(("dev", "test"), "a labelled table"))

    # Only now, so that a wrong table is refused at once.
    from ..actions.finetuning import check, finetune, without_score
    from ..report.scores import print_scores

    if arguments.check:
        check(labelled, chosen, read_options)
    elif scores := finetune(labelled, chosen, read_options, arguments.out):
        print_scores(scores)
    else:
        print(without_score(arguments.out))
