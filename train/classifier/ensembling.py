"""Joins classifiers into an ensemble, and fits its weights and thresholds to held-out rows."""

import collections
import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...errors import InputError
from ...flax_models.heads import HeadKind
from ...input_pipeline.files.model_names import DESCRIPTION, MEMBERS, short_name
from ...input_pipeline.files.places import Place, share
from ...input_pipeline.labelled.examples import DEV, TEST, TRAIN, Labelled, label_names
from ...input_pipeline.labelled.seen import SeenRows, require_clean
from ..decision import Decision, for_second
from ..metrics import as_matrix, f1_scores, macro
from ..overlap import seen_rows
from ..saved.description import Description
from ..saved.ensemble import DEEPEST, MOST_MEMBERS, Blend, Ensemble, opinion
from ..saved.model_folder import ModelFolder
from .calibration import Calibrator, calibrate

log = logging.getLogger(__name__)

_FINEST, _MOST_TRIED = 10, 2000  # weights go in tenths, unless that makes too large a grid


class Tuning(NamedTuple):
    rows: Labelled  # that no member learned from
    logits: Sequence[Float[np.ndarray, "rows own_labels"]]  # of each member


class Joining:
    """Making one checks that the members fit together."""

    def __init__(
        self,
        members: Sequence[ModelFolder | Ensemble],
        threshold: float | None,
        calibrator: Calibrator | None = None,
    ) -> None:
        if not 2 <= len(members) <= MOST_MEMBERS:
            raise InputError(f"an ensemble has 2 to {MOST_MEMBERS} models; give that many")
        first = members[0].description
        self.members, self.multi_label = members, first.decision.multi_label
        for member in members:
            own = member.description
            if not own.labels:
                raise InputError(f"{member.name} is not a classifier; leave it out")
            if _depth(member) >= DEEPEST:
                raise InputError(f"{member.name} is nested {DEEPEST} deep; give its members")
            alike = (own.decision.multi_label, own.paired) == (self.multi_label, first.paired)
            if not (alike and (self.multi_label or set(own.labels) == set(first.labels))):
                raise InputError(
                    f"{member.name} answers another question than {members[0].name} "
                    f"({', '.join(own.labels[:9])}); join models of the same table"
                )
        self.labels = label_names(label for it in members for label in it.description.labels)
        for member in members:
            if odd := sorted(set(member.description.labels) - set(self.labels)):
                raise InputError(f"the models spell {odd[0]!r} in two ways; train them alike")
        if threshold and not self.multi_label and len(self.labels) > 2:
            raise InputError("these models have over two classes; leave out the threshold")
        self._threshold = threshold
        favour_rare = any(member.description.thresholds for member in members)
        self._calibrate = calibrator or functools.partial(calibrate, favour_rare=favour_rare)
        self.description = self._description()
        self._has = np.array([np.isin(self.labels, it.description.labels) for it in members])

    def unlearned(self, table: Labelled) -> Labelled:
        """The rows of a table on which it can be tuned: dev, if any are marked so."""
        table = dataclasses.replace(table, hidden_cues=self.description.hidden_cues)
        learned = np.any([seen_rows(it, table).learned(table) for it in self.members], axis=0)
        rows = table.rows_in(DEV) or table.rows_in(TRAIN) or table.rows_in(TEST)
        clean = [row for row in rows if not learned[row]]
        require_clean(len(clean), len(rows), "a member", table.name, "tune on")
        left_out = {
            "are not marked dev": len(table.examples) - len(rows),
            "one of the models was trained on": len(rows) - len(clean),
        }
        for reason in filter(left_out.get, left_out):
            log.warning("%s: rows that %s, left out: %d", table.name, reason, left_out[reason])
        return table.only(clean)

    def save(self, folder: Place, method: str, tuning: Tuning | None) -> Decision:
        """`method` is weighted, mean or vote. Only the first needs `tuning`."""
        weights, decision = np.ones(len(self.members)), Decision(self.multi_label)
        if method != "vote":
            weights, decision = self._fit(method == "weighted", tuning)
        kept = np.flatnonzero(weights)
        for number, member in enumerate(self.members):
            log.info("%s: weight %.2f", member.name, weights[number] / weights.sum())
            if number in kept:
                ours = (member.path / DESCRIPTION).exists()  # others may be changed in place
                share(member.path, folder / MEMBERS / str(number + 1), link=ours)
        by_label = (self._has * weights[:, None] / weights.sum())[kept].tolist()
        blend = Blend([str(number + 1) for number in kept], by_label, method == "vote")
        names = ", ".join(short_name(member.name) for member in self.members)
        history = ({"objective": f"{method} ensemble", "data": names},)
        seen = SeenRows(tuned=tuning.rows.hashes) if tuning and method != "vote" else SeenRows()
        for member in self.members:
            seen |= member.seen
        description = dataclasses.replace(self.description, history=history)
        blend.write(folder, description.deciding(decision), seen)
        return decision

    def _fit(self, search: bool, tuning: Tuning | None) -> tuple[np.ndarray, Decision]:
        equal = np.ones(len(self.members))
        if tuning is None:
            return equal, Decision(self.multi_label, thresholds=self._untuned_thresholds())
        true = tuning.rows.answers(self.labels)
        truth, pairs = (
            as_matrix(true, len(self.labels)),
            zip(self.members, tuning.logits, strict=True),
        )
        opinions = np.array([opinion(it.description, logits, self.labels) for it, logits in pairs])

        def logits(weights: np.ndarray) -> np.ndarray:
            return Blend((), (self._has * weights[:, None]).tolist()).logits(
                opinions, self.multi_label
            )

        def decided(weights: np.ndarray) -> Decision:
            fixed = self._fixed(second_is_rarer=truth[:, -1].mean() <= 0.5)
            return self._calibrate(logits(weights), true, self.multi_label, fixed)

        def merit(weights: np.ndarray) -> tuple[float, float]:
            """Of weights that score alike, the most even ones win."""
            chosen = at_equal.chosen(at_equal.probabilities(logits(weights)))
            f1 = f1_scores((chosen & truth).sum(axis=0), truth.sum(axis=0), chosen.sum(axis=0))
            return macro(f1), -float(np.std(weights / weights.sum()))

        at_equal = decided(equal)
        tried = [equal, *(it for it in _grid(len(equal)) if search and (it @ self._has).all())]
        best = max(tried, key=merit)
        return best, decided(best)

    def _fixed(self, *, second_is_rarer: bool) -> tuple[float, ...]:
        if not self._threshold:
            return ()
        if self.multi_label:
            return (self._threshold,) * len(self.labels)
        return (for_second(self._threshold, second_is_rarer=second_is_rarer),)

    def _untuned_thresholds(self) -> tuple[float, ...]:
        """Unless one was given, the mean of the members' own."""
        if self._threshold and not self.multi_label:
            raise InputError("only rows can tell which label is the rarer; add --dev FILE")
        if self._threshold or not any(it.description.thresholds for it in self.members):
            return self._fixed(second_is_rarer=True)
        own = collections.defaultdict[str, list[float]](list)
        for description in (member.description for member in self.members):
            labels, thresholds = description.labels, description.thresholds
            if len(thresholds) == 1 and not self.multi_label:
                thresholds = (1 - thresholds[0], thresholds[0])
            even = 0.5 if self.multi_label else 1 / len(labels)
            for label, threshold in itertools.zip_longest(labels, thresholds, fillvalue=even):
                own[str(label)].append(float(threshold))
        decided = self.labels if self.multi_label or len(self.labels) > 2 else self.labels[1:]
        return tuple(float(np.mean(own[label])) for label in decided)

    def _description(self) -> Description:
        owns = [member.description for member in self.members]
        return Description(
            head=HeadKind.MULTI_LABEL if self.multi_label else HeadKind.CLASSIFIER,
            labels=self.labels,
            max_length=min(own.max_length for own in owns),
            paired=owns[0].paired,
            base_model=", ".join(dict.fromkeys(own.base_model for own in owns)),
            history=(),
            hidden_cues=tuple(sorted({cue for own in owns for cue in own.hidden_cues})),
            columns=next((own.columns for own in owns if own.columns), {}),
        )


def _grid(members: int) -> Iterator[np.ndarray]:
    """Every way to share some parts among the members."""
    sizes = range(_FINEST, 0, -1)
    parts = next(n for n in sizes if math.comb(n + members - 1, n) <= _MOST_TRIED)
    for owners in itertools.combinations_with_replacement(range(members), parts):
        yield np.bincount(owners, minlength=members).astype(float)


def _depth(model: ModelFolder | Ensemble) -> int:
    return 1 + max(map(_depth, model.members)) if isinstance(model, Ensemble) else 0
