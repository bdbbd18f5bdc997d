"""Feeds the devices: packs the posts of a step, or of an evaluation, ahead of their use."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..input_pipeline.batch import Batch
from ..input_pipeline.packing import Packer, row_length
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.sampler import Sampler, sample
from ..input_pipeline.text.chunks import ahead
from .hardware.devices import Devices
from .objectives.objective import Objective

_SCORED_AT_ONCE = 4096  # posts
_SURVEYED_STEPS, _SURVEYED_POSTS = 100, 200_000  # from which the shapes are chosen
_MAX_SHAPES = 3


class Step(NamedTuple):
    number: int  # from 0
    posts: int
    batches: list[Batch]


class DataLoader:
    def __init__(
        self,
        dataset: Dataset,
        sampler: Sampler,
        steps: int,
        objective: Objective,
        devices: Devices,
        micro_batch_tokens: int,
        *,
        allows_long_rows: bool = False,
    ) -> None:
        self._train, self._sampler, self._devices = dataset.train, sampler, devices
        self._fit = functools.partial(
            Packer.fitted,
            length=row_length(dataset.longest),
            shards=devices.count,
            max_predictions=objective.max_predictions,
            group=objective.group,
            max_tokens=micro_batch_tokens,
        )
        surveyed = min(steps, _SURVEYED_STEPS, 1 + _SURVEYED_POSTS // sampler.batch_size)
        shapes = min(_MAX_SHAPES, 1 + steps // devices.steps_per_compilation)
        if whole := dataset.whole:
            like = Sampler(whole.lengths, sampler.batch_size, seed=0)
            survey = [whole.take(like.batch(step)) for step in range(_SURVEYED_STEPS // 4)]
        else:
            survey = [*map(self._posts_of, sample(steps, surveyed, seed=0).tolist())]
        survey = [dataclasses.replace(posts, states=None) for posts in survey]  # only sizes count
        self._packer = self._fit(survey, max_shapes=shapes)
        if allows_long_rows:
            self._packer = self._packer.or_single_row(survey)

    def steps(self, numbers: Sequence[int]) -> Iterator[Step]:
        """Each step is packed and sent to the devices while the one before it runs."""
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            coming = (pool.submit(self._step, number) for number in numbers)
            for ready in ahead(coming, 1):
                yield ready.result()

    def for_scoring(self, posts: Posts) -> Iterator[Batch]:
        """Every post exactly once, in one shape."""
        packer = None
        for number, chunk in enumerate(posts.chunks(_SCORED_AT_ONCE)):
            packer = packer or self._fit([chunk], max_shapes=1)
            batches = packer.pack(chunk, number * _SCORED_AT_ONCE, self._devices.local_shards)
            yield from map(self._devices.send, batches)

    def packed(self, step: int, shards: Sequence[int] | None = None) -> list[Batch]:
        return self._packer.pack(self._posts_of(step), shards=shards)

    def _posts_of(self, step: int) -> Posts:
        return self._train.take(self._sampler.batch(step))

    def _step(self, number: int) -> Step:
        batches = self.packed(number, self._devices.local_shards)
        return Step(number, len(self._sampler.batch(number)), self._devices.send(batches))
