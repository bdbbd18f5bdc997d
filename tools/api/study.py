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
from ...input_pipeline.tables.rows import ReadOptions
from ...input_pipeline.tables.table import Table
from ...train.export import transformers
from ...train.inference.predictor import Predictor
from ...train.model_io.folder import ModelFolder
from ..actions import study
from ..actions.evaluating import score_tables
from ..actions.model_tables import with_learned_column
from ..report.shares import notes
from ..report.terminal import showing_messages
from .classifiers import Model, predictor_of
from .frames import StrPath, is_table, listed, table_of, tables_of

log = logging.getLogger(__name__)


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
) -> dict[str, Any]:
    """Scores a model on a labelled table, less the rows that it has seen, as the command does."""
    predictor = predictor_of(model)
    tables = [
        _table(predictor, each, ReadOptions(text_column))
        for each in (data, train)
        if each is not None
    ]
    named = FinetuneOptions.from_keywords(
        by=by,
        label_column=label_column,
        pair_column=pair_column,
        split_column=split_column,
        blanks=blanks,
    )
    return score_tables(predictor, tables, vars(named), _path(report), _path(predictions))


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
    labelled: Any = None,
    classes: StrPath | None = None,
    init: StrPath | None = None,
    text_column: str | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Chooses `n` posts to label, and returns them as rows. With `out`, it writes the sheet too."""
    _require_counts(n=n)
    given = {"n": n, "random": random, "classes": classes, "init": init and str(init), "seed": seed}
    sheet = study.draw_sheet(*_opened(posts, labelled, model, text_column), _path(out), given)
    return [{column: row.get(column) for column in sheet.columns} for row in sheet.rows]


@showing_messages()
def estimate(
    model: Model | StrPath | None,
    posts: Any,
    labelled: Any,
    *,
    by: str | Sequence[str] | None = None,
    per: str | None = None,
    day_first: bool | None = None,
    assume_random: bool = False,
    weak_column: str | None = None,
    classes: StrPath | None = None,
    out: StrPath | None = None,
    text_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    blanks: str | None = None,
    coder_columns: Sequence[str] | None = None,
    vote_columns: Sequence[str] | None = None,
) -> list[dict[str, Any]]:
    """Each class's share with its 95% interval, as a row for each group and class.

    `model` is None if the posts have the columns of `predict`, or with `weak_column`.
    """
    if model and weak_column:
        raise InputError("weak_column takes the place of a model; give None as the model")
    if isinstance(by, list | tuple) and len(by) == 1:
        (by,) = by
    if not isinstance(by, str | None):
        raise InputError(f"by is {by!r}; give one column's name, or join several in a new column")
    if per not in (None, *PERIODS):
        raise unknown_name("period", str(per), PERIODS)
    named = FinetuneOptions.from_keywords(
        label_column=label_column,
        blanks=blanks,
        coder_columns=coder_columns,
        vote_columns=vote_columns,
    )
    given = vars(named) | {"by": by, "per": per, "day_first": day_first}
    given |= {"assume_random": assume_random, "weak_column": weak_column, "classes": classes}
    found = study.estimate_shares(*_opened(posts, labelled, model, text_column), _path(out), given)
    for note in notes(found):
        log.info("%s", note)
    return found.shares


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
) -> list[dict[str, Any]]:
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
    return list(annotation.rows())


def _require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not (isinstance(count, int) and count > 0):
            raise InputError(f"{name} is {count!r}; give a whole number above 0")


def _opened(
    posts: Any, labelled: Any, model: Model | StrPath | None, text_column: str | None
) -> tuple[list[Table], list[Table], Predictor | None]:
    predictor = predictor_of(model) if model else None
    opened, read_options = functools.partial(_table, predictor), ReadOptions(text_column)
    sheets = [] if labelled is None else tables_of(labelled, read_options, opened)
    return tables_of(posts, read_options, opened), sheets, predictor


def _table(predictor: Predictor | None, data: Any, read_options: ReadOptions) -> Table:
    if not isinstance(data, str | os.PathLike) and not is_table(data := listed(data)):
        data = {read_options.text_column or "text": data}
    if not predictor:
        return table_of(data, read_options)
    opened = functools.partial(table_of, data)
    return with_learned_column(predictor.folder.metadata, opened, read_options)


def _path(path: StrPath | None) -> PathLike | None:
    return parse_path(str(path)) if path else None
