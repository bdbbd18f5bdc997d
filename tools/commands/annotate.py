"""Get labels from a language model, on any server that has OpenAI's chat interface.

Every row and column comes back, with `machine_label` after them. Any key is read from
OPENAI_API_KEY. No post is sent twice, so a run that was stopped resumes.

examples:
  pragmax annotate posts.csv --classes classes.txt --out machine.csv \\
      --server http://localhost:11434/v1 --model llama3.2 --n 3000
  pragmax finetune machine.csv --weak-column machine_label --out classifier
"""

import argparse
import contextlib
import logging

from ...configs.options import ANNOTATION
from ...errors import InputError
from .. import options
from ..report.terminal import printable

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_posts(parser)
    help_text = "a line for each class: its name, then perhaps a colon and a description"
    parser.add_argument(
        "--classes", required=True, type=options.place, metavar="FILE", help=help_text
    )
    help_text = "the address that the posts are sent to, ending in /v1"
    parser.add_argument("--server", required=True, metavar="URL", help=help_text)
    parser.add_argument("--model", required=True, metavar="NAME", help="as the server names it")
    options.add_out_table(parser)
    help_text = "to ask of each post (default: which class it belongs to)"
    parser.add_argument("--question", metavar="TEXT", help=help_text)
    options.add_number(parser, "--n", None, "label only a random N posts")
    parser.add_argument("--check", action="store_true", help="only say what would be sent")
    options.add_number(parser, "--workers", ANNOTATION.workers, "requests at a time", highest=256)
    help_text = "of a reply; a model that thinks aloud needs thousands"
    options.add_number(parser, "--max-tokens", ANNOTATION.max_tokens, help_text)
    help_text = "seconds to wait for a reply"
    options.add_number(parser, "--timeout", ANNOTATION.timeout, help_text, highest=86_400)
    options.add_options(parser, *options.READ_OPTIONS, "seed")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.labelled.classes import read_classes
    from ...input_pipeline.labelled.machine_labels import LABEL
    from ...input_pipeline.tables.raw_posts import open_tables
    from ...input_pipeline.tables.rows import ReadOptions
    from ...input_pipeline.tables.table import Table
    from ...input_pipeline.tables.writer import check_writable, write_table
    from ...train.annotation.prompt import ChatPrompt
    from ...train.annotation.server import ChatServer
    from ..actions.annotating import Annotation

    if not arguments.model.strip():
        raise InputError("--model is empty; give the name that the server has for it")
    server = ChatServer(
        arguments.server,
        arguments.model,
        max_tokens=arguments.max_tokens,
        timeout=arguments.timeout,
    )
    prompt = ChatPrompt(read_classes(arguments.classes), arguments.question)
    tables = open_tables(arguments.posts, options.read_options(arguments))
    options.check_out_table(arguments, [table.path for table in tables])
    annotation = Annotation(tables, prompt, server, arguments.n, arguments.seed)
    check_writable(arguments.out, annotation.size)
    earlier = None
    with contextlib.suppress(InputError):  # there may be none, or it is no table of posts
        earlier = Table.open(arguments.out, ReadOptions(tables[0].text_column))
    if earlier and earlier.find((LABEL,)):
        annotation.require_nothing_lost(earlier)
    if arguments.check:
        return print(*map(printable, annotation.plan()), sep="\n")
    for line in annotation.plan():
        log.info("%s", line)
    annotation.run(arguments.workers)
    write_table(arguments.out, annotation.columns, annotation.rows(), raw=arguments.raw)
    log.info("wrote %s rows to %s", f"{annotation.size:,}", arguments.out)
    return print(*map(printable, annotation.summary()), sep="\n")
