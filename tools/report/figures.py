"""Draws charts in black and grey, at the width of one column of a journal."""

import contextlib
import io
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import matplotlib.dates
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.figure import Figure

from ...input_pipeline.storage.outputs import replacing
from ...input_pipeline.storage.paths import PathLike
from .study_charts import Chart
from .terminal import printable

log = logging.getLogger(__name__)

_MM = 1 / 25.4  # in inches
_COLUMN, _PAGE, _LINE, _MARGINS, _TIMELINE = 85, 235, 3.2, 16, 50  # millimetres
_NAME_WIDTH, _TITLE_WIDTH, _LONGEST = 32, 48, 300  # characters
_GREY, _LIGHT = "0.45", "0.88"
_OTHER_SCRIPTS = re.compile(r"Noto Sans( CJK ..)?$|Noto Emoji|Arial Unicode|YaHei|Hiragino|Malgun")
_STYLE = {
    **{"font.size": 7, "axes.titlesize": 8, "axes.labelsize": 7, "axes.linewidth": 0.5},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True},
    **{"grid.color": _LIGHT, "grid.linewidth": 0.5, "xtick.major.width": 0.5},
    "text.parse_math": False,  # or a name with two dollar signs would be a formula
    **{"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "pragmax"},
}
_CAPTION = "Estimates with 95% intervals."
_OF_LETTERS = " Groups that share a letter\ndo not differ significantly (p ≥ 0.05, Holm)."


def write_figure(path: PathLike, charts: Sequence[Chart]) -> None:
    suffix = path.suffix.lower()[1:]
    with _styled(draws_letters=suffix != "svg"), replacing(path) as scratch:
        _figure(charts, with_plain=False).savefig(scratch, format=suffix, dpi=600)


def as_svg(chart: Chart) -> str:
    """An element for a page, with the plain counts too. Matplotlib escapes its texts."""
    with _styled(draws_letters=False):
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _figure([chart], with_plain=True).savefig(
            text := io.StringIO(), format="svg", metadata=nothing
        )
    return '<svg role="img"' + text.getvalue().partition("<svg")[2]


@contextlib.contextmanager
def _styled(*, draws_letters: bool) -> Iterator[None]:
    others = sorted(filter(_OTHER_SCRIPTS.search, font_manager.get_font_names()))
    style: Any = _STYLE | {"font.family": ["DejaVu Sans", *others, "sans-serif"]}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if draws_letters and any("missing from font" in str(each.message) for each in caught):
        log.warning(
            "no font here has every letter of the names; write an .svg, which needs none, or for "
            "Chinese, Japanese and Korean install Noto Sans CJK"
        )


def _figure(charts: Sequence[Chart], *, with_plain: bool) -> Figure:
    """In two columns if one would be longer than a page."""
    heights = [
        _TIMELINE if chart.period else _MARGINS + _LINE * _places(chart)[1] for chart in charts
    ]
    columns = 2 if sum(heights) > _PAGE and len(charts) > 1 else 1
    rows = [max(heights[start : start + columns]) for start in range(0, len(charts), columns)]
    figure = Figure((columns * _COLUMN * _MM, (sum(rows) + 7) * _MM), layout="constrained")
    parts = figure.subfigures(len(rows), columns, squeeze=False, height_ratios=rows)
    for part, chart in zip(parts.flat, charts, strict=False):
        if chart.title:
            title = _wrapped(chart.title, _TITLE_WIDTH)
            part.suptitle(title, x=0.015, ha="left", fontsize=8, fontweight="bold")
        (_draw_in_time if chart.period else _draw_rows)(part.subplots(), chart, with_plain)
    has_letters = any(point.letters for chart in charts for point in chart.points)
    if has_letters or not with_plain:
        figure.supxlabel(_CAPTION + _OF_LETTERS * has_letters, x=0.015, ha="left", fontsize=6.5)
    return figure


def _draw_rows(axes: Any, chart: Chart, with_plain: bool) -> None:
    names, values, lows, highs, plain, letters = zip(*chart.points, strict=True)
    places, height = _places(chart)
    axes.hlines(places, lows, highs, color="black", linewidth=0.8)
    axes.plot(values, places, "o", color="black", markersize=3, clip_on=False)
    if with_plain and chart.neutral is None:
        axes.plot(plain, places, "o", color=_GREY, markersize=3.5, markerfacecolor="none", mew=0.6)
    axes.set_yticks(places, [_wrapped(name, _NAME_WIDTH) for name in names])
    axes.set(ylim=(height, 0), xlabel=chart.measure)
    axes.tick_params(axis="y", length=0, pad=5)
    axes.grid()
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if chart.neutral is not None:
        axes.axvline(chart.neutral, color=_GREY, linewidth=0.7, linestyle="--")
    elif "%" in chart.measure:
        axes.set_xlim(left=0)
    if chart.neutral == 1:
        axes.set_xscale("log")
        decades = math.log10(max(*highs, 1)) - math.log10(max(min(*lows, 1), 1e-300))
        steps = [1, 1.5, 2, 3, 5, 7] if decades < 0.8 else [1, 2, 5] if decades < 1.7 else [1]
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=5))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    if any(letters):
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(places, letters)
        beside.tick_params(length=0)
        beside.spines["right"].set_visible(False)


def _draw_in_time(axes: Any, chart: Chart, with_plain: bool) -> None:
    _, values, lows, highs, plain, _ = zip(*chart.points, strict=True)
    days = matplotlib.dates.date2num([point.day for point in chart.points])
    if is_sparse := len(days) <= 24:
        axes.vlines(days, lows, highs, color="black", linewidth=0.8)
    else:
        axes.fill_between(days, lows, highs, color="0.8", linewidth=0)
    axes.plot(days, values, "o-" if is_sparse else "-", color="black", markersize=3, linewidth=0.7)
    if with_plain:
        axes.plot(days, plain, "o", color=_GREY, markersize=3.5, markerfacecolor="none", mew=0.6)
    step, ticks = (days[-1] - days[0]) / 4.5, dict[float, str]()
    for day, point in zip(days, chart.points, strict=True):
        if day >= max(ticks, default=-math.inf) + step:
            ticks[day] = point.name
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(ylabel=chart.measure, xlabel={"week": "Week from"}.get(chart.period or "", ""))
    axes.margins(x=0.08)
    axes.grid(axis="y")
    if "%" in chart.measure:
        axes.set_ylim(0, 1.05 * max(chart.top or 0, *(plain if with_plain else ()), 1))


def _places(chart: Chart) -> tuple[list[float], float]:
    """The middle of each row, and the height of all, in lines of text."""
    lines = np.array([_wrapped(it.name, _NAME_WIDTH).count("\n") + 1.3 for it in chart.points])
    return (lines.cumsum() - lines / 2).tolist(), float(lines.sum())


def _wrapped(name: str, width: int) -> str:
    text = printable(name).encode(errors="replace").decode()
    return textwrap.fill(text, width, max_lines=_LONGEST // width, placeholder="…")
