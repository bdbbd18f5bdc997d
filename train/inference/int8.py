"""Runs a classifier on packed rows in 8-bit integers, in ONNX Runtime or OpenVINO."""

from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Array

from ...flax_models.inputs import PackedInputs
from ...flax_models.model import EncoderModel
from ...input_pipeline.batch import PADDING
from ...input_pipeline.posts import Posts
from ..hardware.devices import INT8_UNITS, cpu_features
from ..onnx.graph import TensorType
from ..onnx.quantize import WITH_VNNI, WITHOUT_VNNI, measure_ranges, quantized
from ..onnx.runtimes import Session, open_graph
from ..onnx.tracing import trace
from .batch_inference import PendingOutputs, micro_batches

_TOKENS = 1024  # in a micro-batch, whose activations then stay in the processor's cache
_ROW_INPUTS: tuple[str, ...] = ("tokens", "segments", "positions", "places")


class Int8Model:
    def __init__(self, model: EncoderModel, labels: int, typical: Posts) -> None:
        """Its scales are set by the `typical` posts."""
        inputs = dict.fromkeys(_ROW_INPUTS, TensorType(np.int32, ("rows", "length")))
        inputs["starts"] = TensorType(np.int32, ("posts",))
        output = "logits", TensorType(np.float32, ("posts", labels))
        self._graph, self._labels = trace(_logits, model, inputs, output), labels
        at_once = 4 * int(typical.lengths.sum() + typical.lengths.max())
        self._ranges = measure_ranges(self._graph, next(_batches(typical, at_once))[0])

    def backend(self, runtime: str) -> "Int8Backend":
        rounding = WITH_VNNI if cpu_features() & INT8_UNITS else WITHOUT_VNNI
        graph = quantized(self._graph, self._ranges, runtime, rounding)
        return Int8Backend(open_graph(runtime, graph), self._labels)


class Int8Backend:
    def __init__(self, session: Session, labels: int) -> None:
        self._session, self._labels = session, labels

    def start(self, posts: Posts) -> PendingOutputs:
        logits = np.empty((len(posts), self._labels), np.float32)
        for inputs, places in _batches(posts, _TOKENS):
            (logits[places],) = self._session(inputs)
        return lambda: logits


def _logits(model: EncoderModel, *arrays: Array) -> Array:
    tokens, segments, positions, places, starts = arrays
    return model.predict(PackedInputs(tokens, segments, positions, places), starts)


def _batches(posts: Posts, tokens: int) -> Iterator[tuple[Mapping[str, np.ndarray], np.ndarray]]:
    """Without their empty rows and slots, since a new shape costs these runtimes nothing."""
    for batch, places in micro_batches(posts, 1, tokens):
        rows = np.count_nonzero(batch.places[0, :, 0] != PADDING)
        inputs = {name: getattr(batch, name)[0, :rows] for name in _ROW_INPUTS}
        yield inputs | {"starts": np.asarray(batch.post_starts[0, : len(places)])}, places
