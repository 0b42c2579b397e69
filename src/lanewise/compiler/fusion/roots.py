"""Decides which values are computed in one place. The rest are inlined wherever they are read.

A root need not end up in memory: `fuse` may put it in the same loop as all of its readers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from lanewise.ir import primitives as ir
from lanewise.ir import sizes
from lanewise.ir.control import Empty, Ordered
from lanewise.ir.dtypes import float32
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.in_place import Overwrite
from lanewise.kernels.loops.body import function_cost
from lanewise.kernels.loops.components import are_few
from lanewise.kernels.math import casts

CHEAP = 6  # instructions that cost less to repeat than to store and load again
_MAX_INLINED = 96  # nodes under one root, which bounds recursion and a kernel's compile time

_MAX_INLINED_PIECES = 8  # of a Concat: an inlined one tests each piece for every vector

_MAX_WASTE = 8  # one product often makes several operands, such as queries, keys and values

_OWN_LOOPS = (ir.Reduce, ir.Algorithm, ir.Scatter, Overwrite, Ordered, Empty)
_REARRANGES = (ir.View, ir.Reshape, ir.Border, ir.Copy)


def has_own_loop(node: Node) -> bool:
    is_long = isinstance(node.op, ir.Concat) and len(node.inputs) > _MAX_INLINED_PIECES
    return is_long or isinstance(node.op, _OWN_LOOPS)


def find_roots(graph: Graph, stored: Iterable[Value]) -> dict[Value, str]:
    """The roots, with the reason for each. `stored` are the values that must be in memory."""
    roots = dict.fromkeys(stored, "it has to be in memory")
    for node in graph.nodes:
        if has_own_loop(node):
            roots.update(dict.fromkeys(node.outputs, f"{node.op} needs a loop of its own"))
        for position in node.op.rereads if isinstance(node.op, ir.Algorithm) else ():
            if (operand := _computed_under(node.inputs[position])) is not None:
                roots.setdefault(operand, f"{node.op} reads it many times")
        for value in (x for x in node.inputs if _divides(x.node) and _is_spread(x, node)):
            roots.setdefault(value.node.inputs[0], "its index would be divided for many elements")
    costs = _inlined_costs(graph, roots)

    reads: Counter[Value] = Counter()
    for node in reversed(graph.nodes):
        times = 1
        if node.outputs and node.outputs[0] not in roots:
            value = node.outputs[0]
            if reads[value] > 1 and costs[value] > CHEAP and not isinstance(node.op, _REARRANGES):
                roots[value] = "it would be computed more than once"
            else:
                times = min(reads[value], 2)
        for value in _reads(node):
            reads[value] += times * (2 if _rereads(node, value, graph.device) else 1)

    inlined: dict[Value, int] = {}
    for node in graph.nodes:
        if isinstance(node.op, ir.Concat) and has_own_loop(node):
            continue
        inputs = [value for value in _reads(node) if value not in roots]
        inputs.sort(key=lambda value: inlined.get(value, 0))
        while sum(inlined.get(value, 0) for value in inputs) >= _MAX_INLINED:
            roots[_under_views(inputs.pop(), roots, inlined)] = "the expression is too large"
        own = _weight(node, roots)
        count = own + _terms(node) * sum(inlined.get(value, 0) for value in inputs)
        inlined.update(dict.fromkeys(node.outputs, count))
    return roots


def _reads(node: Node) -> Iterable[Value]:
    """A node's inputs, each as often as it is inlined: once for all reads at one index."""
    return (
        node.inputs
        if isinstance(node.op, ir.Concat | ir.Embed | ir.Gather)
        else dict.fromkeys(node.inputs)
    )


def _computed_under(operand: Value) -> Value | None:
    """The elementwise result that an operand is a view of, unless it is a small part of that.

    A reshape that has to copy counts too: in a loop of its own it need not divide its index.
    """
    value = operand
    while isinstance(value.node.op, ir.View | ir.Reshape | ir.Copy) or _pairs(value.node):
        if _divides(value.node):
            return value.node.inputs[0]
        value = value.node.inputs[0]
    is_most = sizes.hint(value.numel()) <= _MAX_WASTE * sizes.hint(operand.numel())
    return value if isinstance(value.node.op, ir.Pointwise | ir.Fold) and is_most else None


def widens_half(value: Value) -> bool:
    op, inputs = value.node.op, value.node.inputs
    is_cast = isinstance(op, ir.Pointwise) and op.function is casts.cast
    return is_cast and inputs[0].dtype.is_half and value.dtype is float32


def _pairs(node: Node) -> bool:
    return isinstance(node.op, ir.Pointwise) and node.op.function is casts.pair


def _divides(node: Node) -> bool:
    return isinstance(node.op, ir.Reshape) and isinstance(node.inputs[0].node.op, ir.Copy)


def _weight(node: Node, roots: dict[Value, str]) -> int:
    """A reshape that has to copy divides its index, and nested divisions grow exponentially."""
    return _MAX_INLINED // 2 if _divides(node) and node.inputs[0] not in roots else 1


def _terms(node: Node) -> int:
    """How many elements of each input one element of the result is made of."""
    dims = node.op.dims if isinstance(node.op, ir.Fold) else ()
    return sizes.hint(sizes.product(node.inputs[0].shape[dim] for dim in dims))


def _under_views(value: Value, roots: dict[Value, str], inlined: dict[Value, int]) -> Value:
    """Where to cut an expression: below a broadcast or windows, which would take more memory."""
    for _ in range(4):
        source = value.node.inputs[0] if isinstance(value.node.op, ir.View) else value
        if source in roots or source not in inlined:
            break
        value = source
    return value


def _inlined_costs(graph: Graph, roots: dict[Value, str]) -> dict[Value, int]:
    """The instructions for one vector of each value, from memory. A scalar's are hoisted."""
    costs: dict[Value, int] = {}
    uniform: set[Value] = set()
    for node in graph.nodes:
        own = 0 if isinstance(node.op, (*_REARRANGES, ir.Scalar)) else 3
        own += CHEAP if _gathers_lanes(node) else 0
        if isinstance(node.op, ir.Pointwise):
            dtypes = tuple(value.dtype for value in node.inputs)
            own = function_cost(node.op.function, dtypes, node.op.parameters)
        if isinstance(node.op, (*_REARRANGES, ir.Scalar, ir.Pointwise)) and uniform.issuperset(
            node.inputs
        ):
            uniform.update(node.outputs)
            own = 0
        read = [costs.get(value, 0) for value in _reads(node) if value not in roots]
        total = own + _terms(node) * (
            max(read, default=0) if isinstance(node.op, ir.Concat) else sum(read)
        )
        costs.update(dict.fromkeys(node.outputs, min(total, CHEAP + 1)))
    return costs


def _rereads(node: Node, value: Value, device: str) -> bool:
    if isinstance(node.op, ir.Gather):
        return value is node.inputs[0]
    return broadcasts(node, value) and not (device == "cpu" and _shares_components(node, value))


def _shares_components(node: Node, value: Value) -> bool:
    """Whether a value is broadcast only along a fastest dim that will be unrolled."""
    result = node.outputs[0]
    shape = (1,) * (result.ndim - value.ndim) + value.shape
    if not isinstance(node.op, ir.Pointwise) or _long_dims(value) + 1 != _long_dims(result):
        return False
    return any(
        sizes.identical(own, 1) and sizes.identical(stride, 1) and are_few([size])
        for own, size, stride in zip(shape, result.shape, result.strides)
    )


def _is_spread(value: Value, node: Node) -> bool:
    """Whether an operand is broadcast, but varies along the fastest dim, so no loop hoists it."""
    if not isinstance(node.op, ir.Pointwise) or not broadcasts(node, value):
        return False
    pairs = zip(reversed(value.shape), reversed(node.outputs[0].strides))
    return any(sizes.identical(step, 1) and not sizes.identical(size, 1) for size, step in pairs)


def _gathers_lanes(node: Node) -> bool:
    """Whether each lane takes a load of its own."""
    dims = node.op.dims if isinstance(node.op, ir.Gather) else ()
    return any(sizes.identical(node.inputs[0].strides[dim], 1) for dim in dims)


def broadcasts(node: Node, value: Value) -> bool:
    match node.op:
        case ir.Pointwise():
            return _long_dims(value) < _long_dims(node.outputs[0])
        case ir.View(steps=steps):
            return sum(map(bool, steps)) < _long_dims(node.outputs[0])
    return False


def _long_dims(value: Value) -> int:
    return sum(not sizes.identical(size, 1) for size in value.shape)
