"""Packs the right operands of the CPU's products, by nodes that `hoist` and `freeze` move out."""

from __future__ import annotations

from dataclasses import replace

from lanewise.compiler.fusion.roots import widens_half
from lanewise.compiler.passes.hoist import invariants
from lanewise.ir import layout
from lanewise.ir.algorithms import Contraction, Matmul, Panels
from lanewise.ir.control import Branch, Loop
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.primitives import Copy, Reshape, View
from lanewise.ir.sizes import is_late
from lanewise.kernels.choice import is_thin, narrow_columns
from lanewise.ops import primitives
from lanewise.targets.target import Target


def pack_weights(graph: Graph, target: Target) -> Graph:
    """Changes the graph."""
    has_bodies = any(isinstance(node.op, Loop | Branch) for node in graph.nodes)
    if not target.gpu and (has_bodies or any(value.frozen for value in graph.inputs)):
        _pack(graph, set(), target.machine)
    return graph


def _pack(graph: Graph, steady: set[Value], machine: Machine) -> None:
    """`steady` are the values that no round of the loop around changes."""
    nodes, graph.nodes, origin = graph.nodes, [], graph.origin
    with graph.recording():
        for node in nodes:
            op, graph.origin = node.op, node.origin
            if isinstance(op, Loop | Branch):
                for body in op.bodies().values():
                    _pack(body, invariants(body, op), machine)
            elif isinstance(op, Contraction) and _repays_packing(node, steady, machine):
                packed = _panels(unwidened(node.inputs[1]), machine)
                node.inputs = (node.inputs[0], packed, *node.inputs[2:])
                node.op = replace(op, is_packed=True)
            graph.nodes.append(node)
    graph.origin = origin


def _repays_packing(product: Node, steady: set[Value], machine: Machine) -> bool:
    (left, right, *_), (result,) = product.inputs, product.outputs
    if isinstance(product.op, Matmul) and not product.op.in_pairs:
        columns = right.shape[-1]
        if isinstance(columns, int) and columns < narrow_columns(machine, left.dtype):
            return False
    if right.frozen:
        return not result.frozen
    if not isinstance(product.op, Matmul) or right not in steady or result in steady:
        return False
    rows, (length, columns) = left.shape[-2], right.shape[-2:]
    return not is_late(rows) and not is_thin(rows, length, columns)


def _panels(weight: Value, machine: Machine) -> Value:
    from lanewise.kernels.matmul.packing import packed_shape

    shape = packed_shape(machine, weight.dtype, weight.shape)
    result = weight.dtype, shape, layout.dense_strides(shape)
    return primitives.add_node(Panels(()), [weight], result)[0]


def unwidened(weight: Value) -> Value:
    """An operand in its half type, if it is a view of a cast from one."""
    op, inputs = weight.node.op, weight.node.inputs
    if isinstance(op, View | Reshape | Copy):
        narrow = unwidened(inputs[0])
        result = narrow.dtype, weight.shape, weight.strides
        return weight if narrow is inputs[0] else primitives.add_node(op, [narrow], result)[0]
    return inputs[0] if widens_half(weight) else weight
