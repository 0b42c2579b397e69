"""Prepares the CPU's loops for dims of a few elements, which `kernels.loops.components` unrolls."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from lanewise.ir import lang, layout, sizes
from lanewise.ir import primitives as ir
from lanewise.ir.algorithms import Contraction, Cumulative
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.loops.components import are_few
from lanewise.ops import primitives
from lanewise.targets.target import Target

_MANY = 512  # elements, which take about half as long as a call does, if each row takes a vector
_SLOWDOWN = 32  # of such a loop, at worst
_TERMS = 4  # of a product, which take as long as an element of a plain loop
_ROUNDS = 64  # that a body is taken to run


def fix_short_dims(graph: Graph, target: Target) -> Graph:
    """Compile in each short fastest dim and small stride that much of the work depends on.

    That makes a size class of the whole graph, which a model's few tokens are not worth. The next
    pass spells the sizes anew.
    """
    if target.gpu is not None or not graph.scope.parameters:
        return graph
    largest: Size = 0
    work: dict[Sym, Size] = {}
    for value, rounds in _arrays(graph, 1):
        largest = max(largest, value.numel() * rounds * _weight(value), key=sizes.hint)
        # A broadcast is no work by itself, as when all heads of an attention share a mask.
        own = (n for n, step in zip(value.shape, value.strides) if not sizes.identical(step, 0))
        elements = sizes.product(own) * rounds
        for size in _steps_between_rows(value):
            if isinstance(size, Sym):
                work[size] = max(work.get(size, 0), elements, key=sizes.hint)
    for size, elements in work.items():
        least = sizes.maximum(largest // _SLOWDOWN, _MANY)
        if sizes.minimum(lang.MAX_FIELDS - size, elements - least) >= 0:
            graph.scope.fix(size)
    return graph


def _weight(value: Value) -> Size:
    """How many plain elements take as long to compute as one of this value."""
    node = value.node
    terms = node.inputs[1].shape[-2] if isinstance(node.op, Contraction) else 0
    return 1 if sizes.is_late(terms) else 1 + terms // _TERMS


def _arrays(graph: Graph, rounds: int) -> Iterator[tuple[Value, int]]:
    """The values whose layouts are known before the call runs."""
    for node in (*(value.node for value in graph.inputs), *graph.nodes):
        assert isinstance(node.op, ir.Primitive)
        for body in node.op.bodies().values():
            yield from _arrays(body, _ROUNDS)
        yield from ((x, rounds) for x in node.outputs if not late_symbols(*x.shape, *x.strides))


def _steps_between_rows(value: Value) -> list[Size]:
    """The length of a contiguous row, and the smallest stride that is longer than 1."""
    strides = [-stride if sizes.hint(stride) < 0 else stride for stride in value.strides]
    longer = [x for x in strides if not sizes.identical(x, 0) and not sizes.identical(x, 1)]
    rows = [size for size, stride in zip(value.shape, strides) if sizes.identical(stride, 1)]
    is_matrix = sum(not sizes.identical(size, 1) for size in value.shape) > 1
    return rows * is_matrix + sorted(longer, key=sizes.hint)[:1]


def fold_reductions(graph: Graph, target: Target) -> Graph:
    """Changes the graph. A reduction of a few terms needs no loop, and then fuses anywhere."""
    if target.gpu is not None:
        return graph
    nodes, graph.nodes, origin = graph.nodes, [], graph.origin
    with graph.recording():
        for node in nodes:
            if not isinstance(node.op, ir.Reduce | Cumulative) or not _is_short(node, node.op):
                graph.nodes.append(node)
                continue
            graph.origin = node.origin
            for position, value in enumerate(node.outputs):
                op: ir.Primitive = ir.Fold(node.op.reducer, node.op.dims, position)
                inputs = node.inputs
                if isinstance(node.op, Cumulative):
                    op, inputs = ir.Concat(*node.op.dims), _prefixes(node, node.op, position)
                value.node = Node(op, inputs, node.origin, (value,))
                graph.nodes.append(value.node)
    graph.origin = origin
    return graph


def _is_short(node: Node, op: ir.Reduce | Cumulative) -> bool:
    """A running reduction is spelled out only where its results will be stored together."""
    is_fastest = all(sizes.identical(node.outputs[0].strides[dim], 1) for dim in op.dims)
    is_suited = isinstance(op, ir.Reduce) or is_fastest
    return is_suited and are_few([node.inputs[0].shape[dim] for dim in op.dims])


def _prefixes(node: Node, op: Cumulative, position: int) -> tuple[Any, ...]:
    """One output of a running reduction, at each place. The kernel builder shares their steps."""
    (dim,), dtype, found = op.dims, node.outputs[position].dtype, []
    for length in range(1, sizes.hint(node.inputs[0].shape[dim]) + 1):
        terms = [primitives.window(cast(Any, x), {dim: (0, length, 1)}) for x in node.inputs]
        shape, own = (
            primitives.reduced_shape(terms[0], op.dims),
            dtype if position else terms[0].dtype,
        )
        result = own, shape, layout.dense_like(shape, terms[0].strides)
        (total,) = primitives.add_node(ir.Fold(op.reducer, op.dims, position), terms, result)
        found.append(primitives.cast(total, dtype))
    return tuple(found)
