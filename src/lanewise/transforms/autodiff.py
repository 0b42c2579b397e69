"""Reverse-mode differentiation.

It runs while a function is still being traced, and adds ordinary nodes to the same graph. So a
gradient fuses with whatever surrounds it, and can be differentiated again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.ir.control import Ordered
from lanewise.ir.graph import Composite, Node, current_graph
from lanewise.ops import TABLE, primitives
from lanewise.ops.kinds import takes_tensors
from lanewise.ops.promotion import filled
from lanewise.ops.value import Value
from lanewise.transforms.activity import dependents, expansion
from lanewise.transforms.adjoints import adjoint, sum_over
from lanewise.transforms.control import through_control


def gradients(nodes: Sequence[Node], output: Value, inputs: Sequence[Value]) -> list[Value]:
    """The gradient of the sum of `output` for each of `inputs`, through these nodes alone."""
    return _pull_back(nodes, [(output, filled(output.shape, 1, output.dtype))], inputs)


def _pull_back(
    nodes: Sequence[Node], seeds: Sequence[tuple[Value, Value]], inputs: Sequence[Value]
) -> list[Value]:
    sweep = _Sweep(dependents(nodes, inputs))
    recording = current_graph()
    origin = recording.origin
    for output, gradient in seeds:
        sweep.add(output, gradient)
    sweep.back(nodes)
    recording.origin = origin
    return [sweep.total(value) for value in inputs]


class _Sweep:
    """Carries gradients from the last node to the first."""

    def __init__(self, active: set[Value]) -> None:
        self._active = active
        self._sums: dict[Value, Value] = {}

    def add(self, value: Value, gradient: Value | None) -> None:
        if gradient is not None and value in self._active:
            gradient = _fitted(gradient, value)
            self._sums[value] = self._sums[value] + gradient if value in self._sums else gradient

    def total(self, value: Value) -> Value:
        return self._sums[value] if value in self._sums else filled(value.shape, 0, value.dtype)

    def back(self, nodes: Sequence[Node], within: str = "") -> None:
        for node in reversed(nodes):
            current_graph().origin = node.origin
            if call := expansion(node):
                for value, inner in zip(node.outputs, call.results):
                    self.add(inner, self._sums.get(value))
                # Even if no output has a gradient: an earlier sweep's nodes read inner values.
                self.back(call.nodes, within or call.name)
            elif any(value in self._sums for value in node.outputs):
                for value, gradient in self._pull(node, within):
                    self.add(value, gradient)

    def _pull(self, node: Node, within: str) -> Iterator[tuple[Value, Value | None]]:
        wanted = [value in self._active for value in node.inputs]
        if isinstance(node.op, Ordered):
            given = [self._sums.get(value) for value in node.outputs]
            return iter(through_control(node, given, wanted, _pull_back))
        grads = tuple(self.total(value) for value in node.outputs)
        if isinstance(node.op, Composite):
            return _by_rule(node.op, grads, node.outputs)
        found = adjoint(node, grads[0], wanted)
        if found is None:
            raise UnsupportedError(
                f"grad: {within or node.op} has no derivative, and the result depends on it "
                f"({node.origin}); use detach() on its input to treat it as a constant"
            )
        return zip(node.inputs, found, strict=True)


def _by_rule(
    call: Composite, grads: tuple[Value, ...], results: tuple[Value, ...]
) -> Iterator[tuple[Value, Value | None]]:
    operator = TABLE[call.name]
    assert operator.derivative is not None
    bound = operator.signature.bind(**call.arguments)
    bound.apply_defaults()
    leading: tuple[Any, Any] = (grads, results) if len(results) > 1 else (grads[0], results[0])
    found = operator.derivative(*leading, **bound.arguments)
    operands = [
        bound.arguments[name] for name, kinds in operator.kinds.items() if takes_tensors(kinds)
    ]
    for operand, gradient in zip(operands, found, strict=True):
        if isinstance(operand, Value):
            yield operand, gradient
        elif isinstance(operand, list | tuple) and gradient is not None:
            yield from zip(operand, gradient, strict=True)


def _fitted(gradient: Value, value: Value) -> Value:
    """A gradient in the dtype and shape of its value, summed over where that was broadcast."""
    shape = primitives.broadcast_shape(gradient.shape, value.shape)
    extra = len(shape) - value.ndim
    spread = [dim for dim, size in enumerate(value.shape, extra) if size != shape[dim]]
    gradient = sum_over(primitives.broadcast_to(gradient, shape), [*range(extra), *spread])
    if extra:
        gradient = primitives.rearrange(gradient, range(extra, len(shape)))
    return primitives.cast(gradient, value.dtype)
