"""Shows the shares that `estimate` found, in a terminal and as a page with charts."""

import collections
import datetime
import math
from typing import Any

from ... import __version__
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.grouping import BLANK
from ...train.evaluation.prevalence import LABELS_ALONE, MODEL_ALONE, PPI
from ...train.study.shares import Estimate
from .templates import write_page
from .terminal import print_table, printable

_TOPS = (0.02, 0.04, 0.08, 0.12, 0.2, 0.4, 0.6, 0.8, 1)  # of an axis, each in four round steps
_MARKS = {PPI: "", LABELS_ALONE: "*", MODEL_ALONE: "**"}
_MEANINGS = {
    LABELS_ALONE: "Shares that rest on the labels alone, as the model could not narrow them",
    MODEL_ALONE: "Shares that are only the model's guess, as no post of their group is labelled",
}


def print_shares(estimate: Estimate) -> None:
    print(_opening(estimate))
    for rows in filter(None, (_overall_rows(estimate), _group_rows(estimate))):
        print()
        print_table(rows)
    print("", *map(printable, notes(estimate)), sep="\n")


def write_shares(path: PathLike, estimate: Estimate, source: str) -> None:
    overall, grouped = _split(estimate)
    panels = {
        label: _panel([line for line in grouped if line["label"] == label], estimate)
        for label in (total["label"] for total in overall if grouped)
    }
    write_page(
        path,
        "shares.html",
        estimate=estimate,
        opening=_opening(estimate),
        overall=_panel(overall, None),
        panels=panels,
        overall_rows=_overall_rows(estimate),
        group_rows=_group_rows(estimate),
        notes=notes(estimate),
        methods=_methods(estimate, source),
    )


def notes(estimate: Estimate) -> list[str]:
    more = _split(estimate)[0][0]["more_labels"]
    halving = (
        f"About {more:,} more random labels would halve every overall interval."
        if more
        else "Every post is labelled, so the shares are exact."
    )
    counts = collections.Counter(line["method"] for line in estimate.shares)
    marked = (
        f"{_MARKS[method]} {meaning}: {counts[method]:,} of {counts.total():,}"
        for method, meaning in _MEANINGS.items()
        if counts[method]
    )
    return [*marked, halving, *estimate.findings]


def _methods(estimate: Estimate, source: str) -> str:
    """A paragraph for a paper."""
    counts = collections.Counter(line["method"] for line in estimate.shares)
    sample = f"a simple random sample of {estimate.labelled:,} labelled posts"
    opening = (
        f"We estimated each class's share of {estimate.posts:,} posts with pragmax {__version__}"
    )
    if counts[PPI]:
        sentences = [
            f"{opening}, by prediction-powered inference (PPI++; Angelopoulos, Duchi and Zrnic, "
            f"2023). The answers for all the posts came from {estimate.source}, and were corrected "
            f"by their errors on {sample}."
        ]
    else:
        sentences = [f"{opening}, as its share of {sample}. No model's answers were used for this."]
    sentences += [source] if counts[PPI] and source else []
    if counts[PPI] and counts[LABELS_ALONE]:
        sentences.append(
            f"For {counts[LABELS_ALONE]:,} of the {counts.total():,} shares, the model could not "
            "narrow the interval, and the labels alone were used."
        )
    if counts[MODEL_ALONE]:
        sentences.append(
            f"For {counts[MODEL_ALONE]:,} shares, the group had no labelled post, and the model's "
            "uncorrected guess is shown."
        )
    if estimate.disputed:
        sentences.append(
            f"On the {estimate.disputed:,} posts where the coders disagreed, each label counted by "
            "its share of the votes."
        )
    sentences.append(
        "The 95% intervals are Wilson intervals at the effective sample size, with a "
        "finite-population correction, so they describe these posts and no wider population. They "
        "take the sample's labels as true, and each holds for one class and one group."
    )
    return " ".join(sentences)


def _split(estimate: Estimate) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    overall = [line for line in estimate.shares if line["group"] is None]
    return overall, estimate.shares[len(overall) :]


def _opening(estimate: Estimate) -> str:
    return (
        f"The shares of {estimate.posts:,} posts, from {printable(estimate.source)}, corrected by "
        f"{estimate.labelled:,} labelled posts. In brackets are 95% intervals."
    )


def _overall_rows(estimate: Estimate) -> list[tuple[str, ...]]:
    rows = [
        (
            line["label"],
            _ranged(line),
            _percentages(*line["labels_alone"]),
            f"{line['plain_count']:.1%}",
        )
        for line in _split(estimate)[0]
    ]
    return [("label", "share", "from the labels alone", "plain count"), *rows]


def _group_rows(estimate: Estimate) -> list[tuple[str, ...]]:
    overall, grouped = _split(estimate)
    starts = range(0, len(grouped), len(overall))
    rows = [
        (row[0]["group"], f"{row[0]['posts']:,}", f"{row[0]['labelled']:,}", *map(_ranged, row))
        for row in (grouped[start : start + len(overall)] for start in starts)
    ]
    name = {"week": "week from"}.get(estimate.period or "") or estimate.period or estimate.by or ""
    return rows and [(name, "posts", "labelled", *(line["label"] for line in overall)), *rows]


def _ranged(line: dict[str, Any]) -> str:
    return _percentages(line["share"], line["low"], line["high"]) + _MARKS[line["method"]]


def _percentages(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def _panel(lines: list[dict[str, Any]], by: Estimate | None) -> dict[str, Any]:
    """One chart. Periods lie at their own distances in time, from 0 to 1."""
    in_time = bool(by and by.period)
    lines = [line for line in lines if not (in_time and line["group"] == BLANK)]
    highest = max((max(line["high"], line["plain_count"]) for line in lines), default=1)
    points = [line | {"name": line["group"] if by else line["label"]} for line in lines]
    if in_time and points:
        days = [datetime.date.fromisoformat(f"{it['name']}-01"[:10]).toordinal() for it in points]
        for point, day in zip(points, days, strict=True):
            point["x"] = (day - days[0]) / (days[-1] - days[0]) if len(days) > 1 else 0.5
    top = next(top for top in _TOPS if top >= highest or math.isclose(top, 1))
    return {"points": points, "top": top, "in_time": in_time}
