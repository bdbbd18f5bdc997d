"""Shows what `estimate` found: in a terminal, on a page, as a figure or as tables."""

import collections
import itertools
import logging
import textwrap
from collections.abc import Sequence

from ...errors import InputError
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tables.writer import SUFFIXES, write_table, write_workbook
from ...train.estimation.shares import LABELS_ALONE, MODEL_ALONE, PPI
from ...train.study.covariates import INTERCEPT
from ...train.study.findings import SIGNIFICANT, Estimate, Line
from . import study_charts
from .templates import write_page
from .terminal import print_table, printable

log = logging.getLogger(__name__)

PAGES, FIGURES = (".html", ".htm"), (".pdf", ".svg", ".png")
_MAX_CHARTS, _MAX_ROWS = 40, 120  # of a figure or a page, and of a chart
_PAIRS_PRINTED, _PAIRS_ON_A_PAGE = 15, 100
_MARKS = {PPI: "", LABELS_ALONE: "*", MODEL_ALONE: "**"}
_MEANINGS = {
    LABELS_ALONE: "that rest on the labels alone, as the model could not narrow them",
    MODEL_ALONE: "that are only the model's guess, as no post of their group is labelled",
}

Rows = list[tuple[str, ...]]


def require_new_files(paths: Sequence[PathLike], tables: Sequence[str]) -> None:
    """Each of the further `tables` gets a file of its own, unless it has a sheet in a workbook."""
    for path in paths:
        if path.suffix.lower() not in (*PAGES, *FIGURES, *SUFFIXES):
            endings = ", ".join((PAGES[0], *FIGURES, *SUFFIXES))
            raise InputError(f"cannot write {path}; end its name in {endings}")
        has_more = path.suffix.lower() in {*SUFFIXES} - {".xlsx"}
        for file in (path, *(_beside(path, table) for table in tables if has_more)):
            if file.exists():
                raise InputError(f"{file} already exists; choose another --out")


def require_drawable(classes: int, groups: Sequence[str], period: str | None) -> None:
    series = len({group.rpartition(study_charts.AND)[0] for group in groups}) if period else 1
    if groups and classes * series > _MAX_CHARTS:
        raise InputError(
            f"a figure holds {_MAX_CHARTS} charts, not {classes * series:,}; name one class with "
            "--only, or choose fewer groups"
        )
    if not period and (rows := len(groups) or classes) > _MAX_ROWS:
        raise InputError(f"a figure holds {_MAX_ROWS} rows, not {rows:,}; write a .csv instead")


def print_estimate(estimate: Estimate, methods: str) -> None:
    print(_opening(estimate))
    pairs, left_out = _difference_rows(estimate, _PAIRS_PRINTED)
    sections = [
        ([], _overall_rows(estimate)),
        ([], _group_rows(estimate)),
        ([*_joint_tests(estimate), *filter(None, [left_out])], pairs),
        ([], _coefficient_rows(estimate)),
    ]
    for sentences, rows in (section for section in sections if any(section)):
        print("", *map(printable, sentences), sep="\n")
        if rows:
            print_table(rows)
    print("", *map(printable, notes(estimate)), sep="\n")
    print(
        "\nFor a methods section:",
        textwrap.fill(printable(methods), 100, break_on_hyphens=False),
        sep="\n",
    )


def write_estimate(path: PathLike, estimate: Estimate, methods: str) -> None:
    suffix, written = path.suffix.lower(), [path]
    tables = {name: list(map(_flat, lines)) for name, lines in estimate.tables.items()}
    if suffix in PAGES:
        _write_page(path, estimate, methods)
    elif suffix in FIGURES:
        from .figures import write_figure  # slow to import

        charts = [*study_charts.group_charts(estimate), *study_charts.difference_charts(estimate)]
        charts += study_charts.coefficient_charts(estimate)
        write_figure(path, charts or [study_charts.overall_chart(estimate)])
    elif suffix == ".xlsx":
        write_workbook(path, tables | {"methods": [{"methods": methods}]})
    else:
        written += [_beside(path, name) for name in list(tables)[1:]]
        for file, rows in zip(written, tables.values(), strict=True):
            write_table(file, {key: {type(row[key]) for row in rows} for key in rows[0]}, rows)
    log.info("wrote %s", " and ".join(map(str, written)))


def notes(estimate: Estimate) -> list[str]:
    counts = collections.Counter(line["method"] for line in estimate.shares)
    kind = "Means" if estimate.is_rating else "Shares"
    marked = [
        f"{_MARKS[method]} {kind} {meaning}: {counts[method]:,} of {counts.total():,}"
        for method, meaning in _MEANINGS.items()
        if counts[method]
    ]
    if more := estimate.overall[0]["more_labels"]:
        marked.append(f"About {more:,} more random labels would halve every overall interval.")
    elif more == 0:
        marked.append(f"Every post is labelled, so the {kind.lower()} are exact.")
    return [*marked, *estimate.findings]


def _write_page(path: PathLike, estimate: Estimate, methods: str) -> None:
    from .figures import as_svg  # slow to import

    def drawn(charts: Sequence[study_charts.Chart]) -> list[str]:
        fitting = [it for it in charts if it.period or len(it.points) <= _MAX_ROWS][:_MAX_CHARTS]
        if len(fitting) < len(charts):
            log.info("charts that are too many or too long to draw: %d", len(charts) - len(fitting))
        return list(map(as_svg, fitting))

    pairs, left_out = _difference_rows(estimate, _PAIRS_ON_A_PAGE)
    write_page(
        path,
        "shares.html",
        estimate=estimate,
        opening=_opening(estimate),
        overall=(drawn([study_charts.overall_chart(estimate)]), _overall_rows(estimate)),
        groups=(drawn([*study_charts.group_charts(estimate)]), _group_rows(estimate)),
        differences=(drawn([*study_charts.difference_charts(estimate)]), pairs),
        joint_tests=[*_joint_tests(estimate), *filter(None, [left_out])],
        terms=(drawn([*study_charts.coefficient_charts(estimate)]), _coefficient_rows(estimate)),
        notes=notes(estimate),
        methods=methods,
    )


def _beside(path: PathLike, table: str) -> PathLike:
    return path.with_name(f"{path.stem}-{table}{path.suffix}")


def _flat(line: Line) -> Line:
    if "labels_alone" not in line:
        return line
    names = "labels_alone", "labels_alone_low", "labels_alone_high"
    return line | dict(zip(names, line["labels_alone"] or [None] * 3, strict=True))


def _opening(estimate: Estimate) -> str:
    kind, (posts, labelled, *_) = (
        "mean ratings" if estimate.is_rating else "shares",
        estimate.sampling,
    )
    return (
        f"The {kind} of {posts:,} posts, from {printable(estimate.source)}, corrected by "
        f"{labelled:,} labelled posts. In brackets are 95% intervals."
    )


def _overall_rows(estimate: Estimate) -> Rows:
    rows = [
        (
            line["label"],
            _marked(line, estimate),
            _ranged(line["labels_alone"], estimate),
            format(line["plain_count"], ".2f" if estimate.is_rating else ".1%"),
        )
        for line in estimate.overall
    ]
    value, plain = ("mean", "plain mean") if estimate.is_rating else ("share", "plain count")
    return [("label", value, "from the labels alone", plain), *rows]


def _group_rows(estimate: Estimate) -> Rows:
    rows = [
        (
            group,
            f"{lines[0]['posts']:,}",
            f"{lines[0]['labelled']:,}",
            *(_marked(it, estimate) for it in lines),
        )
        for group, own in itertools.groupby(estimate.grouped, lambda line: line["group"])
        if (lines := list(own))
    ]
    name = estimate.by or ""
    if estimate.period and " and " not in name:
        name = {"week": "week from"}.get(estimate.period, estimate.period)
    return rows and [(name, "posts", "labelled", *(it["label"] for it in estimate.overall)), *rows]


def _joint_tests(estimate: Estimate) -> list[str]:
    verdicts = {True: "the groups differ", False: "the groups do not differ significantly"}
    return [
        f"{test['label']}: {verdicts[test['p'] < SIGNIFICANT]} "
        f"(χ²({test['freedom']}) = {test['chi_square']:.1f}, p {_p(test['p'], '= ')})."
        for test in estimate.joint_tests
    ]


def _difference_rows(estimate: Estimate, most: int) -> tuple[Rows, str]:
    """If there are more than the `most`, the clearest, with a sentence that says so."""
    lines, said = estimate.differences, ""
    if len(lines) > most:
        clear = [line for line in lines if line["p"] < SIGNIFICANT]
        shown = f"The {most:,} clearest follow, and " if clear[most:] else ""
        said = (
            f"Of the {len(lines):,} differences, {len(clear):,} have p < {SIGNIFICANT}. "
            f"{shown}--out tables.xlsx has them all."
        )
        lines = sorted(clear, key=lambda line: line["unadjusted_p"])[:most]
    unit, digits, name = (
        (1, 2, "difference") if estimate.is_rating else (100, 1, "difference in points")
    )
    rows = [
        (
            *(line["group"], line["other_group"], line["label"]),
            "{:+.{n}f} ({:+.{n}f} to {:+.{n}f})".format(
                *(unit * line[field] for field in ("difference", "low", "high")), n=digits
            ),
            _p(line["p"]),
        )
        for line in lines
    ]
    return rows and [("group", "minus", "label", name, "adjusted p"), *rows], said


def _coefficient_rows(estimate: Estimate) -> Rows:
    rows = [
        (
            effect.name + (f" (against {line['reference']})" if line["reference"] else ""),
            line["label"],
            "{:#.3g} ({:#.3g} to {:#.3g})".format(*effect[1:4]),
            _p(line["p"]),
        )
        for line in estimate.coefficients
        if line["term"] != INTERCEPT and (effect := study_charts.effect(line))
    ]
    name = "coefficient" if estimate.is_rating else "odds ratio"
    return rows and [("term", "label", name, "p"), *rows]


def _p(p: float, sign: str = "") -> str:
    return "< 0.001" if p < 0.001 else f"{sign}{p:.3f}"


def _marked(line: Line, estimate: Estimate) -> str:
    return _ranged((line["share"], line["low"], line["high"]), estimate) + _MARKS[line["method"]]


def _ranged(numbers: Sequence[float], estimate: Estimate) -> str:
    value, low, high = numbers
    if estimate.is_rating:
        return f"{value:.2f} ({low:.2f} to {high:.2f})"
    return f"{value:.1%} ({100 * low:.1f}–{100 * high:.1f})"
