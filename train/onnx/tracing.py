"""Translates a JAX function into an ONNX graph. It knows only what our encoders use.

jax2onnx 0.20 needs an older Orbax than we do, and its graphs are larger and slower.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .graph import Graph, TensorType, element_type

_ELEMENTWISE = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "max", "min", "and", "or")},
    **{name: name.title() for name in ("abs", "neg", "not", "sin", "cos", "tanh")},
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_WHOLE_FUNCTIONS = ("gelu", "softmax", "layer_norm")


class UntranslatableError(Exception):
    """The function uses an operation that has no translation here."""


class _Value(NamedTuple):
    """`tensor` may be smaller than `shape`, as a broadcast is put off until it is needed."""

    tensor: Any  # the name of a node's output, or an array that is known already
    stored_shape: tuple[Any, ...]
    shape: tuple[Any, ...]

    @classmethod
    def known(cls, array: Any) -> "_Value":
        return cls(np.asarray(array), np.shape(array), np.shape(array))

    @property
    def is_known(self) -> bool:
        return not isinstance(self.tensor, str)


def trace(
    function: Callable[..., jax.Array],
    weights: Any,
    inputs: Mapping[str, TensorType],
    output: tuple[str, TensorType],
) -> Graph:
    """`function` takes the weights, and then each input. Integers reach it in 32 bits."""
    graph, scope = Graph(dict(inputs)), jax.export.SymbolicScope()
    shapes = [
        tuple(jax.export.symbolic_shape(",".join(map(str, tensor.shape)), scope=scope))
        for tensor in inputs.values()
    ]
    try:
        traced = jax.make_jaxpr(function)(
            weights, *(jax.ShapeDtypeStruct(shape, np.int32) for shape in shapes)
        )
    except TypeError as error:  # it needs a size to be a number, as T5's decoder does
        raise UntranslatableError(str(error)) from error
    arguments = [_Value.known(array) for array in jax.tree.leaves(weights)] + [
        _Value(graph.add("Cast", name, to=element_type(np.int32)), shape, shape)
        for name, shape in zip(inputs, shapes, strict=True)
    ]
    translator = _Translator(graph)
    (result,) = translator.run(traced, arguments)
    graph.add_output(output[0], translator.whole(result), output[1])
    return graph


class _Translator:
    """A method `_on_NAME` translates JAX's primitive of that name."""

    def __init__(self, graph: Graph) -> None:
        self._add = graph.add
        self._sizes = {
            size: graph.add("Shape", name, start=axis, end=axis + 1)
            for name, tensor in graph.inputs.items()
            for axis, size in enumerate(tensor.shape)
        }

    def run(self, traced: Any, arguments: Sequence[_Value]) -> list[_Value]:
        jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
        values = dict(zip(jaxpr.constvars, map(_Value.known, constants), strict=False))
        values |= zip(jaxpr.invars, arguments, strict=True)

        def read(atom: Any) -> _Value:
            if not hasattr(atom, "val"):
                return values[atom]
            return _Value.known(np.asarray(atom.val, atom.aval.dtype))  # a literal

        for equation in _needed(jaxpr):
            results = self._translate(equation, [read(atom) for atom in equation.invars])
            values |= zip(equation.outvars, results, strict=True)
        return [read(atom) for atom in jaxpr.outvars]

    def whole(self, value: _Value) -> Any:
        if value.stored_shape == value.shape:
            return value.tensor
        return self._add("Expand", value.tensor, self._shape(value.shape))

    def _translate(self, equation: Any, operands: list[_Value]) -> list[_Value]:
        name, params = equation.primitive.name, equation.params
        shapes = [variable.aval.shape for variable in equation.outvars]
        if params.get("name") in _WHOLE_FUNCTIONS:
            name = params["name"]
        elif inner := params.get("jaxpr") or params.get("call_jaxpr"):
            if name in ("scan", "while"):
                raise UntranslatableError(name)
            return self.run(inner, operands)
        if name == "broadcast_in_dim":
            return [self._broadcast(operands[0], shapes[0], params["broadcast_dimensions"])]
        is_fixed = all(isinstance(size, int) for shape in shapes for size in shape)
        if operands and is_fixed and all(operand.is_known for operand in operands):
            arrays = (np.broadcast_to(operand.tensor, operand.shape) for operand in operands)
            with jax.default_device(jax.devices("cpu")[0]):
                results = equation.primitive.bind(*arrays, **params)
            return [_Value.known(array) for array in jax.tree.leaves(results)]
        if name in _ELEMENTWISE or name == "select_n":
            return [self._elementwise(name, operands, shapes[0])]
        if not (rule := getattr(self, f"_on_{name.replace('-', '_')}", None)):
            raise UntranslatableError(name)
        tensors = jax.tree.leaves(rule(*operands, result=equation.outvars[0].aval, **params))
        return [_Value(tensor, shape, shape) for tensor, shape in zip(tensors, shapes, strict=True)]

    def _broadcast(self, x: _Value, shape: tuple[Any, ...], axes: Sequence[int]) -> _Value:
        new_axes = [axis for axis in range(len(shape)) if axis not in axes]
        sizes = dict(zip(axes, x.stored_shape, strict=True))
        stored = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
        if x.is_known:
            return _Value(x.tensor.reshape(stored), stored, shape)
        tensor = self._add("Unsqueeze", x.tensor, _integers(new_axes)) if new_axes else x.tensor
        return _Value(tensor, stored, shape)

    def _elementwise(self, name: str, operands: list[_Value], shape: tuple[Any, ...]) -> _Value:
        stored = jax.lax.broadcast_shapes(*(operand.stored_shape for operand in operands))
        stored = (1,) * (len(shape) - len(stored)) + stored
        has_full_rank = any(not each.is_known and each.shape for each in operands)
        # Runtimes fuse a bias into a product only if it has one axis.
        tensors = [
            _without_leading_ones(each.tensor) if each.is_known and has_full_rank else each.tensor
            for each in operands
        ]
        if name != "select_n":
            return _Value(self._add(_ELEMENTWISE[name], *tensors), stored, shape)
        condition, otherwise, chosen = tensors
        if operands[1].is_known and (otherwise == -np.inf).all():
            # Adding a mask that the heads share is quicker than selecting among their scores.
            mask = self._add("Where", condition, np.float32(0), np.finfo(np.float32).min)
            return _Value(self._add("Add", chosen, mask), stored, shape)
        return _Value(self._add("Where", condition, chosen, otherwise), stored, shape)

    def _on_gelu(self, x: _Value, **_: Any) -> str:
        return self._add("Gelu", self.whole(x))

    def _on_softmax(self, x: _Value, **_: Any) -> str:
        return self._add("Softmax", self.whole(x), axis=-1)

    def _on_layer_norm(self, *operands: _Value, **_: Any) -> str:
        *arrays, epsilon = map(self.whole, operands)
        return self._add("LayerNormalization", *arrays, axis=-1, epsilon=float(epsilon))

    def _on_convert_element_type(self, x: _Value, result: Any, **_: Any) -> str:
        return self._add("Cast", self.whole(x), to=element_type(result.dtype))

    def _on_square(self, x: _Value, **_: Any) -> str:
        return self._add("Mul", *[self.whole(x)] * 2)

    def _on_integer_pow(self, x: _Value, y: int, **_: Any) -> str:
        return self._add("Pow", self.whole(x), np.float32(y))

    def _on_rsqrt(self, x: _Value, **_: Any) -> str:
        return self._add("Div", np.float32(1), self._add("Sqrt", self.whole(x)))

    def _on_reduce_sum(self, x: _Value, axes: Sequence[int], **_: Any) -> str:
        return self._add("ReduceSum", self.whole(x), _integers(axes), keepdims=0)

    def _on_cumsum(self, x: _Value, axis: int, reverse: bool, **_: Any) -> str:
        return self._add("CumSum", self.whole(x), np.int64(axis), reverse=int(reverse))

    def _on_reshape(self, x: _Value, result: Any, **_: Any) -> str:
        shape = list(result.shape)
        if varying := [axis for axis, size in enumerate(shape) if not isinstance(size, int)]:
            shape[varying[0]] = -1
        return self._add("Reshape", self.whole(x), self._shape(shape))

    _on_squeeze = _on_reshape

    def _on_transpose(self, x: _Value, permutation: Sequence[int], **_: Any) -> Any:
        return self._transposed(self.whole(x), permutation)

    def _on_concatenate(self, *parts: _Value, dimension: int, **_: Any) -> str:
        return self._add(
            "Concat", *(self.whole(x) for x in parts if 0 not in x.shape), axis=dimension
        )

    def _on_split(self, x: _Value, sizes: Sequence[int], axis: int, **_: Any) -> list[str]:
        ends = np.cumsum(sizes)
        bounds = zip(ends - sizes, ends, strict=True)
        return [
            self._add("Slice", self.whole(x), *(_integers([n]) for n in (start, end, axis)))
            for start, end in bounds
        ]

    def _on_unstack(self, x: _Value, axis: int, **_: Any) -> list[str]:
        return [
            self._add("Gather", self.whole(x), np.int64(n), axis=axis) for n in range(x.shape[axis])
        ]

    def _on_slice(self, x: _Value, strides: Sequence[int] | None, **params: Any) -> str:
        bounds = (self._shape(params[name]) for name in ("start_indices", "limit_indices"))
        axes = _integers(range(len(x.shape)))
        return self._add("Slice", self.whole(x), *bounds, axes, _integers(strides or axes**0))

    def _on_dim_as_value(self, dim: Any, result: Any) -> str:
        size = self._add("Squeeze", self._size(dim), _integers([0]))
        return self._add("Cast", size, to=element_type(result.dtype))

    def _on_iota(self, result: Any, **_: Any) -> str:
        (size,) = result.shape
        return self._add("Range", np.int32(0), self._on_dim_as_value(size, result), np.int32(1))

    def _on_gather(self, x: _Value, indices: _Value, dimension_numbers: Any, **_: Any) -> str:
        """Of whole slices along one axis, as in looking up embeddings."""
        axes = dimension_numbers.start_index_map
        if len(axes) > 1 or dimension_numbers.collapsed_slice_dims != axes:
            raise UntranslatableError("gather")
        places = self._add("Squeeze", self.whole(indices), _integers([-1]))
        return self._add("Gather", self.whole(x), places, axis=axes[0])

    def _scatter(self, x: _Value, rows: _Value, updates: _Value, reduction: str, **_: Any) -> str:
        """As in `jax.ops.segment_sum`."""
        places = self.whole(rows)
        if len(updates.shape) == 1:
            places = self._add("Squeeze", places, _integers([-1]))
        places = self._add("Expand", places, self._shape(updates.shape))
        arrays = self.whole(x), places, self.whole(updates)
        return self._add("ScatterElements", *arrays, axis=0, reduction=reduction)

    _on_scatter_add = functools.partialmethod(_scatter, reduction="add")
    _on_scatter_max = functools.partialmethod(_scatter, reduction="max")

    def _on_dot_general(self, x: _Value, y: _Value, dimension_numbers: Any, **_: Any) -> str:
        (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
        x_free = [axis for axis in range(len(x.shape)) if axis not in (*x_batch, *x_summed)]
        y_free = [axis for axis in range(len(y.shape)) if axis not in (*y_batch, *y_summed)]
        if not len(x_summed) == len(x_free) == len(y_free) == 1:
            raise UntranslatableError("dot_general")
        return self._add(
            "MatMul",
            self._transposed(self.whole(x), (*x_batch, *x_free, *x_summed)),
            self._transposed(self.whole(y), (*y_batch, *y_summed, *y_free)),
        )

    def _transposed(self, tensor: Any, order: Sequence[int]) -> Any:
        if list(order) == sorted(order):
            return tensor
        if isinstance(tensor, str):
            return self._add("Transpose", tensor, perm=list(order))
        return tensor.transpose(order)

    def _shape(self, sizes: Sequence[Any]) -> Any:
        if all(isinstance(size, int) for size in sizes):
            return _integers(sizes)
        return self._add("Concat", *map(self._size, sizes), axis=0)

    def _size(self, size: Any) -> Any:
        """Of a number, a symbol, or a product of symbols."""
        if isinstance(size, int):
            return _integers([size])
        if not all(factor in self._sizes for factor in str(size).split("*")):
            raise UntranslatableError(f"the size {size}")
        factors = (self._sizes[factor] for factor in str(size).split("*"))
        return functools.reduce(functools.partial(self._add, "Mul"), factors)


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which its outputs depend."""
    wanted, needed = {id(atom) for atom in jaxpr.outvars}, []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            needed.append(equation)
    return needed[::-1]


def _without_leading_ones(array: np.ndarray) -> np.ndarray:
    first = next((axis for axis, size in enumerate(array.shape) if size != 1), array.ndim)
    return array.reshape(array.shape[first:])


def _integers(values: Any) -> np.ndarray:
    return np.array(list(values), np.int64)
