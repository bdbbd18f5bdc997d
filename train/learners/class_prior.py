"""What is known of the classes without a label of the user's, as a linear model of features."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from ...input_pipeline.labelled.classes import ClassDescription
from ...input_pipeline.labelled.examples import Example
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.labelled.teacher_labels import TeacherLabels
from ...input_pipeline.text.near_copies import near_copy_hashes
from .linear_probe import Features, LinearModel, fit_linear, with_unit_spread

_OF_SENTENCES = 1.5  # their weight beside that of the posts
_OF_WORDS = 2  # the weight of a model's own cues or answers, beside that of the sentences


@dataclasses.dataclass(frozen=True)
class ClassTexts:
    """Texts that stand for the classes. Any part may be empty."""

    sentences: Sequence[Sequence[Example]]  # for each class, made from its description
    teachers: Sequence[TeacherLabels] = ()  # posts that cues or another model have labelled
    other_posts: Sequence[Example] = ()  # for the classes that have none of those
    # Like those, but no teacher is involved, so the user may still label them and score on them.
    own_posts: Sequence[Example] = ()

    @classmethod
    def of(cls, classes: Sequence[ClassDescription]) -> Self:
        return cls([[Example(text, ()) for text in described.sentences] for described in classes])

    @property
    def seen(self) -> SeenRows:
        others = SeenRows(pseudo_labelled=near_copy_hashes(it.text for it in self.other_posts))
        return functools.reduce(operator.or_, (teacher.seen for teacher in self.teachers), others)

    @property
    def posts(self) -> list[Example]:
        taught = (post for teacher in self.teachers for post in teacher.visible)
        return [*taught, *self.other_posts, *self.own_posts]

    @property
    def all(self) -> list[Example]:
        return [*itertools.chain(*self.sentences), *self.posts]

    @property
    def typical(self) -> list[Example]:
        """The texts that are most like real ones."""
        return self.posts or self.all

    def prior(
        self,
        features_of: Callable[[Sequence[Example]], Features],
        typical: Features,
        of_words: Float[np.ndarray, "labels features"] | None,
        multi_label: bool,
        c: float,
    ) -> LinearModel:
        """Its logits have a spread of 1. A class without posts takes the others most like it."""
        features = features_of(self.all)
        *of_sentences, posts = np.split(features, np.cumsum([*map(len, self.sentences)]))
        typical = posts if len(posts) else typical
        named = with_unit_spread(_centred(_centroids(of_sentences)), typical)
        if of_words is not None:
            of_words = with_unit_spread(_centred(of_words), typical).weight
            named = with_unit_spread(named.weight + _OF_WORDS * of_words, typical)

        targets = np.zeros((len(posts), len(self.sentences)))
        taught = len(posts) - len(self.other_posts) - len(self.own_posts)
        targets[:taught] = np.vstack([targets[:0], *(it.probabilities for it in self.teachers)])
        if len(lacking := np.flatnonzero(~targets.any(axis=0))):
            likest = named.logits(posts[taught:])[:, lacking].argmax(axis=1)
            targets[np.arange(taught, len(posts)), lacking[likest]] = 1
        sizes = targets.sum(axis=0)
        if not len(posts) or (named.weight.any() and not sizes.all()):
            return named
        fitted = fit_linear(posts, targets, np.ones(len(posts)), multi_label, c=c, balanced=True)
        weight = with_unit_spread(
            fitted.weight if multi_label else _centred(fitted.weight), typical
        )
        weight = with_unit_spread(weight.weight + _OF_SENTENCES * named.weight, typical).weight
        class_means = (targets.T @ posts)[sizes > 0] / sizes[sizes > 0, None]
        return LinearModel(weight, -weight @ class_means.mean(axis=0))


def _centroids(by_class: Sequence[Features]) -> Float[np.ndarray, "labels features"]:
    """A class with no texts lies in the middle of the others."""
    means = [features.mean(axis=0) for features in by_class if len(features)]
    middle = np.mean(means, axis=0) if means else np.zeros(by_class[0].shape[1])
    return np.array([features.mean(axis=0) if len(features) else middle for features in by_class])


def _centred(weight: Float[np.ndarray, "labels features"]) -> Float[np.ndarray, "labels features"]:
    return weight - weight.mean(axis=0)
