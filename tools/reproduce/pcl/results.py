"""The tables of `reproduce pcl`, beside the dev scores that Rao (2022) prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from ....input_pipeline.tasks.pcl import KINDS
from ....train.evaluation.pcl_scores import TASK_SCORES, with_interval
from ..tables import ResultTable
from .experiment import SystemOutcome

COLUMNS = (
    "system",
    *TASK_SCORES,
    *(name + end for name in TASK_SCORES for end in ("_low", "_high")),
    "init",
)
# Tasks A and B, from its Tables 4 to 7.
_PAPER = {
    "roberta": (0.521, None),
    "troberta": (0.530, 0.503),
    "focal": (0.537, None),
    "focal_ensemble": (0.543, None),
    "ernie": (0.535, 0.498),
    "xlnet": (0.539, 0.500),
    "bert_large": (None, 0.497),
    "lsan": (None, 0.493),
    "ensemble": (0.538, 0.502),
    "multi_task": (0.541, 0.505),
    "chain_p1": (None, 0.548),
    "chain_p2": (None, 0.550),
    "ulmfit_own_texts": (0.510, 0.487),
    "hahnn": (0.530, 0.493),
    "c_bilstm": (0.500, 0.485),
    "minilm_bilstm": (0.520, 0.485),
    "svm_word": (0.486, 0.469),
    "svm_char": (0.485, 0.462),
    "svm_minilm": (0.492, 0.475),
    "svm_composite": (0.489, 0.471),
    "lr_minilm": (0.485, 0.465),
    "rf_minilm": (0.484, 0.470),
    "binary_relevance": (None, 0.492),
    "powerset": (None, 0.479),
    "chain": (None, 0.506),
}


def result_rows(outcomes: Sequence[SystemOutcome]) -> list[dict[str, Any]]:
    """A score that a system does not have is left out."""
    return [
        {"system": outcome.system, "init": outcome.init}
        | {
            name + end: value
            for name in TASK_SCORES
            for end, value in zip(("", "_low", "_high"), outcome.scores.get(name, ()), strict=False)
        }
        for outcome in outcomes
    ]


def tables(outcomes: Sequence[SystemOutcome]) -> list[ResultTable]:
    overall: list[Sequence[str]] = [
        ("System", "From", "A", "B", "B on positives", "Paper's A", "Paper's B")
    ]
    by_kind: list[Sequence[str]] = [("System", *(kind.replace("_", " ") for kind in KINDS))]
    for outcome in outcomes:
        paper = (
            "" if figure is None else f"{figure:.3f}"
            for figure in _PAPER.get(outcome.declared, [None] * 2)
        )
        ours = (_ranged(outcome.scores, name) for name in TASK_SCORES)
        overall.append((outcome.system, outcome.init, *ours, *paper))
        if KINDS[0] in outcome.scores:
            by_kind.append((outcome.system, *(f"{outcome.scores[kind][0]:.3f}" for kind in KINDS)))
    found = [ResultTable("Dev F1, with 95% intervals", overall, texts=2)]
    if len(by_kind) > 1:
        found.append(ResultTable("Each kind's F1, over all paragraphs", by_kind, 1))
    return found


def _ranged(scores: Mapping[str, Sequence[float]], name: str) -> str:
    return with_interval(scores[name]) if name in scores else ""
