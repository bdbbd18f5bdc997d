"""Sorts a study's posts into the cells of its `Design`, and picks those for a model to read."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from ..estimation.design import Design, Domain
from .population import ranks_within

log = logging.getLogger(__name__)

_LEAST_EACH, _LEAST_IN_A_PART = 2, 5  # posts to read, for each labelled one and in all
_NOT_WORTH_SKIPPING = 2000  # posts

Numbers = Int[np.ndarray, "posts"]


class Cells(NamedTuple):
    of_post: Numbers
    first_posts: Int[np.ndarray, "cells"]
    sampled: Int[np.ndarray, "labelled"]
    strata: Numbers
    groups: Numbers | None
    parts: Numbers  # a part is one stratum's share of one group
    authors: Numbers | None

    @classmethod
    def of(
        cls,
        sampled: Int[np.ndarray, "labelled"],
        strata: Numbers,
        groups: Numbers | None = None,
        authors: Numbers | None = None,
        covariates: Sequence[np.ndarray] = (),
    ) -> Self:
        parts = _combined([strata, groups])
        of_post = _combined([parts, authors, *covariates])
        first_posts = np.unique(of_post, return_index=True)[1]
        return cls(of_post, first_posts, sampled, strata, groups, parts, authors)

    def design(self, read: Int[np.ndarray, "cells"]) -> Design:
        firsts = self.first_posts
        shares = np.bincount(self.parts[firsts], read) / np.bincount(self.parts)
        return Design(
            cell_of_labelled=self.of_post[self.sampled],
            posts=np.bincount(self.of_post),
            strata=self.strata[firsts],
            read=read,
            read_shares=shares[self.parts[firsts]],
            authors=None if self.authors is None else self.authors[firsts],
        )

    def domains(self, design: Design) -> list[Domain]:
        """All the posts, and then each group."""
        if self.groups is None:
            return [design.domain()]
        groups = self.groups[self.first_posts]
        return [design.domain(), *(design.domain(groups == it) for it in range(groups.max() + 1))]

    def to_read(self, for_each_label: Float[np.ndarray, "groups"]) -> Bool[np.ndarray, "posts"]:
        """The sample, and more posts at random within each part.

        A part that happens to have few labels is read as if it had the expected number.
        """
        parts, posts = self.parts, len(self.parts)
        rates = np.bincount(self.strata[self.sampled]) / np.bincount(self.strata)
        expected = np.bincount(parts, rates[self.strata])
        labels = np.bincount(parts[self.sampled], minlength=len(expected)).clip(expected)
        factors = for_each_label[0 if self.groups is None else self.groups].clip(_LEAST_EACH)
        luck = np.random.default_rng(0).random(posts)
        luck[self.sampled] = -1
        order = np.argsort(luck, kind="stable")
        ranks = ranks_within(parts[order])[np.argsort(order)]
        chosen = ranks < (labels[parts] * factors).clip(_LEAST_IN_A_PART)
        if posts - chosen.sum() < _NOT_WORTH_SKIPPING:
            return np.ones(posts, bool)
        log.info("the model needs to read %s of the %s posts", f"{chosen.sum():,}", f"{posts:,}")
        return chosen


def _combined(keys: Sequence[np.ndarray | None]) -> Numbers:
    """A number from 0 for each combination that occurs."""
    numbers = np.zeros(1, np.int64)
    for key in (key for key in keys if key is not None):
        values, places = np.unique(key, return_inverse=True)
        numbers = np.unique(numbers * len(values) + places, return_inverse=True)[1]
    return numbers
