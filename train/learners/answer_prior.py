"""Starts a new head from the model's own answers to a question."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from ..model_io.pretrained import PretrainedModel
from .features import Vectors


@dataclasses.dataclass(frozen=True)
class AnswerPrior:
    directions: Float[np.ndarray, "labels hidden"]  # each gives the logit of a class's answer

    @classmethod
    def of(cls, model: PretrainedModel, answers: Sequence[str]) -> Self:
        tokens = distinguishing_tokens(model.tokenizer.ids_of_each(list(answers)))
        return cls(model.answer_vectors()[tokens])

    def weight(
        self, typical: Vectors, vectors: Vectors, targets: Float[np.ndarray, "rows labels"]
    ) -> Float[np.ndarray, "labels hidden"]:
        """For features that are standardised like the `typical` ones.

        Unlike with cues, the rows pick no words: that did harm where the names misled.
        """
        return self.directions * typical.std(axis=0)


def distinguishing_tokens(answers: Sequence[Sequence[int]]) -> list[int]:
    """Each one's first token or, where they begin alike as in `very good`, its first own one."""
    openings = collections.Counter(
        tuple(ids[: place + 1]) for ids in answers for place in range(len(ids))
    )
    return [
        next((it for n, it in enumerate(ids) if openings[tuple(ids[: n + 1])] == 1), ids[-1])
        for ids in answers
    ]
