"""How a program's arrays become what the traced function returned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from lanewise.errors import ShapeError, TracingError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.primitives import View
from lanewise.ir.scope import Evaluator
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.writing import Pick
from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array
from lanewise.runtime.device_array import DeviceArray
from lanewise.tracing.aliases import Alias, Storage
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import Names, TensorBase
from lanewise.tracing.trace import Trace

# From a call's arrays (inputs, then outputs), its tensor arguments and the leaves made so far.
Maker: TypeAlias = Callable[[list[Array], list[Any], list[Any]], Any]


@dataclass(frozen=True)
class Window:
    """A tensor on one of the call's arrays."""

    cls: type[TensorBase]
    slot: int
    names: Names
    place: tuple[Shape, Shape, Size, DType] | None  # shape, strides, offset, dtype; None for all
    is_on_gpu: bool = False

    def bind(self, evaluate: Evaluator) -> Maker:
        wrap, slot, names = self.cls._wrap, self.slot, self.names
        if self.place is None:
            return lambda arrays, tensors, made: wrap(arrays[slot], names)
        dtype, size = self.place[3].dtype, self.place[3].itemsize
        shape = tuple(map(evaluate, self.place[0]))
        # A slice may have any step at all if it never takes one.
        strides = tuple(size * evaluate(step) * (n > 1) for step, n in zip(self.place[1], shape))
        view: Callable[..., Any] = DeviceArray.window if self.is_on_gpu else buffers.view
        offset = 0 if 0 in shape else size * evaluate(self.place[2])
        return lambda arrays, tensors, made: wrap(
            view(arrays[slot], shape, strides, offset).view(dtype), names
        )


@dataclass(frozen=True)
class ReadOnly:
    window: Window

    def bind(self, evaluate: Evaluator) -> Maker:
        make = self.window.bind(evaluate)

        def protect(arrays: list[Array], tensors: list[Any], made: list[Any]) -> Any:
            tensor = make(arrays, tensors, made)
            tensor._array.flags.writeable = False
            return tensor

        return protect


@dataclass(frozen=True)
class Item:
    """The Python number that a 0-d array holds."""

    slot: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: arrays[self.slot].item()


@dataclass(frozen=True)
class Argument:
    """One of the call's own tensors."""

    position: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: tensors[self.position]


@dataclass(frozen=True)
class Repeat:
    """An earlier leaf."""

    position: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: made[self.position]


@dataclass(frozen=True, eq=False)
class Other:
    """A number, which may be symbolic, or an object that every call returns."""

    leaf: Any

    def bind(self, evaluate: Evaluator) -> Maker:
        value = evaluate(self.leaf)
        return lambda arrays, tensors, made: value


Recipe: TypeAlias = Window | ReadOnly | Item | Argument | Repeat | Other


def _is_mutable(item: Any) -> bool:
    hashing = getattr(type(item), "__hash__", None)
    is_instance = hashing is object.__hash__ and hasattr(item, "__dict__") and not callable(item)
    return hashing is None or is_instance


class Results:
    """Adds a trace's results to its graph as outputs, and says how to make each leaf from them.

    Results share memory with the arguments and with each other just as they would eagerly.
    """

    def __init__(self, trace: Trace, leaves: list[Any], arguments: list[TensorBase]) -> None:
        self._trace = trace
        traced = {id(x): x for x in leaves if isinstance(x, TensorBase) and x._alias is not None}
        self._sharers = Counter(trace.alias_of(tensor).storage for tensor in traced.values())
        self._slots = {s: slot for slot, s in enumerate(trace.storages) if not s.is_constant}
        known: dict[int, Recipe] = {id(x): Argument(k) for k, x in enumerate(arguments)}
        self.recipes: list[Recipe] = []
        self.to_host: list[int] = []  # the outputs that belong on the CPU, wherever they are made
        for position, leaf in enumerate(leaves):
            if id(leaf) in known:
                self.recipes.append(known[id(leaf)])
            elif id(leaf) in traced:
                self.recipes.append(self.tensor(leaf))
                known[id(leaf)] = Repeat(position)
            else:
                self.recipes.append(self._other(leaf))

    def _other(self, leaf: Any) -> Recipe:
        if type(leaf) is Symbolic:
            return Other(leaf.number)
        if _is_mutable(leaf) and not isinstance(leaf, TensorBase):
            raise TracingError(
                f"{self._trace.name} returned a {type(leaf).__name__}, which every call would "
                "share; return tensors and numbers, in tuples, lists, dicts or dataclasses"
            )
        return Other(leaf)

    def tensor(self, tensor: TensorBase) -> Recipe:
        alias: Alias = tensor._alias
        self._trace.reach(alias)
        if tensor._is_number:
            return Item(self._output(alias.read(), Storage(alias.type, "cpu")))
        if alias.type.ndim > buffers.MAX_DIMS:
            raise ShapeError(f"a tensor has at most {buffers.MAX_DIMS} dims, not {alias.type.ndim}")
        if alias.storage not in self._slots and self._sharers[alias.storage] <= 1:
            return Window(type(tensor), self._output(alias.read(), alias), alias.names, None)
        view, offset, strides = alias.type, 0, alias.storage.value.strides
        for step in alias.path:
            if isinstance(step, Pick):  # a copy has to stand in, and a write to it would be lost
                copy = self._output(primitives.copy(alias.read()), alias)
                return ReadOnly(Window(type(tensor), copy, alias.names, None))
            if isinstance(step.node.op, View):
                offset += sizes.dot(step.node.op.starts, strides)  # type: ignore[assignment]
            strides = step.strides
        place = view.shape, view.strides, offset, view.dtype
        is_on_gpu = alias.device not in (None, "cpu")
        return Window(type(tensor), self._slot(alias.storage), alias.names, place, is_on_gpu)

    def _slot(self, storage: Storage) -> int:
        if storage not in self._slots:
            if not layout.is_dense(storage.value.shape, storage.value.strides):
                raise TracingError(
                    "cannot return several views of an array that is not an argument"
                )
            self._slots[storage] = self._output(storage.value, storage)
        return self._slots[storage]

    def _output(self, value: Any, place: Alias | Storage) -> int:
        graph = self._trace.graph
        if place.device in (None, "cpu"):
            self.to_host.append(len(graph.outputs))
        is_dense = layout.is_dense(value.shape, value.strides)
        graph.outputs.append(value if is_dense else primitives.copy(value))
        return len(graph.inputs) + len(graph.outputs) - 1
