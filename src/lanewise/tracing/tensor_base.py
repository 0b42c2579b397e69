"""What every tensor is, whether it holds data or is being traced."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy import ndarray

from lanewise import namespace
from lanewise.errors import NamingError, TracingError
from lanewise.runtime.buffers import Array

if TYPE_CHECKING:
    from lanewise.tracing.aliases import Alias
    from lanewise.tracing.trace import Trace

T = TypeVar("T", bound="TensorBase")

Names: TypeAlias = tuple[str | None, ...]
# All that a call needs to know of a tensor besides its address: dtype, shape, strides in bytes,
# names and device.
Signature: TypeAlias = tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...], Names, str]

active_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)
_new = object.__new__


class NumpyDoor(Protocol):
    """Gives NumPy's functions their meaning on tensors. `lanewise.numpy` supplies it."""

    def call_ufunc(self, ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any: ...

    def call_function(
        self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any: ...


@functools.cache
def _numpy_door() -> NumpyDoor:
    return cast(NumpyDoor, namespace.load("lanewise.numpy.protocols"))


class TensorBase:
    """The state of a `Tensor`. A traced one has an `_alias` in place of an `_array`."""

    __slots__ = ("__weakref__", "_alias", "_array", "_signature")
    _array: Array  # or, on a GPU, the `DeviceArray` that stands in for one
    _alias: Any  # an Alias, or None
    _signature: Signature
    _is_number: ClassVar[bool] = False  # whether it is traced in place of a Python number

    @classmethod
    def _wrap(cls, array: Any, names: Names) -> Self:
        """The array must be of a supported, native dtype, and nobody may change its shape."""
        tensor = _new(cls)
        tensor._array, tensor._alias = array, None
        device = "cpu" if type(array) is ndarray else array.device
        tensor._signature = array.dtype, array.shape, array.strides, names, device
        return tensor

    @staticmethod
    def _admit(arrays: Sequence[Any], *, broadcasts: bool) -> None:
        """Refuse a call whose arrays, of other libraries, would mean something else as tensors."""
        raise NotImplementedError

    @classmethod
    def _adopt(cls, item: Any) -> Any:
        """Another library's array as a tensor, or a NumPy scalar as Python's number."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _numpy_door().call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _numpy_door().call_function(function, types, args, kwargs)


def escaped(alias: Alias) -> TracingError:
    return TracingError(
        f"this tensor was traced inside {alias.trace.name} and has no data; "
        "return it from that function instead of keeping it"
    )


def traced(cls: type[T], alias: Alias) -> T:
    tensor = object.__new__(cls)
    tensor._alias = alias
    return tensor


def rebind(tensor: TensorBase, alias: Alias) -> None:
    """Change, in place, which view a tensor is or what its dims are called."""
    if tensor._alias is None:
        raise NamingError("while tracing, only an argument's names or shape can change in place")
    tensor._alias = alias


def is_array(item: Any) -> bool:
    kind = type(item)
    return hasattr(kind, "__dlpack__") or hasattr(kind, "__array__")


def is_foreign_array(item: Any) -> bool:
    return is_array(item) and not isinstance(item, (TensorBase, np.generic, int, float))
