"""The methods of arrays and of NumPy's scalars, as functions of their stand-ins."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from lanewise.numpy.function_calls import call_function
from lanewise.numpy.operands import (
    as_array,
    as_result,
    destination,
    dtype_from,
    is_array,
    tensor_of,
)
from lanewise.numpy.subscripts import assigned, getitem, integer
from lanewise.numpy.traced import stand_in
from lanewise.tensor.tensor import Tensor

METHODS: dict[str, Callable[..., Any]] = {}
# These take the parameters of the function of the same name.
_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min
    nonzero prod put repeat round searchsorted squeeze std sum swapaxes take trace var
"""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    METHODS[function.__name__] = function
    return function


def _as_function(function: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
    return call_function(function, (self, *args), kwargs)


for _name in _FUNCTIONS.split():
    METHODS[_name] = functools.partial(_as_function, getattr(np, _name))


def _copy(self: Any, tensor: Tensor) -> Any:
    """A new array, or a scalar if that is what `self` is and there are no dims."""
    return as_array(tensor) if is_array(self) else as_result(tensor)


def _view(self: Any, tensor: Tensor) -> Any:
    if not is_array(self) or tensor._alias.storage is not self.tensor._alias.storage:
        return _copy(self, tensor.clone())
    return as_array(tensor, is_read_only=self.is_read_only)


def _is_fortran(a: Tensor, order: Any) -> bool:
    """Whether an order other than "K" means Fortran's for this array."""
    if order not in ("C", "F", "A"):
        raise ArgumentError(f"order {order!r} is not understood here")
    return order == "F" or (order == "A" and a.T.is_contiguous() and not a.is_contiguous())


def _laid_out(a: Tensor, order: Any) -> Tensor:
    """In this order. It is copied only if it has to be."""
    if order == "K":
        return a
    return a.T.contiguous().T if _is_fortran(a, order) else a.contiguous()


def _row(a: Tensor, order: Any) -> Tensor:
    if order == "K" and (a.is_contiguous() or a.T.is_contiguous()):
        order = "A"
    return (a.T if _is_fortran(a, order) else a).contiguous().view(a.numel())


@_method
def copy(self: Any, order: Any = "C") -> Any:
    return _copy(self, _laid_out(self.tensor, order).clone())


@_method
def astype(
    self: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    wanted = dtype_from(dtype)
    if not np.can_cast(self.dtype, wanted.dtype, casting):
        raise DTypeError(f"cannot cast from {self.dtype} to {wanted} by the rule {casting!r}")
    result = _laid_out(self.tensor, order).to(wanted, copy=bool(copy))
    return self if result is self.tensor else _copy(self, result)


@_method
def ravel(self: Any, order: Any = "C") -> Any:
    return _view(self, _row(self.tensor, order))


@_method
def flatten(self: Any, order: Any = "C") -> Any:
    return as_array(_row(self.tensor, order).clone())


def _listed(items: tuple[Any, ...]) -> list[Any]:
    """Integers that are given one by one, or as one sequence."""
    is_packed = len(items) == 1 and (isinstance(items[0], tuple | list) or is_array(items[0]))
    return [integer(item) for item in (items[0] if is_packed else items)]


@_method
def reshape(self: Any, first: Any, /, *rest: Any, order: Any = "C") -> Any:
    a, shape = self.tensor, _listed((first, *rest))
    return _view(self, a.T.reshape(shape[::-1]).T if _is_fortran(a, order) else a.reshape(shape))


@_method
def transpose(self: Any, *axes: Any) -> Any:
    is_reversal = not axes or (len(axes) == 1 and axes[0] is None)
    return _view(self, self.tensor.T if is_reversal else self.tensor.permute(_listed(axes)))


@_method
def view(self: Any, dtype: Any = ...) -> Any:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise UnsupportedError("a view as another class of array is not translated")
    return _view(self, self.tensor if dtype is ... else self.tensor.view(dtype_from(dtype)))


@_method
def clip(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return call_function(np.clip, (self, min, max), {} if out is None else {"out": out})


@_method
def compress(self: Any, condition: Any, axis: Any = None) -> Any:
    return call_function(np.compress, (condition, self, axis), {})


@_method
def conjugate(self: Any) -> Any:
    return self


METHODS["conj"] = conjugate


@_method
def fill(self: Any, value: Any) -> None:
    destination(self).fill_(assigned(value, self.tensor.dtype))


@_method
def sort(self: Any, axis: Any = -1, *args: Any, **kwargs: Any) -> None:
    ordered = call_function(np.sort, (self, integer(axis), *args), kwargs)
    destination(self).copy_(ordered.tensor)


@_method
def item(self: Any, *index: Any) -> Any:
    place = _listed(index)
    if not place and self.size != 1:
        raise ShapeError("only an array of one element is a Python number")
    element = getitem(self, tuple(place)) if len(place) > 1 else ravel(self)[(place or [0])[0]]
    kind = type(element.kind(0).item())
    return stand_in(assigned(element, tensor_of(kind(0)).dtype), kind)
