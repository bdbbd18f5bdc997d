"""A classifier's answers on rows that it did not learn from, beside those of the baselines."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.labelled.examples import Example, Labelled
from ..decision import Decision
from ..metrics import Answer, classification_scores
from ..predictor import Predictor
from .learners import Curve
from .linear import majority_answers, tfidf_answers

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Assessment:
    title: str
    method: str  # how the rows were kept apart, in a sentence
    labels: Sequence[str]
    decision: Decision
    examples: Sequence[Example]
    true: Sequence[Answer]
    predicted: Sequence[Answer]
    probabilities: Float[np.ndarray, "rows labels"]
    baselines: dict[str, list[Answer]]
    curves: Sequence[Curve] = ()
    findings: Sequence[str] = ()

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        score = functools.partial(classification_scores, self.true, labels=self.labels)
        others = {name: score(answers) for name, answers in self.baselines.items()}
        return {**score(self.predicted), "method": self.method, "baselines": others}


def assess(predictor: Predictor, scored: Labelled, train: Labelled | None = None) -> Assessment:
    """Of a finished model. Without `train`, the majority is that of the scored rows."""
    labels, decision, folder = predictor.labels, predictor.decision, predictor.folder
    true = scored.answers(labels)
    probabilities = decision.probabilities(predictor.on_examples(scored.examples))
    note_cut(predictor.truncated, len(true), folder.description.max_length)
    others, findings = {"majority": majority_answers(true, len(true))}, []
    if train:
        known = train.examples, train.answers(labels)
        others = {
            "TF-IDF": tfidf_answers(*known, scored.examples, len(labels), decision.multi_label),
            "majority": majority_answers(known[1], len(true)),
        }
        seen = {example.text.casefold() for example in train.examples}
        if overlap := sum(example.text.casefold() in seen for example in scored.examples):
            findings.append(f"Rows also in {train.name}, which flatters the scores: {overlap:,}")
            log.warning(findings[0])
    return Assessment(
        title=scored.name,
        method=f"All {len(true):,} labelled rows are scored.",
        labels=labels,
        decision=decision,
        examples=scored.examples,
        true=true,
        predicted=decision.answers(probabilities),
        probabilities=probabilities,
        baselines=others,
        findings=findings,
    )
