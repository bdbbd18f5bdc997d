"""A model's predictions for many posts: read from their columns, or predicted now."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Bool, Float

from ...errors import InputError
from ...input_pipeline.labelled.classes import MAX_CLASSES
from ...input_pipeline.labelled.examples import LabelledData, fold_label
from ...input_pipeline.labelled.label_cells import NONE_APPLIES, items_in
from ...input_pipeline.labelled.machine_labels import probability_reader
from ...input_pipeline.labelled.ratings import as_number
from ...input_pipeline.labelled.weak_labels import label_finder, other_classes, rating_in
from ...input_pipeline.tables.rows import Row, RowError, fold_header
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.chunks import Chunk, hash_chunk
from .provenance import IN_TRAINING, NO, PREDICTED_BY, YES, Provenance, newest_column

if TYPE_CHECKING:
    from ..inference.fast import FastPredictor
    from ..inference.predictor import Predictor

_PREDICTION, RATING = "prediction", "rating"
_STORED = "the stored predictions"
_ANSWER = re.compile(
    rf"({_PREDICTION}|because|label_probability|{PREDICTED_BY}|{IN_TRAINING})(_\(\d+\))?"
)
_SURVEYED, _ROUNDING = 1000, 0.05  # rows, and the most by which a spreadsheet rounds a probability
_COMPARED, _TOLERANCE = 32, 0.03  # rows, and the mean difference that `--fast` may make


class PredictedRows(NamedTuple):
    probabilities: Float[np.ndarray, "posts labels"]  # or ratings; without an answer, 0 or NaN
    chosen: Bool[np.ndarray, "posts labels"]  # what a plain count would count


class Predictions(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def in_training(self, table: Table, rows: Sequence[Row]) -> list[bool | None]:
        """Whether the model learned from each post. None if that is not known."""
        ...

    def of(self, table: Table, rows: Sequence[Row]) -> PredictedRows: ...


@dataclasses.dataclass(frozen=True)
class StoredPredictions:
    """The columns that `predict` wrote."""

    labels: Sequence[str]
    name: str = _STORED
    multi_label: bool | None = None  # None if nothing shows it

    @classmethod
    def in_table(cls, table: Table) -> Self:
        if not (labels := _predicted_labels(table)):
            raise InputError(
                f"{table.path} has no columns from `pragmax predict`; name a model before it, "
                "or a column of another model's labels with --weak-column"
            )
        rows = list(itertools.islice(table.rows(), _SURVEYED))
        name = _model_named_in(table, rows)
        sums = cls(labels).of(table, rows).probabilities.sum(axis=1)
        is_off = np.abs(sums[sums > 0] - 1) > _ROUNDING * len(labels)
        return cls(labels, name, bool(is_off.any()) or None)

    def are_in(self, table: Table) -> bool:
        return all(table.find((name,)) for name in self._columns)

    def in_training(self, table: Table, rows: Sequence[Row]) -> list[bool | None]:
        return _stored_in_training(table, rows)

    def of(self, table: Table, rows: Sequence[Row]) -> PredictedRows:
        if not self.are_in(table):
            raise InputError(
                f"{table.path} lacks some of the columns {', '.join(self._columns[:20])}; "
                "give files that one model has predicted, or name the model"
            )
        prediction, *columns = (table.find((name,)) for name in self._columns)
        places = {fold_label(label): place for place, label in enumerate(self.labels)}
        probabilities = np.zeros((len(rows), len(columns)))
        chosen = np.zeros(probabilities.shape, bool)
        for number, row in enumerate(rows):
            if any(row.text(column).strip() for column in columns):
                probabilities[number] = [_probability(table, row, column) for column in columns]
            cell = row.text(prediction).strip()
            listed = filter(None, cell.split(";")) if cell.casefold() != NONE_APPLIES else ()
            for name in [cell] if fold_label(cell) in places else listed:
                if fold_label(name) not in places:
                    reason = f"the prediction {name[:40]!r} has no column of probabilities"
                    raise RowError(row.line, reason).refusal(table.path)
                chosen[number, places[fold_label(name)]] = True
        return PredictedRows(probabilities, chosen)

    @property
    def _columns(self) -> list[str]:
        return [_PREDICTION, *(f"p_{label}" for label in self.labels)]


@dataclasses.dataclass(frozen=True)
class WeakColumn:
    """Another model's labels. One that is invalid speaks for no class."""

    labels: Sequence[str]
    column: str
    multi_label: bool = False

    @classmethod
    def in_tables(
        cls, tables: Sequence[Table], column: str, sample: LabelledData, classes: Sequence[str]
    ) -> Self:
        """It has the user's `classes`, or else the sample's labels and any that it missed."""
        labels, multi_label = sample.labels, sample.multi_label
        if classes:
            return cls(classes, column, multi_label)
        answers = collections.Counter[str]()
        for table in tables:
            header = table.require((column,), "weak")
            answers.update(it for row in table.rows() for it in _answers(row, header, multi_label))
        given = set(map(label_finder(labels), answers))
        if not (shared := [label for number, label in enumerate(labels) if number in given]):
            return cls(labels, column, multi_label)  # it answers some other question
        return cls([*shared, *other_classes(answers, labels)[:MAX_CLASSES]], column, multi_label)

    @property
    def name(self) -> str:
        return f"the labels in {self.column!r}"

    def in_training(self, table: Table, rows: Sequence[Row]) -> list[bool | None]:
        is_ours = fold_header(self.column) == _PREDICTION
        return _stored_in_training(table, rows) if is_ours else [None] * len(rows)

    def of(self, table: Table, rows: Sequence[Row]) -> PredictedRows:
        column, find = table.require((self.column,), "weak"), label_finder(self.labels)
        chosen = np.zeros((len(rows), len(self.labels)), bool)
        for of_row, row in zip(chosen, rows, strict=True):
            found = map(find, _answers(row, column, self.multi_label))
            of_row[[label for label in found if label is not None]] = True
        probabilities, shares = chosen.astype(float), probability_reader(table, column)
        for of_row, row in zip(probabilities, rows, strict=True):
            for name, share in shares(row).items():
                if (label := find(name)) is not None:
                    of_row[label] = share
        return PredictedRows(probabilities, chosen)


@dataclasses.dataclass(frozen=True)
class RatingColumn:
    """A rater's answers, from `predict` or from another model."""

    column: str = _PREDICTION
    name: str = _STORED
    labels: Sequence[str] = (RATING,)

    @classmethod
    def in_table(cls, table: Table) -> Self | None:
        """None unless `predict` wrote ratings there."""
        rows = list(itertools.islice(table.rows(), _SURVEYED))
        cells = [cell for row in rows if (cell := row.text(table.find((_PREDICTION,))).strip())]
        if not cells or _predicted_labels(table) or None in map(rating_in, cells):
            return None
        return cls(name=_model_named_in(table, rows))

    def are_in(self, table: Table) -> bool:
        return bool(table.find((self.column,)))

    def in_training(self, table: Table, rows: Sequence[Row]) -> list[bool | None]:
        return WeakColumn(self.labels, self.column).in_training(table, rows)

    def of(self, table: Table, rows: Sequence[Row]) -> PredictedRows:
        column = table.require((self.column,), "weak")
        ratings = np.array([[rating_in(row.text(column))] for row in rows], float)
        return PredictedRows(ratings, ~np.isnan(ratings))


class ModelPredictions:
    """Rows that hold this model's own predictions are not predicted again."""

    def __init__(self, predictor: "Predictor", sample: LabelledData) -> None:
        from ..model_io.seen_rows import seen_rows  # it needs JAX

        self._predictor, self._is_rating = predictor, predictor.folder.metadata.is_rating
        self._stored = RatingColumn() if self._is_rating else StoredPredictions(predictor.labels)
        self._provenance = Provenance(predictor, seen_rows(predictor.folder, sample).all)
        self._is_alike: dict[int, bool] = {}
        self._quicker: FastPredictor | None = None

    @property
    def name(self) -> str:
        return self._provenance.signature

    @property
    def labels(self) -> Sequence[str]:
        return self._stored.labels

    def in_training(self, table: Table, rows: Sequence[Row]) -> list[bool | None]:
        texts = Chunk([row.text(table.text_column) for row in rows])
        return self._provenance.in_training(hash_chunk(texts))

    def of(self, table: Table, rows: Sequence[Row]) -> PredictedRows:
        is_stored = self._stored.are_in(table) and self._wrote(table, rows)
        return self._stored.of(table, rows) if is_stored else self._predicted(table, rows)

    def are_stored(self, table: Table) -> bool:
        rows = list(itertools.islice(table.rows(), _COMPARED))
        return self._stored.are_in(table) and self._wrote(table, rows)

    def choose_arithmetic(self, table: Table, rows: Sequence[Row], total: int) -> None:
        """Before the sample is read, since it corrects only the model that read the others."""
        from ..inference.arithmetic import Trial  # it needs JAX

        self._quicker = Trial(self._predictor, self._texts(table, rows)).choose(total)

    def _wrote(self, table: Table, rows: Sequence[Row]) -> bool:
        """A file that does not name its model is known by the answers in its first rows."""
        if column := newest_column(table, PREDICTED_BY):
            return all(map(self._provenance.wrote, {row.text(column) for row in rows}))
        if id(table) not in self._is_alike:
            first = rows[:_COMPARED]
            stored, fresh = self._stored.of(table, first), self._predicted(table, first)
            differences = np.abs(stored.probabilities - fresh.probabilities).max(axis=1)
            self._is_alike[id(table)] = bool(np.nan_to_num(differences).mean() < _TOLERANCE)
        return self._is_alike[id(table)]

    def _texts(self, table: Table, rows: Sequence[Row]) -> Chunk:
        pair = table.find(self._predictor.folder.metadata.columns.get("pair", ()))
        self._predictor.check_pairs(bool(pair))
        texts = [row.text(table.text_column) for row in rows]
        return Chunk(texts, [row.text(pair) for row in rows] if pair else None)

    def _predicted(self, table: Table, rows: Sequence[Row]) -> PredictedRows:
        predictor, quicker = self._predictor, self._quicker
        outputs = predictor.predict(*self._texts(table, rows), quicker and quicker.start)
        if self._is_rating:
            return PredictedRows(outputs, ~np.isnan(outputs))
        chosen = predictor.calibration.chosen(outputs) & ~np.isnan(outputs)
        return PredictedRows(np.nan_to_num(outputs).astype(float), chosen)


def answer_columns(table: Table) -> list[str]:
    """Those that `predict` or `finetune` wrote."""
    if not table.find((_PREDICTION,)):
        return []
    labels = _predicted_labels(table)
    return [
        name
        for name in table.columns
        if _ANSWER.fullmatch(fold_header(name)) or (_labels_in([name]) and name[2:] in labels)
    ]


def _predicted_labels(table: Table) -> list[str]:
    """Any columns `p_…` before `prediction` are the user's own, unless none follow it."""
    if not table.find((_PREDICTION,)):
        return []
    after = itertools.dropwhile(lambda name: fold_header(name) != _PREDICTION, table.columns)
    return _labels_in(after) or _labels_in(table.columns)


def _model_named_in(table: Table, rows: Sequence[Row]) -> str:
    column = newest_column(table, PREDICTED_BY)
    return next(filter(None, (row.text(column) for row in rows)), _STORED)


def _answers(row: Row, column: str, multi_label: bool) -> Sequence[str]:
    return items_in(row.text(column).strip()) if multi_label else [row.text(column)]


def _labels_in(columns: Iterable[str]) -> list[str]:
    return [name[2:] for name in columns if name.casefold().startswith("p_")]


def _stored_in_training(table: Table, rows: Sequence[Row]) -> list[bool | None]:
    column = newest_column(table, IN_TRAINING)
    return [{YES: True, NO: False}.get(fold_label(row.text(column).strip())) for row in rows]


def _probability(table: Table, row: Row, column: str | None) -> float:
    cell = row.text(column)
    number, percent = re.subn(r"\s*%\s*\Z", "", cell.replace(",", "."))
    value = as_number(number)
    if value is None or not 0 <= (value := value / 100**percent) <= 1:
        reason = f"{column!r} holds {cell[:40]!r}, which is no probability"
        raise RowError(row.line, reason).refusal(table.path)
    return value
