"""Cuts out of a graph what depends on frozen inputs alone, to be computed once and kept.

Each such value becomes one more input of the graph, and gets a small program of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from lanewise.compiler.fusion.roots import has_own_loop
from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir import layout
from lanewise.ir import primitives as ir
from lanewise.ir.graph import Graph, Node, Value
from lanewise.kernels.math import casts
from lanewise.ops import primitives
from lanewise.runtime.program import Derivation, Program
from lanewise.targets.cpu import isa

# One program for each outline, so that a program can stand for what it computes.
_programs: WeakValueDictionary[Hashable, Program] = WeakValueDictionary()


def freeze(graph: Graph, compiler: Callable[[Graph], Program]) -> tuple[Graph, list[Derivation]]:
    """The graph that runs in every call, and how to derive the inputs that it has gained."""
    if not any(value.frozen for value in graph.inputs):
        return graph, []
    nodes, kept = _divide(graph)
    rewriter = Rewriter(graph)
    with rewriter.new.recording():
        for value in kept:
            strides = layout.dense_like(value.shape, value.strides)
            rewriter.values[value] = primitives.add_input(
                value.dtype, value.shape, strides, frozen=True
            )
    for node in nodes:
        rewriter.keep(node)
    order = {node: k for k, node in enumerate([*(x.node for x in graph.inputs), *graph.nodes])}
    return rewriter.finish(), [_derivation(v, order, graph.device, compiler) for v in kept]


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
        if node.outputs and not read:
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


def _derivation(
    value: Value, order: dict[Node, int], device: str, compiler: Callable[[Graph], Program]
) -> Derivation:
    nodes = _ancestors(value)
    labels = {result: k for k, result in enumerate(x for node in nodes for x in node.outputs)}
    outline = (isa.host(), device, labels[value], *(_line(node, labels) for node in nodes))
    program = _programs.get(outline)
    if program is None:
        program = _programs[outline] = compiler(_graph_of(value, nodes, device))
    return Derivation(program, [order[node] for node in nodes if isinstance(node.op, ir.Input)])


def _ancestors(value: Value) -> list[Node]:
    """The nodes that make a value, each after its inputs, in an order set by their structure."""
    done: dict[Node, None] = {}
    pending = [value.node]
    while pending:
        missing = [x.node for x in pending[-1].inputs if x.node not in done]
        if missing:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def _line(node: Node, labels: dict[Value, int]) -> Hashable:
    assert isinstance(node.op, ir.Primitive)
    types = tuple((value.dtype, value.shape, value.strides) for value in node.outputs)
    return node.op.key(), types, tuple(labels[value] for value in node.inputs)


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
