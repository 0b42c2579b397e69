"""Records a saved graph in the trace that is under way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lanewise.errors import CompilerBugError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.primitives import Input, Reshape
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.programs import lossless, structure
from lanewise.programs.expressions import evaluate
from lanewise.programs.interface import Interface
from lanewise.programs.replay import Replay
from lanewise.runtime.frozen import DerivedValues
from lanewise.tensor.interop import placement
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.symbolic import wrap
from lanewise.tracing.tensor_base import traced


def record(
    graph: dict[str, Any],
    interface: Interface,
    weights_on: Callable[[str], Mapping[str, Any]],
    derived: DerivedValues,
    tensors: Sequence[Tensor],
) -> tuple[dict[str, Tensor], list[Any]]:
    """The outputs, and the numbers that are returned too. `tensors` end with the state."""
    recording = trace.current()
    recording.derived, scope = derived, recording.graph.scope
    aliases = list(zip(interface.inputs, map(recording.alias_of, tensors)))
    device = placement.shared_by(aliases)
    types = interface.inputs
    given = {name: lossless.in_graph(name, x.read(), types[name].dtype) for name, x in aliases}
    dims = interface.bind({name: (x.dtype, x.shape) for name, x in given.items()})
    dims = {name: scope.resolve(size) for name, size in dims.items()}
    inputs = {name: _respelled(x) for name, x in given.items()}
    entries = graph.get("state", {})
    variables = dict(zip(entries, map(recording.alias_of, tensors[len(inputs) :]), strict=True))
    state = {name: _fixed(name, x.read(), entries[name]["shape"]) for name, x in variables.items()}
    weights = {
        name: recording.constant(array, (None,) * array.ndim, frozen=True).read()
        for name, array in weights_on(device or "cpu").items()
    }
    for name, value in (*given.items(), *weights.items()):
        if isinstance(value.node.op, Input):
            value.node.origin = name  # which is what `explain` calls it
    replay = Replay(dims, inputs, weights, state)
    replay.run(graph["nodes"])
    outputs = {}
    for name, entry in graph["outputs"].items():
        value = replay.decode(entry["value"])
        value = primitives.copy(value, layout.dense_strides(value.shape))
        outputs[name] = traced(Tensor, recording.fresh(value, (None,) * value.ndim, device))
    for name, alias in variables.items():
        value = replay.decode(entries[name]["value"])
        if value.shape != state[name].shape:  # the loader has seen only the example's sizes
            raise ShapeError(f"the state {name} cannot take the shape {sizes.show(value.shape)}")
        alias.write(value)
    others = (leaf for leaf in structure.leaves(graph["returns"]) if leaf[0] != "output")
    return outputs, [wrap(evaluate(dict([leaf]), replay.dims)) for leaf in others]


def _fixed(name: str, x: Value, shape: list[int]) -> Value:
    """A tensor of the state. Comparing its sizes is what makes them literal."""
    if x.shape != tuple(shape):
        raise CompilerBugError(f"the state {name} has the wrong shape")
    x.node.origin = name
    return _respelled(x)


def _respelled(x: Value) -> Value:
    """An input with plain ints for its fixed sizes, and one symbol for each dynamic dim."""
    resolve = trace.current().graph.scope.resolve
    shape, strides = tuple(map(resolve, x.shape)), tuple(map(resolve, x.strides))
    return primitives.add_node(Reshape(), [x], (x.dtype, shape, strides))[0]
