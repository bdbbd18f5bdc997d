"""The scores of a classifier, with one label a post or several."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ...input_pipeline.labelled.label_cells import as_cell
from ...input_pipeline.labelled.label_order import in_order
from ..evaluation.agreement import coder_agreement
from ..evaluation.bootstrap import Groups, PairedDifference
from ..evaluation.metrics import LabelIds, as_matrix, classification_scores, paired_difference
from ..evaluation.verdict import CHANCE, more_labels, verdict
from ..run.scored_rows import ScoredRows
from .evaluation import Evaluation


class ClassEvaluation(Evaluation):
    predicted: Sequence[LabelIds]
    baselines: dict[str, Sequence[LabelIds]]

    @property
    def shown_labels(self) -> list[str]:
        return in_order(self.labels, self.label_order)

    @property
    def label_ids(self) -> Sequence[LabelIds]:
        return self.true

    @functools.cached_property
    def given_label_probs(self) -> Float[np.ndarray, "rows"]:
        """Of each row's given label or, among several, of its least likely yes or no."""
        truth = as_matrix(self.true, len(self.labels))
        if self.calibration.multi_label:
            return np.where(truth, self.outputs, 1 - self.outputs).min(axis=-1)
        return self.outputs[truth]

    @property
    def review_order(self) -> list[int]:
        agrees = [a == b for a, b in zip(self.true, self.predicted, strict=True)]
        return np.lexsort((self.given_label_probs, np.array(agrees))).tolist()

    def review_cells(self, row: int) -> dict[str, Any]:
        probabilities = self.outputs[row].astype(float).round(4).tolist()
        return {
            "prediction": as_cell([self.labels[label] for label in self.predicted[row]]),
            "agrees": "yes" if self.predicted[row] == self.true[row] else "no",
            "label_probability": round(float(self.given_label_probs[row]), 4),
            **{f"p_{label}": p for label, p in zip(self.labels, probabilities, strict=True)},
        }

    def scored_rows(self) -> ScoredRows:
        counted, rows = self.counted, self.counted.scored
        return ScoredRows.of_classes(
            rows.hashes, rows.groups, self.labels, counted.true, counted.predicted
        )

    def _score(
        self, true: Sequence[Any], predicted: Sequence[Any], groups: Groups
    ) -> dict[str, Any]:
        scores = classification_scores(true, predicted, self.labels, groups)
        by_label = scores["per_label"]
        shown = {name: by_label[name] for name in self.shown_labels if name in by_label}
        return scores | {"per_label": shown}

    def _differences(self, groups: Groups) -> dict[str, PairedDifference]:
        return {
            name: paired_difference(self.true, self.predicted, baseline, groups)
            for name, baseline in {CHANCE: None, **self.baselines}.items()
        }

    def _conclusions(
        self, scores: dict[str, Any], differences: dict[str, PairedDifference]
    ) -> dict[str, Any]:
        by_rows = [curve.points for curve in self.curves.values() if curve.unit != "epochs"]
        rests_on_cues = self.scored.hidden_cues and differences[CHANCE].low <= 0
        return {
            "verdict": verdict(scores["macro_f1"], differences),
            "thresholds": self.calibration.describe_thresholds(self.labels),
            "more_labels": "" if rests_on_cues else more_labels(by_rows),
        }

    def _agreement(self) -> dict[str, Any]:
        answers = {"model": self.predicted, "majority": self.baselines["majority"]}
        whole = self.whole or self.scored
        return coder_agreement(whole, self.scored, self.labels, answers, self.label_order)
