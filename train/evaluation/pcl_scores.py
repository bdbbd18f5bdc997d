"""The official scores of the two tasks on patronizing language, with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from ...input_pipeline.tasks.pcl import KINDS, PCL
from .bootstrap import Groups, Weights, bootstrap, interval
from .metrics import f1_scores

TASK_SCORES = {
    "task_a_f1": "Task A",
    "task_b_f1": "Task B",
    "task_b_f1_positives": "Task B on positives",
}


class Score(NamedTuple):
    value: float
    low: float
    high: float


def mean_f1(
    truth: Bool[np.ndarray, "rows labels"],
    predicted: Bool[np.ndarray, "rows labels"],
    groups: Groups,
) -> Score:
    """As by the organisers' scorer, a label that is neither true nor predicted scores 0."""

    def score(weights: Weights) -> np.ndarray:
        f1 = f1_scores(weights @ (truth & predicted), weights @ truth, weights @ predicted)
        return np.nan_to_num(f1).mean(axis=-1)

    resampled = bootstrap(score, groups)
    return Score(resampled[0].item(), *interval(resampled).tolist())


def task_scores(
    labels: Sequence[str],
    truth: Bool[np.ndarray, "rows labels"],
    predicted: Bool[np.ndarray, "rows labels"],
    groups: Groups,
) -> dict[str, Score]:
    """Of the tasks that these labels answer, and of each kind."""

    def score(names: Sequence[str], rows: np.ndarray | slice = slice(None)) -> Score:
        columns = [labels.index(name) for name in names]
        return mean_f1(truth[rows][:, columns], predicted[rows][:, columns], groups[rows])

    scores = {"task_a_f1": score([PCL])} if PCL in labels else {}
    if KINDS[0] in labels:
        has_kind = truth[:, [labels.index(kind) for kind in KINDS]].any(axis=-1)
        scores["task_b_f1"] = score(KINDS)
        scores["task_b_f1_positives"] = score(KINDS, np.flatnonzero(has_kind))
        scores |= {kind: score([kind]) for kind in KINDS}
    return scores


def with_interval(score: Sequence[float]) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*score)
