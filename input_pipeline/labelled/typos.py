"""Keeps a slip of the keyboard from becoming a class."""

import collections
import re

import regex

from ...errors import InputError
from .examples import LabelledData, fold_label

_MAX_SLIPS, _TIMES_RARER = 3, 5  # a label with more rows, or less rare, is meant
_SHORTEST, _LONG = 4, 10  # letters: `sad` is no slip for `mad`, and a long label may have two


def refuse_misspelt_labels(labelled: LabelledData) -> None:
    uses = collections.Counter(
        fold_label(name) for example in labelled.examples for name in example.labels
    )
    common = [label for label in labelled.labels if uses[fold_label(label)] >= _TIMES_RARER]
    for example in labelled.examples:
        for typed in (name for name in example.labels if uses[fold_label(name)] <= _MAX_SLIPS):
            least = _TIMES_RARER * uses[fold_label(typed)]
            for meant in common:
                if uses[fold_label(meant)] >= least and _is_slip(
                    fold_label(typed), fold_label(meant)
                ):
                    raise InputError(
                        f"{labelled.tables[example.id.table].path}, line {example.line}: the label "
                        f"{typed!r} looks like a misspelling of {meant!r}; correct it or, if it is "
                        "a class of its own, give it a name that is less alike"
                    )


def _is_slip(typed: str, meant: str) -> bool:
    words, meant_words = (re.findall(r"[^\W_]+", label) for label in (typed, meant))
    letters, meant_letters = "".join(words), "".join(meant_words)
    if _marks(typed) != _marks(meant) or max(len(letters), len(meant_letters)) < _SHORTEST:
        return False
    shorter, longer = sorted((letters, meant_letters), key=len)
    if longer[2:] == shorter:  # as with `un` or `in`, which turn the meaning round
        return False
    swapped = sorted(letters) == sorted(meant_letters)
    edits = 2 if swapped or len(shorter) >= _LONG else 1
    return bool(regex.fullmatch(f"(?:{regex.escape(meant_letters)}){{e<={edits}}}", letters))


def _marks(label: str) -> list[str]:
    """What tells `type A` from `type B`, `1 star` from `2 stars`, and `good` from `good+`."""
    return re.findall(r"\d+|(?<![^\W_])[^\W_](?![^\W_])|[^\w\s'’&,./:;-]|(?<!\w)-|-(?!\w)", label)
