"""The test scores that Zhang and Abdul-Mageed (2022) print in Tables 3 to 6 and B.1 to B.4."""

import csv
import functools
from pathlib import Path

OWN_METRIC = "own"


def published(task: str, model: str, at: float | str) -> float | None:
    """Macro-F1 `at` a fraction of the labels, or the task's `OWN_METRIC`."""
    column = at if isinstance(at, str) else f"{100 * at:g}"
    figure = _rows().get((task, model), {}).get(column)
    return float(figure) / 100 if figure else None


def published_models() -> list[str]:
    return list(dict.fromkeys(model for _, model in _rows()))


@functools.cache
def _rows() -> dict[tuple[str, str], dict[str, str]]:
    lines = Path(__file__).with_suffix(".csv").read_text().splitlines()
    return {(row["task"], row["model"]): row for row in csv.DictReader(lines)}
