"""Writes the operators of a program's kernels as they were traced."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from lanewise.explain.anatomy import FusedGroup, Part
from lanewise.explain.sources import Line, line_at
from lanewise.explain.steps import Operation
from lanewise.ir import primitives as ir
from lanewise.ir.control import Branch, Loop, Measure, Scan, primitives_of
from lanewise.ir.graph import Composite, Graph, Node, Value, describe, traced_call
from lanewise.ir.scope import Evaluator, Number, Real
from lanewise.ir.sizes import Sym
from lanewise.ops import TABLE

_COMPUTES_NOTHING = (ir.View, ir.Reshape, ir.Scalar, Measure)
_MAX_ITEMS = 8  # of a sequence that is shown as an argument
_MAX_UNNAMED = 3  # settings after these are shown with their names


def _calls(nodes: Iterable[Node]) -> list[Node]:
    """The traced calls that these primitives compute, each in the place of its last."""
    calls = [traced_call(node) for node in nodes if not isinstance(node.op, _COMPUTES_NOTHING)]
    return [*dict.fromkeys(reversed(calls))][::-1]


class OperatorListing:
    """`caller` is the line that ran the program, for operators that have no line of their own."""

    def __init__(self, graph: Graph, evaluate: Evaluator, caller: str) -> None:
        self._evaluator, self._caller = evaluate, caller
        self._labels = {x: x.node.origin or f"input{slot}" for slot, x in enumerate(graph.inputs)}
        self._operands: dict[Value, tuple[Value, str]] = {}  # of bodies' inputs, with a suffix
        self._count = self._carries = 0
        self._operation = cache(self._new_operation)
        self._note_bodies(graph)

    def _note_bodies(self, graph: Graph) -> None:
        for node in primitives_of(graph.nodes):
            op = node.op
            if not isinstance(op, Loop | Scan | Branch):
                continue
            first, carried = self._carries, 0 if isinstance(op, Branch) else op.carried
            self._carries += carried
            for body in op.bodies().values():
                for k, (own, operand) in enumerate(zip(body.inputs, node.inputs)):
                    if k < carried:
                        self._labels[own] = f"carry{first + k}"
                    is_sliced = isinstance(op, Scan) and k < carried + op.sliced
                    self._operands[own] = operand, "[round]" * is_sliced
                self._note_bodies(body)

    def _evaluate(self, number: Number) -> Any:
        return self._evaluator(number.scope.resolve(number) if isinstance(number, Sym) else number)

    def operations(self, part: Part) -> list[Operation]:
        """An operator is listed wherever some of it is computed. Views appear as arguments."""
        found = (each for member in part.members for each in self._operations(member))
        return [*{(id(each) if each.types else each.text): each for each in found}.values()]

    def _operations(self, member: FusedGroup) -> list[Operation]:
        roots = [root for root in member.group.nodes if not isinstance(root.op, Measure)]
        checked = _calls(root for root in roots if isinstance(root.op, ir.Check))
        only_checked = set(checked).difference(_calls(member.behind_results()))
        return [
            self._check(call) if call in only_checked else self._operation(call)
            for call in _calls(member.nodes) or map(traced_call, roots)
            if self._operands.keys().isdisjoint(call.outputs)  # a body's copy of its input
        ]

    def _check(self, call: Node) -> Operation:
        text, line = self._written(call)
        return Operation(f"check {describe(call)}", f"check {text}", "", line)

    def _new_operation(self, call: Node) -> Operation:
        text, line = self._written(call)
        for value in call.outputs:
            self._count += 1
            self._labels[value] = f"%{self._count}"
        results = ", ".join(self._labels[value] for value in call.outputs)
        types = ", ".join(f"{v.dtype}{[*map(self._evaluate, v.shape)]}" for v in call.outputs)
        return Operation(describe(call), f"{results} = {text}" if results else text, types, line)

    def _written(self, call: Node) -> tuple[str, Line]:
        line, arguments = line_at(call.origin or self._caller), ", ".join(self._arguments(call))
        if line.module:  # whose own weights need no path
            arguments = re.sub(
                rf"(?<![\w.]){re.escape(line.module)}\.(?=[a-z])", "self.", arguments
            )
        return f"{describe(call)}({arguments})", line

    def _arguments(self, call: Node) -> Iterator[str]:
        if not isinstance(call.op, Composite):
            yield from map(self._shown, call.inputs)
            return
        parameters = TABLE[call.op.name].signature.parameters
        for position, (key, argument) in enumerate(call.op.arguments.items()):
            text, default = self._shown(argument), parameters[key].default
            is_required = default is parameters[key].empty
            if isinstance(argument, Value) or (is_required and position < _MAX_UNNAMED):
                yield text
            elif is_required or text != self._shown(default):
                yield f"{key}={text}"

    def _shown(self, item: Any) -> str:
        if isinstance(item, tuple | list):
            shown = [*map(self._shown, item[:_MAX_ITEMS]), *["..."] * (len(item) > _MAX_ITEMS)]
            return f"[{', '.join(shown)}]"
        if isinstance(item, Sym | Real):
            return str(self._evaluate(item))
        if not isinstance(item, Value):
            return repr(item) if isinstance(item, str) else str(item)
        return self._expression(item)

    def _expression(self, value: Value) -> str:
        """A value with no label is a view, is computed once, or repeats another."""
        names: list[str] = []
        while value not in self._labels and len(value.node.inputs) == 1:
            if isinstance(value.node.op, Composite):  # a bare primitive is Lanewise's own doing
                names.append(describe(value.node))
            (value,) = value.node.inputs
        if isinstance(value.node.op, ir.Scalar):
            source = self._shown(value.node.op.number)
        elif value in self._operands and value not in self._labels:
            source = self._expression(self._operands[value][0]) + self._operands[value][1]
        else:
            source = self._labels.get(value) or f"{describe(value.node)}(...)"
        names = names if len(names) <= 2 else [names[0], "..."]
        return "".join(f"{name}(" for name in names) + source + ")" * len(names)
