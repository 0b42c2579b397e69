"""Adds primitive nodes to the graph, with the shape and layout of their results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from lanewise.errors import LanewiseError, ShapeError
from lanewise.ir import dtypes, lang, layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Composite, Node, current_graph
from lanewise.ir.reducers import Reducer
from lanewise.ir.sizes import Shape, Size, identical, show
from lanewise.kernels.math import basic, casts
from lanewise.ops.value import Value

ResultType = tuple[DType, Shape, Shape]


def add_node(op: ir.Primitive, inputs: Sequence[Value], *results: ResultType) -> list[Value]:
    recording = current_graph()
    node = Node(op, tuple(inputs), recording.origin)
    outputs = [Value(node, *result) for result in results]
    node.outputs = tuple(outputs)
    recording.nodes.append(node)
    return outputs


def add_input(dtype: DType, shape: Shape, strides: Shape, *, frozen: bool = False) -> Value:
    node = Node(ir.Input(frozen), (), "")
    value = Value(node, dtype, shape, strides)
    node.outputs = (value,)
    current_graph().inputs.append(value)
    return value


def _like(x: Value, shape: Shape | None = None, dtype: DType | None = None) -> ResultType:
    shape = x.shape if shape is None else shape
    return dtype or x.dtype, shape, layout.dense_like(shape, x.strides)


def iota(length: Size, dtype: DType = dtypes.int64) -> Value:
    return add_node(ir.Iota(), [], (dtype, (length,), layout.dense_strides((length,))))[0]


def copy(x: Value, strides: Shape | None = None) -> Value:
    result = _like(x) if strides is None else (x.dtype, x.shape, strides)
    return add_node(ir.Copy(), [x], result)[0]


def broadcast_shape(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if identical(result[dim], 1) or identical(size, 1):
                result[dim] = result[dim] if identical(size, 1) else size
            elif size == result[dim]:
                result[dim] = size if isinstance(size, int) else result[dim]
            elif result[dim] == 1:
                result[dim] = size
            elif size != 1:
                raise ShapeError(f"shapes {' and '.join(map(show, shapes))} do not broadcast")
    return tuple(result)


def broadcast_to(x: Value, shape: Shape) -> Value:
    """`x` must broadcast to `shape`."""
    extra = len(shape) - x.ndim
    if sizes.all_identical(x.shape, shape):
        return x
    follows = [not identical(n, 1) and n == size for n, size in zip(x.shape, shape[extra:])]
    steps = [((extra + d, 1),) if moves else () for d, moves in enumerate(follows)]
    return view(x, shape, [0] * x.ndim, steps, [None] * extra + list(range(x.ndim)))


def pointwise(
    function: Callable[..., Any], *inputs: Value, dtype: DType, parameters: tuple[Any, ...] = ()
) -> Value:
    shape = broadcast_shape(*(x.shape for x in inputs))

    def explicit(x: Value) -> Value:  # only a literal 1 broadcasts by itself
        pairs = zip(reversed(x.shape), reversed(shape))
        return x if all(identical(n, 1) or n == m for n, m in pairs) else broadcast_to(x, shape)

    inputs = tuple(map(explicit, inputs))
    strides = layout.dense_like(shape, *(x.strides for x in inputs))
    return add_node(ir.Pointwise(function, parameters), inputs, (dtype, shape, strides))[0]


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else pointwise(casts.cast, x, dtype=dtype, parameters=(dtype,))


def view(
    x: Value,
    shape: Sequence[Size],
    starts: Sequence[Size],
    steps: Sequence[Sequence[tuple[int, Size]]],
    origins: Sequence[int | None],
) -> Value:
    """See `ir.primitives.View`."""
    if not len(starts) == len(steps) == x.ndim:
        raise ShapeError(f"needs a tensor of {len(steps)} dims, not {x.ndim}")
    moving = [tuple((k, s) for k, s in terms if not identical(shape[k], 1)) for terms in steps]
    op = ir.View(tuple(starts), tuple(moving), tuple(origins))
    return add_node(op, [x], (x.dtype, tuple(shape), op.strides(x.strides)))[0]


def rearrange(x: Value, origins: Sequence[int | None]) -> Value:
    """Reorder dims. None adds a dim of size 1, and a dim that is left out is read at 0."""
    place = {dim: k for k, dim in enumerate(origins)}
    shape = [1 if dim is None else x.shape[dim] for dim in origins]
    steps = [[(place[dim], 1)] if dim in place else [] for dim in range(x.ndim)]
    return view(x, shape, [0] * x.ndim, steps, origins)


def window(x: Value, spans: dict[int, tuple[Size, Size, Size]]) -> Value:
    """Take (start, length, step) of some dims."""
    full = [spans.get(dim, (0, size, 1)) for dim, size in enumerate(x.shape)]
    steps = [[(dim, step)] for dim, (_, _, step) in enumerate(full)]
    return view(x, [span[1] for span in full], [span[0] for span in full], steps, range(x.ndim))


def reshape(x: Value, shape: Shape) -> Value:
    """A view where the strides allow one, and a copy elsewhere."""
    strides = layout.reshaped_strides(x.shape, x.strides, shape)
    if strides is None:
        x, strides = copy(x, layout.dense_strides(x.shape)), layout.dense_strides(shape)
    return add_node(ir.Reshape(), [x], (x.dtype, shape, strides))[0]


def reinterpret(x: Value, dtype: DType) -> Value:
    return add_node(ir.Reinterpret(lang.Val.bitcast, (dtype,)), [x], (dtype, x.shape, x.strides))[0]


def view_path(value: Value, bases: Collection[Value]) -> list[Value] | None:
    """One of `bases`, then each view on the way from it to `value`; None if it is no such view."""
    path: list[Value] = []
    while value not in bases:
        node = value.node
        if isinstance(node.op, Composite):
            inner = view_path(node.op.results[node.outputs.index(value)], node.inputs)
            if inner is None:
                return None
            path += reversed(inner[1:])
            value = inner[0]
        elif isinstance(node.op, ir.View | ir.Reshape | ir.Reinterpret):
            path.append(value)
            value = node.inputs[0]
        else:
            return None
    return [value, *reversed(path)]


def embed_row(stack: Value, row: Value, position: Size) -> Value:
    """`stack`, with `row` at one position of its first dim."""
    return embed(stack, rearrange(row, [None, *range(row.ndim)]), (position, *[0] * row.ndim))


def border(x: Value, mode: str, widths: dict[int, tuple[Size, Size]]) -> Value:
    """Extend some dims by (before, after) with the input's own elements."""
    shape = tuple(size + sum(widths.get(dim, ())) for dim, size in enumerate(x.shape))
    before = tuple(widths[dim][0] if dim in widths else None for dim in range(x.ndim))
    return add_node(ir.Border(mode, before), [x], _like(x, shape))[0]


def embed(base: Value, patch: Value, starts: Shape, steps: Shape | None = None) -> Value:
    strides = layout.dense_like(base.shape, base.strides, patch.strides)
    op = ir.Embed(starts, steps or (1,) * base.ndim)
    return add_node(op, [base, patch], (base.dtype, base.shape, strides))[0]


def concat(pieces: Sequence[Value], dim: int) -> Value:
    first = pieces[0]
    length = sizes.total_length(x.shape[dim] for x in pieces)
    shape = (*first.shape[:dim], length, *first.shape[dim + 1 :])
    orders = {tuple(layout.memory_order(x.ndim, x.strides)) for x in pieces}
    agreed = orders.pop() if len(orders) == 1 else None
    return add_node(
        ir.Concat(dim), pieces, (first.dtype, shape, layout.dense_strides(shape, agreed))
    )[0]


def gather(source: Value, dim: int, index: Value) -> Value:
    return gather_at(source, {dim: index})


def gather_at(source: Value, indices: dict[int, Value]) -> Value:
    """`indices` has an index for some of the dims. They all have the result's shape."""
    shape = indices[min(indices)].shape
    return add_node(ir.Gather(tuple(indices)), [source, *indices.values()], _like(source, shape))[0]


def scatter(base: Value, dim: int, index: Value, patch: Value, accumulate: bool = False) -> Value:
    return scatter_at(base, {dim: index}, patch, accumulate)


def scatter_at(
    base: Value, indices: dict[int, Value], patch: Value, accumulate: bool = False
) -> Value:
    """`indices` has an index for some of the dims. They all have the patch's shape."""
    op = ir.Scatter(tuple(indices), basic.add if accumulate else None)
    return add_node(op, [base, *indices.values(), patch], _like(base))[0]


def reduced_shape(x: Value, dims: Sequence[int]) -> Shape:
    return tuple(1 if dim in dims else size for dim, size in enumerate(x.shape))


def reduce(
    reducer: Reducer, dims: Sequence[int], *inputs: Value, results: Sequence[DType] = ()
) -> list[Value]:
    """The inputs have one shape, and `dims` stay with size 1."""
    shape = reduced_shape(inputs[0], dims)
    types = [_like(inputs[0], shape, dtype) for dtype in results or [reducer.dtype]]
    return add_node(ir.Reduce(reducer, tuple(sorted(dims))), inputs, *types)


def fail_if(
    mask: Value, error: type[LanewiseError], message: str, *numbers: Size, margins: Shape = ()
) -> None:
    """Make the call raise if any element of the mask is set."""
    add_node(ir.Check(error, message, numbers, margins), [mask])
