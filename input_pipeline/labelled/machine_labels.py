"""The columns that `annotate` writes, and what they tell the commands that read them."""

import collections
from collections.abc import Callable, Sequence

from ..tables.rows import Row, fold_header
from ..tables.table import Table
from .examples import fold_label
from .ratings import as_number

LABEL, PROBABILITY = "machine_label", "machine_p_"
ERROR, MODEL, DATE, PROMPT = RECORD = (
    "machine_error",
    "machine_model",
    "machine_date",
    "machine_prompt",
)


def is_of_a_machine(column: str) -> bool:
    return (name := fold_header(column)) in (LABEL, *RECORD) or name.startswith(PROBABILITY)


def probability_reader(table: Table, column: str | None) -> Callable[[Row], dict[str, float]]:
    """For the labels in `column`. A row has none if its label has since been changed."""
    columns = {
        name[len(PROBABILITY) :]: name
        for name in table.columns
        if fold_header(column or "") == LABEL and fold_header(name).startswith(PROBABILITY)
    }

    def read(row: Row) -> dict[str, float]:
        cells = {label: as_number(row.text(it).replace(",", ".")) for label, it in columns.items()}
        found = {label: it for label, it in cells.items() if it is not None and 0 <= it <= 1}
        if len(found) < len(columns) or not (total := sum(found.values())):
            return {}
        is_as_written = fold_label(max(found, key=found.__getitem__)) == fold_label(
            row.text(column).strip()
        )
        return {label: it / total for label, it in found.items()} if is_as_written else {}

    return read


def describe_source(tables: Sequence[Table], column: str) -> str:
    """Sentences for a methods paragraph. There are none unless `annotate` wrote the column."""
    seen = collections.defaultdict[str, set[str]](set)
    for table in tables if fold_header(column) == LABEL else ():
        columns = {name: found for name in (MODEL, DATE, PROMPT) if (found := table.find((name,)))}
        for row in table.rows() if columns else ():
            for name, found in columns.items():
                seen[name].update(filter(None, [row.text(found).strip()]))
    if not seen[MODEL]:
        return ""
    dates = sorted(seen[DATE])
    when = f" from {dates[0]} to {dates[-1]}" if dates[1:] else "".join(f" on {it}" for it in dates)
    told = "".join(f" It was told: “{prompt}”" for prompt in sorted(seen[PROMPT]))
    models = " and ".join(sorted(seen[MODEL]))
    return f"The machine labels came from {models}{when}, with one post in each request.{told}"
