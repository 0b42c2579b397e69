"""Cuts out of a graph what depends on frozen inputs alone, to be computed once and kept.

Each such value becomes one more input of the graph, and gets a small graph of its own.
"""

from __future__ import annotations

from lanewise.compiler.fusion.roots import has_own_loop
from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import layout
from lanewise.ir import primitives as ir
from lanewise.ir.control import has_effects
from lanewise.ir.graph import Derived, Graph, Node, Value, ancestors
from lanewise.kernels.math import casts
from lanewise.ops import primitives
from lanewise.targets.target import Target


def freeze(graph: Graph, target: Target) -> Graph:
    if not any(value.frozen for value in graph.inputs):
        return graph
    nodes, kept = _divide(graph)
    rewriter, positions = Rewriter(graph), {x.node: k for k, x in enumerate(graph.inputs)}
    with rewriter.new.recording():
        for value in kept:
            strides, own = layout.dense_like(value.shape, value.strides), ancestors(value.node)
            rewriter.values[value] = primitives.add_input(
                value.dtype, value.shape, strides, frozen=True
            )
            rewriter.values[value].node.op = Derived(
                frozen=True,
                graph=_graph_of(value, own, graph.device),
                sources=tuple(positions[node] for node in own if node in positions),
            )
    for node in nodes:
        rewriter.keep(node)
    return rewriter.finish()


def _divide(graph: Graph) -> tuple[list[Node], list[Value]]:
    """The nodes that stay, and the values to keep from call to call."""
    weighted = {value for value in graph.inputs if value.frozen}
    for node in graph.nodes:
        if not weighted.isdisjoint(node.inputs):
            weighted.update(value for value in node.outputs if value.frozen)

    # For each value that something reads, whether that only ever looks rows up in it.
    is_table = dict.fromkeys([*graph.outputs, *graph.writes.values()], False)
    nodes: list[Node] = []
    kept: list[Value] = []
    for node in reversed(graph.nodes):
        read = [value for value in node.outputs if value in is_table]
        if not read and not has_effects(node):
            continue
        in_table = bool(read) and all(map(is_table.get, read)) and not has_own_loop(node)
        if read and weighted.issuperset(read) and not in_table and _is_worth_keeping(node):
            kept += read
            continue
        nodes.append(node)
        for k, value in enumerate(node.inputs):
            looks_up = in_table or (isinstance(node.op, ir.Gather) and k == 0)
            is_table[value] = looks_up and is_table.get(value, True)
    return nodes[::-1], kept[::-1]


def _is_worth_keeping(node: Node) -> bool:
    """A view costs nothing, and narrow elements are quicker to widen than wide ones to read."""
    if isinstance(node.op, ir.Pointwise) and node.op.function is casts.cast:
        return node.outputs[0].dtype.itemsize <= node.inputs[0].dtype.itemsize
    return not isinstance(node.op, ir.View | ir.Reshape | ir.Reinterpret)


def _graph_of(value: Value, nodes: list[Node], device: str) -> Graph:
    graph = Graph(device=device)
    clones: dict[Value, Value] = {}
    with graph.recording():
        for node in nodes:
            types = [(result.dtype, result.shape, result.strides) for result in node.outputs]
            assert isinstance(node.op, ir.Primitive)
            graph.origin = node.origin
            if isinstance(node.op, ir.Input):
                results = [primitives.add_input(*types[0])]
            else:
                results = primitives.add_node(node.op, [clones[x] for x in node.inputs], *types)
            clones.update(zip(node.outputs, results))
        dense = value.dtype, value.shape, layout.dense_like(value.shape, value.strides)
        graph.outputs += primitives.add_node(ir.Copy(), [clones[value]], dense)
    return graph
