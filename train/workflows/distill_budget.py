"""How many posts and passes a student gets for so many minutes."""

import bisect
import dataclasses
from typing import Self

import numpy as np

from ...configs.options import DISTILL_MINUTES
from ..flops import FLOPS_PER_MINUTE, TRAINING_PASSES

BATCH_SIZE, LEAST_POSTS, TIMED_POSTS = 32, 100, 256
_HELD_OUT, _MOST_HELD_OUT = 0.1, 2000
_LEAST_STEPS, _EPOCHS = 400, (3, 10)
_STUDENT_FLOPS_PER_TOKEN = 15e6  # of the default one, which need not be downloaded to be timed
_OVERHEAD = 1.3  # in training a narrow model, of all that is no matrix product


def learned_posts(posts: int) -> int:
    """The others are held out."""
    return posts - min(round(_HELD_OUT * posts), _MOST_HELD_OUT)


def usual_epochs(posts: int) -> int:
    return int(np.clip(round(_LEAST_STEPS * BATCH_SIZE / learned_posts(posts)), *_EPOCHS))


@dataclasses.dataclass(frozen=True)
class DistillingCost:
    teacher: float  # FLOPs to read one post
    student: float
    epochs: int | None = None

    @classmethod
    def with_usual_student(cls, teacher: float, tokens: float) -> Self:
        return cls(teacher, tokens * _STUDENT_FLOPS_PER_TOKEN)

    def flops(self, posts: int) -> float:
        passes = TRAINING_PASSES * (self.epochs or usual_epochs(posts)) * learned_posts(posts)
        return (posts + TIMED_POSTS) * self.teacher + passes * self.student * _OVERHEAD

    def affordable(self, available: int, minutes: int = DISTILL_MINUTES) -> int:
        """Posts. It is 0 if the minutes do not suffice for the least."""
        counts = range(LEAST_POSTS, available + 1)
        fitting = bisect.bisect(counts, minutes * FLOPS_PER_MINUTE, key=self.flops)
        return counts[fitting - 1] if fitting else 0
