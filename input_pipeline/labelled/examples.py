"""Labelled posts, and the one stored order of their labels."""

import collections
import dataclasses
import functools
import itertools
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float

from ...errors import InputError
from ..storage.manifests import fingerprint_of
from ..tables.rows import natural_order
from ..tables.table import Table
from ..text.near_copies import Hashes, near_copy_hashes
from ..text.normalize import CLEANING, FIRST_CLEANING, hiding, may_be_cleaned_differently, normalize

log = logging.getLogger(__name__)

Key = TypeVar("Key", str, int)

TRAIN, DEV, TEST = "train", "dev", "test"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), DEV),
    **dict.fromkeys(("test", "testing"), TEST),
}
AUGMENTED = "made up"  # a split of its own, so that nothing is ever tuned or scored on it
MADE_FROM = "made_from"  # the column that gives such a row's original


class RowId(NamedTuple):
    table: int = 0  # its place in `LabelledData.tables`
    row: int = 0  # among that table's rows; one line of JSON can hold several


class Example(NamedTuple):
    text: str  # normalised
    labels: tuple[str, ...]
    pair: str | None = None
    split: str = TRAIN
    line: int = 0
    made_from: str = ""
    id: RowId = RowId()
    group: str = ""  # such as its author; the rows of a group are held out together
    weight: float = 1.0  # in the loss
    soft_target: Mapping[str, float] | None = None  # if given, the loss reads this for `labels`
    first_cleaned: tuple[str, str | None] | None = None  # text and pair, where they differ
    votes: tuple[str, ...] = ()  # each coder's label, or labels (see `labels_in`)
    weak_label: str = ""  # another model's, as it was typed
    rating: float | None = None
    is_corrected: bool = False  # its label was typed beside the `votes`, and overrides them
    coder: str = ""  # whose sheet it is on
    coders: tuple[str, ...] = ()  # who gave the `votes`, if these come from several sheets

    @classmethod
    def from_raw(
        cls, text: str, labels: tuple[str, ...], pair: str | None, **fields: Any
    ) -> "Example":
        def cleaned(cleaning: int) -> tuple[str, str | None]:
            return normalize(text, cleaning), pair and normalize(pair, cleaning)

        current, first = cleaned(CLEANING), None
        if may_be_cleaned_differently(f"{text} {pair}") and cleaned(FIRST_CLEANING) != current:
            first = cleaned(FIRST_CLEANING)
        return cls(current[0], labels, current[1], first_cleaned=first, **fields)

    def as_read(self, cleaning: int, hidden_cues: tuple[str, ...] = ()) -> "Example":
        """By a model with this cleaning."""
        is_first = cleaning == FIRST_CLEANING
        text, pair = (is_first and self.first_cleaned) or (self.text, self.pair)
        hide = hiding(hidden_cues, cleaning)
        return self._replace(text=hide(text), pair=pair and hide(pair))


@dataclasses.dataclass(frozen=True)
class LabelledData:
    name: str
    examples: Sequence[Example]
    multi_label: bool = False
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)  # rows, by reason
    tables: Sequence[Table] = ()  # if they came from the user's own
    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by role
    hidden_cues: tuple[str, ...] = ()
    cleaning: int = CLEANING
    weakly_labelled: Sequence[Example] = ()  # the rows that have only a `weak_label`
    unlabelled: Sequence[Example] = ()  # the rows of a table that has no labels at all

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        return label_names(
            label
            for example in self.examples
            for label in (*example.labels, *(example.soft_target or ()))
        )

    @functools.cached_property
    def hashes(self) -> Hashes:
        """Near copies have the same one."""
        return near_copy_hashes(example.text for example in self.examples)

    @functools.cached_property
    def groups(self) -> Hashes:
        """Equal for rows that are one piece of evidence: near copies, and the rows of a group."""
        return np.array(merged_by_group(self.hashes.tolist(), self.examples), np.int64)

    @property
    def weights(self) -> Float[np.ndarray, "rows"] | None:
        """None if they are all 1."""
        weights = np.array([example.weight for example in self.examples], np.float32)
        return None if (weights == 1).all() else weights

    @functools.cached_property
    def soft_targets(self) -> Float[np.ndarray, "rows labels"] | None:
        """None unless some row has one. Any other row's is 1 for each of its labels."""
        if not any(example.soft_target for example in self.examples):
            return None
        places = {fold_label(label): place for place, label in enumerate(self.labels)}
        targets = np.zeros((len(self.examples), len(places)), np.float32)
        for target, example in zip(targets, self.examples, strict=True):
            for label, share in (example.soft_target or dict.fromkeys(example.labels, 1)).items():
                target[places[fold_label(label)]] = share
        return targets

    @functools.cached_property
    def fingerprint(self) -> str:
        rows = [(example.text, example.pair, example.split) for example in self.examples]
        extras = [(example.group, example.weight, example.soft_target) for example in self.examples]
        unusual = [extras] if any(extra != ("", 1, None) for extra in extras) else []
        return fingerprint_of((rows, self.label_ids(self.labels), self.labels, *unusual))

    @functools.cached_property
    def visible(self) -> Sequence[Example]:
        """The examples as a model gets them, without the hidden cues."""
        if not self.hidden_cues:
            return self.examples
        return [example.as_read(self.cleaning, self.hidden_cues) for example in self.examples]

    @property
    def files(self) -> dict[str, str]:
        """The names of the files that each split came from."""
        sources = {(example.split, example.id.table) for example in self.examples if self.tables}
        return {
            split: ", ".join(self.tables[table].path.name for _, table in of_split)
            for split, of_split in itertools.groupby(sorted(sources), lambda source: source[0])
        }

    def file_of(self, example: Example) -> str:
        return self.tables[example.id.table].path.name if self.tables else self.name

    def true_label_hashes(self, rows: Sequence[int]) -> Hashes:
        """Those of the rows whose true label a model knows once it has learned from them."""
        return self.hashes[list(rows)]

    @property
    def paired(self) -> bool:
        return any(example.pair is not None for example in (self.examples or self.unlabelled)[:1])

    @property
    def has_several_files(self) -> bool:
        return len({example.id.table for example in self.examples}) > 1

    def cleaned_as(self, cleaning: int) -> Self:
        """For a run or a model that began with that cleaning."""
        if cleaning == self.cleaning:
            return self
        examples = [
            example.as_read(cleaning) if example.first_cleaned else example
            for example in self.examples
        ]
        return dataclasses.replace(self, examples=examples, cleaning=cleaning)

    def among(self, hashes: Hashes) -> Bool[np.ndarray, "rows"]:
        """The rows with a near copy there, by whichever cleaning those hashes were made."""
        found = np.isin(self.hashes, hashes)
        earlier = {
            row: each.first_cleaned[0]
            for row, each in enumerate(self.examples)
            if each.first_cleaned
        }
        found[list(earlier)] |= np.isin(near_copy_hashes(earlier.values()), hashes)
        return found

    def only(self, rows: Iterable[int]) -> Self:
        return dataclasses.replace(self, examples=[self.examples[row] for row in rows])

    def label_ids(self, labels: Sequence[str]) -> list[tuple[int, ...]]:
        """Each example's labels, as sorted places in `labels`."""
        ids = {fold_label(label): number for number, label in enumerate(labels)}

        @functools.cache
        def numbered(names: tuple[str, ...]) -> tuple[int, ...]:
            if unknown := [name for name in names if fold_label(name) not in ids]:
                row = next(example for example in self.examples if example.labels == names)
                raise InputError(
                    f"{self.file_of(row)}, line {row.line}: "
                    f"the label {unknown[0]!r} is not among the model's "
                    f"({', '.join(labels[:20])}); spell labels as they were spelt in training"
                )
            return tuple(sorted({exact.get(name, ids[fold_label(name)]) for name in names}))

        exact = {label: number for number, label in enumerate(labels)}
        return [numbered(example.labels) for example in self.examples]

    def rows_in(self, split: str) -> list[int]:
        return [row for row, example in enumerate(self.examples) if example.split == split]

    def with_augmented(self, train: Sequence[int]) -> list[int]:
        """These training rows, and the rows that were made from them."""
        if not (augmented := self.rows_in(AUGMENTED)):
            return list(train)
        originals = {self.examples[row].text.casefold() for row in train}
        made = (row for row in augmented if self.examples[row].made_from.casefold() in originals)
        return [*train, *made]

    def without_augmented(self) -> Self:
        real = [example for example in self.examples if example.split != AUGMENTED]
        if len(real) == len(self.examples):
            return self
        if not real:
            raise InputError(f"every row of {self.name} is augmented; give real ones to score")
        count = len(self.examples) - len(real)
        log.warning("%s: %d augmented rows are left out", self.name, count)
        dropped = self.dropped | {"an augmented text": count}
        return dataclasses.replace(self, examples=real, dropped=dropped)

    def require_learnable(self) -> None:
        labels, rows = len(self.labels), len(self.examples)
        if not labels:
            raise InputError(f"no row of {self.name} has a label; fill some in")
        if len(set(self.label_ids(self.labels))) < 2:
            raise InputError(
                f"every row of {self.name} has the label {self.labels[0]!r}; add another class"
            )
        if labels > max(20, rows / 2) or (labels == rows > 3 and not self.multi_label):
            raise InputError(
                f"{self.name} has {labels:,} labels in {rows:,} rows, so they look like "
                "ids or texts; name the label column with --label-column"
            )
        if not self.rows_in(TRAIN):
            raise InputError(f"no row of {self.name} is marked train; mark some")


def merged_by_group(keys: list[Key], examples: Sequence[Example]) -> list[Key]:
    """For each example, the least key that it reaches through equal keys and equal groups."""
    if not any(example.group for example in examples):
        return keys
    from scipy.cluster.hierarchy import DisjointSet

    merged, first_of_group = DisjointSet(sorted(set(keys))), {}
    for key, example in zip(keys, examples, strict=True):
        if example.group:
            merged.merge(first_of_group.setdefault(example.group, key), key)
    least = {merged[key]: key for key in sorted(set(keys), reverse=True)}
    return [least[merged[key]] for key in keys]


def label_names(uses: Iterable[str]) -> tuple[str, ...]:
    """The labels in natural order (2 before 10), each in its most used spelling."""
    spellings: dict[str, str] = {}
    for label, _ in collections.Counter(uses).most_common():
        if (usual := spellings.setdefault(fold_label(label), label)) != label:
            log.info("the label %r is read as %r", label, usual)

    numeric = all(re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", name) for name in spellings.values())
    names = sorted(spellings.values(), key=natural_order)
    return tuple(sorted(names, key=float) if numeric else names)


def fold_label(label: str) -> str:
    """`Joy` and `joy.` are one label, and so are `1` and a data frame's `1.0`."""
    return re.sub(r"(?<=\w)\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
