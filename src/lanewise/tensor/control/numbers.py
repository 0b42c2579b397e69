"""Python's numbers, where they change from round to round or from branch to branch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir import syntax
from lanewise.ir.dtypes import DType, bool_, float64, int64
from lanewise.ops.promotion import checked_value, result_type
from lanewise.tensor.api.arguments import as_number
from lanewise.tensor.tensor import Tensor, as_tensors
from lanewise.tracing import trace
from lanewise.tracing.tensor_base import is_array, traced

_BITWISE = ("and", "or", "xor")


class TracedNumber(Tensor):
    """A 0-d bool, int64 or float64 whose arithmetic is that of the number it stands for.

    So it never widens a tensor, `+=` makes a new one, and a call returns it as a number again.
    """

    __slots__ = ()
    _is_number = True
    __hash__ = object.__hash__


def is_number(item: Any) -> bool:
    return isinstance(item, int | float | np.bool_ | np.number | TracedNumber)


def as_traced_number(item: Any) -> TracedNumber:
    if isinstance(item, TracedNumber):
        return item
    recording = trace.current()
    number = as_number(recording.for_operator(item), "a number")
    return traced(TracedNumber, recording.fresh(checked_value(number, _dtype_of(item)), ()))


def _dtype_of(number: Any) -> DType:
    if isinstance(number, TracedNumber):
        return number.dtype
    if isinstance(number, bool | np.bool_):
        return bool_
    return int64 if isinstance(number, int | np.integer) else float64


def _tensor(number: TracedNumber, dtype: DType) -> Tensor:
    return traced(Tensor, number._alias).to(dtype)


def _binary(symbol: str, name: str) -> Callable[[TracedNumber, Any], Any]:
    def method(self: TracedNumber, other: Any) -> Any:
        if is_number(other):
            kinds = {self.dtype, _dtype_of(other)}
            dtype = float64 if symbol == "truediv" or float64 in kinds else int64
            dtype = bool_ if kinds == {bool_} and symbol in _BITWISE else dtype
            other = _tensor(other, dtype) if isinstance(other, TracedNumber) else other
            return traced(TracedNumber, getattr(_tensor(self, dtype), name)(other)._alias)
        dtype = self.dtype
        # Integers are compared exactly, whatever their dtypes.
        if is_array(other) and (dtype is float64 or symbol not in syntax.COMPARISON_SYNTAX):
            (other,) = as_tensors(other)
            value = trace.current().alias_of(other).type
            as_number = result_type(value, dtype.dtype.type().item())
            dtype = dtype if as_number is result_type(value, self._alias.type) else as_number
        return getattr(_tensor(self, dtype), name)(other)

    return method


def _unary(name: str) -> Callable[[TracedNumber], Any]:
    def method(self: TracedNumber) -> Any:
        # `not` cannot be overloaded, so `~` negates a bool, as it does for NumPy's.
        dtype = int64 if self.dtype is bool_ and name != "__invert__" else self.dtype
        return traced(TracedNumber, getattr(_tensor(self, dtype), name)()._alias)

    return method


for _symbol in (*syntax.ARITHMETIC_SYNTAX, *syntax.COMPARISON_SYNTAX):
    setattr(TracedNumber, f"__{_symbol}__", _binary(_symbol, f"__{_symbol}__"))
for _symbol in syntax.ARITHMETIC_SYNTAX:
    setattr(TracedNumber, f"__r{_symbol}__", _binary(_symbol, f"__r{_symbol}__"))
    setattr(TracedNumber, f"__i{_symbol}__", _binary(_symbol, f"__{_symbol}__"))
for _symbol in syntax.UNARY_SYNTAX:
    setattr(TracedNumber, f"__{_symbol}__", _unary(f"__{_symbol}__"))
