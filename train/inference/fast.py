"""Predicts in shorter numbers than float32, and redoes the close calls in float32."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from ...input_pipeline.posts import Posts
from ..evaluation.calibration import Calibration
from ..hardware.devices import keeping_compilations
from .batch_inference import Backend, PendingOutputs
from .predictor import Predictor

_EXPECTED_CHANGES, _RIVALS = 0.004, 5  # the share of the answers; the labels that may change one
_AUDIT_EVERY, _TOO_MANY, _TOO_OFTEN = 128, 5, 0.02
_BEYOND_THE_WORST = 1.25  # a strict margin, in the largest error that the trial saw
# Of the ratings' standard deviation. If under 2% move more, they correlate at 0.996 with float32's.
_RATING_TOLERANCE, _STRICT_RATING_TOLERANCE = 0.2, 0.05

Logits = Float[np.ndarray, "posts labels"]


@dataclasses.dataclass
class FastPredictor:
    exact: Predictor
    name: str
    backends: Sequence[Backend]
    margin: float  # a label that is closer to changing is redone; a rating may move this far
    strict: bool = False  # no answer is to change, and not only few
    close_share: float = 0.0  # in the trial
    posts: int = 0
    redone: int = 0
    audited: int = 0
    changed: int = 0  # of the audited answers
    has_drifted: bool = False  # a chunk's errors were often beyond a strict margin

    @classmethod
    def fitted(
        cls,
        exact: Predictor,
        name: str,
        backends: Sequence[Backend],
        expected: Logits,
        found: Logits,
        *,
        strict: bool,
    ) -> Self | None:
        """To what float32 and the `backends` said of some posts. None if ratings moved too far."""
        if exact.folder.metadata.is_rating:
            tolerance = _STRICT_RATING_TOLERANCE if strict else _RATING_TOLERANCE
            margin = tolerance * float(expected.std())
        else:
            margin = (safe_margin if strict else least_margin)(exact.calibration, expected, found)
        quick = cls(exact, name, backends, margin, strict)
        quick.close_share = float(quick.is_close(found).mean())
        too_far = quick._rates and quick.has_changed(expected, found).mean() > _EXPECTED_CHANGES
        return None if too_far else quick

    def start(self, posts: Sequence[Posts]) -> PendingOutputs:
        """A sample of all the answers is redone too, in case later posts differ from the first."""
        if self._has_failed:
            return self.exact.start(posts)
        pending = self.exact.start(posts, self.backends)
        return lambda: self._corrected(pending(), posts)

    @property
    def summary(self) -> str:
        answers = "ratings" if self._rates else "labels"
        if self._has_failed:
            fault = "strayed from float32" if self.strict else f"changed too many {answers}"
            return f"{self.name} {fault}, so it stopped after {self.posts:,} rows"
        checked = f"of {self.audited:,} rows that were checked, {self.audited - self.changed:,} had"
        if self._rates:
            return f"{self.name}: {checked} a rating within {self.margin:.2g} of that in float32"
        return (
            f"{self.name}: {self.redone / max(1, self.posts):.0%} of the rows were close calls, "
            f"and were redone in float32; {checked} the same label as in float32"
        )

    def is_close(self, logits: Logits) -> Bool[np.ndarray, "posts"]:
        """A rating has no boundary to be close to. What is no number is always redone."""
        if self._rates:
            return np.isnan(logits[:, 0])
        return ~(self.exact.calibration.margins(logits, logits).min(axis=-1) > self.margin)

    def has_changed(self, expected: Logits, found: Logits) -> Bool[np.ndarray, "posts"]:
        if self._rates:
            return np.abs(expected - found)[:, 0] > self.margin
        return self.exact.calibration.margins(expected, found).min(axis=-1) < 0

    @property
    def _rates(self) -> bool:
        return self.exact.folder.metadata.is_rating

    @property
    def _has_failed(self) -> bool:
        if self.strict and not self._rates:
            return self.changed > 0 or self.has_drifted
        return self.changed >= max(_TOO_MANY, _TOO_OFTEN * self.audited)

    def _corrected(self, logits: Logits, posts: Sequence[Posts]) -> Logits:
        is_close = self.is_close(logits)
        is_audited = np.arange(len(logits)) % _AUDIT_EVERY == _AUDIT_EVERY // 2
        chosen, corrected = np.flatnonzero(is_close | is_audited), logits.copy()
        with keeping_compilations():
            corrected[chosen] = self.exact.start([encoded.take(chosen) for encoded in posts])()
        self.posts += len(logits)
        self.redone += int(is_close.sum())
        self.audited += int(is_audited.sum())
        self.changed += int((self.has_changed(corrected, logits) & ~is_close).sum())
        if self.strict and not self._rates:
            _, errors = _margins_and_errors(
                self.exact.calibration, corrected[chosen], logits[chosen]
            )
            beyond = int(np.sum(errors.max(axis=1) > self.margin))
            self.has_drifted |= beyond >= max(_TOO_MANY, _TOO_OFTEN * len(chosen))
        return self.exact.start(posts)() if self.strict and self._has_failed else corrected


def least_margin(calibration: Calibration, expected: Logits, found: Logits) -> float:
    """Above it, few answers change. Each error is tried on every post, as few posts are close."""
    margins, errors = _margins_and_errors(calibration, expected, found)
    overshoots, rivals = errors.reshape(-1, 1) - margins.ravel(), margins.shape[1]
    # Half of the errors point away from the boundary.
    return float(np.maximum(0, np.quantile(overshoots, 1 - 2 * _EXPECTED_CHANGES / rivals)))


def safe_margin(calibration: Calibration, expected: Logits, found: Logits) -> float:
    """Above it, an answer changes only by an error well beyond all that were seen."""
    return _BEYOND_THE_WORST * float(_margins_and_errors(calibration, expected, found)[1].max())


def _margins_and_errors(
    calibration: Calibration, expected: Logits, found: Logits
) -> tuple[Float[np.ndarray, "posts rivals"], Float[np.ndarray, "posts rivals"]]:
    """Of the labels that are nearest to changing each answer."""
    margins = calibration.margins(expected, expected)
    rivals = min(_RIVALS, margins.shape[1] - (not calibration.multi_label))
    nearest = np.argsort(margins, axis=-1)[:, :rivals]
    before, after = (
        np.take_along_axis(values, nearest, axis=-1)
        for values in (margins, calibration.margins(found, expected))
    )
    return before, np.abs(after - before)
