"""Chooses the numbers in which a model reads a long table, by a trial on its first rows."""

import contextlib
import functools
import importlib.util
import logging
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ...input_pipeline.posts import Posts
from ...input_pipeline.text.chunks import Chunk, encode_chunk
from ..flops import FLOPS_PER_MINUTE, flops_per_post
from ..hardware.devices import (
    BFLOAT16_UNITS,
    INT8_UNITS,
    best_precision,
    cpu_features,
    keeping_compilations,
)
from .batch_inference import Backend, BatchInference
from .fast import FastPredictor, Logits
from .predictor import Predictor

log = logging.getLogger(__name__)

_LEAST_ROWS, _LEAST_FLOPS = 2000, 3 * FLOPS_PER_MINUTE  # for which a trial can pay for itself
_CHECKED, _SCALING_TOKENS = 256, 2048
_FILLED = 0.9  # of a timed micro-batch, since its padding takes time too
_MOST_REDONE = 0.4  # short numbers take under half the time of float32, on units made for them


class Candidate(NamedTuple):
    name: str
    backends: Sequence[Backend]


class Trial:
    def __init__(self, exact: Predictor, rows: Chunk) -> None:
        """Only the first of the `rows` are read."""
        first = Chunk(rows.texts[: exact.chunk_size], rows.pairs and rows.pairs[: exact.chunk_size])
        self.exact, self.first = exact, encode_chunk(exact.encoders, first).posts
        self._device = exact.parts[0].devices.mesh.devices.flat[0]

    @property
    def flops_per_post(self) -> float:
        pairs = zip(self.exact.parts, self.first, strict=False)  # there are none if all are empty
        labels = len(self.exact.labels)
        return sum(flops_per_post(it.folder.config, posts.lengths, labels) for it, posts in pairs)

    @property
    def tokens_per_post(self) -> float:
        return float(self.first[0].lengths.mean())

    def is_long(self, total: int) -> bool:
        return total * self.flops_per_post >= _LEAST_FLOPS

    def choose(self, total: int, *, fast: bool = False) -> FastPredictor | None:
        """For a table of `total` rows. None stands for float32."""
        if fast and total < _LEAST_ROWS:
            least = f"{_LEAST_ROWS:,}"
            log.info("float32 is used, as --fast gains nothing on under %s rows", least)
        elif fast:
            log.info("trying each kind of arithmetic on the first rows")
            quicker = self.fastest()
            log.info("the quickest is %s", quicker.name if quicker else "float32")
            return quicker
        elif total >= _LEAST_ROWS and self.is_long(total):
            return self._native()
        return None

    @keeping_compilations()
    def fastest(self) -> FastPredictor | None:
        """None if nothing beats float32, once its close calls are counted."""
        if not self.first:
            return None
        best, least = None, self._exact_seconds
        for candidate in self._candidates():
            if (needed := self._seconds(candidate.backends)) >= least:
                continue
            quick = self._checked(candidate, strict=False)
            if quick and (total := needed + quick.close_share * self._exact_seconds) < least:
                best, least = quick, total
        return best

    @keeping_compilations()
    def seconds_a_post(self, quicker: FastPredictor | None) -> float:
        if not quicker:
            return self._exact_seconds
        return self._seconds(quicker.backends) + quicker.close_share * self._exact_seconds

    @keeping_compilations()
    def _native(self) -> FastPredictor | None:
        """What the hardware has units for. No clock is read, so every run chooses the same."""
        if len(self.first[0]) < _CHECKED:  # too few to show the errors
            return None
        if self._device.platform != "cpu" or cpu_features() & BFLOAT16_UNITS:
            candidate = self._in_half_precision()
        else:
            candidate = next(self._in_int8(), None) if cpu_features() & INT8_UNITS else None
        if not candidate:
            return None
        log.info("checking %s against float32 on the first rows", candidate.name)
        quick = self._checked(candidate, strict=True)
        if quick and quick.close_share <= _MOST_REDONE:
            log.info("%s is used, and close calls are redone in float32", quick.name)
            return quick
        log.info("it differs too much, so the model stays in float32")
        return None

    def _checked(self, candidate: Candidate, *, strict: bool) -> FastPredictor | None:
        found = self.exact.start(_spread(self.first, _CHECKED), candidate.backends)()
        return FastPredictor.fitted(self.exact, *candidate, self._expected, found, strict=strict)

    @functools.cached_property
    def _expected(self) -> Logits:
        return self.exact.start(_spread(self.first, _CHECKED))()

    @functools.cached_property
    def _exact_seconds(self) -> float:
        return self._seconds(self.exact.parts)

    def _seconds(self, backends: Sequence[Backend]) -> float:
        """For one post."""
        timed = self.first
        if self._device.platform == "cpu":
            timed = self._posts_of(_FILLED * self.exact.parts[0].devices.micro_batch_tokens)
        self.exact.start(timed, backends)()  # or compiling would be timed
        began = perf_counter()
        self.exact.start(timed, backends)()
        return (perf_counter() - began) * self.tokens_per_post / timed[0].lengths.sum()

    def _candidates(self) -> Iterator[Candidate]:
        if self._device.platform == "cpu":
            yield from self._in_int8()
        if self._device.platform != "cpu" or any("bf16" in name for name in cpu_features()):
            yield self._in_half_precision()

    def _in_half_precision(self) -> Candidate:
        precision = "bfloat16" if self._device.platform == "cpu" else best_precision(self._device)
        parts = [BatchInference(part.folder, precision) for part in self.exact.parts]
        return Candidate(precision, parts)

    def _in_int8(self) -> Iterator[Candidate]:
        if not importlib.util.find_spec("onnxruntime"):
            return
        from ..onnx.runtimes import installed
        from ..onnx.tracing import UntranslatableError
        from .int8 import Int8Model

        typical = self._posts_of(_SCALING_TOKENS, offset=1)
        with contextlib.suppress(UntranslatableError):
            models = [
                Int8Model(part.model, len(part.folder.metadata.labels), posts)
                for part, posts in zip(self.exact.parts, typical, strict=True)
            ]
            for runtime in installed():
                yield Candidate(f"int8 in {runtime}", [it.backend(runtime) for it in models])

    def _posts_of(self, tokens: float, offset: int = 0) -> list[Posts]:
        spread = _spread(self.first, 1 + int(tokens / self.tokens_per_post), offset)
        count = max(1, np.count_nonzero(spread[0].lengths.cumsum() <= tokens))
        return [posts.take(np.arange(count)) for posts in spread]


def _spread(posts: Sequence[Posts], count: int, offset: int = 0) -> list[Posts]:
    """The same posts of each, evenly spaced."""
    total = len(posts[0])
    chosen = np.unique((np.arange(count) * total // count + offset) % total)
    return [encoded.take(chosen) for encoded in posts]
