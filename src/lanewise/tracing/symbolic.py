"""The ints and floats that a function sees under `jit`: its numeric arguments, and sizes."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir import sizes
from lanewise.ir.scope import Real, compute, example
from lanewise.ir.sizes import Sym


class Symbolic:
    """Stands for a number that may differ in later calls, and behaves as that number.

    Arithmetic stays symbolic. A comparison makes its outcome a condition for reusing the program.
    Whatever needs the number itself, such as `range` or a dict lookup, makes its value one.
    """

    __slots__ = ("_number",)

    def __init__(self, number: Sym | Real) -> None:
        self._number = number

    @property
    def number(self) -> Any:
        """One that outlives its trace, say on an object, stays the number that it was then."""
        return self._number if self._number.scope.is_tracing else self._number.hint

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(k, int)` true, so that the function takes the path it would eagerly."""
        return type(self._number.hint)

    def pin(self) -> Any:
        return operator.index(self.number) if isinstance(self._number, Sym) else float(self.number)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._number.hint, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.pin(), name)

    def __bool__(self) -> bool:
        return bool(self.number)

    def __neg__(self) -> Any:
        return wrap(-self.number)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        if isinstance(self.number, Sym):
            return -self if self.number < 0 else self
        return wrap(compute(abs, self.number))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """As a Python number, and not a 0-d array, it leaves a float32 array float32."""
        return getattr(ufunc, method)(*map(pinned, inputs), **options)


def wrap(number: Any) -> Any:
    return Symbolic(number) if isinstance(number, Sym | Real) else number


def unwrap(item: Any) -> Any:
    return item.number if type(item) is Symbolic else item


def pinned(item: Any) -> Any:
    return item.pin() if type(item) is Symbolic else item


def as_in_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of Python's numbers as one of the graph's, which may be symbolic."""
    return lambda *args: unwrap(function(*map(wrap, args)))


def _binary(function: Callable[..., Any], swap: bool) -> Callable[..., Any]:
    def method(self: Symbolic, other: Any, *modulus: Any) -> Any:
        if not isinstance(other, numbers.Number | np.generic | np.ndarray):
            return NotImplemented
        left, right = (other, self) if swap else (self, other)
        if modulus:  # only `pow` has a third argument
            return pow(*map(pinned, (left, right, *modulus)))
        a, b = unwrap(left), unwrap(right)
        scopes = [number.scope for number in (a, b) if isinstance(number, Sym | Real)]
        if not scopes or not isinstance(other, int | float) or isinstance(other, np.generic):
            return function(pinned(left), pinned(right))
        if isinstance(a, int | Sym) and isinstance(b, int | Sym):
            if function in _POLYNOMIAL or (function in (operator.floordiv, operator.mod) and b > 0):
                return wrap(function(a, b))
            if function is operator.pow and type(b) is int and 0 <= b <= _MAX_SYMBOLIC_POWER:
                return wrap(sizes.product([a] * b))
        elif function in _COMPARISONS:
            return scopes[0].observe(function, a, b)
        if type(function(example(a), example(b))) is float:
            return wrap(compute(function, a, b))
        return function(pinned(left), pinned(right))

    return method


_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_POLYNOMIAL = (operator.add, operator.sub, operator.mul, *_COMPARISONS)
_MAX_SYMBOLIC_POWER = 4
_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
_NEED_THE_VALUE: dict[str, Callable[..., Any]] = {
    "index": operator.index, "int": int, "float": float, "complex": complex, "hash": hash,
    "round": round, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc,
    "invert": operator.invert, "repr": repr, "str": str, "format": format, "divmod": divmod,
    "rdivmod": lambda b, a: divmod(a, b), "reduce_ex": lambda value, _: (type(value), (value,)),
}  # fmt: skip


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.pin(), *map(pinned, args))


for _name in _ARITHMETIC.split():
    setattr(Symbolic, f"__{_name}__", _binary(getattr(operator, f"__{_name}__"), swap=False))
    setattr(Symbolic, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), swap=True))
for _function in _COMPARISONS:
    setattr(Symbolic, f"__{_function.__name__}__", _binary(_function, swap=False))
for _name, _function in _NEED_THE_VALUE.items():
    setattr(Symbolic, f"__{_name}__", _pinning(_function))
