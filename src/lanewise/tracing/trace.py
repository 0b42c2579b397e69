"""Records a function as a closed graph. Every door does so through `trace`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, Generic, TypeVar

from lanewise.errors import DeviceError, NeedsPython, TracingError
from lanewise.ir import dtypes
from lanewise.ir.control import Ordered, primitives_of
from lanewise.ir.graph import Graph
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.tracing import layout_classes
from lanewise.tracing.aliases import Alias, Storage
from lanewise.tracing.bodies import Body
from lanewise.tracing.captures import Captures
from lanewise.tracing.late_sizes import LateSizes
from lanewise.tracing.tensor_base import Names, TensorBase, active_trace, escaped

Results = TypeVar("Results")


@dataclass(frozen=True)
class Closed(Generic[Results]):
    """A traced function. Its graph has the inputs, outputs and writes, and its scope the guards."""

    graph: Graph
    captures: Captures  # the last of the inputs
    results: Results  # what the door needs to make sense of the outputs

    @property
    def written(self) -> list[int]:
        return [slot for slot, value in enumerate(self.graph.inputs) if value in self.graph.writes]


def trace(recording: Trace, record: Callable[[], Results]) -> Closed[Results]:
    """Run `record`, which adds inputs, calls operators and adds outputs, and close its graph."""
    graph, recording.root = recording.graph, sys._getframe()
    token = active_trace.set(recording)
    try:
        with graph.recording():
            results = record()
    finally:
        active_trace.reset(token)
        graph.scope.is_tracing, recording.root = False, None
        del recording.late_sizes, recording.invoke  # cycles, which would keep the call's arrays
    for storage in recording.storages:
        if storage.input is not None and storage.value is not storage.input:
            graph.writes[storage.input] = storage.value
    return Closed(placed(graph), recording.captures, results)


def placed(graph: Graph) -> Graph:
    """Give bodies the graph's device, which a tensor may have decided after they were closed."""
    for node in primitives_of(graph.nodes) if graph.device != "cpu" else ():
        for body in node.op.bodies().values() if isinstance(node.op, Ordered) else ():
            body.device = graph.device
            placed(body)
    return graph


class Trace:
    """The state of a trace that is under way."""

    unrolls = False  # whether Python runs the loops and decides the branches

    def __init__(self, name: str, graph: Graph | None = None) -> None:
        self.name = name
        self.graph = graph or Graph()
        self.root: FrameType | None = None  # the frames from this one out are not being traced
        self.line = ""  # the user's, if their code is being read and so has no frame
        self.invoke: Callable[..., Any] = operator.call  # calls a function of the user's
        self.storages: list[Storage] = []  # one for each of the graph's inputs
        self.captures = Captures()  # the inputs that are not arguments
        self.derived = DerivedValues()  # from the frozen inputs; traces may share one
        self.differentiated: list[Value] = []  # by the calls of `grad` now under way
        self.bodies: list[Body] = []  # those being traced, from the outermost in
        self.stored: dict[Storage, Value] = {}  # what loops have left in the caller's memory
        self.late_sizes = LateSizes(self)
        self._captured: dict[int, tuple[Any, Alias]] = {}

    @property
    def body(self) -> Body | None:
        return self.bodies[-1] if self.bodies else None

    def _input(self, array: Array, names: Names, *, symbolic: bool, frozen: bool = False) -> Alias:
        size = array.itemsize
        if symbolic:
            shape, strides = layout_classes.symbolise(
                array.shape, array.strides, size, self.graph.scope
            )
        else:
            shape = array.shape
            strides = tuple(step // size * (n != 1) for step, n in zip(array.strides, shape))
        value = primitives.add_input(dtypes.FROM_NUMPY[array.dtype], shape, strides, frozen=frozen)
        self.storages.append(Storage(value, self._admit(array.device), value))
        alias = Alias(self, self.storages[-1], (), names, value)
        alias.body = None
        return alias

    def argument(self, tensor: TensorBase) -> Alias:
        return self._input(tensor._array, tensor._signature[3], symbolic=True)

    def constant(self, array: Array, names: Names, *, frozen: bool = False) -> Alias:
        """An array from a closure or from the function's own body. Calls read it where it lies."""
        alias = self._input(self.captures.add_array(array), names, symbolic=False, frozen=frozen)
        alias.storage.is_constant = True
        return alias

    def alias_of(self, tensor: TensorBase) -> Alias:
        alias: Alias | None = tensor._alias
        if alias is None:
            if id(tensor) not in self._captured:
                captured = self._input(tensor._array, tensor._signature[3], symbolic=False)
                self._captured[id(tensor)] = tensor, captured
                self.captures.add_tensor(tensor)
            return self._captured[id(tensor)][1]
        if alias.trace is not self:
            raise escaped(alias)
        return alias

    def lends_data(self, tensor: TensorBase) -> bool:
        """Whether Python may read a captured tensor now. If so, the program depends on its data."""
        storage = self.alias_of(tensor).storage
        self.captures.note_read(tensor._array)
        for body in self.bodies:
            body.lent.add(storage)
        return not storage.writes

    def reach(self, alias: Alias) -> None:
        """Make the contents of a tensor's storage valid in the body that is being traced."""
        if alias.body is not None and not alias.body.is_open:
            raise TracingError(
                f"this tensor was made, or given its shape or names, inside {alias.body.name}; "
                "return it from that function instead of keeping it"
            )
        if alias.storage.is_spent:
            raise NeedsPython("a tensor is used after a loop has written to it as a carry")
        for body in self.bodies[alias.storage.depth :]:
            body.reach(alias.storage)

    def fresh(self, value: Value, names: Names, device: str | None = None) -> Alias:
        storage = Storage(value, self._admit(device), home=self.body, depth=len(self.bodies))
        return Alias(self, storage, (), names, value)

    def _admit(self, device: str | None) -> str | None:
        """A program that has any tensor on a GPU runs there, and copies its other tensors."""
        if device not in (None, "cpu", self.graph.device):
            if self.graph.device != "cpu":
                raise DeviceError(
                    f"one call cannot use both {self.graph.device} and {device}; "
                    "move its tensors to one of them with `.to(device)`"
                )
            self.graph.device = str(device)
        return device

    def for_operator(self, arguments: Any) -> Any:
        """An operator's arguments. Plain numbers among them are compiled in."""
        return arguments

    def size_of(self, alias: Alias, purpose: str, *, is_count: bool = False) -> Size:
        """The value of a 0-d integer, as a size. Only some doors can return results of such."""
        raise TracingError(f"{purpose} needs this tensor's data, which {self.name} does not have")

    def data(self, alias: Alias, purpose: str) -> Array:
        raise TracingError(
            f"{purpose} needs this tensor's data, which does not exist while it is traced; "
            "use lanewise.where, cond or while_loop"
        )


def current() -> Trace:
    trace = active_trace.get()
    assert trace is not None
    return trace
