"""Make a smaller and faster classifier, which learns from a model's answers on your posts.

The posts need no labels. They should be like those that the new model will label.
If you give only one of --minutes and --max-posts, the other sets no limit.
Run it again, and it resumes.

example:
  pragmax distill classifier posts.csv --out small
"""

import argparse
import collections
import functools
import logging
from typing import Any

from ...configs.options import DISTILL_MINUTES, DISTILL_POSTS, MODEL_HELP, STUDENT_MODEL
from .. import options
from ..report.terminal import print_table

log = logging.getLogger(__name__)

_MOST_POSTS, _MOST_A_MINUTE = 2_000_000, 4000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_posts(parser)
    options.add_out_folder(parser)
    help_text = f"the student: {MODEL_HELP} (default for English: part of {STUDENT_MODEL})"
    parser.add_argument("--init", metavar="MODEL", help=help_text)
    help_text = f"use the posts that two cores handle in this time (default: {DISTILL_MINUTES})"
    options.add_number(parser, "--minutes", None, help_text, highest=100_000)
    help_text = f"use a random sample of at most N posts (default: {DISTILL_POSTS})"
    options.add_number(parser, "--max-posts", None, help_text, lowest=100, highest=_MOST_POSTS)
    options.add_number(parser, "--epochs", None, "passes over the posts (default: 3 to 10)")
    help_text = "at its peak (default: 0.0002)"
    parser.add_argument("--learning-rate", type=options.up_to(1), metavar="RATE", help=help_text)
    options.add_options(parser, *options.READ_OPTIONS, "seed")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.tables.raw_posts import ANY_LANGUAGE, open_tables, read_posts, sample_of
    from ...input_pipeline.text.near_copies import near_copy_hash
    from ...input_pipeline.text.normalize import normalize
    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import open_model
    from ...train.workflows.distill import distill, purpose_of_draw
    from ..actions.model_tables import open_for

    model = open_model(arguments.model, unfinished=arguments.unfinished)
    opened = functools.partial(open_for, model.metadata)
    tables = open_tables(arguments.posts, options.read_options(arguments), opened)
    teacher, dropped = Predictor(model), collections.Counter[str]()
    posts = read_posts(tables, ANY_LANGUAGE, dropped)
    minutes, most = arguments.minutes, arguments.max_posts
    if not (minutes or most):
        minutes, most = DISTILL_MINUTES, DISTILL_POSTS
    most = most or min(minutes * _MOST_A_MINUTE, _MOST_POSTS)
    drawn = sample_of(posts, most, arguments.seed, purpose_of_draw(arguments.out))
    texts = list({near_copy_hash(normalize(text)): text for text in drawn}.values())
    dropped["near copies"] = len(drawn) - len(texts)
    for reason, count in (+dropped).items():
        log.info("posts left out (%s): %s", reason, f"{count:,}")
    choices = {name: vars(arguments)[name] for name in ("init", "epochs", "learning_rate", "seed")}
    _print_scores(distill(teacher, texts, arguments.out, minutes=minutes, **choices))
    log.info("the student is in %s; to score it on true labels, use `evaluate`", arguments.out)


def _print_scores(scores: dict[str, Any]) -> None:
    held_out, speeds = f"{scores['rows']:,} held-out posts", scores["posts_per_second"]
    if "pearson" in scores:
        low, high = scores["pearson_interval"]
        print(
            f"The student's ratings correlate with the teacher's at {scores['pearson']:.3f} on "
            f"{held_out} (95% interval: {low:.3f} to {high:.3f})."
        )
    else:
        low, high = scores["agreement_interval"]
        print(
            f"The student gives the teacher's answer for {scores['agreement']:.1%} of "
            f"{held_out} (95% interval: {low:.1%} to {high:.1%}).\n"
        )
        rows = (
            (label, scored["rows"], f"{scored['recall']:.1%}" if scored["rows"] else "")
            for label, scored in scores["per_label"].items()
        )
        print_table([("teacher's label", "posts", "student agrees"), *rows])
    print(
        f"\nIt labels {speeds['student']:,.0f} posts a second here, which is "
        f"{speeds['student'] / speeds['teacher']:.1f} times as fast as the teacher."
    )
