"""Checks a saved graph by tracing it at its example sizes. Nothing is compiled."""

from __future__ import annotations

import math
from typing import Any

from lanewise.errors import FormatError, LanewiseError
from lanewise.ir import dtypes, layout
from lanewise.ir.graph import Composite, Node, current_graph
from lanewise.ir.primitives import View
from lanewise.ir.sizes import hint, is_late
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.programs import limits, state, structure
from lanewise.programs.expressions import evaluate
from lanewise.programs.fields import every_node, field, named
from lanewise.programs.interface import Interface, SavedType
from lanewise.programs.replay import Replay
from lanewise.runtime.buffers import Array
from lanewise.tracing.trace import Trace, trace


class _CheckedReplay(Replay):
    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        nodes = current_graph().nodes
        first = len(nodes)
        try:
            returned = super().call(name, arguments)
        except LanewiseError:
            raise
        except Exception as error:  # a definition that no public function calls checks less
            raise FormatError(f"its arguments do not fit each other ({error!r})") from error
        _check_expansion(nodes[first:])
        if not self._depth:
            nodes.clear()
        return returned


def _check_expansion(nodes: list[Node]) -> None:
    for node in nodes:
        for value in node.outputs:
            limits.check_shape([*map(hint, value.shape)])
        if isinstance(node.op, Composite):
            _check_expansion(node.op.nodes)
        elif isinstance(node.op, View) and not _stays_inside(node, node.op):
            raise FormatError("it reads outside of a tensor")
        else:
            for body in node.op.bodies().values():
                _check_expansion(body.nodes)


def _stays_inside(node: Node, view: View) -> bool:
    """Where a size comes from data, operators check it in each call."""
    if any(map(is_late, (*node.inputs[0].shape, *node.outputs[0].shape, *view.starts))):
        return True
    shape = [*map(hint, node.outputs[0].shape)]
    for size, start, terms in zip(node.inputs[0].shape, view.starts, view.steps, strict=True):
        reaches = [(shape[dim] - 1) * hint(step) for dim, step in terms]
        lowest = hint(start) + sum(reach for reach in reaches if reach < 0)
        highest = hint(start) + sum(reach for reach in reaches if reach > 0)
        if math.prod(shape) and not 0 <= lowest <= highest < hint(size):
            return False
    return True


def validate(graph: dict[str, Any], interface: Interface, weights: dict[str, Array]) -> None:
    nodes, outputs = field(graph, "nodes", list), field(graph, "outputs", dict)
    if (count := sum(1 for _ in every_node(nodes))) > limits.NODES:
        raise FormatError(f"it has {count} nodes, and the limit is {limits.NODES}")
    dims, shapes = interface.example, interface.shapes_for({})
    types = {name: (saved.dtype, shapes[name]) for name, saved in interface.inputs.items()}
    fixed = {name: (dtypes.FROM_NUMPY[x.dtype], x.shape) for name, x in weights.items()}
    kept = {name: (x.dtype, x.shape) for name, x in state.variables_of(graph, weights).items()}

    def record() -> Replay:
        inputs, constants, variables = (
            {
                name: primitives.add_input(dtype, shape, layout.dense_strides(shape))
                for name, (dtype, shape) in group.items()
            }
            for group in (types, fixed, kept)
        )
        replay = _CheckedReplay(dims, inputs, constants, variables)
        replay.run(nodes)
        return replay

    replay = trace(Trace(field(graph, "name", str)), record).results
    for kind, entries in (("output", outputs), ("state", graph.get("state", {}))):
        for name, entry in entries.items():
            value, saved = replay.decode(field(entry, "value", dict)), SavedType.of(entry)
            stated = saved.dtype, saved.shape_for(replay.dims)
            if not isinstance(value, Value) or (value.dtype, value.shape) != stated:
                raise FormatError(f"the {kind} {name!r} is not a tensor of its stated type")
    for tag, contents in structure.leaves(field(graph, "returns", dict)):
        if tag == "output":
            named(outputs, contents, tag)
        else:
            evaluate({tag: contents}, replay.dims)
