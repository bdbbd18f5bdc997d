"""Gives a graph 8-bit matrix products, scaled for the posts that it will read (SmoothQuant).

The scales are fixed, so that a post's answer does not depend on its neighbours in a batch. With
ONNX Runtime's `quantize_dynamic` it does, and `--fast` has twice as many close calls to redo.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .graph import Graph, Node, TensorType
from .runtimes import ONNX_RUNTIME, open_graph

_SUMMARIES = ("ReduceMin", "ReduceMean", "ReduceMax")


class Rounding(NamedTuple):
    largest_weight: int
    smoothing: float  # how much of a feature's size moves into the weights


WITH_VNNI = Rounding(127, 0.8)
WITHOUT_VNNI = Rounding(63, 0.7)  # x86 then adds pairs of products in 16 bits, which 127 overflows


class FeatureRanges(NamedTuple):
    lowest: Float[np.ndarray, "features"]
    mean: Float[np.ndarray, "features"]
    highest: Float[np.ndarray, "features"]


def measure_ranges(graph: Graph, inputs: Mapping[str, np.ndarray]) -> dict[str, FeatureRanges]:
    """Of the input of each product that runs at every token. The others cost too little to gain."""
    probed = Graph(graph.inputs, {}, list(graph.nodes), dict(graph.constants))
    names = list(dict.fromkeys(node.inputs[0] for node in graph.nodes if _has_weight(graph, node)))
    for name in names:
        probed.add_output(f"{name}_shape", probed.add("Shape", name), TensorType(np.int64, (2,)))
        for operator in _SUMMARIES:
            summary = probed.add(operator, name, np.array([0]), keepdims=0)
            probed.add_output(f"{name}_{operator}", summary, TensorType(np.float32, (name,)))
    outputs = open_graph(ONNX_RUNTIME, probed, once=True)(inputs)
    shapes, *summaries = (outputs[start::4] for start in range(4))
    tokens = max(shape[0] for shape in shapes)
    return {
        name: FeatureRanges(*ranges)
        for name, shape, *ranges in zip(names, shapes, *summaries, strict=True)
        if shape[0] == tokens
    }


def quantized(
    graph: Graph, ranges: Mapping[str, FeatureRanges], runtime: str, rounding: Rounding
) -> Graph:
    """Each runtime has its own spelling of the product that it does quickly."""
    new = Graph(graph.inputs, graph.outputs, [], dict(graph.constants))
    products = [node for node in graph.nodes if _has_weight(graph, node)]

    @functools.cache
    def quantized_inputs(x: str) -> _QuantizedInputs:
        readers = (node for node in products if node.inputs[0] == x)
        weights = [graph.constants[node.inputs[1]] for node in readers]
        return _quantized_inputs(new, x, ranges[x], weights, rounding.smoothing)

    for node in graph.nodes:
        if _has_weight(graph, node) and (x := node.inputs[0]) in ranges:
            weight = graph.constants[node.inputs[1]]
            _add_product(
                new, quantized_inputs(x), weight, ranges[x].mean, runtime, rounding.largest_weight
            )
            new.rename_last(node.output)
        else:
            new.nodes.append(node)
    return new


class _QuantizedInputs(NamedTuple):
    name: str
    smoothing: Float[np.ndarray, "features"]  # by which they were divided first
    scale: np.ndarray
    zero: np.ndarray


def _quantized_inputs(
    graph: Graph, x: str, ranges: FeatureRanges, weights: list[np.ndarray], moved: float
) -> _QuantizedInputs:
    sizes = np.maximum(-ranges.lowest, ranges.highest)
    sizes = sizes.clip(np.median(sizes) / 4 + 1e-9)  # a quiet feature may wake in later posts
    weight_sizes = np.max([np.abs(weight).max(axis=1) for weight in weights], axis=0).clip(1e-4)
    smoothing = (sizes**moved / weight_sizes ** (1 - moved)).astype(np.float32)
    lowest, highest = (ranges.lowest / smoothing).min(), (ranges.highest / smoothing).max()
    scale = np.array((max(highest, 0) - min(lowest, 0)) / 255, np.float32)
    zero = np.array(round(-min(lowest, 0) / scale), np.uint8)
    name = graph.add("QuantizeLinear", graph.add("Mul", x, 1 / smoothing), scale, zero)
    return _QuantizedInputs(name, smoothing, scale, zero)


def _add_product(
    graph: Graph,
    x: _QuantizedInputs,
    weight: Float[np.ndarray, "features outputs"],
    mean: Float[np.ndarray, "features"],
    runtime: str,
    largest_weight: int,
) -> None:
    smoothed = weight * x.smoothing[:, None]
    scales = np.abs(smoothed).max(axis=0).clip(1e-12) / np.float32(largest_weight)
    rounded = np.rint(smoothed / scales)
    bias = mean @ weight - (mean / x.smoothing) @ rounded * scales  # what rounding took on average
    integers = rounded.astype(np.int8)
    if runtime == ONNX_RUNTIME:
        operands = x.name, integers, x.scale, scales, x.zero, np.int8(0), bias
        graph.add("MatMulIntegerToFloat", *operands, domain="com.microsoft")
        return
    inputs = graph.add("DequantizeLinear", x.name, x.scale, x.zero)
    weights = graph.add(
        "DequantizeLinear", integers, scales, np.zeros_like(scales, np.int8), axis=1
    )
    graph.add("Add", graph.add("MatMul", inputs, weights), bias)


def _has_weight(graph: Graph, node: Node) -> bool:
    return node.operator == "MatMul" and node.inputs[1] in graph.constants
