"""A classifier's answers on rows that it has not seen, beside those of the baselines."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ... import __version__
from ...input_pipeline.files.model_names import short_name
from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.labelled.examples import DEV, TEST, TRAIN, Labelled
from ...input_pipeline.labelled.seen import require_clean
from ..decision import Decision
from ..metrics import Answer, as_matrix, classification_scores, lead
from ..overlap import knows_its_rows, seen_rows
from ..predictor import Predictor
from .learners import Curve
from .linear import majority_answers, tfidf_answers
from .verdict import CHANCE, verdict


@dataclasses.dataclass(frozen=True)
class Assessment:
    method: str  # how the rows were kept apart, in a sentence
    about: Mapping[str, Any]  # what was run; it names no folder
    labels: Sequence[str]
    decision: Decision
    scored: Labelled
    predicted: Sequence[Answer]
    probabilities: Float[np.ndarray, "rows labels"]
    baselines: dict[str, list[Answer]]
    curves: Mapping[str, Curve] = dataclasses.field(default_factory=dict)
    findings: Sequence[str] = ()

    @functools.cached_property
    def true(self) -> list[Answer]:
        return self.scored.answers(self.labels)

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        true, groups = self.true, self.scored.hashes
        score = functools.partial(classification_scores, true, labels=self.labels, groups=groups)
        own, others = score(self.predicted), {CHANCE: None, **self.baselines}
        leads = {name: lead(true, self.predicted, it, groups) for name, it in others.items()}
        scored_files = ", ".join(dict.fromkeys(self.scored.files.values()))
        return {
            **own,
            "verdict": verdict(own["macro_f1"], leads),
            "method": self.method,
            "thresholds": self.decision.in_words(self.labels),
            "baselines": {name: score(answers) for name, answers in self.baselines.items()},
            "leads": {name: it._asdict() for name, it in leads.items()},
            "hidden_cues": list(self.scored.hidden_cues),
            "run": {**self.about, "scored_on": scored_files, "columns": self.scored.columns},
        }

    @functools.cached_property
    def label_probabilities(self) -> Float[np.ndarray, "rows"]:
        """Of each row's given label or, among several, of its least likely yes or no."""
        truth = as_matrix(self.true, len(self.labels))
        if self.decision.multi_label:
            return np.where(truth, self.probabilities, 1 - self.probabilities).min(axis=-1)
        return self.probabilities[truth]

    @property
    def by_doubt(self) -> list[int]:
        """The rows where the model disagrees come first, and among them the least likely labels."""
        agrees = [a == b for a, b in zip(self.true, self.predicted, strict=True)]
        return np.lexsort((self.label_probabilities, np.array(agrees))).tolist()


def assess(predictor: Predictor, table: Labelled, train: Labelled | None = None) -> Assessment:
    """Of a finished model. Without `train`, the majority is that of the scored rows."""
    labels, decision, model = predictor.labels, predictor.decision, predictor.folder
    hidden = {"hidden_cues": model.description.hidden_cues}
    table, train = (
        dataclasses.replace(table, **hidden),
        train and dataclasses.replace(train, **hidden),
    )
    seen = seen_rows(model, table).seen(table)
    if train:
        train = train.only(train.rows_in(TRAIN) or range(len(train.examples)))
        seen |= np.isin(table.hashes, train.hashes)
    split = next((split for split in (TEST, DEV) if table.rows_in(split)), None)
    rows = table.rows_in(split or TRAIN)
    scored = table.only(row for row in rows if not seen[row])
    require_clean(len(scored.examples), len(rows), model.name, table.name)

    true = scored.answers(labels)
    probabilities = decision.probabilities(predictor.on_examples(scored.examples))
    note_cut(predictor.truncated, len(true), predictor.max_length)
    others = {"majority": majority_answers(true, len(true))}
    if train:
        known = train.as_read, train.answers(labels)
        others = {
            "TF-IDF": tfidf_answers(*known, scored.as_read, len(labels), decision.multi_label),
            "majority": majority_answers(known[1], len(true)),
        }

    left_out = {
        **{f"Rows with {reason}": count for reason, count in table.dropped.items()},
        f"Rows that are not marked {split}": len(table.examples) - len(rows),
        "Rows that the model has already seen, or their near copies": len(rows) - len(true),
    }
    method = f"{len(true):,} {split or 'labelled'} rows are scored."
    if len(true) < len(rows):
        method += f" Rows that the model has already seen are left out: {len(rows) - len(true):,}."
    if not (train or knows_its_rows(model)):
        method += " It does not record the rows that it learned from; --train would leave them out."
    about = {"model": short_name(model.name), "encoder": model.description.base_model}
    return Assessment(
        method=method,
        about=about | ({"baselines_from": train.name} if train else {}) | {"version": __version__},
        labels=labels,
        decision=decision,
        scored=scored,
        predicted=decision.answers(probabilities),
        probabilities=probabilities,
        baselines=others,
        findings=[f"{what}, left out: {count:,}" for what, count in left_out.items() if count],
    )
