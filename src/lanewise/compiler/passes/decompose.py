"""Replaces each table operator by the primitives that its definition expanded to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from lanewise.compiler.passes.cpu_forms import CPU_FORMS, PLANAR_FORMS
from lanewise.compiler.passes.planes import wanted_as_planes
from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.ir.graph import Composite, Graph, Node, Origin, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.scope import Undecided
from lanewise.ir.sizes import all_identical
from lanewise.ops.primitives import copy
from lanewise.ops.table import values_in
from lanewise.targets.target import Target

_Forms = Mapping[str, Callable[..., Any]]


def decompose(graph: Graph, target: Target) -> Graph:
    rewriter = Rewriter(graph)
    planar = wanted_as_planes(graph)
    read = {value for traced in graph.nodes for value in traced.inputs}

    def inline(nodes: list[Node], origin: Origin, forms: _Forms) -> None:
        for node in nodes:
            if isinstance(node.op, Composite):
                inner, results = _expansion(node.op, forms, graph, target.machine, read)
                inline(inner, origin, forms)
                rewriter.values.update(zip(node.outputs, [rewriter.values[x] for x in results]))
            else:
                rewriter.keep(node).origin = origin

    for value in graph.inputs:
        rewriter.values[value].node.origin = Origin.of(value.node)
    for traced in graph.nodes:
        to_planes = not planar.isdisjoint(traced.outputs)
        inline([traced], Origin.of(traced), CPU_FORMS | PLANAR_FORMS if to_planes else CPU_FORMS)
    return rewriter.finish()


def _expansion(
    call: Composite, forms: _Forms, graph: Graph, machine: Machine, read: set[Value]
) -> tuple[list[Node], tuple[Value, ...]]:
    form = forms.get(call.name)
    if form is not None and graph.device == "cpu" and not _is_looked_into(call, read):
        with suppress(Undecided), Graph(graph.scope).recording() as own:
            if results := tuple(values_in(form(machine, **call.arguments))):
                laid_out = tuple(map(_laid_out_as, results, call.results))
                return own.nodes, laid_out
    return call.nodes, call.results


def _laid_out_as(result: Value, traced: Value) -> Value:
    """The copy is inlined, and so costs nothing where no reader needs that layout."""
    return result if all_identical(result.strides, traced.strides) else copy(result, traced.strides)


def _is_looked_into(call: Composite, read: set[Value]) -> bool:
    """Whether a gradient has gone through the call's expansion, and so needs its values."""
    return any(
        not read.isdisjoint(node.outputs)
        or (isinstance(node.op, Composite) and _is_looked_into(node.op, read))
        for node in call.nodes
    )
