"""Opens a table for a finished model, which remembers the columns that it learned from."""

import argparse
import contextlib
import logging
from collections.abc import Callable, Sequence

from ..errors import InputError
from ..input_pipeline.files.places import Place
from ..input_pipeline.labelled.examples import Labelled
from ..input_pipeline.labelled.reader import Columns, read_for_model
from ..input_pipeline.tables.rows import Reading
from ..input_pipeline.tables.table import Table, refuse_unused_reading, suffix_of
from ..train.saved.description import Description
from . import options

log = logging.getLogger(__name__)


def open_for(model: Description, path: Place, reading: Reading) -> Table:
    if suffix_of(path) == ".txt":  # it has no columns to choose from
        return Table.open(path, reading)
    return with_own_column(model, lambda reading: Table.open(path, reading), reading)


def with_own_column(
    model: Description, opened: Callable[[Reading], Table], reading: Reading
) -> Table:
    """The text column is the one that was named, or else the model's own, or else a usual one."""
    (own,) = model.columns.get("text", ["text"])
    if reading.text_column or own.casefold() == "text":  # beside `text`, a `full_text` is better
        return opened(reading)
    with contextlib.suppress(InputError):
        return opened(reading._replace(text_column=own))
    try:
        table = opened(reading)
    except InputError as error:
        if "--text-column" not in str(error):
            raise
        raise InputError(f"the model learned from the column {own!r}, and {error}") from error
    log.warning(
        "the model learned from the column %r; %s has none, so %r is read",
        own,
        table.path,
        table.text_column,
    )
    return table


def pair_column(model: Description, table: Table, given: str | None) -> str | None:
    return table.require((given,), "pair") if given else table.find(model.columns.get("pair", ()))


def read_labelled_for(
    model: Description, paths: Sequence[Place], arguments: argparse.Namespace
) -> list[Labelled]:
    """By the flags of `evaluate` or `ensemble`."""
    reading = options.reading(arguments)
    tables = [open_for(model, path, reading) for path in paths]
    refuse_unused_reading(reading, tables)

    def read(table: Table, split: str | None) -> Labelled:
        own = model.columns.get("labels", [])
        labels = arguments.label_column or (own if all(table.find((it,)) for it in own) else [])
        pair = pair_column(model, table, arguments.pair_column)
        columns = Columns(labels, pair, split, model.decision.multi_label, arguments.blanks)
        return read_for_model(table, columns, model.labels)

    split = arguments.split_column
    return [
        read(table, split if split and (table is tables[0] or table.find((split,))) else None)
        for table in tables
    ]
