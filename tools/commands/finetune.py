"""Train a classifier on a labelled table, and score it on rows that it did not learn from.

It writes the model, report.html, scores.json, and a table of its held-out predictions with
likely wrong labels first. Run it again, and it resumes.

examples:
  pragmax finetune labelled.xlsx --out classifier
  pragmax finetune labelled.csv --label-column joy,anger,fear --frozen --out quick
"""

import argparse
import dataclasses

from ...configs.options import ADAPT_MINUTES, MAX_FOLDS, FinetuneOptions
from ...errors import InputError
from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.place, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument("--out", type=options.place, metavar="DIR", help=options.OUT_HELP)
    options.add_init(parser)
    help_text = "only check the table, and estimate the time"
    parser.add_argument("--check", action="store_true", help=help_text)

    options.add_read_options(parser)
    options.add_labels(parser)
    help_text = "whether a cell is a list of labels, such as joy;anger (default: detected)"
    parser.add_argument("--multi-label", action=argparse.BooleanOptionalAction, help=help_text)
    options.add_columns(parser, "pair", "split")
    for split, use in (("dev", "tune on"), ("test", "score")):
        help_text = f"a table of its own to {use}"
        parser.add_argument(f"--{split}", type=options.place, metavar="FILE", help=help_text)
    help_text = "cross-validate in N folds (default: 3 under 2,000 rows)"
    options.add_number(parser, "--folds", None, help_text, lowest=2, highest=MAX_FOLDS)

    help_text = "fit only a head: far faster, and usually less accurate"
    parser.add_argument("--frozen", action="store_true", help=help_text)
    options.add_number(parser, "--epochs", None, "passes over the table (default: by its size)")
    options.add_number(parser, "--batch-size", None, "rows a step (default: by size)")
    help_text = "at its peak (default: by size)"
    parser.add_argument("--learning-rate", type=float, metavar="RATE", help=help_text)
    help_text = "make rare labels count as much as common ones"
    parser.add_argument("--class-weights", action="store_true", help=help_text)
    help_text = "use the focal loss, which dwells on hard rows; 2 is usual"
    parser.add_argument("--focal-gamma", type=float, default=0.0, metavar="G", help=help_text)
    help_text = "each epoch, take only N rows with the commonest answer for each other row"
    parser.add_argument("--negatives", type=float, metavar="N", help=help_text)
    options.add_threshold(parser)
    help_text = "with several labels a post, learn each combination as one class"
    parser.add_argument("--powerset", action="store_true", help=help_text)
    help_text = "or let each label see those before it; paths such as 'a,b,c;c,a,b' are averaged"
    parser.add_argument("--chain", nargs="?", const="", metavar="PATHS", help=help_text)
    help_text = "or make these labels tasks of their own, each with its own best epoch"
    parser.add_argument("--task-labels", default="", metavar="L[,L…]", help=help_text)
    help_text = "train a new recurrent network, such as lsan, in place of the encoder"
    parser.add_argument("--network", default="", metavar="NAME", help=help_text)
    options.add_word_vectors(parser)
    help_text = "drop links, punctuation, symbols and emoji, and spell contractions out"
    parser.add_argument("--clean", action="store_true", help=help_text)
    help_text = "let the model see hashtags and emoji that give a label away, such as #sarcasm"
    parser.add_argument("--keep-cues", action="store_true", help=help_text)
    help_text = "keep a text's first N tokens (default: all that the encoder can read)"
    options.add_number(parser, "--max-length", None, help_text, lowest=8, highest=4096)

    help_text = "first learn from the hashtags and emoji of these unlabelled posts"
    parser.add_argument("--adapt", nargs="+", default=[], metavar="POSTS", help=help_text)
    help_text = f"to spend on them, as counted for two ordinary cores (default: {ADAPT_MINUTES})"
    options.add_number(parser, "--adapt-minutes", None, help_text)
    parser.add_argument("--adapt-text-column", metavar="C", help="their column of posts")
    parser.add_argument("--adapt-encoding", metavar="NAME", help="their encoding")
    parser.add_argument("--adapt-sheet", metavar="NAME", help="their sheet of an Excel file")
    help_text = "drop those tagged with another language (default: any)"
    parser.add_argument("--adapt-language", metavar="CODE", help=help_text)
    options.add_number(
        parser, "--adapt-min-words", None, "drop shorter ones (default: 5)", lowest=0
    )
    options.add_precision(parser, FinetuneOptions.precision)
    parser.add_argument("--pooling")
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.labelled.reader import Columns, read_splits
    from ...input_pipeline.tables.table import Table

    if not (arguments.out or arguments.check):
        raise InputError("there is nowhere to put the classifier; add --out DIR")
    given, read_options = vars(arguments), options.read_options(arguments)
    chosen = FinetuneOptions(
        **{field.name: given[field.name] for field in dataclasses.fields(FinetuneOptions)}
    )
    names = ("label_column", "pair_column", "split_column", "multi_label", "blanks")
    others = {
        split: Table.open(given[split], read_options) for split in ("dev", "test") if given[split]
    }
    table = Table.open(arguments.file, read_options)
    labelled = read_splits(table, others, Columns(*map(given.__getitem__, names)))
    labelled.require_learnable()

    # Only now, so that a wrong table is refused at once.
    from ..finetuning import check, finetune
    from ..report.scores import print_scores

    if arguments.check:
        check(labelled, chosen, read_options, arguments.out)
    else:
        print_scores(finetune(labelled, chosen, read_options, arguments.out))
