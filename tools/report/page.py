"""The report: one HTML file with no script, that loads nothing."""

import collections
import importlib.resources
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ...input_pipeline.storage.outputs import write_text
from ...input_pipeline.storage.paths import PathLike
from ...train.evaluation.metrics import LabelIds, as_matrix
from ...train.workflows.evaluate import Evaluation
from . import scores

_ERRORS_SHOWN, _CHARACTERS_SHOWN, _LABELS_SHOWN = 30, 600, 20
_BINS, _MIN_IN_A_BIN = 10, 25
_ABOUT = {
    "model": "Model",
    "encoder": "Started from",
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
    line: int
    text: str
    given: str
    predicted: str
    label_probability: float


class _Confusion(NamedTuple):
    columns: list[str]
    rows: dict[str, list[int]]


def write_report(
    path: PathLike, evaluation: Evaluation, predictions: PathLike | None = None
) -> None:
    source = importlib.resources.files("pragmax.tools.report") / "page.html"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    truth = as_matrix(evaluation.true, len(evaluation.labels))
    page = environment.from_string(source.read_text(encoding="utf-8")).render(
        evaluation=evaluation,
        overall=scores.overall_rows(evaluation.scores),
        by_label=scores.label_rows(evaluation.scores),
        advice=scores.advice(evaluation.scores),
        about=_about(evaluation.scores["run"]),
        predictions=predictions and predictions.name,
        confusion=_confusion(evaluation, truth),
        curves={name: curve.points for name, curve in evaluation.curves.items()},
        unit=next((curve.unit for curve in evaluation.curves.values()), ""),
        most_labels=_LABELS_SHOWN,
        calibration=calibration_points(
            evaluation.probabilities, truth, evaluation.calibration.multi_label
        ),
        errors=_errors(evaluation),
    )
    write_text(path, page.encode(errors="replace").decode())


def _about(run: dict[str, Any]) -> dict[str, str]:
    columns = (
        f"{role} from {', '.join(f'“{name}”' for name in names)}"
        for role, names in run["columns"].items()
        if names
    )
    shown = run | {"columns": "; ".join(columns), "version": f"pragmax {run['version']}"}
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


def _confusion(evaluation: Evaluation, truth: np.ndarray) -> _Confusion:
    commonest = np.argsort(-truth.sum(axis=0), kind="stable")[:_LABELS_SHOWN]
    shown = sorted(map(int, commonest))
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


def _errors(evaluation: Evaluation) -> Sequence[_Error]:
    first = evaluation.review_order[:_ERRORS_SHOWN]
    wrong = [row for row in first if evaluation.true[row] != evaluation.predicted[row]]

    def named(answer: LabelIds) -> str:
        return ", ".join(evaluation.labels[label] for label in answer) or "(none)"

    def error(row: int) -> _Error:
        example = evaluation.scored.visible[row]
        text = example.text + (f" ‖ {example.pair}" if example.pair else "")
        text = f"{text[:_CHARACTERS_SHOWN]}…" if len(text) > _CHARACTERS_SHOWN else text
        answers = named(evaluation.true[row]), named(evaluation.predicted[row])
        return _Error(example.line, text, *answers, float(evaluation.given_label_probs[row]))

    return list(map(error, wrong))
