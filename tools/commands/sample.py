"""Choose posts to label, and write them to a sheet with an empty column `label`.

Without a model it picks varied posts, and with one the posts that would teach it most. Both skip
near copies and posts that are labelled already. `estimate` needs a sample from --random.

examples:
  pragmax sample posts.csv --n 100 --classes classes.txt --out first.xlsx
  pragmax sample posts.csv --n 100 --model classifier --out second.xlsx
  pragmax sample posts.csv --n 400 --random --by party --coders ann,bo --out random.xlsx
"""

import argparse

from ...configs.options import MODEL_HELP
from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_posts(parser)
    options.add_number(
        parser, "--n", None, "how many posts to choose", highest=1_000_000, required=True
    )
    help_text = "a new .xlsx file, which gets a drop-down of the classes, or .csv or the like"
    parser.add_argument("--out", required=True, type=options.place, metavar="SHEET", help=help_text)
    help_text = f"a classifier, to pick what it is unsure of and to name the classes: {MODEL_HELP}"
    parser.add_argument("--model", metavar="MODEL", help=help_text)
    help_text = "draw a random sample, and skip nothing"
    parser.add_argument("--random", action="store_true", help=help_text)
    options.add_grouping(parser, "share --n equally among the groups of")
    help_text = "write a sheet for each, with their name added to --out"
    parser.add_argument("--coders", metavar="NAME,NAME", help=help_text)
    help_text = "how many posts all the coders get, such as 100 or 25%% (default: all)"
    parser.add_argument("--overlap", metavar="N", help=help_text)
    parser.add_argument("--hide", metavar="C,C…", help="columns to leave out of the sheet")
    help_text = "earlier sheets, whose posts are skipped unless the sample is random"
    parser.add_argument(
        "--labelled", nargs="+", action="extend", default=[], metavar="SHEET", help=help_text
    )
    parser.add_argument("--classes", metavar="FILE", help=options.CHOICES_HELP)
    help_text = "the encoder that tells how varied posts are (default: a small one)"
    parser.add_argument("--init", metavar="MODEL", help=help_text)
    options.add_options(parser, *options.READ_OPTIONS, "seed")


def run(arguments: argparse.Namespace) -> None:
    from ..actions.model_tables import open_study
    from ..actions.sampling import draw_sheets

    opened = open_study(
        arguments.model, arguments.posts, arguments.labelled, options.read_options(arguments)
    )
    draw_sheets(*opened, arguments.out, vars(arguments))
