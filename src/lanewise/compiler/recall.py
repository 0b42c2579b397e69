"""Finds the program of an earlier trace that recorded the same graph, perhaps at other sizes."""

from __future__ import annotations

from collections import deque
from typing import Any

from lanewise.compiler.pipeline import compile_graph
from lanewise.ir.graph import Composite, Graph, Node, Value
from lanewise.ir.primitives import structure
from lanewise.ir.scope import Evaluator, Real, Scope, example
from lanewise.ir.sizes import Atom, Sym
from lanewise.runtime.program import Program
from lanewise.targets.cpu import isa


class _Outline:
    """A graph as plain data that compares across traces, with its symbolic numbers set aside."""

    def __init__(self, graph: Graph) -> None:
        self.numbers: list[Sym | Real] = []
        self._labels: dict[Value, int] = {}
        self._lines: list[Any] = []
        self._add_nodes([value.node for value in graph.inputs] + graph.nodes)
        ends = graph.outputs, graph.writes, graph.writes.values()
        self.form = (
            isa.host(),
            graph.device,
            [p.low if isinstance(p, Atom) else None for p in graph.scope.parameters],
            self._lines,
            [[self._labels[value] for value in values] for values in ends],
        )
        self._labels.clear()

    def _add_nodes(self, nodes: list[Node]) -> None:
        labels = self._labels
        for node in nodes:
            if isinstance(node.op, Composite):
                self._add_nodes(node.op.nodes)
                labels.update(zip(node.outputs, [labels[value] for value in node.op.results]))
                continue
            types = tuple((value.dtype, value.shape, value.strides) for value in node.outputs)
            fields = self._plain((*vars(node.op).values(), types))
            inputs = [labels[value] for value in node.inputs]
            self._lines.append((type(node.op), fields, inputs, node.origin))
            for value in node.outputs:
                labels[value] = len(labels)

    def _plain(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self._plain, item))
        if isinstance(item, Sym | Real):
            self.numbers.append(item)
            return Sym
        return structure(item)


_recent: deque[tuple[_Outline, Scope, Program]] = deque(maxlen=64)


def recall_or_compile(graph: Graph) -> tuple[Program, Evaluator]:
    """A program for the call being traced, and the values of its symbols and of the graph's."""
    outline = _Outline(graph)
    wanted = structure(tuple(map(example, outline.numbers)))
    for earlier, scope, program in tuple(_recent):
        if earlier.form == outline.form:
            evaluate = scope.bind(graph.scope.hints())
            if evaluate and structure(tuple(map(evaluate, earlier.numbers))) == wanted:
                evaluate.known |= graph.scope.as_traced().known
                return program, evaluate
    program = compile_graph(graph)
    _recent.appendleft((outline, graph.scope.snapshot(), program))
    return program, graph.scope.as_traced()
