"""A model's answers for the posts of a study, or for some of them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from tqdm import tqdm

from ...input_pipeline.tables.rows import Row
from ...input_pipeline.tables.table import Table
from .population import Population
from .predictions import PredictedRows, Predictions

_CHUNK = 4096


class RatingScale(NamedTuple):
    low: float
    high: float

    def scaled(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings - self.low) / (self.high - self.low)


class Answers(NamedTuple):
    """Summed by cell as they come, since a million posts may have 200 classes."""

    read: Int[np.ndarray, "cells"]
    probabilities: Float[np.ndarray, "cells labels"]
    chosen: Float[np.ndarray, "cells labels"]
    confidence: Float[np.ndarray, "cells"]  # each post's highest probability
    unanswered: Int[np.ndarray, "cells"]
    on_sample: Float[np.ndarray, "labelled labels"]
    chosen_on_sample: Float[np.ndarray, "labelled labels"]

    def plus(self, other: Self) -> Self:
        return self._make(map(np.add, self, other))


class AnswerReader(NamedTuple):
    predictions: Predictions
    population: Population
    cell_of_post: Int[np.ndarray, "posts"]
    sampled: Int[np.ndarray, "labelled"]  # in order
    labels: int  # those beyond the model's own stay at 0
    scale: RatingScale | None

    def read(self, wanted: Bool[np.ndarray, "posts"]) -> Answers:
        cells, known = self.cell_of_post.max() + 1, slice(len(self.predictions.labels))
        positions, start = np.flatnonzero(wanted), 0
        total = Answers(
            np.bincount(self.cell_of_post[positions], minlength=cells),
            *np.zeros((2, cells, self.labels)),
            *np.zeros((2, cells)),
            *np.zeros((2, len(self.sampled), self.labels)),
        )
        with tqdm(total=len(positions), unit=" posts", disable=None, leave=False) as bar:
            for table, rows in chunks(self.population, wanted):
                probabilities, chosen, is_empty = self._scaled(self.predictions.of(table, rows))
                here, start = positions[start : start + len(rows)], start + len(rows)
                cell, is_sampled = self.cell_of_post[here], np.isin(here, self.sampled)
                np.add.at(total.probabilities[:, known], cell, probabilities)
                np.add.at(total.chosen[:, known], cell, chosen)
                np.add.at(total.confidence, cell, probabilities.max(axis=1))
                np.add.at(total.unanswered, cell, is_empty)
                places = np.searchsorted(self.sampled, here[is_sampled])
                total.on_sample[places, known] = probabilities[is_sampled]
                total.chosen_on_sample[places, known] = chosen[is_sampled]
                bar.update(len(rows))
        return total

    def _scaled(self, found: PredictedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A missing rating counts as the middle of the scale."""
        if not self.scale:
            return found.probabilities, found.chosen, found.probabilities.max(axis=1) == 0
        ratings = np.nan_to_num(self.scale.scaled(found.probabilities), nan=0.5)
        return ratings.clip(0, 1), ratings, ~found.chosen[:, 0]


def chunks(
    population: Population, wanted: Bool[np.ndarray, "posts"] | None = None
) -> Iterator[tuple[Table, list[Row]]]:
    chosen = iter(population) if wanted is None else itertools.compress(population, wanted.tolist())
    for _, posts in itertools.groupby(chosen, lambda post: id(post.table)):
        while chunk := list(itertools.islice(posts, _CHUNK)):
            yield chunk[0].table, [post.row for post in chunk]
