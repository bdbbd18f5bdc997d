"""What the charts of a study show: a chart for each class, of its groups or of its odds ratios."""

import datetime
import itertools
import math
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...input_pipeline.tables.grouping import AND, BLANK
from ...train.estimation.shares import MODEL_ALONE
from ...train.study.covariates import INTERCEPT
from ...train.study.findings import SIGNIFICANT, Estimate, Line, odds_ratio

_MAX_PAIRS = 15  # beyond which letters say it better
_LEAST_SHOWN = 0.05  # of a coefficient


class Point(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    plain: float | None = None
    letters: str = ""

    @property
    def day(self) -> datetime.date:
        return datetime.date.fromisoformat(f"{self.name}-01"[:10])


class Chart(NamedTuple):
    title: str
    measure: str
    points: list[Point]
    period: str | None = None  # if the points are in time
    neutral: float | None = None  # the value that means no difference: 0, or 1 on a log scale
    top: float | None = None  # that it has in common with other charts


def overall_chart(estimate: Estimate) -> Chart:
    points = [_point(line["label"], line, estimate) for line in estimate.overall]
    return Chart("", _measure(estimate), sorted(points, key=lambda point: -point.value))


def group_charts(estimate: Estimate) -> Iterator[Chart]:
    """A group without a label has no estimate to publish, and nor has a blank date a place."""
    for total in estimate.overall if estimate.grouped else ():
        label, measure = total["label"], _measure(estimate)
        lines = [
            line
            for line in estimate.grouped
            if line["label"] == label and line["method"] != MODEL_ALONE
        ]
        points = [_point(line["group"], line, estimate) for line in lines]
        if not estimate.period:
            points.sort(key=lambda point: -point.value)
            pairs = [line for line in estimate.differences if line["label"] == label]
            yield Chart(label, measure, _lettered(points, pairs))
            continue
        dated = [point for point in points if not point.name.endswith(BLANK)]
        top = max((point.high for point in dated), default=None)
        for series, own in itertools.groupby(dated, lambda point: point.name.rpartition(AND)[0]):
            in_time = [point._replace(name=point.name.rpartition(AND)[2]) for point in own]
            title = f"{label}: {series}" if series else label
            yield Chart(title, measure, in_time, estimate.period, top=top)


def difference_charts(estimate: Estimate) -> Iterator[Chart]:
    unit, measure = (1, "Difference") if estimate.is_rating else (100, "Difference (points)")
    for label, lines in itertools.groupby(estimate.differences, lambda line: line["label"]):
        points = [
            Point(
                f"{line['group']} − {line['other_group']}",
                *(unit * line[field] for field in ("difference", "low", "high")),
            )
            for line in lines
        ]
        if len(points) <= _MAX_PAIRS:
            yield Chart(f"{label}: differences", measure, points, neutral=0)


def coefficient_charts(estimate: Estimate) -> Iterator[Chart]:
    measure, neutral = ("Coefficient", 0) if estimate.is_rating else ("Odds ratio", 1)
    for label, own in itertools.groupby(estimate.coefficients, lambda line: line["label"]):
        lines = [line for line in own if line["term"] != INTERCEPT]
        references = " and ".join(dict.fromkeys(filter(None, (it["reference"] for it in lines))))
        title = f"{label}, against {references}" if references else f"{label}: regression"
        yield Chart(title, measure, [effect(line) for line in lines], neutral=neutral)


def effect(line: Line) -> Point:
    """A slope that would round to nothing is given for 10, 100 or more units."""
    ends = [line[field] for field in ("coefficient", "low", "high")]
    largest = 1 if line["reference"] else max(map(abs, ends)) or 1
    units = 10 ** max(0, math.ceil(math.log10(_LEAST_SHOWN / largest)))
    ends = [units * end for end in ends]
    value, low, high = map(odds_ratio, ends) if "odds_ratio" in line else ends
    return Point(line["term"] + (f" (× {units:,})" if units > 1 else ""), value, low, high)


def _measure(estimate: Estimate) -> str:
    return "Mean rating" if estimate.is_rating else "Share of posts (%)"


def _point(name: str, line: Line, estimate: Estimate) -> Point:
    unit = 1 if estimate.is_rating else 100
    return Point(name, *(unit * line[it] for it in ("share", "low", "high", "plain_count")))


def _lettered(points: Sequence[Point], pairs: Sequence[Line]) -> list[Point]:
    """A compact letter display (Piepho, 2004): two groups share a letter unless they differ."""
    ranks = {point.name: rank for rank, point in enumerate(points)}
    alike = {frozenset(ranks.values())} if pairs else set()
    for line in (line for line in pairs if line["p"] < SIGNIFICANT):
        pair = {ranks[line["group"]], ranks[line["other_group"]]}
        split = {each - {one} if pair <= each else each for each in alike for one in pair}
        alike = {each for each in split if not any(each < other for other in split)}
        if len(alike) > 10 * len(string.ascii_lowercase):
            break
    if len(alike) > len(string.ascii_lowercase):
        return list(points)
    lettered = list(zip(string.ascii_lowercase, sorted(alike, key=sorted), strict=False))
    return [
        point._replace(letters="".join(letter for letter, members in lettered if rank in members))
        for rank, point in enumerate(points)
    ]
