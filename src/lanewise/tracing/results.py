"""Makes outputs of what a traced function returned, and a recipe for each of its leaves."""

from __future__ import annotations

from collections import Counter
from typing import Any

from lanewise.errors import ShapeError, TracingError
from lanewise.ir import layout, sizes
from lanewise.ir.primitives import View
from lanewise.ops import primitives
from lanewise.ops.writing import Pick
from lanewise.runtime import buffers
from lanewise.tracing.aliases import Alias, Storage
from lanewise.tracing.recipes import Argument, Earlier, Item, OnArray, Other, ReadOnly, Recipe
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import TensorBase
from lanewise.tracing.trace import Trace


def _is_mutable(item: Any) -> bool:
    hashing = getattr(type(item), "__hash__", None)
    is_instance = hashing is object.__hash__ and hasattr(item, "__dict__") and not callable(item)
    return hashing is None or is_instance


class ResultRecorder:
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
                known[id(leaf)] = Earlier(position)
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
            return OnArray(type(tensor), self._output(alias.read(), alias), alias.names, None)
        view, offset, strides = alias.type, 0, alias.storage.value.strides
        for step in alias.path:
            if isinstance(step, Pick):  # a copy has to stand in, and a write to it would be lost
                copy = self._output(primitives.copy(alias.read()), alias)
                return ReadOnly(OnArray(type(tensor), copy, alias.names, None))
            if isinstance(step.node.op, View):
                offset += sizes.dot(step.node.op.starts, strides)  # type: ignore[assignment]
            strides = step.strides
        place = view.shape, view.strides, offset, view.dtype
        is_on_gpu = alias.device not in (None, "cpu")
        return OnArray(type(tensor), self._slot(alias.storage), alias.names, place, is_on_gpu)

    def _slot(self, storage: Storage) -> int:
        if storage not in self._slots:
            if not layout.is_dense(storage.value.shape, storage.value.strides):
                raise TracingError(
                    "cannot return several views of an array that is not an argument"
                )
            self._slots[storage] = self._output(storage.value, storage)
        return self._slots[storage]

    def _output(self, value: Any, place: Alias | Storage) -> int:
        graph, count = self._trace.graph, value.numel()
        if not sizes.is_late(count) and count >= buffers.MAX_BYTES:  # native arithmetic would wrap
            shape = tuple(map(sizes.hint, value.shape))
            raise ShapeError(f"a tensor of shape {shape} is too large to address")
        if place.device in (None, "cpu"):
            self.to_host.append(len(graph.outputs))
        is_dense = layout.is_dense(value.shape, value.strides)
        graph.outputs.append(value if is_dense else primitives.copy(value))
        return len(graph.inputs) + len(graph.outputs) - 1
