"""Add a classifier's predictions to a table.

Every row and column comes back, in order, with `prediction` and `p_<label>` after them.
The last two columns name the model, and say whether it learned from the post.
With --paragraphs, a row comes back once for each of its paragraphs.

examples:
  pragmax predict classifier posts.xlsx --out predictions.xlsx
  pragmax predict classifier million.csv --out predictions.csv --fast
  echo "the bus is late again 😡" | pragmax predict classifier -
"""

import argparse
import logging
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import InputError
from .. import options

if TYPE_CHECKING:
    from ...input_pipeline.storage.paths import PathLike

log = logging.getLogger(__name__)

_STANDARD = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    help_text = f"{options.TABLE_HELP}; a folder of them; or -, for a post a line on standard input"
    parser.add_argument("file", type=options.place, metavar="FILE", help=help_text)
    options.add_out_table(parser, _STANDARD)
    options.add_options(parser, *options.READ_OPTIONS, "pair_column", "precision")
    help_text = "use the quickest arithmetic on this machine; under 1%% of the labels may change"
    parser.add_argument("--fast", action="store_true", help=help_text)
    help_text = "add the column `because`, with the words that moved each answer; it is far slower"
    parser.add_argument("--explain", action="store_true", help=help_text)
    help_text = (
        "split articles, and write a row for each paragraph (default: if a detector of "
        "patronizing language is given articles)"
    )
    parser.add_argument("--paragraphs", action=argparse.BooleanOptionalAction, help=help_text)
    options.add_deterministic(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.fast and (arguments.precision != "auto" or arguments.deterministic):
        other = "--deterministic" if arguments.deterministic else "--precision"
        raise InputError(f"--fast chooses its arithmetic by timing it; leave out {other} or --fast")
    if arguments.fast and arguments.explain:
        raise InputError("--explain needs exact answers; leave out --fast")
    if arguments.out != _STANDARD:
        options.check_out_table(arguments)
    if arguments.file != _STANDARD:
        return _predict(arguments.file, arguments)
    with tempfile.TemporaryDirectory() as scratch:
        with (typed := Path(scratch, "stdin.txt")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        if not typed.stat().st_size:
            raise InputError("standard input is empty; pipe in a post a line")
        return _predict(typed, arguments, fields=[arguments.text_column or "text"])


def _predict(file: "PathLike", arguments: argparse.Namespace, fields: Sequence[str] = ()) -> None:
    from tqdm import tqdm

    from ...input_pipeline.labelled.encoding import note_cut
    from ...input_pipeline.tables.grouping import path_cells
    from ...input_pipeline.tables.writer import (
        check_writable,
        joined_columns,
        write_delimited,
        write_table,
    )
    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import open_model
    from ..actions import model_tables
    from ..actions.predicting import added_columns, predicted_rows, provenance_columns

    model, out = open_model(arguments.model, unfinished=arguments.unfinished), arguments.out
    read_options = options.read_options(arguments)._replace(fields=fields)
    tables = model_tables.open_posts_for(model.metadata, file, read_options)
    if out != _STANDARD:  # only now are the files of a folder known
        options.check_out_table(arguments, [each.path for each in tables])
    pair_column, *_ = (
        model_tables.pair_column(model.metadata, it, arguments.pair_column) for it in tables
    )
    tables = model_tables.by_paragraph(tables, model, arguments.paragraphs)
    table = tables[0]
    surveys, counts = zip(*(each.survey() for each in tables), strict=True)
    columns = joined_columns(surveys) | {name: {str} for name in path_cells(tables)[id(table)]}
    total = sum(counts)
    if out != _STANDARD:
        check_writable(out, total)
    precision_is_set = arguments.precision != "auto"
    predictor = Predictor(model, arguments.precision if precision_is_set else "float32")
    predictor.check_pairs(bool(pair_column))
    added = added_columns(predictor, explained=arguments.explain)
    if taken := [column for column in added if column in columns]:
        raise InputError(f"{table.path} already has a column {taken[0]!r}; rename or remove it")
    added |= provenance_columns(columns)

    if table.text_column != "text":
        log.info("%s: texts from %r", table.path, table.text_column)
    rows = predicted_rows(
        tables,
        columns,
        pair_column,
        predictor,
        total,
        fast=arguments.fast,
        precision_is_set=precision_is_set,
        explained=arguments.explain,
    )
    shown = tqdm(rows, total=total, unit=" rows", disable=None, leave=False)
    if out == _STANDARD:
        write_delimited(sys.stdout, ",", [*columns, *added], shown, arguments.raw)
    else:
        write_table(out, columns | added, shown, raw=arguments.raw)
        log.info("wrote %s rows to %s", f"{total:,}", out)
    note_cut(predictor.truncated, total, predictor.max_length)
