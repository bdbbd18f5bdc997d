"""The report: one HTML file with no script, that loads nothing."""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.text.words import telling_words
from ...train.evaluation.metrics import LabelIds, as_matrix
from ...train.targets.class_evaluation import ClassEvaluation
from ...train.targets.evaluation import Evaluation
from ...train.targets.rating_evaluation import RatingEvaluation
from . import methods, scores
from .predictions import SourceRows
from .templates import axis_span, write_page

_ERRORS_SHOWN, _CHARACTERS_SHOWN, _LABELS_SHOWN = 30, 600, 20
_BINS, _MIN_IN_A_BIN = 10, 25
_ABOUT = {
    "model": "Model",
    "encoder": "Started from",
    "question": "Question",
    "table": "Learned from",
    "scored_on": "Scored on",
    "baselines_from": "Baselines learned from",
    "columns": "Columns",
    "training": "Training",
    "options": "Options",
    "seed": "Seed",
    "version": "Made with",
}


class _Error(NamedTuple):
    line: str
    text: str
    given: str
    predicted: str
    figure: float  # the probability of the given label, or the error of a rating


class _Confusion(NamedTuple):
    columns: list[str]
    rows: dict[str, list[int]]


def full_scores(evaluation: Evaluation, sources: SourceRows) -> dict[str, Any]:
    """All that `scores.json` holds."""
    counted = evaluation.counted
    scored, left_out = counted.scored, len(evaluation.hard) - len(counted.hard)
    labels, true = counted.labels, counted.label_ids
    words = telling_words([example.text for example in scored.visible], true, len(labels))
    found = dict(zip(labels, words, strict=True))
    shown = evaluation.scores.get("per_label", labels)
    return evaluation.scores | {
        **sources.scores_by_group(evaluation),
        "telling_words": {label: found[label] for label in shown if found[label]},
        "methods": methods.of_classifier(evaluation.scores, left_out=left_out),
    }


def write_report(
    path: PathLike,
    evaluation: Evaluation,
    figures: dict[str, Any],
    predictions: PathLike | None = None,
) -> None:
    """`figures` are its `full_scores`."""
    write_page(
        path,
        "page.html",
        evaluation=evaluation,
        scores=figures,
        overall=scores.overall_rows(figures),
        by_label=scores.label_rows(figures),
        by_group=scores.group_rows(figures),
        agreement=scores.agreement(figures),
        adapting=scores.adapting(figures),
        advice=scores.advice(figures),
        about=_about(figures["run"]),
        telling=dict(itertools.islice(figures["telling_words"].items(), _LABELS_SHOWN)),
        predictions=predictions and predictions.name,
        **_charts(evaluation),
    )


@functools.singledispatch
def _charts(evaluation: Evaluation) -> dict[str, Any]:
    raise TypeError(evaluation)


@_charts.register
def _of_classes(evaluation: ClassEvaluation) -> dict[str, Any]:
    counted, several = evaluation.counted, evaluation.calibration.multi_label
    truth = as_matrix(counted.true, len(counted.labels))
    return {
        "confusion": _confusion(counted, truth),
        "curves": {name: curve.points for name, curve in evaluation.curves.items()},
        "unit": next((curve.unit for curve in evaluation.curves.values()), ""),
        "most_labels": _LABELS_SHOWN,
        "calibration": calibration_points(counted.outputs, truth, several),
        "errors": _errors(evaluation),
    }


@_charts.register
def _of_ratings(evaluation: RatingEvaluation) -> dict[str, Any]:
    true, predicted = evaluation.true, evaluation.predicted
    points = calibration_points(evaluation.counted.outputs, np.array(evaluation.counted.true), True)
    errors = [
        _Error(
            *_shown(evaluation.scored, row),
            f"{true[row]:.3g}",
            f"{predicted[row]:.3g}",
            predicted[row] - true[row],
        )
        for row in evaluation.review_order[:_ERRORS_SHOWN]
    ]
    return {
        "calibration": points,
        "span": axis_span(np.min(points), np.max(points)),
        "errors": errors,
    }


def _shown(scored: LabelledData, row: int) -> tuple[str, str]:
    example = scored.visible[row]
    line = (
        f"{example.line} of {scored.file_of(example)}"
        if scored.has_several_files
        else str(example.line)
    )
    text = example.text + (f" ‖ {example.pair}" if example.pair else "")
    return line, f"{text[:_CHARACTERS_SHOWN]}…" if len(text) > _CHARACTERS_SHOWN else text


def _about(run: dict[str, Any]) -> dict[str, str]:
    columns = (
        f"{role.replace('_', ' ')} from {', '.join(f'“{name}”' for name in names)}"
        for role, names in run["columns"].items()
        if names
    )
    shown = run | {"columns": "; ".join(columns), "version": f"pragmax {run['version']}"}
    shown["encoder"] = methods.started_from(run)
    if run.get("table") == run["scored_on"]:
        shown["scored_on"] = f"held-out rows of {run['scored_on']}"
    return {title: str(shown[key]) for key, title in _ABOUT.items() if shown.get(key, "") != ""}


def calibration_points(
    probs: np.ndarray, truth: np.ndarray, multi_label: bool
) -> list[tuple[float, float]]:
    """Mean confidence against the share that came true, in groups of rising confidence."""
    if not multi_label:
        best = np.arange(len(probs)), probs.argmax(axis=-1)
        probs, truth = probs[best], truth[best]
    probs, truth = probs.ravel(), truth.ravel()
    bins = np.clip(len(probs) // _MIN_IN_A_BIN, 1, _BINS)
    groups = np.array_split(np.argsort(probs, kind="stable"), bins)
    return [(float(probs[group].mean()), float(truth[group].mean())) for group in groups]


def _confusion(evaluation: ClassEvaluation, truth: np.ndarray) -> _Confusion:
    commonest = np.argsort(-truth.sum(axis=0), kind="stable")[:_LABELS_SHOWN]
    order = map(evaluation.labels.index, evaluation.shown_labels)
    shown = [label for label in order if label in commonest]
    names = [evaluation.labels[label] for label in shown]
    if evaluation.calibration.multi_label:
        chosen = as_matrix(evaluation.predicted, len(evaluation.labels))
        cells = [truth & chosen, truth & ~chosen, ~truth & chosen, ~truth & ~chosen]
        counts = np.sum(cells, axis=1).T[shown].tolist()
        columns = ["found", "missed", "false alarm", "rightly left"]
        return _Confusion(columns, dict(zip(names, counts, strict=True)))
    pairs = collections.Counter(zip(evaluation.true, evaluation.predicted, strict=True))
    counts = [[pairs[(true,), (predicted,)] for predicted in shown] for true in shown]
    return _Confusion(names, dict(zip(names, counts, strict=True)))


def _errors(evaluation: ClassEvaluation) -> Sequence[_Error]:
    first = evaluation.review_order[:_ERRORS_SHOWN]
    wrong = [row for row in first if evaluation.true[row] != evaluation.predicted[row]]

    def named(answer: LabelIds) -> str:
        return ", ".join(evaluation.labels[label] for label in answer) or "(none)"

    def error(row: int) -> _Error:
        line, text = _shown(evaluation.scored, row)
        answers = named(evaluation.true[row]), named(evaluation.predicted[row])
        return _Error(line, text, *answers, float(evaluation.given_label_probs[row]))

    return list(map(error, wrong))
