"""Another model's labels, which are often spelt loosely and sometimes are no label at all."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ...errors import InputError
from ..sampler import sample
from ..text.near_copies import near_copy_hashes
from .examples import Example, LabelledData, fold_label, label_names
from .machine_labels import describe_source
from .ratings import as_number
from .seen import SeenRows
from .teacher_labels import TeacherLabels
from .votes import is_missing

MAX_POSTS = 10_000
_WORDS_OF_A_NAME, _LETTERS_OF_A_NAME, _USUAL_SHARE = 2, 60, 0.005
_LEAST_OF_A_CLASS = 2  # answers
_FAILURE = re.compile(r"(?i)error\b|\b(?:time.?out|null|invalid|sorry|cannot|can't|refused)\b")


def label_finder(labels: Sequence[str]) -> Callable[[str], int | None]:
    """Finds the label in an answer such as `"Joy."` or `Label: joy`, but not in `not joy`."""

    exact = {fold_label(label): number for number, label in enumerate(labels)}
    loose = {_bare(label): number for number, label in enumerate(labels) if _bare(label)}

    @functools.cache
    def find(answer: str) -> int | None:
        return exact.get(fold_label(answer.strip()), loose.get(_bare(answer)))

    return find


def rating_in(answer: str) -> float | None:
    """Finds the number in an answer such as `Rating: 4`, `4/5` or `4 out of 5`."""
    return as_number(re.sub(r"\s*(/|out of)\s*\d+\Z", "", _unwrapped(answer)))


def other_classes(answers: collections.Counter[str], labels: Sequence[str]) -> list[str]:
    """The answers that are none of `labels`, and yet read as a class's name. Commonest first."""
    find, known = label_finder(labels), [f" {_bare(label)} " for label in labels]
    longest = max([_WORDS_OF_A_NAME, *(len(label.split()) for label in known)])
    uses, spellings = collections.Counter[str](), {}
    for answer, count in answers.most_common():
        name = _bare(answer)
        is_short = 0 < len(name.split()) <= longest and len(name) <= _LETTERS_OF_A_NAME
        if is_short and find(answer) is None and not (is_missing(name) or _FAILURE.search(answer)):
            uses[name] += count
            spellings.setdefault(name, _unwrapped(answer))
    # `not joy` is a remark on a class, unless it is as usual an answer as a class would be.
    return [
        spellings[name]
        for name, count in uses.most_common()
        if count >= _USUAL_SHARE * answers.total() or not any(it in f" {name} " for it in known)
    ]


def _unwrapped(answer: str) -> str:
    return re.sub(r"\A[\s\"'“‘*`\[(]+|[\s\"'”’*`\]).,;!]+\Z", "", answer.rpartition(":")[2])


def _bare(answer: str) -> str:
    return " ".join(fold_label(_unwrapped(answer)).replace("_", " ").split())


def classes_among(answers: Iterable[str]) -> tuple[str, ...]:
    """For a model's answers that nothing else explains: the usual ones, and any other name."""
    counts = collections.Counter(map(_unwrapped, answers))
    counts = collections.Counter({it: n for it, n in counts.items() if n >= _LEAST_OF_A_CLASS})
    usual = label_names(
        answer.strip()
        for answer in counts.elements()
        if counts[answer] >= _USUAL_SHARE * counts.total()
        and not (is_missing(answer) or _FAILURE.search(answer) or len(answer) > _LETTERS_OF_A_NAME)
    )
    return label_names([*usual, *other_classes(counts, usual)])


class WeakLabels(NamedTuple):
    teacher: TeacherLabels
    findings: list[str]
    source: str  # for a methods paragraph, if it is known

    @classmethod
    def of(
        cls,
        labelled: LabelledData,
        labels: tuple[str, ...],
        soft_target: Callable[[str], np.ndarray | None],
        seed: int,
    ) -> Self:
        """Without the near copies of the user's own rows, since those are scored."""
        rows, (column,) = labelled.weakly_labelled, labelled.columns["weak"]
        soft_target = functools.cache(soft_target)
        valid = [row for row in rows if soft_target(row.weak_label) is not None]
        invalid = collections.Counter(
            row.weak_label for row in rows if soft_target(row.weak_label) is None
        )
        is_copy = np.isin(near_copy_hashes(row.text for row in valid), labelled.hashes)
        new = [row for row, copied in zip(valid, is_copy, strict=True) if not copied]
        commonest = ", ".join(repr(answer[:30]) for answer, _ in invalid.most_common(3))
        if not new:
            raise InputError(
                f"no unlabelled row of {labelled.name} has one of your labels in {column!r}"
                f"{f', only {commonest} or the like' if invalid else ''}; "
                "give such rows, or leave out --weak-column"
            )
        counts = {
            f"Rows that teach by their label in {column!r}": min(len(new), MAX_POSTS),
            f"Rows whose weak label is invalid (such as {commonest}), left out": invalid.total(),
            "Rows of yours whose weak label is invalid, and counts as a miss": sum(
                soft_target(row.weak_label) is None for row in labelled.examples if row.weak_label
            ),
            "Weakly labelled rows that nearly repeat one of yours, left out": int(is_copy.sum()),
            f"Those beyond a random {MAX_POSTS:,}, left out": max(0, len(new) - MAX_POSTS),
        }
        drawn = [new[number] for number in sample(len(new), MAX_POSTS, seed)]
        posts = dataclasses.replace(labelled, examples=drawn, weakly_labelled=())
        probabilities = np.array([_target_of(row, soft_target) for row in drawn])
        seen = SeenRows(pseudo_labelled=posts.hashes)
        return cls(
            TeacherLabels.of(posts, labels, probabilities, seen),
            [f"{what}: {count:,}" for what, count in counts.items() if count],
            describe_source(labelled.tables, column),
        )


def _target_of(row: Example, soft_target: Callable[[str], np.ndarray | None]) -> np.ndarray | None:
    """By the other model's probabilities for the user's classes, if it gave any."""
    shares = ((share, soft_target(name)) for name, share in (row.soft_target or {}).items())
    known = [share * target for share, target in shares if target is not None]
    return np.sum(known, axis=0) / np.sum(known) if np.any(known) else soft_target(row.weak_label)
