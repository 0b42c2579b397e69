"""Keeps an explained call from changing what its caller holds."""

from __future__ import annotations

import copy
import types
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Evaluator
from lanewise.runtime.buffers import Array, address_of, owner_of
from lanewise.runtime.device_array import DeviceArray
from lanewise.tracing import tree
from lanewise.tracing.tensor_base import TensorBase, is_array

_MAX_DEPTH = 8  # at which tensors are looked for in an argument


def saved(array: Array | DeviceArray) -> Callable[[], None]:
    """A function that gives an array back the bits that it has now."""
    if isinstance(array, DeviceArray):
        return partial(array.upload, array.download())
    bits = array.view(f"V{array.itemsize}")
    before = bits.copy("K")
    return lambda: np.copyto(bits, before)


def memory_of(holder: Any, buffer: Buffer, evaluate: Evaluator) -> Array | DeviceArray:
    """The elements of a program's input, which is an array or only an address."""
    if isinstance(holder, DeviceArray):
        return holder
    size = buffer.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address_of(holder), False),
        "shape": tuple(map(evaluate, buffer.shape)),
        "strides": tuple(size * evaluate(stride) for stride in buffer.strides),
        "typestr": f"|V{size}",
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, holder=holder))


def _owner(holder: Any) -> Any:
    if isinstance(holder, DeviceArray):
        return holder.block
    return owner_of(holder) if isinstance(holder, np.ndarray) else None


class ReturnedMemory:
    """The memory that the call's programs have returned. Some doors give only its address."""

    def __init__(self) -> None:
        self.addresses: set[int] = set()  # what existed before the call cannot lie at one of these
        self._owners: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        self._writers: dict[int, list[int]] = {}

    def add(self, holder: Any, writers: list[int]) -> None:
        self.addresses.add(address_of(holder))
        if (owner := _owner(holder)) is not None:
            self._owners[id(owner)], self._writers[id(owner)] = owner, writers

    def __contains__(self, holder: Any) -> bool:
        return id(_owner(holder)) in self._owners

    def writers_of(self, holder: Any) -> list[int]:
        """The numbers of the kernels that have written an array, if it is one of these."""
        return self._writers[id(_owner(holder))] if holder in self else []


class StandIns:
    """Makes new tensors and containers on the same memory, for the call to rename or append to."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []  # that Python's own code could write to
        self._made: dict[int, Any] = {}

    def of(self, item: Any, depth: int = _MAX_DEPTH) -> Any:
        if id(item) not in self._made:
            self._made[id(item)] = item  # which is what a cycle finds
            self._made[id(item)] = self._make(item, depth) if depth else item
        return self._made[id(item)]

    def _make(self, item: Any, depth: int) -> Any:
        if isinstance(item, TensorBase):
            return item if item._alias else item._wrap(item._array, item._signature[3])
        if type(item) is np.ndarray and item.flags.writeable and not item.dtype.hasobject:
            self.arrays.append(item)
        if is_array(item):
            return item
        if (parts := tree.split(item)) is not None:
            children = [self.of(child, depth - 1) for child in parts[1]]
            return tree.unflatten((type(item), parts[0], (None,) * len(children)), iter(children))
        if not _is_holder(item):
            return item
        twin = copy.copy(item)
        if twin is not item:
            vars(twin).update({key: self.of(x, depth - 1) for key, x in vars(item).items()})
        return twin


def _is_holder(item: Any) -> bool:
    """Whether it is a plain object that can keep tensors, as a model's key-value cache is."""
    kind: Any = type(item)
    return (
        kind.__new__ is object.__new__
        and not (callable(item) or hasattr(kind, "__del__"))
        and any(
            isinstance(x, list | dict) or is_array(x)
            for x in getattr(item, "__dict__", {}).values()
        )
    )
