"""The rows that `sample --model` picked for being hard. They teach well, and score unfairly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.labelled.sheets import UNCERTAIN, draws_by_row

RowMask = Bool[np.ndarray, "rows"]

_LEAST_OTHERS = 20


def drawn_as(labelled: LabelledData, *methods: str) -> RowMask:
    drawn = {row for row, draw in draws_by_row(labelled.tables).items() if draw.method in methods}
    return np.array([example.id in drawn for example in labelled.examples], bool)


def picked_as_hard(labelled: LabelledData) -> RowMask:
    return drawn_as(labelled, UNCERTAIN)


def counted_rows(hard: RowMask) -> list[int]:
    """Those that a figure rests on: the others, or all if the others are too few to stand alone."""
    others = np.flatnonzero(~hard).tolist()
    return others if len(others) >= min(_LEAST_OTHERS, len(hard) / 2) else list(range(len(hard)))


def counted_among(rows: Sequence[int], hard: RowMask) -> list[int]:
    """`hard` is of the whole table."""
    return [rows[place] for place in counted_rows(hard[list(rows)])]


def describe_counted(hard: RowMask) -> str:
    """A sentence to follow the one that says how many rows are scored."""
    if not hard.any():
        return ""
    if (count := len(counted_rows(hard))) < len(hard):
        return f" Only the {count:,} that were not picked for being hard count in the results."
    return (
        f" Of the scored rows, {hard.sum():,} were picked for being hard, and the others are too "
        "few to score, so the results do not hold for posts in general."
    )


def withheld_findings(hard: RowMask) -> dict[str, Any]:
    """The fields of the scores that take the place of findings, if hard rows had to be counted."""
    if not hard.any():
        return {"hard_rows": 0}
    return {
        "hard_rows": int(hard.sum()),
        "more_labels": "",
        "verdict": (
            "There is no verdict, as the scored posts were picked for being hard. For one, label "
            "100 posts from `pragmax sample --random`, and give them to `pragmax evaluate`."
        ),
    }
