"""Puts rows into groups by a column: by its values, or by the day, week or month of its dates."""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...errors import InputError, unknown_name
from .dates import SINCE_1970, Moments, read_dates
from .rows import Row, natural_order
from .streams import suffix_of
from .table import Table

PERIODS = ("day", "week", "month")
BLANK, MAX_GROUPS, AND = "(blank)", 2000, " / "
PATH_COLUMNS = FOLDER, FILE = "folder", "file"  # which every file has, unless it has its own
_DATE_COLUMNS = (
    *("date", "created_at", "timestamp", "datetime", "time", "created_utc"),
    *("creation_time", "create_time", "createTime", "published_at", "post_created"),
)
_NAMES_A_TIME = re.compile(r"(?i)date|time|created|published|posted|utc|epoch|[_ ]at$")
_LONGEST_SPANS = {"day": 31, "week": 182}  # in days, for which each is the usual period


class Grouping(NamedTuple):
    by: tuple[str, ...]
    per: str | None = None
    day_first: bool | None = None


class Groups(NamedTuple):
    names: list[str]  # of each row
    order: list[str]
    period: str | None


def column_names(table: Table, given: str | Sequence[str] | None) -> tuple[str, ...]:
    """Commas part them, unless a column has that very name."""
    names = [given] if isinstance(given, str) else given or ()
    parts = ([name] if table.find((name,)) else name.split(",") for name in map(str, names))
    return tuple(dict.fromkeys(name.strip() for part in parts for name in part if name.strip()))


def group_column(table: Table, name: str, flag: str = "--by") -> tuple[str, str | None]:
    """And the period, if `name` is one, and no column. The dates are then in a usual column."""
    if column := table.find((name,)):
        return column, None
    of_path = PATH_COLUMNS if table.records is None else ()
    if name.casefold() in of_path:
        return name.casefold(), None
    if name.casefold() not in PERIODS:
        raise unknown_name(f"column of {table.path} for {flag}", name, (*table.columns, *of_path))
    if column := table.find(_DATE_COLUMNS):
        return column, name.casefold()
    raise InputError(f"{table.path} has no column 'date'; give {flag} COLUMN --per {name}")


def cell_reader(table: Table, column: str) -> Callable[[Row], str]:
    """Of a column that `group_column` has named."""
    if column not in PATH_COLUMNS or table.find((column,)):
        return lambda row: row.text(column)
    cell = _path_name(table, column)
    return lambda _: cell


def path_cells(tables: Sequence[Table]) -> dict[int, dict[str, str]]:
    """By each table's `id`, the names that tell its rows from the others' once they are joined."""
    varied = {FOLDER: {it.path.parent for it in tables}, FILE: {it.path for it in tables}}
    names = [
        name
        for name, paths in varied.items()
        if len(paths) > 1 and not any(table.find((name,)) for table in tables)
    ]
    return {id(it): {name: _path_name(it, name) for name in names} for it in tables}


def _path_name(table: Table, column: str) -> str:
    if column == FOLDER:
        return table.path.parent.resolve().name
    return re.sub(rf"(?i){re.escape(suffix_of(table.path))}(\.\w+)?\Z", "", table.path.name)


def crossed(parts: Sequence[Groups], columns: str) -> Groups:
    """A group for each combination that occurs. A date comes last in its name."""
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: bool(part.period))
    ranks = [{name: rank for rank, name in enumerate(part.order)} for part in parts]
    rows = list(zip(*(part.names for part in parts), strict=True))
    kinds = sorted(set(rows), key=lambda row: [*map(dict.__getitem__, ranks, row)])
    names = {row: AND.join(row) for row in kinds}
    _require_few(len(names), columns)
    return Groups([names[row] for row in rows], list(names.values()), parts[-1].period)


def dates_in(
    cells: Sequence[str], column: str, day_first: bool | None, *, required: bool = False
) -> dict[str, Moments] | None:
    """Nothing if the column holds something else."""
    distinct = [cell for cell in dict.fromkeys(cells) if cell]
    are_times = _NAMES_A_TIME.search(column) and all(map(SINCE_1970.fullmatch, distinct))
    return read_dates(distinct, column, day_first, required=required or bool(are_times))


def usual_period(dates: dict[str, Moments]) -> str:
    days = [moments[0].date() for moments in dates.values()]
    span = (max(days) - min(days)).days
    return next((period for period, most in _LONGEST_SPANS.items() if span <= most), "month")


def groups_of(
    cells: Sequence[str], column: str, period: str | None = None, day_first: bool | None = None
) -> Groups:
    """Without a `period`, a column of dates gets the one that suits their span."""
    cells = [" ".join(cell.split()) for cell in cells]
    if dates := dates_in(cells, column, day_first, required=bool(period)):
        period = period or usual_period(dates)
        name_of = {cell: _period_of(cell, times, column, period) for cell, times in dates.items()}
    else:
        spellings: dict[str, str] = {}
        distinct = filter(None, dict.fromkeys(cells))
        name_of = {cell: spellings.setdefault(folded_name(cell), cell) for cell in distinct}
    order = sorted({*name_of.values()}, key=natural_order) + ([BLANK] if "" in cells else [])
    _require_few(len(order), column)
    return Groups([name_of.get(cell, BLANK) for cell in cells], order, period if dates else None)


def _require_few(groups: int, column: str) -> None:
    if groups > MAX_GROUPS:
        raise InputError(
            f"{column!r} makes {groups:,} groups, over the {MAX_GROUPS:,} that can be shown; "
            "choose a column with fewer values, or a longer period"
        )


def _period_of(cell: str, moments: Moments, column: str, period: str) -> str:
    name, *others = {_period_name(moment.date(), period) for moment in moments}
    if others:
        raise InputError(
            f"{column!r} holds {cell[:60]!r}, whose {period} depends on which zone that name "
            "means; write the zone as an offset, such as +05:30"
        )
    return name


def _period_name(day: datetime.date, period: str) -> str:
    """A week is named by its Monday."""
    if period == "week":
        day -= datetime.timedelta(day.weekday())
    return day.isoformat()[: 7 if period == "month" else 10]


def folded_name(cell: str) -> str:
    return re.sub(r"\A(-?\d+)\.0\Z", r"\1", cell.casefold())
