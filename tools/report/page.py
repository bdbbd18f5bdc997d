"""The report: one HTML file with no script, that loads nothing."""

import collections
import importlib.resources
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ...input_pipeline.files.outputs import write_text
from ...input_pipeline.files.places import Place
from ...train.classifier.assessment import Assessment
from ...train.metrics import Answer, as_matrix
from . import scores

_ERRORS_SHOWN, _CHARACTERS_SHOWN, _LABELS_SHOWN = 30, 600, 20
_BINS, _FEWEST_IN_A_BIN = 10, 25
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


def write_report(path: Place, assessment: Assessment, predictions: Place | None = None) -> None:
    source = importlib.resources.files("pragmax.tools.report") / "page.html"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    truth = as_matrix(assessment.true, len(assessment.labels))
    page = environment.from_string(source.read_text(encoding="utf-8")).render(
        it=assessment,
        overall=scores.overall_rows(assessment.scores),
        by_label=scores.label_rows(assessment.scores),
        advice=scores.advice(assessment.scores),
        about=_about(assessment.scores["run"]),
        predictions=predictions and predictions.name,
        confusion=_confusion(assessment, truth),
        curves={name: curve.points for name, curve in assessment.curves.items()},
        unit=next((curve.unit for curve in assessment.curves.values()), ""),
        most_labels=_LABELS_SHOWN,
        calibration=calibration_points(
            assessment.probabilities, truth, assessment.decision.multi_label
        ),
        errors=_errors(assessment),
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
    chances: np.ndarray, truth: np.ndarray, multi_label: bool
) -> list[tuple[float, float]]:
    """Mean confidence against the share that came true, in groups of rising confidence."""
    if not multi_label:
        best = np.arange(len(chances)), chances.argmax(axis=-1)
        chances, truth = chances[best], truth[best]
    chances, truth = chances.ravel(), truth.ravel()
    bins = np.clip(len(chances) // _FEWEST_IN_A_BIN, 1, _BINS)
    groups = np.array_split(np.argsort(chances, kind="stable"), bins)
    return [(float(chances[group].mean()), float(truth[group].mean())) for group in groups]


def _confusion(assessment: Assessment, truth: np.ndarray) -> _Confusion:
    commonest = np.argsort(-truth.sum(axis=0), kind="stable")[:_LABELS_SHOWN]
    shown = sorted(map(int, commonest))
    names = [assessment.labels[label] for label in shown]
    if assessment.decision.multi_label:
        chosen = as_matrix(assessment.predicted, len(assessment.labels))
        cells = [truth & chosen, truth & ~chosen, ~truth & chosen, ~truth & ~chosen]
        counts = np.sum(cells, axis=1).T[shown].tolist()
        columns = ["found", "missed", "false alarm", "rightly left"]
        return _Confusion(columns, dict(zip(names, counts, strict=True)))
    pairs = collections.Counter(zip(assessment.true, assessment.predicted, strict=True))
    counts = [[pairs[(true,), (predicted,)] for predicted in shown] for true in shown]
    return _Confusion(names, dict(zip(names, counts, strict=True)))


def _errors(assessment: Assessment) -> Sequence[_Error]:
    first = assessment.by_doubt[:_ERRORS_SHOWN]
    wrong = [row for row in first if assessment.true[row] != assessment.predicted[row]]

    def named(answer: Answer) -> str:
        return ", ".join(assessment.labels[label] for label in answer) or "(none)"

    def error(row: int) -> _Error:
        example = assessment.scored.as_read[row]
        text = example.text + (f" ‖ {example.pair}" if example.pair else "")
        text = text[:_CHARACTERS_SHOWN] + "…" * (len(text) > _CHARACTERS_SHOWN)
        answers = named(assessment.true[row]), named(assessment.predicted[row])
        return _Error(example.line, text, *answers, float(assessment.label_probabilities[row]))

    return list(map(error, wrong))
