"""What `estimate` found, as the lines that it prints and saves."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..estimation.differences import differences, holm, joint_test
from ..estimation.regression import Coefficient
from ..estimation.shares import Share
from .answers import RatingScale
from .covariates import Term

Line = dict[str, Any]

SIGNIFICANT = 0.05
_IN_RATINGS = {"share": "mean", "plain_count": "plain_mean"}
_MAX_LOG_ODDS = 700  # beyond which there is no float


class Sampling(NamedTuple):
    posts: int
    labelled: int
    read: int  # by the model
    drawn_by: str | None
    strata: int
    disputed: int  # posts on which the coders disagree, and which nobody has settled
    settled: int
    authors: str | None  # their column


@dataclasses.dataclass(frozen=True)
class Estimate:
    shares: list[Line]  # for each group, with None for all posts first, and each label
    joint_tests: list[Line]
    differences: list[Line]
    coefficients: list[Line]
    source: str
    scores: dict[str, Any]  # the model's, on the sample
    sampling: Sampling
    by: str | None
    period: str | None
    is_rating: bool
    findings: list[str]

    @property
    def overall(self) -> list[Line]:
        return [line for line in self.shares if line["group"] is None]

    @property
    def grouped(self) -> list[Line]:
        return self.shares[len(self.overall) :]

    @property
    def tables(self) -> dict[str, list[Line]]:
        """Those that it has, with the fields that users read."""
        names = _IN_RATINGS if self.is_rating else {}
        shares = [{names.get(key, key): it for key, it in line.items()} for line in self.shares]
        tables = {"means" if self.is_rating else "shares": shares}
        tables |= {"differences": self.differences, "coefficients": self.coefficients}
        return {name: lines for name, lines in tables.items() if lines}


def share_fields(share: Share, alone: Share, plain: float, scale: RatingScale) -> Line:
    def restored(*values: float) -> list[float]:
        return [scale.low + value * (scale.high - scale.low) for value in values]

    error = share.standard_error
    return {
        **dict(zip(("share", "low", "high"), restored(*share[:3]), strict=True)),
        "standard_error": error and error * (scale.high - scale.low),
        "more_labels": share.more_labels,
        "method": share.method,
        "labels_alone": restored(*alone[:3]) if alone.labelled else None,
        "plain_count": restored(plain)[0],
    }


def compared(
    shares: Mapping[str, Sequence[Share]], groups: Sequence[str], scale: RatingScale, repeats: int
) -> tuple[list[Line], list[Line]]:
    """The joint test of each label, and each difference. Each kind of `p` allows for all its tests.

    `repeats` is 2 if there are two labels, and each mirrors the other.
    """
    tests = [
        {"label": label, **test._asdict()}
        for label, of_groups in shares.items()
        if (test := joint_test(of_groups))
    ]
    for test, p in zip(tests, holm([test["p"] for test in tests], repeats), strict=True):
        test["p"] = p
    joint, span = {test["label"]: test["p"] for test in tests}, scale.high - scale.low
    found = [(label, each) for label in shares for each in differences(shares[label])]
    adjusted = iter(holm([each.p for _, each in found if each.p is not None], repeats))
    return tests, [
        {
            "group": groups[each.first],
            "other_group": groups[each.second],
            "label": label,
            **{name: span * getattr(each, name) for name in ("difference", "low", "high")},
            "p": 1.0 if each.p is None else next(adjusted),
            "unadjusted_p": 1.0 if each.p is None else float(each.p),
            "joint_p": joint.get(label, 1.0),
        }
        for label, each in found
    ]


def odds_ratio(coefficient: float) -> float:
    return math.exp(min(coefficient, _MAX_LOG_ODDS))


def coefficient_fields(term: Term, found: Coefficient, scale: RatingScale | None) -> Line:
    unit = (scale.high - scale.low if scale else 1) / term.scale
    value, low, high, error = (unit * each for each in found[:4])
    line = {"term": term.name, "reference": term.reference, "coefficient": value}
    line |= {"low": low, "high": high, "standard_error": error, "p": found.p}
    if scale:
        return line
    ratios = map(odds_ratio, (value, low, high))
    return line | dict(
        zip(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), ratios, strict=True)
    )
