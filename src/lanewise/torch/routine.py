"""Compiled programs that run on PyTorch's own memory.

Tensors cross as addresses. Going through NumPy would cost more, and would leave their storage
unable to be resized ever after.
"""

from __future__ import annotations

import contextlib
import gc
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from lanewise.errors import GuardFailed, LanewiseError, UnsupportedError, WriteError
from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Graph, current_graph
from lanewise.ir.sizes import Shape
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.runtime import buffers
from lanewise.runtime.buffers import memory_at
from lanewise.runtime.gpu import canonical
from lanewise.runtime.snapshots import Comparison
from lanewise.torch import frozen, private
from lanewise.torch.aten.dtypes import FROM_TORCH, TO_TORCH
from lanewise.tracing import layout_classes
from lanewise.tracing.cache import SIZES_DIFFER, Admission, CallCache, Variant
from lanewise.tracing.trace import Trace, trace

Ints: TypeAlias = tuple[int, ...]
_Types: TypeAlias = list[tuple[DType, Shape]]


class _Bound(NamedTuple):
    """A variant, for the sizes and the frozen tensors of one call."""

    plan: Any
    types: list[tuple[Ints, Ints, torch.dtype]]  # the shape, strides and dtype of each result
    prepared: list[Any]  # if anything is frozen, the memory to launch on
    comparison: Comparison | None  # which tells that it is out of date


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A large graph sets off full ones, and each walks all that PyTorch's tracing has left."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Routine(ABC):
    """A function of `tensor_count` tensors and then numbers, which returns new tensors."""

    def __init__(self, tensor_count: int, device: torch.device) -> None:
        self._tensor_count, self.device = tensor_count, device
        self.frozen: set[int] = set()  # the positions of the tensors that will not change
        self._cache: CallCache[_Types, _Bound] = CallCache()
        self._calls = self._cache.calls

    @abstractmethod
    def assume(self, shapes: list[Shape], numbers: list[Any]) -> None:
        """Compare what is known to be equal. That records guards, and merges their symbols."""

    @abstractmethod
    def trace(self, arguments: list[Any]) -> list[Value]:
        """Record the work. The results must be dense."""

    @abstractmethod
    def strides_of(self, position: int, shape: Ints, tensors: Sequence[Any]) -> Ints:
        """The strides that PyTorch is to see for a result, in the order that it was traced in."""

    @abstractmethod
    def hand_over(self, args: Sequence[Any], problem: str) -> Any:
        """Let PyTorch do the work. A program that fails has written nothing, so that is safe."""

    def has_one_layout(self, position: int) -> bool:
        """Whether PyTorch traces again for a tensor of other sizes or strides in this place."""
        return False

    def entry(self) -> Callable[..., Any]:
        return self._on_cpu() if self.device.type == "cpu" else self._on_gpu()

    def _on_gpu(self) -> Callable[..., Any]:
        from lanewise.torch import gpu  # only a process with a GPU pays for it

        def routine(*args: Any) -> Any:
            tensors, numbers = args[: self._tensor_count], args[self._tensor_count :]
            kinds = [(x.shape, x.stride(), x.dtype, x.is_neg()) for x in tensors]
            key = (*kinds, *map(repr, numbers))
            try:
                stream = gpu.current_stream(self.device)
                plan, types, *_ = self._calls.get(key) or self._bind(key, args)
                return gpu.run(plan, tensors, types, self.device, stream)
            except LanewiseError as error:
                problem = str(error)
            return self.hand_over(args, problem)

        return routine

    def _on_cpu(self) -> Callable[..., Any]:
        count, calls, allocate = self._tensor_count, self._calls, private.allocate
        # A model has hundreds of weights, and each question to one takes a tenth of a microsecond.
        weights = sorted(self.frozen)
        asked = [k for k in range(count) if k not in self.frozen or not self.has_one_layout(k)]

        def routine(*args: Any) -> Any:
            tensors = [args[k] for k in asked] if weights else args[:count]
            key: list[Any] = [(x.shape, x.stride(), x.dtype, x.is_neg()) for x in tensors]
            if len(args) > count:
                key += map(repr, args[count:])  # which tells -0.0 from 0.0, and 1 from 1.0
            if weights:
                key.append(frozen.key_of([args[k] for k in weights]))
            addresses = [x.data_ptr() for x in tensors]
            try:
                if 0 in addresses and any(x.numel() and not x.data_ptr() for x in tensors):
                    raise UnsupportedError("a tensor has no memory")
                bound = calls.get(tuple(key))
                if bound is None or (bound.comparison and bound.comparison.differs()):
                    bound = self._bind(tuple(key), args)
                plan, types, prepared, _ = bound
                results = [allocate(*result) for result in types]
                addresses += [x.data_ptr() for x in results]
                for position, size in plan.large_outputs:
                    buffers.prefer_huge_pages(results[position].data_ptr(), size)
                memory = [*map(memory_at, addresses)]
                if weights:
                    own, memory = memory, prepared.copy()
                    for slot, place in zip([*asked, *range(count, count + len(types))], own):
                        memory[slot] = place
                plan.launch(memory, torch.get_num_threads(), private.LIBRARY)
                return results
            except (LanewiseError, GuardFailed) as error:
                problem = str(error) or SIZES_DIFFER
            return self.hand_over(args, problem)

        return routine

    def _bind(self, key: tuple[Any, ...], args: Sequence[Any]) -> _Bound:
        tensors = args[: self._tensor_count]
        if any(x.is_neg() for x in tensors):
            raise UnsupportedError("a tensor is lazily negated")
        if any(x.numel() and not x.data_ptr() for x in tensors):
            raise UnsupportedError("a tensor has no memory")
        if refusal := self._cache.refusals.get(key):
            raise UnsupportedError(refusal)
        try:
            variant, evaluate, plan = self.variant_for(tensors, args[self._tensor_count :])
        except LanewiseError as error:
            self._cache.refuse(key, str(error))  # so that it is not traced again
            raise
        written = (tensors[slot] for slot in variant.written)
        if any(buffers.overlaps_itself(x.shape, x.stride()) for x in written):
            raise WriteError("a tensor that is written has elements that share memory")
        types = []
        for position, (dtype, symbolic) in enumerate(variant.results):
            shape = tuple(map(evaluate, symbolic))
            types.append((shape, self.strides_of(position, shape, tensors), TO_TORCH[dtype]))
        if not self.frozen:
            return self._cache.remember(key, _Bound(plan, types, [], None))
        derived, comparison = frozen.derive(variant.compiled, tensors, self.frozen, self)
        prepared = [*(memory_at(x.data_ptr()) for x in tensors), *[None] * len(types), *derived]
        return self._cache.remember(key, _Bound(plan, types, prepared, comparison))

    def release(self) -> None:
        self._calls.clear()

    def variant_for(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> Admission[_Types]:
        values: list[int | float] = []
        kind: list[Any] = [
            (x.dtype, layout_classes.classify(tuple(x.shape), x.stride(), 1, values))
            for x in tensors
        ]
        kind += [number if type(number) is bool else type(number) for number in numbers]
        values += [number for number in numbers if type(number) is not bool]

        def make() -> Variant[_Types]:
            recording = Trace("a region", Graph(device=canonical(self.device)))
            return Variant.of(trace(recording, lambda: self._record(tensors, numbers)))

        with _without_collections():
            return self._cache.variant_for(tuple(kind), values, make)

    def _record(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> _Types:
        graph = current_graph()
        scope = graph.scope
        found = [layout_classes.symbolise(tuple(x.shape), x.stride(), 1, scope) for x in tensors]
        makers: dict[type, Callable[[Any], Any]] = {int: scope.symbol, float: scope.real}
        symbols = [makers.get(type(number), bool)(number) for number in numbers]
        self.assume([shape for shape, _ in found], symbols)
        for slot in self.frozen:
            for size in (*found[slot][0], *found[slot][1]):
                operator.index(size)  # a guard, which makes it a plain int
        for slot, (x, pair) in enumerate(zip(tensors, found)):
            shape, strides = (tuple(map(scope.resolve, part)) for part in pair)
            primitives.add_input(FROM_TORCH[x.dtype], shape, strides, frozen=slot in self.frozen)
        graph.outputs += self.trace([*graph.inputs, *map(scope.resolve, symbols)])
        return [(value.dtype, value.shape) for value in graph.outputs]
