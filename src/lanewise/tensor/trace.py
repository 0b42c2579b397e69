"""Records a function as a pure graph, turning its writes into values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from lanewise.compiler.pipeline import compile_graph
from lanewise.errors import DeviceError, TracingError, WriteError
from lanewise.ir import dtypes, graph
from lanewise.ir.graph import Graph
from lanewise.ir.scope import Evaluator
from lanewise.ops import primitives, writing
from lanewise.ops.value import Value
from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.program import Program
from lanewise.tensor import layouts
from lanewise.tensor.base import TensorBase, active_trace
from lanewise.tensor.captures import Captures
from lanewise.tensor.names import Names

T = TypeVar("T", bound=TensorBase)


@dataclass(eq=False)
class Storage:
    """The memory that a tensor and its views share, as it would be in an eager run."""

    value: Value  # what it holds now
    device: str | None  # None if the function made it, and named no device: it goes with any
    input: Value | None = None  # what it held on entry, if it is the caller's
    is_constant: bool = False  # an array that the function itself brought in
    is_exclusive: bool = False  # threads that share it take turns at running the program


@dataclass(eq=False)
class Alias:
    """A traced tensor: views taken one after another of a storage."""

    trace: Trace
    storage: Storage
    path: tuple[graph.Value | writing.Pick, ...]
    names: Names
    _value: Value
    _of: Value = field(init=False)  # the storage's contents that `_value` shows

    def __post_init__(self) -> None:
        self._of = self.storage.value

    def _chain(self) -> list[Value]:
        chain = [self.storage.value]
        for view in self.path:
            chain.append(writing.replay(view, chain[-1]))
        return chain

    @property
    def type(self) -> Value:
        """A value with this tensor's dtype, shape and strides. Its contents may be stale."""
        return self._value

    @property
    def device(self) -> str | None:
        return self.storage.device

    def read(self) -> Value:
        if self._of is not self.storage.value:
            self._value, self._of = self._chain()[-1], self.storage.value
        return self._value

    def renamed(self, names: Names) -> Alias:
        return Alias(self.trace, self.storage, self.path, names, self.read())

    def picked(self, pick: writing.Pick) -> Alias:
        names = tuple(name for dim, name in enumerate(self.names) if dim not in pick.dims)
        value = writing.replay(pick, self.read())
        return Alias(self.trace, self.storage, (*self.path, pick), names, value)

    def write(self, contents: Value) -> None:
        """`contents` has this tensor's dtype and shape."""
        if self.storage.is_constant:
            raise WriteError(
                "cannot write to an array that is not an argument of the jitted function; "
                "pass it in, or write to a clone"
            )
        for view, base in reversed(list(zip(self.path, self._chain()))):
            contents = writing.write_through(view, base, contents)
        self.storage.value = primitives.copy(contents, self.storage.value.strides)


class Trace:
    def __init__(self, name: str) -> None:
        self.name = name
        self.graph = Graph()
        self.storages: list[Storage] = []  # one for each of the graph's inputs
        self.captures = Captures()  # the inputs that are not arguments
        self.derived = DerivedValues()  # from the frozen inputs; traces may share one
        self.differentiated: list[Value] = []  # by the calls of `grad` now under way
        self._captured: dict[int, tuple[Any, Alias]] = {}

    def _input(self, array: Array, names: Names, *, symbolic: bool, frozen: bool = False) -> Alias:
        size = array.itemsize
        if symbolic:
            shape, strides = layouts.symbolise(array.shape, array.strides, size, self.graph.scope)
        else:
            shape = array.shape
            strides = tuple(step // size * (n != 1) for step, n in zip(array.strides, shape))
        value = primitives.add_input(dtypes.FROM_NUMPY[array.dtype], shape, strides, frozen=frozen)
        self.storages.append(Storage(value, self._admit(array.device), value))
        return Alias(self, self.storages[-1], (), names, value)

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
        return storage.value is storage.input

    def fresh(self, value: Value, names: Names, device: str | None = None) -> Alias:
        return Alias(self, Storage(value, self._admit(device)), (), names, value)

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

    def data(self, alias: Alias, purpose: str) -> Array:
        raise TracingError(
            f"{purpose} needs this tensor's data, which does not exist while jit traces the "
            "function. Choose between values with lanewise.where, pass what Python must branch "
            "on as a plain argument, or return the tensor and decide outside the function"
        )

    def compile(self) -> tuple[Program, Evaluator]:
        """The program, and the values of its symbols in the call that was traced."""
        return compile_graph(self.graph), self.graph.scope.as_traced()


def escaped(alias: Alias) -> TracingError:
    return TracingError(
        f"this tensor was traced inside {alias.trace.name} and has no data; "
        "return it from that function instead of keeping it"
    )


def traced(cls: type[T], alias: Alias) -> T:
    tensor = object.__new__(cls)
    tensor._alias = alias
    return tensor


def current() -> Trace:
    trace = active_trace.get()
    assert trace is not None
    return trace
