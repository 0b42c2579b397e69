"""Calls a function of tensors as a compiled program: an eager operator, or a region of `jit`."""

from __future__ import annotations

import enum
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy import ndarray

from lanewise import namespace
from lanewise.errors import DTypeError, GuardFailed, NeedsPython, WriteError
from lanewise.ir.dtypes import DType
from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array, address_of, readable
from lanewise.runtime.counters import totals
from lanewise.runtime.watching import watching
from lanewise.tracing import layout_classes, tree
from lanewise.tracing.bound import Bound, Outcome
from lanewise.tracing.cache import SIZES_DIFFER, CallCache, Variant
from lanewise.tracing.tensor_base import (
    TensorBase,
    active_trace,
    escaped,
    is_foreign_array,
)

if TYPE_CHECKING:
    from lanewise.tracing.call_trace import CallTrace
    from lanewise.tracing.trace import Closed, Trace

_FEW_WRITES = 2  # with more, sorting by address is faster than comparing every pair

_Failed: TypeAlias = tuple[Variant[Outcome], ...]


class FunctionLike:
    """The base of objects that stand for a function, and can be an argument as one can."""


# Arguments that cannot change behind the cache's back, and so can be part of a key.
_IMMUTABLE = (
    str, bytes, bool, type(None), type(...), DType, np.dtype, type, enum.Enum, range, frozenset,
    types.FunctionType, types.BuiltinFunctionType, FunctionLike,
)  # fmt: skip

# The parts of a key as Python's text, for code that knows its arguments' types without `_scan`.
KEY_FORMS = {
    ndarray: "({0}.dtype, {0}.shape, {0}.strides)",
    TensorBase: "{0}._signature",
    int: "{0}",
    float: "(float, {0} if abs({0}) > 0 else repr({0}))",
}


class Compiled:
    """With `is_operator`, an input that overlaps a destination is copied rather than refused.

    A caller that `owns_destinations` vouches that none does, which spares each call the search.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        cls: type[TensorBase],
        *,
        is_operator: bool,
        owns_destinations: bool = False,
        cache: CallCache[Outcome, Bound] | None = None,
    ) -> None:
        self._function, self._name, self._cls, self._is_operator = function, name, cls, is_operator
        self._owns_destinations = owns_destinations
        self._cache: CallCache[Outcome, Bound] = cache or CallCache()
        self._calls = self._cache.calls

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (recording := active_trace.get()) is not None:
            return self._inline(recording, args, kwargs)
        key: list[Any] = []
        arrays: list[Any] = []
        tensors: list[Any] = []
        others = self._scan(args, key, arrays, tensors)
        if kwargs:
            key.append(("keywords", *kwargs))
            others += self._scan(kwargs.values(), key, arrays, tensors)
        if others:
            self._admit(others)
        return self.call_scanned(args, tuple(key), arrays, tensors, kwargs)

    def call_scanned(
        self,
        args: tuple[Any, ...],
        key: tuple[Any, ...],
        arrays: list[Any],
        tensors: list[Any],
        kwargs: dict[str, Any],
        failed: _Failed = (),
    ) -> Any:
        """With what `_scan` finds. This call has already failed the late guards of `failed`."""
        call = self._calls.get(exact := key)
        if call is None and (copies := self._readable(tensors)):
            return self.call(*self._with_tensors(args, kwargs, self._wrapped(copies)))
        try:
            if call is not None and call.is_pure and not failed:
                return call.run(arrays, tensors)
            tensors = self._wrapped(tensors)
            if call is None or failed or call.captures is not None:
                call, arrays = self._prepare(exact, args, kwargs, tensors, (), failed)
            if call.updates and not self._is_operator:
                self._refuse_repeats(call, tensors)
            if call.written and not self._owns_destinations and self._conflicts(call, arrays):
                same_as = _first_identical(tensors)
                exact = (*key, ("same", *same_as))
                call, arrays = self._prepare(exact, args, kwargs, tensors, same_as, failed)
                if conflicts := self._conflicts(call, arrays):
                    return self._call_on_copies(call, conflicts, args, kwargs, tensors)
            return call.run(arrays, tensors)
        except NeedsPython as error:
            reason = str(error)
        except GuardFailed:
            assert call is not None
            call.variant.is_fickle |= call.traced_for is exact
            reason = SIZES_DIFFER if call.variant.is_fickle else ""
            failed = (*failed, call.variant)
        if not reason:
            return self.call_scanned(args, key, [], tensors, kwargs, failed)
        return self._fall_back(reason, *self._with_tensors(args, kwargs, self._wrapped(tensors)))

    def _fall_back(self, reason: str, args: Any, kwargs: Any) -> Any:
        totals.fallbacks += 1
        run = partial(self._uncompiled, args, kwargs)
        if (watcher := watching.get()) is None:
            return run()
        return watcher.fall_back(f"{self._name} in Python ({reason})", "", run, is_pure=False)

    def _uncompiled(self, args: Any, kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def compile_for(self, args: tuple[Any, ...]) -> None:
        """Do all that a call would but run. The arrays' memory is not touched."""
        key: list[Any] = []
        tensors: list[Any] = []
        self._scan(args, key, [], tensors)
        self._prepare(tuple(key), args, {}, self._wrapped(tensors), (), ())

    @staticmethod
    def _readable(tensors: list[Any]) -> list[Any] | None:
        """With copies of the arrays that kernels cannot address, if there are any."""
        copies = [readable(x) if type(x) is ndarray else x for x in tensors]
        return copies if any(map(operator.is_not, copies, tensors)) else None

    def _wrapped(self, tensors: list[Any]) -> list[Any]:
        wrap = self._cls._wrap
        return [wrap(x.view(), (None,) * x.ndim) if type(x) is ndarray else x for x in tensors]

    def _admit(self, arrays: Sequence[Any]) -> None:
        self._cls._admit(arrays, broadcasts=self._is_operator)

    def _inline(self, recording: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Become part of the caller's trace. The function still sees arrays as tensors."""
        leaves: list[Any] = []
        structure = tree.flatten((args, kwargs), leaves)
        if others := [*filter(is_foreign_array, leaves)]:
            self._admit(others)
            if not self._is_operator:
                leaves = [self._cls._adopt(x) if is_foreign_array(x) else x for x in leaves]
            args, kwargs = tree.unflatten(structure, iter(leaves))
        if self._is_operator:
            args, kwargs = recording.for_operator((args, kwargs))
        return self._function(*args, **kwargs)

    def _prepare(
        self,
        key: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[Any],
        same_as: tuple[int, ...],
        failed: _Failed,
    ) -> tuple[Bound, list[Array]]:
        """The call for these arguments, and its input arrays."""
        call = self._calls.get(key)
        if (
            call is None
            or failed
            or (call.captures is not None and not call.captures.are_current())
        ):
            call = self._bind(key, args, kwargs, tensors, same_as, failed)
        arrays = [tensor._array for tensor in tensors]
        if call.captures is not None:
            arrays += call.captures.arrays()
        return call, arrays

    def _scan(
        self, items: Iterable[Any], key: list[Any], arrays: list[Any], tensors: list[Any]
    ) -> tuple[Any, ...]:
        """Append what tells these arguments from any others, and collect their arrays and tensors.

        NumPy's arrays are yet to be `_wrapped`, which a pure call is spared. Returns the arrays
        of other types.
        """
        others: tuple[Any, ...] = ()
        for item in items:
            kind = type(item)
            if kind is self._cls and item._alias is None:
                key.append(item._signature)
                arrays.append(item._array)
                tensors.append(item)
            elif kind is ndarray:
                key.append((item.dtype, item.shape, item.strides, (None,) * item.ndim, "cpu"))
                arrays.append(item)
                tensors.append(item)
            elif kind is int or kind is str or item is None:
                key.append(item)
            elif kind is float:  # -0.0 equals 0.0, and NaN equals nothing
                key.append((float, item if abs(item) > 0 else repr(item)))
            elif (parts := tree.split(item)) is not None:
                key.append((kind, parts[0], *map(type, parts[0] or ())))  # 1 == 1.0 == True
                others += self._scan(parts[1], key, arrays, tensors)
                key.append(())
            elif is_foreign_array(item):
                self._scan([self._cls._adopt(item)], key, arrays, tensors)
                others += (item,)
            elif isinstance(leaf := self._leaf(item), _IMMUTABLE):
                key.append((kind, leaf, kind in (range, frozenset) and repr(leaf)))
            else:
                self._scan([leaf], key, arrays, tensors)
        return others

    def _leaf(self, item: Any) -> Any:
        """An argument as a tensor, a Python number or something immutable."""
        if isinstance(item, _IMMUTABLE) or type(item) in (int, float):
            return item
        if isinstance(item, TensorBase):
            if item._alias is not None:
                raise escaped(item._alias)
            return self._cls._wrap(item._array, item._signature[3])
        if isinstance(item, np.generic) or is_foreign_array(item):
            return self._cls._adopt(item)
        if isinstance(item, int | float):
            return int(item) if isinstance(item, int) else float(item)
        raise DTypeError(
            f"{self._name}: cannot take a {type(item).__name__}; pass tensors, arrays, numbers and "
            "strings, nested in tuples, lists, dicts or dataclasses, and close over the rest"
        )

    def _bind(
        self,
        key: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[Any],
        same_as: tuple[int, ...],
        failed: _Failed,
    ) -> Bound:
        if reason := self._cache.refusals.get(key):
            raise NeedsPython(reason)
        numbers: list[int | float] = []
        kind = tuple([_generalise(part, numbers) for part in key])
        made: list[Variant[Outcome]] = []

        def make() -> Variant[Outcome]:
            closed = self.trace(self._with_tensors(args, kwargs, tensors), same_as)
            made.append(Variant.of(closed, closed.results.to_host))
            return made[0]

        try:
            call = Bound(*self._cache.variant_for(kind, numbers, make, failed))
        except NeedsPython as error:
            self._cache.refuse(key, str(error))
            raise
        call.traced_for = key if made else None
        arrays = [x._array for x in tensors] + (call.captures.arrays() if call.captures else [])
        for slot in call.written:
            if buffers.overlaps_itself(arrays[slot].shape, arrays[slot].strides):
                raise WriteError(
                    f"{self._name}: cannot write to a tensor whose elements share memory, such as "
                    "a broadcast or a view of windows; write to a clone"
                )
        return self._cache.remember(key, call)

    def trace(self, arguments: Any, same_as: tuple[int, ...] = ()) -> Closed[Outcome]:
        """`arguments` are `(args, kwargs)`. Only a process that gets here imports the operators."""
        function = namespace.load("lanewise.tracing.function")
        closed: Closed[Outcome] = function.trace_call(
            self._function, self._new_trace(), arguments, same_as
        )
        return closed

    def _new_trace(self) -> CallTrace:
        from lanewise.tracing.call_trace import CallTrace

        return CallTrace(self._name)

    def _conflicts(self, call: Bound, arrays: list[Array]) -> list[int]:
        """The inputs that overlap another, which gets written."""
        for slot in call.written:
            if not arrays[slot].flags.writeable:
                raise WriteError(
                    f"{self._name}: cannot write to this tensor: its array is read-only, or had to "
                    "be copied in (big-endian, unaligned or from `__array__`); write to a clone"
                )
        written, used = call.written, call.used
        if len(written) > _FEW_WRITES:
            used = buffers.neighbours(arrays, used)
            written = [slot for slot in used if slot in written]
        return [
            other
            for slot in written
            for other in used
            if other != slot and buffers.overlap(arrays[slot], arrays[other])
        ]

    def _refuse_repeats(self, call: Bound, tensors: list[Any]) -> None:
        if any(sum(x is tensors[slot] for x in tensors) > 1 for slot in call.updates):
            raise WriteError(
                f"{self._name}: changes the shape or names of a tensor that is passed twice; "
                "pass a view of it, such as `x[...]`, in one place"
            )

    def _call_on_copies(
        self, call: Bound, conflicts: list[int], args: Any, kwargs: Any, tensors: list[Any]
    ) -> Any:
        if not self._is_operator or not set(conflicts).isdisjoint(call.written):
            raise WriteError(
                f"{self._name}: writes to a tensor that overlaps another of its inputs; "
                "pass a clone of one of them"
            )
        safe = [
            self._cls._wrap(x._array.copy("K"), x._signature[3]) if slot in conflicts else x
            for slot, x in enumerate(tensors)
        ]
        return self.call(*self._with_tensors(args, kwargs, safe))

    def _with_tensors(self, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
        """The arguments with plain leaves, and with these in place of their tensors and arrays."""
        remaining = iter(tensors)

        def leaf(item: Any) -> Any:
            is_tensor = isinstance(item, TensorBase) or is_foreign_array(item)
            return next(remaining) if is_tensor else self._leaf(item)

        return tree.map_leaves(leaf, (args, kwargs))


def _first_identical(tensors: list[Any]) -> tuple[int, ...]:
    """For each tensor the first that is the very same view, so that they are traced as one."""
    first: dict[Any, int] = {}
    return tuple(
        first.setdefault((address_of(x._array), x._array.flags.writeable, x._signature[:3]), slot)
        for slot, x in enumerate(tensors)
    )


def _generalise(part: Any, numbers: list[int | float]) -> Any:
    """A part of a call's key without the numbers that a program takes at run time."""
    if type(part) is int:
        numbers.append(part)
        return int
    if type(part) is tuple and part:
        if part[0] is float:
            numbers.append(float(part[1]))
            return float
        if isinstance(part[0], np.dtype):
            dtype, shape, strides, *rest = part
            return dtype, layout_classes.classify(shape, strides, dtype.itemsize, numbers), *rest
    return part
