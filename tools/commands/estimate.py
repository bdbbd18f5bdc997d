"""Estimate each class's share of some posts, or a mean rating, and how groups differ in it.

A plain count of a model's labels is biased. This corrects it by a random sample that you have
labelled. Leave out MODEL if the posts have the columns of `predict`, or with --weak-column.

examples:
  pragmax estimate classifier posts.csv --labelled random.xlsx --by month --out shares.html
  pragmax estimate classifier posts/ --labelled random-*.xlsx --by folder --differences --out a.pdf
  pragmax estimate posts.csv --weak-column llm --labelled random.xlsx --regress party,date --json
"""

import argparse
import json
import logging

from ...errors import InputError
from .. import options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "a classifier, and then files, folders or globs of posts"
    parser.add_argument("inputs", nargs="+", metavar="[MODEL] POSTS", help=help_text)
    help_text = "filled sheets from `sample --random`; those that share a post are its coders"
    parser.add_argument(
        "--labelled", nargs="+", action="extend", required=True, metavar="SAMPLE", help=help_text
    )
    options.add_grouping(parser, "also estimate for the groups of")
    help_text = "compare each pair of those groups, and test whether any differ"
    parser.add_argument("--differences", action="store_true", help=help_text)
    help_text = "fit a regression on these columns"
    parser.add_argument("--regress", metavar="C,C…", help=help_text)
    help_text = "a column such as the author, whose posts are not independent"
    parser.add_argument("--group-column", metavar="C", help=help_text)
    parser.add_argument("--only", metavar="L", help="show only this class")
    help_text = "vouch that a sample which was drawn elsewhere is a simple random one"
    parser.add_argument("--assume-random", action="store_true", help=help_text)
    help_text = "a column of another model's labels, in place of MODEL"
    parser.add_argument("--weak-column", metavar="C", help=help_text)
    help_text = "a line for each class; a machine's other answers then count for no class"
    parser.add_argument("--classes", metavar="FILE", help=help_text)
    parser.add_argument("--json", action="store_true", help=options.LINES_HELP)
    help_text = (
        "a new page (.html), figure (.pdf, .svg, .png) or table (.csv, .xlsx); may be repeated"
    )
    parser.add_argument(
        "--out", action="append", default=[], type=options.place, metavar="FILE", help=help_text
    )
    options.add_options(parser, *options.READ_OPTIONS, *options.CODER_OPTIONS)


def run(arguments: argparse.Namespace) -> None:
    from ..actions.estimating import run_estimate
    from ..actions.model_tables import open_study
    from ..report.shares import notes, print_estimate

    model, posts = _model_and_posts(arguments)
    opened = open_study(model, posts, arguments.labelled, options.read_options(arguments))
    estimate, methods = run_estimate(*opened, arguments.out, vars(arguments))
    if not arguments.json:
        print_estimate(estimate, methods)
        return
    for note in notes(estimate):
        log.info("%s", note)
    tables = list(estimate.tables.values())
    for lines in tables[-1:] if estimate.coefficients and not estimate.by else tables:
        print(*(json.dumps(line, ensure_ascii=False) for line in lines), sep="\n")


def _model_and_posts(arguments: argparse.Namespace) -> tuple[str | None, list[str]]:
    """The first word may also be the name of a column, which is then the weak column."""
    from ...input_pipeline.storage.model_files import RUN_MODEL
    from ...input_pipeline.storage.paths import parse_path
    from ...input_pipeline.tables.raw_posts import open_tables

    (first, *rest), path = arguments.inputs, parse_path(arguments.inputs[0])

    def names_a_model(word: str) -> bool:
        return any((parse_path(word) / it / "config.json").exists() for it in ("", RUN_MODEL))

    is_model = names_a_model(first)
    for word in filter(names_a_model, rest):
        raise InputError(f"{word} is a model; name it first, before the posts")
    if is_model and (arguments.weak_column or not rest):
        fault = "--weak-column takes its place" if rest else "no posts follow it"
        raise InputError(f"{first} is a model, and {fault}; see `pragmax estimate --help`")
    if arguments.weak_column or not rest or (path.exists() and not is_model):
        return None, arguments.inputs
    if not is_model and open_tables(rest[:1], options.read_options(arguments))[0].find((first,)):
        arguments.weak_column = first
        return None, rest
    return first, rest
