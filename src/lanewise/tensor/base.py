"""What every tensor is, whether it holds data or is being traced."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from lanewise.runtime.buffers import Array
from lanewise.tensor.names import Names

if TYPE_CHECKING:
    from lanewise.tensor.trace import Trace

# All that a call needs to know of a tensor besides its address: dtype, shape, strides in bytes,
# and names.
Signature: TypeAlias = tuple[np.dtype[Any], tuple[int, ...], tuple[int, ...], Names]

active_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


class NumpyDoor(Protocol):
    """Gives NumPy's functions their meaning on tensors. `lanewise.numpy` supplies it."""

    def call_ufunc(self, ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any: ...

    def call_function(
        self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any: ...


class TensorBase:
    """The state of a `Tensor`. A traced one has an `_alias` in place of an `_array`."""

    __slots__ = ("__weakref__", "_alias", "_array", "_signature")
    _array: Array
    _alias: Any  # an Alias, or None
    _signature: Signature
    _numpy_door: ClassVar[NumpyDoor]

    @classmethod
    def _wrap(cls, array: Array, names: Names) -> Self:
        """The array must be of a supported, native dtype, and nobody may change its shape."""
        tensor = object.__new__(cls)
        tensor._array, tensor._alias = array, None
        tensor._signature = array.dtype, array.shape, array.strides, names
        return tensor

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self._numpy_door.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._numpy_door.call_function(function, types, args, kwargs)
