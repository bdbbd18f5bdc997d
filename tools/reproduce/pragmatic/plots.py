"""The few-shot curves and the t-SNE maps."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ....input_pipeline.storage.outputs import replacing
from ....input_pipeline.storage.paths import PathLike
from .results import BenchmarkResults
from .scores import Predictions

_PAPERS_LINES = {"RoBERTa": ":", "PragS1": "--"}
_MAPS_PER_ROW = 3


def draw_curves(results: BenchmarkResults, path: PathLike) -> None:
    """The mean over tasks against the share of the labels, with the range of the seeds."""
    figure = Figure((8, 4.5), layout="constrained")
    axes, percents = figure.add_subplot(), [100 * fraction for fraction in results.fractions]
    for model in results.models:
        seeds = (
            results.over_tasks(model, fraction, Predictions.macro_f1)
            for fraction in results.fractions
        )
        spans = [
            (np.mean(scores), min(scores), max(scores)) if scores else (np.nan,) * 3
            for scores in seeds
        ]
        mean, low, high = np.array(spans).T
        (line,) = axes.plot(percents, mean, marker="o", markersize=4, label=model)
        axes.fill_between(percents, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    for model, style in _PAPERS_LINES.items():
        figures = [results.published_over_tasks(model, fraction) for fraction in results.fractions]
        if any(figures):
            line = np.array(figures, float)
            axes.plot(percents, line, style, color="grey", label=f"Paper's {model}")
    tasks = ", ".join(results.tasks) if len(results.tasks) < 4 else f"{len(results.tasks)} tasks"
    axes.set(xlabel="Percent of the training labels", ylabel="Test macro-F1", title=tasks)
    axes.set_xticks(percents)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    _save(figure, path)


def draw_maps(maps: Mapping[str, np.ndarray], labels: Sequence[str], path: PathLike) -> None:
    """A panel for each model, with a colour for each label."""
    columns, rows = min(len(maps), _MAPS_PER_ROW), math.ceil(len(maps) / _MAPS_PER_ROW)
    figure = Figure((4 * columns + 1.5, 4 * rows), layout="constrained")
    for number, (model, points) in enumerate(maps.items(), start=1):
        axes = figure.add_subplot(rows, columns, number, title=model, xticks=[], yticks=[])
        for label in sorted(set(labels)):
            x, y = points[np.array(labels) == label].T
            axes.scatter(x, y, s=7, alpha=0.7, linewidths=0, label=label if number == 1 else None)
    figure.legend(loc="outside right upper", frameon=False, markerscale=3)
    _save(figure, path)


def _save(figure: Figure, path: PathLike) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=130)
