"""Opens a table for a finished model, which remembers the columns that it learned from."""

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ...input_pipeline.labelled.columns import Columns
from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.labelled.reader import read_for_model
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.articles import Paragraphs, hold_articles
from ...input_pipeline.tables.raw_posts import open_tables
from ...input_pipeline.tables.rows import ReadOptions
from ...input_pipeline.tables.streams import suffix_of
from ...input_pipeline.tables.table import Table, refuse_unused_read_options

if TYPE_CHECKING:
    from ...train.inference.predictor import Predictor
    from ...train.model_io.ensemble import Ensemble
    from ...train.model_io.folder import ModelFolder
    from ...train.model_io.metadata import ModelMetadata

log = logging.getLogger(__name__)


def open_for(model: "ModelMetadata", path: PathLike, read_options: ReadOptions) -> Table:
    if suffix_of(path) == ".txt":
        with contextlib.suppress(InputError):
            if len((table := Table.open(path, read_options)).columns) == 1:  # nothing to choose
                return table
    return with_learned_column(model, functools.partial(Table.open, path), read_options)


def open_study(
    model: str | None, posts: Sequence[str], sheets: Sequence[str], read_options: ReadOptions
) -> "tuple[list[Table], list[Table], Predictor | None]":
    """A sheet has the posts' columns, but it may have been saved in another way."""
    predictor, opened = None, Table.open
    if model:
        from ...train.inference.predictor import Predictor
        from ...train.model_io.ensemble import open_model

        predictor = Predictor(open_model(model))
        opened = functools.partial(open_for, predictor.folder.metadata)
    tables = open_tables(posts, read_options, opened)

    def open_sheet(path: PathLike, _: ReadOptions) -> Table:
        with contextlib.suppress(InputError):
            return Table.open(path, ReadOptions(tables[0].text_column))
        return Table.open(path)

    return tables, open_tables(sheets, ReadOptions(), open_sheet) if sheets else [], predictor


def with_learned_column(
    model: "ModelMetadata", opened: Callable[[ReadOptions], Table], read_options: ReadOptions
) -> Table:
    """The text column is the one that was named, or else the model's own, or else a usual one."""
    (learned,) = model.columns.get("text", ["text"])
    # Beside `text`, a `full_text` is better.
    if read_options.text_column or learned.casefold() == "text":
        return opened(read_options)
    with contextlib.suppress(InputError):
        table = opened(read_options._replace(text_column=learned))
        # A number is no guide below a header.
        if not learned.isdecimal() or table.text_column == learned:
            return table
    try:
        table = opened(read_options)
    except InputError as error:
        if "--text-column" not in str(error):
            raise
        raise InputError(f"the model learned from the column {learned!r}, and {error}") from error
    log.warning(
        "the model learned from the column %r; %s has none, so %r is read",
        learned,
        table.path,
        table.text_column,
    )
    return table


def pair_column(model: "ModelMetadata", table: Table, given: str | None) -> str | None:
    return table.require((given,), "pair") if given else table.find(model.columns.get("pair", ()))


def open_each_for(
    model: "ModelMetadata", paths: Sequence[PathLike], read_options: ReadOptions
) -> list[Table]:
    tables = [open_for(model, path, read_options) for path in paths]
    refuse_unused_read_options(read_options, tables)
    return tables


def open_posts_for(
    model: "ModelMetadata", path: PathLike, read_options: ReadOptions
) -> list[Table]:
    """A file, or those in a folder."""
    if not path.is_dir():
        return open_each_for(model, [path], read_options)
    tables = open_tables([str(path)], read_options, functools.partial(open_for, model))
    for other in (table for table in tables if table.text_column != tables[0].text_column):
        raise InputError(
            f"{other.path} has its posts in {other.text_column!r}, and {tables[0].path} in "
            f"{tables[0].text_column!r}; predict them apart, or rename that column"
        )
    return tables


def by_paragraph(
    tables: list[Table], model: "ModelFolder | Ensemble", asked: bool | None
) -> list[Table]:
    """Unless it is `asked` for or against, only a model of paragraphs has articles split."""
    from ...train.inference.predictor import length_check  # these need JAX
    from ...train.model_io.pcl_record import is_pcl_detector

    if not (is_pcl_detector(model) if asked is None else asked):
        return tables
    if model.metadata.paired:
        raise InputError(f"{model.name} reads pairs of texts; leave out --paragraphs")
    fits = length_check(model)
    if not asked:
        if not hold_articles(tables, fits):
            return tables
        log.info("these are articles, so each paragraph gets a row (see --no-paragraphs)")
    return [*Paragraphs.of_each(tables, fits)]


def labelled_for(
    model: "ModelMetadata", tables: Sequence[Table], given: Mapping[str, Any]
) -> list[LabelledData]:
    """`given` has any of the options that name columns. The model's own are the defaults."""

    def read(table: Table, split: str | None) -> LabelledData:
        def learned_columns(role: str) -> list[str]:
            names = model.columns.get(role, [])
            return names if all(table.find((name,)) for name in names) else []

        coders = [*filter(None, [given.get("coder_columns")])]
        named, learned = given.get("label_column"), learned_columns("labels")
        is_told = named or coders
        # The usual name is found again by itself, unless coders' columns stand beside it.
        is_usual = learned == [table.find(("label",))] and not model.calibration.multi_label
        columns = Columns(
            labels=named or (() if coders or is_usual else learned),
            pair=pair_column(model, table, given.get("pair_column")),
            split=split,
            multi_label=model.calibration.multi_label,
            blanks=given.get("blanks"),
            group=table.find(model.columns.get("group", ())),
            coders=coders if is_told else learned_columns("coders"),
            votes=() if is_told else learned_columns("votes"),
            coder_id=None if coders else table.find(model.columns.get("coder_id", ())),
            weak=table.find(model.columns.get("weak", ())),
            rating=model.is_rating,
            finds_coders=True,
        )
        return read_for_model(table, columns, model.labels)

    split = given.get("split_column")
    return [
        read(table, split if split and (table is tables[0] or table.find((split,))) else None)
        for table in tables
    ]
