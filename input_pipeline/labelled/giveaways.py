"""Finds the cues by which a table was collected, which give its labels away."""

import collections
import dataclasses

from ..text.cues import find_cues
from .examples import TRAIN, LabelledData

_MAX_CUES = 5  # for one label
_MIN_ROWS = 10  # that they cover, or it may be chance
_LEAST_SHARE = 0.1  # of the label's rows, for each cue
_STRAY_SHARE, _STRAY_USES = 0.05, 0.2  # the most in other rows: of those rows, and of a cue's uses


def hide_giveaways(labelled: LabelledData) -> LabelledData:
    return dataclasses.replace(labelled, hidden_cues=giveaway_cues(labelled))


def giveaway_cues(labelled: LabelledData) -> tuple[str, ...]:
    """For each label, the few cues that cover most of its training rows, and almost no others."""
    train, label_ids = labelled.rows_in(TRAIN), labelled.label_ids(labelled.labels)
    rows_of_cue = collections.defaultdict[str, set[int]](set)
    rows_of_label = collections.defaultdict[int, set[int]](set)
    for row in train:
        example = labelled.examples[row]
        for cue in find_cues(f"{example.text} {example.pair or ''}"):
            rows_of_cue[cue.label].add(row)
        for label in label_ids[row]:
            rows_of_label[label].add(row)
    common = {cue: rows for cue, rows in rows_of_cue.items() if len(rows) > 2}
    found = (_giving_away(rows, len(train), common) for rows in rows_of_label.values())
    return tuple(sorted({cue for cues in found for cue in cues}))


def _giving_away(rows: set[int], total: int, rows_of_cue: dict[str, set[int]]) -> list[str]:
    def is_telling(uses: set[int]) -> bool:
        strays = len(uses - rows)
        rare_elsewhere = strays <= min(_STRAY_SHARE * (total - len(rows)), _STRAY_USES * len(uses))
        return rare_elsewhere and len(uses) - strays >= _LEAST_SHARE * len(rows)

    telling = (cue for cue, uses in rows_of_cue.items() if is_telling(uses))
    cues = sorted(telling, key=lambda cue: (-len(rows_of_cue[cue]), cue))[:_MAX_CUES]
    covered = len({row for cue in cues for row in rows_of_cue[cue] & rows})
    return cues if covered >= _MIN_ROWS and 2 * covered > len(rows) else []
