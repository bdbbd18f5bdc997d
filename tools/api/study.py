"""The other commands of a study, for a notebook."""

import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...configs.options import ANNOTATION, FinetuneOptions
from ...errors import InputError, unknown_name
from ...input_pipeline.labelled.classes import read_classes
from ...input_pipeline.storage.paths import PathLike, parse_path
from ...input_pipeline.tables.grouping import PERIODS
from ...input_pipeline.tables.raw_posts import open_tables
from ...input_pipeline.tables.rows import ReadOptions
from ...input_pipeline.tables.table import Table
from ...train.export import transformers
from ...train.inference.predictor import Predictor
from ...train.model_io.folder import ModelFolder
from ..actions.estimating import run_estimate
from ..actions.evaluating import score_tables
from ..actions.model_tables import open_for, with_learned_column
from ..actions.sampling import compare_coders, draw_sheets
from ..report.shares import notes
from ..report.terminal import showing_messages
from .classifiers import Model, predictor_of
from .frames import Rows, StrPath, is_table, listed, names_several_files, table_of, tables_of

log = logging.getLogger(__name__)

Names = str | Sequence[str] | None


class Shares(Rows):
    """The rows of `estimate`, with what else it found."""

    differences: Rows
    coefficients: Rows
    methods: str


class Agreement(Rows):
    """The rows of `agree`. Fill in the `label` of its `disagreements` to settle them."""

    disagreements: Rows


@showing_messages()
def evaluate(
    model: Model | StrPath,
    data: Any,
    *,
    train: Any = None,
    by: str | None = None,
    report: StrPath | None = None,
    predictions: StrPath | None = None,
    text_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    pair_column: str | None = None,
    split_column: str | None = None,
    blanks: str | None = None,
    coder_columns: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Scores a model on a labelled table, less the rows that it has seen, as the command does."""
    predictor = predictor_of(model)
    opened, read_options = functools.partial(_table, predictor), ReadOptions(text_column)
    tables = tables_of(data, read_options, opened)
    learned = None if train is None else opened(train, read_options)
    named = FinetuneOptions.from_keywords(
        by=by,
        label_column=label_column,
        pair_column=pair_column,
        split_column=split_column,
        blanks=blanks,
        coder_columns=coder_columns,
    )
    return score_tables(predictor, tables, learned, vars(named), _path(report), _path(predictions))


def export(
    model: Model | StrPath,
    out: StrPath,
    *,
    onnx: bool = False,
    int8: bool = False,
    keep_head: bool = False,
) -> Path:
    """Writes a new folder that transformers loads in PyTorch, and returns its path."""
    folder = ModelFolder.open(model.name if isinstance(model, Model) else str(model))
    transformers.export(folder, Path(out).expanduser(), onnx=onnx, int8=int8, keep_head=keep_head)
    return Path(out).expanduser()


@showing_messages()
def sample(
    posts: Any,
    n: int,
    *,
    out: StrPath | None = None,
    model: Model | StrPath | None = None,
    random: bool = False,
    by: Names = None,
    per: str | None = None,
    day_first: bool | None = None,
    coders: Names = None,
    overlap: int | float | str | None = None,
    hide: Names = None,
    labelled: Any = None,
    classes: StrPath | None = None,
    init: StrPath | None = None,
    text_column: str | None = None,
    seed: int = 0,
) -> Rows:
    """Chooses `n` posts to label, and returns them as rows. With `out`, it writes the sheets too.

    With `coders`, the column `sample_coder` says whose each row is.
    """
    _require_counts(n=n)
    given = {"n": n, "random": random, "classes": classes, "init": init and str(init), "seed": seed}
    given |= {"coders": coders, "overlap": overlap, "hide": hide} | _grouping(by, per, day_first)
    sheets = draw_sheets(*_opened(posts, labelled, model, text_column), _path(out), given)
    return Rows({it: row.get(it) for it in sheet.columns} for sheet in sheets for row in sheet.rows)


@showing_messages()
def agree(
    sheets: Any,
    *,
    out: StrPath | None = None,
    text_column: str | None = None,
    label_column: Names = None,
    coder_columns: Sequence[str] | None = None,
    coder_id_column: str | None = None,
    vote_columns: Sequence[str] | None = None,
    pair_column: str | None = None,
    multi_label: bool | None = None,
    blanks: str | None = None,
    rating: bool = False,
    label_order: Sequence[str] | None = None,
    classes: StrPath | None = None,
) -> Agreement:
    """Krippendorff's alpha for all the labels, and then for each class."""
    named = FinetuneOptions.from_keywords(
        label_column=label_column,
        coder_columns=coder_columns,
        coder_id_column=coder_id_column,
        vote_columns=vote_columns,
        pair_column=pair_column,
        multi_label=multi_label,
        blanks=blanks,
        rating=rating,
        label_order=label_order,
    )
    tables = _opened(sheets, None, None, text_column)[0]
    lines, sheet = compare_coders(tables, _path(out), vars(named) | {"classes": classes})
    found = Agreement(lines)
    found.disagreements = Rows(sheet.rows)
    return found


@showing_messages()
def estimate(
    model: Model | StrPath | None,
    posts: Any,
    labelled: Any,
    *,
    by: Names = None,
    per: str | None = None,
    day_first: bool | None = None,
    differences: bool = False,
    regress: Names = None,
    group_column: str | None = None,
    only: str | None = None,
    assume_random: bool = False,
    weak_column: str | None = None,
    rating: bool = False,
    classes: StrPath | None = None,
    out: StrPath | Sequence[StrPath] | None = None,
    text_column: str | None = None,
    label_column: Names = None,
    blanks: str | None = None,
    coder_columns: Sequence[str] | None = None,
    coder_id_column: str | None = None,
    vote_columns: Sequence[str] | None = None,
) -> Shares:
    """Each class's share with its 95% interval, as a row for each group and class.

    `model` is None if the posts have the columns of `predict`, or with `weak_column`.
    """
    if model and weak_column:
        raise InputError("weak_column takes the place of a model; give None as the model")
    named = FinetuneOptions.from_keywords(
        label_column=label_column,
        blanks=blanks,
        coder_columns=coder_columns,
        coder_id_column=coder_id_column,
        vote_columns=vote_columns,
    )
    given = vars(named) | _grouping(by, per, day_first) | {"rating": rating, "classes": classes}
    given |= {"differences": differences, "regress": regress, "group_column": group_column}
    given |= {"assume_random": assume_random, "weak_column": weak_column}
    given["only"] = None if only is None else str(only)
    outs = [parse_path(str(it)) for it in (out if isinstance(out, list | tuple) else [out]) if it]
    found, methods = run_estimate(*_opened(posts, labelled, model, text_column), outs, given)
    for note in notes(found):
        log.info("%s", note)
    shares = Shares(next(iter(found.tables.values())))
    shares.differences, shares.coefficients = Rows(found.differences), Rows(found.coefficients)
    shares.methods = methods
    return shares


@showing_messages()
def annotate(
    posts: Any,
    classes: StrPath,
    *,
    server: str,
    model: str,
    question: str | None = None,
    n: int | None = None,
    workers: int = ANNOTATION.workers,
    max_tokens: int = ANNOTATION.max_tokens,
    timeout: float = ANNOTATION.timeout,
    text_column: str | None = None,
    seed: int = 0,
) -> Rows:
    """Sends the posts to a language model on a server, and returns their rows with its labels."""
    from ...train.annotation.prompt import ChatPrompt
    from ...train.annotation.server import ChatServer  # its client is slow to import
    from ..actions.annotating import Annotation

    _require_counts(n=1 if n is None else n, workers=workers, max_tokens=max_tokens)
    annotation = Annotation(
        _opened(posts, None, None, text_column)[0],
        ChatPrompt(read_classes(parse_path(str(classes))), question),
        ChatServer(server, model, max_tokens=max_tokens, timeout=timeout),
        n,
        seed,
    )
    for line in annotation.plan():
        log.info("%s", line)
    annotation.run(workers)
    for line in annotation.summary():
        log.info("%s", line)
    return Rows(annotation.rows())


def _require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not (isinstance(count, int) and count > 0):
            raise InputError(f"{name} is {count!r}; give a whole number above 0")


def _grouping(by: Names, per: str | None, day_first: bool | None) -> dict[str, Any]:
    if per not in (None, *PERIODS):
        raise unknown_name("period", str(per), PERIODS)
    return {"by": by, "per": per, "day_first": day_first}


def _opened(
    posts: Any, labelled: Any, model: Model | StrPath | None, text_column: str | None
) -> tuple[list[Table], list[Table], Predictor | None]:
    predictor, read_options = predictor_of(model) if model else None, ReadOptions(text_column)

    def opened(data: Any) -> list[Table]:
        if names_several_files(data):
            opener = (
                functools.partial(open_for, predictor.folder.metadata) if predictor else Table.open
            )
            return open_tables([str(data)], read_options, opener)
        return tables_of(data, read_options, functools.partial(_table, predictor))

    return opened(posts), [] if labelled is None else opened(labelled), predictor


def _table(predictor: Predictor | None, data: Any, read_options: ReadOptions) -> Table:
    if not isinstance(data, str | os.PathLike) and not is_table(data := listed(data)):
        data = {read_options.text_column or "text": data}
    if not predictor:
        return table_of(data, read_options)
    opened = functools.partial(table_of, data)
    return with_learned_column(predictor.folder.metadata, opened, read_options)


def _path(path: StrPath | None) -> PathLike | None:
    return parse_path(str(path)) if path else None
