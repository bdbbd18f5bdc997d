"""Texts that stand for the classes, and need no labelling."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from ...input_pipeline.labelled.classes import ClassDescription
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.text.near_copies import near_copy_hashes


class ClassTexts(NamedTuple):
    sentences: Sequence[Sequence[str]]  # for each class
    posts: Sequence[Sequence[str]]  # for each class, those that had one of its cues
    other_posts: Sequence[str] = ()

    @classmethod
    def of(cls, classes: Sequence[ClassDescription]) -> Self:
        return cls([own.sentences for own in classes], [()] * len(classes))

    @property
    def total(self) -> int:
        return sum(map(len, (*self.sentences, *self.posts, self.other_posts)))

    @property
    def seen(self) -> SeenRows:
        return SeenRows(surrogate=near_copy_hashes(text for own in self.posts for text in own))
