"""Reads off a compiled program which operators each kernel holds, and what memory it touches."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lanewise.explain.sources import line_at
from lanewise.explain.steps import Operation
from lanewise.ir import primitives as ir
from lanewise.ir.graph import Composite, Node, Origin, Value, describe
from lanewise.ir.scope import Evaluator, Real
from lanewise.ir.sizes import Sym
from lanewise.ops import TABLE
from lanewise.runtime.program import Buffer, Launch, Program, Purpose

_COMPUTES_NOTHING = (ir.View, ir.Reshape, ir.Scalar)
_MAX_ITEMS = 8  # of a sequence that is shown as an argument


class Part:
    """The launches that serve one purpose, and the primitives that they compute, in order."""

    def __init__(self, purpose: Purpose, launches: list[Launch]) -> None:
        self.purpose, self.launches = purpose, launches
        self._buffers = {a.whole for x in launches for a in x.arguments if isinstance(a, Buffer)}
        self._own = {value for root in purpose.roots for value in root.outputs}
        self.nodes: list[Node] = []
        seen: set[Node] = set()
        pending = [(root, False) for root in reversed(purpose.roots)]
        while pending:
            node, is_ready = pending.pop()
            if is_ready:
                self.nodes.append(node)
            elif node not in seen:
                seen.add(node)
                inlined = [value for value in self._inputs(node) if value not in purpose.memory]
                pending += [(node, True), *((value.node, False) for value in reversed(inlined))]

    def _inputs(self, node: Node) -> Sequence[Value]:
        if self.purpose.patch and node is self.purpose.roots[0]:
            return self.purpose.patch[0]
        return node.inputs[:1] if isinstance(node.op, ir.Scatter) else node.inputs

    def read(self, evaluate: Evaluator) -> dict[Buffer, int]:
        """Bytes of each buffer. No more is read of a value than its readers have elements."""
        wanted: Counter[Value] = Counter()
        for node in reversed(self.nodes):
            for value in dict.fromkeys(self._inputs(node)):
                is_root = node in self.purpose.roots
                has_all = is_root and not isinstance(node.op, ir.Gather)
                limit = evaluate((value if has_all else node.outputs[0]).numel())
                wanted[value] += limit if is_root else min(limit, wanted[node.outputs[0]])
        return {
            buffer: min(count, _elements(buffer, evaluate)) * buffer.dtype.itemsize
            for value, count in wanted.items()
            if value not in self._own and (buffer := self.purpose.memory.get(value))
        }

    def written(self, evaluate: Evaluator) -> dict[Buffer, int]:
        if self.purpose.patch:
            (*_, patch), buffer = self.purpose.patch
            return {buffer.whole: evaluate(patch.numel()) * buffer.dtype.itemsize}
        stored = self._buffers.intersection(map(self.purpose.memory.get, self._own))
        return {buffer: _elements(buffer, evaluate) * buffer.dtype.itemsize for buffer in stored}


def _elements(buffer: Buffer, evaluate: Evaluator) -> int:
    """A broadcast dim takes no memory."""
    pairs = zip(map(evaluate, buffer.shape), map(evaluate, buffer.strides))
    return math.prod(size if stride else min(size, 1) for size, stride in pairs)


def parts_of(program: Program) -> list[Part]:
    grouped: dict[Purpose, list[Launch]] = {}
    for launch in program.launches:
        assert launch.purpose is not None
        grouped.setdefault(launch.purpose, []).append(launch)
    return [Part(*pair) for pair in grouped.items()]


def _traced(node: Node) -> Node:
    return node.origin.traced if isinstance(node.origin, Origin) else node


class Listing:
    """Writes a program's operators as they were traced. `caller` is the line that ran it."""

    def __init__(self, program: Program, parts: list[Part], evaluate: Evaluator, caller: str):
        self._evaluate, self._caller = evaluate, caller
        given = program.inputs[: len(program.inputs) - len(program.derived)]
        slots = {buffer: slot for slot, buffer in enumerate(given)}
        self._labels = {
            _traced(value.node).outputs[0]: f"input{slots[buffer]}"
            for value, buffer in parts[0].purpose.memory.items()
            if buffer in slots
        }
        self._count = 0
        self._computing = {call for part in parts for call in self._computed_by(part)}

    @staticmethod
    def _computed_by(part: Part) -> set[Node]:
        return {_traced(n) for n in part.nodes if not isinstance(n.op, _COMPUTES_NOTHING)}

    def operations(self, part: Part) -> list[Operation]:
        """An operator is listed wherever some of it is computed, and a view wherever it is read."""
        computed = self._computed_by(part)
        only_checks = all(isinstance(root.op, ir.Check) for root in part.purpose.roots)
        checked = {*map(_traced, part.purpose.roots)} if only_checks else ()
        return [
            self._check(call) if call in checked else self._operation(call, call in computed)
            for call in reversed(dict.fromkeys(map(_traced, reversed(part.nodes))))
            if call in computed or not (call in self._computing or isinstance(call.op, ir.Scalar))
        ]

    def _check(self, call: Node) -> Operation:
        name = f"check {describe(call)}"
        text = f"{name}({', '.join(self._arguments(call))})"
        return Operation(name, text, "", line_at(call.origin or self._caller), computes=True)

    def _operation(self, call: Node, computes: bool) -> Operation:
        for value in call.outputs:
            if value not in self._labels:
                self._count += 1
                self._labels[value] = f"%{self._count}"
        results = ", ".join(self._labels[value] for value in call.outputs)
        text = f"{describe(call)}({', '.join(self._arguments(call))})"
        types = ", ".join(f"{v.dtype}{[*map(self._evaluate, v.shape)]}" for v in call.outputs)
        line = line_at(call.origin or self._caller)
        return Operation(
            describe(call), f"{results} = {text}" if results else text, types, line, computes
        )

    def _arguments(self, call: Node) -> list[str]:
        if not isinstance(call.op, Composite):
            return [*map(self._shown, call.inputs)]
        parameters = TABLE[call.op.name].signature.parameters
        shown = []
        for key, argument in call.op.arguments.items():
            text, default = self._shown(argument), parameters[key].default
            if default is parameters[key].empty or isinstance(argument, Value):
                shown.append(text)
            elif text != self._shown(default):
                shown.append(f"{key}={text}")
        return shown

    def _shown(self, item: Any, depth: int = 3) -> str:
        if isinstance(item, tuple | list):
            shown = [*map(self._shown, item[:_MAX_ITEMS]), *["..."] * (len(item) > _MAX_ITEMS)]
            return f"[{', '.join(shown)}]"
        if isinstance(item, Sym | Real):
            return str(self._evaluate(item))
        if not isinstance(item, Value):
            return repr(item) if isinstance(item, str) else str(item)
        if item in self._labels:
            return self._labels[item]
        node = item.node  # which the compiler found needless, or to repeat another
        if isinstance(node.op, ir.Scalar):
            return self._shown(node.op.number)
        inner = self._shown(node.inputs[0], depth - 1) if depth and len(node.inputs) == 1 else "..."
        return f"{describe(node)}({inner})"
