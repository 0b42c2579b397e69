"""Python's arithmetic on numbers that are known only as the compiled code runs.

An int is an int64. Where Python would raise, go on to a longer int or give a complex number, a
check stops the region, and Python runs it again.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, NoReturn

import numpy as np

from lanewise.errors import LanewiseError, UnsupportedError
from lanewise.ir.dtypes import DType, as_dtype, bool_, float64, int64
from lanewise.ir.graph import Value
from lanewise.ir.scope import Real, compute, example, late_symbols, rounded_size
from lanewise.ir.sizes import Sym
from lanewise.numpy.traced import Traced, stand_in
from lanewise.ops import primitives
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import checked_value
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic, unwrap, wrap
from lanewise.tracing.tensor_base import traced

_DTYPES = {bool: bool_, int: int64, float: float64, NoneType: bool_}
_EXACT = 1 << 53  # the ints that a float holds
SMALL = 1 << 31  # the product of two fits a word
_MAX_FACTORS = 64

_POLYNOMIAL = (operator.add, operator.sub, operator.mul, operator.neg)
_DIVISIONS = (operator.floordiv, operator.mod)
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_BITWISE = (operator.and_, operator.or_, operator.xor)


class Overflow(LanewiseError):
    """Stops a region where Python must take over. No user sees it."""


class Number(Traced, stands_for=(bool, int, float)):
    __slots__ = ()

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnsupportedError("Python needs a number that depends on data")

    __bool__ = __index__ = __float__ = __hash__ = _refuse


class Either:
    """A scalar whose type depends on data, as that of `total = 0` does once `if` may add to it.

    It may also be None, whose payload is zero.
    """

    def __init__(self, kinds: tuple[type, ...], which: Number, payload: Number) -> None:
        self.kinds, self.which, self.payload = kinds, which, payload

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("Python needs a number that depends on data")

    def as_kind(self, kind: type) -> Any:
        if kind is NoneType:
            return None
        return holding(cast(value_of(self.payload), dtype_of(kind)), kind)

    def is_kind(self, kind: type) -> Value:
        truth: Value = value_of(self.which).eq(self.kinds.index(kind))
        return truth


def dtype_of(kind: type) -> DType:
    return _DTYPES.get(kind) or as_dtype(np.dtype(kind))


def python_kind(dtype: DType) -> type:
    return float if dtype.is_floating_point else bool if dtype is bool_ else int


def kind_of(item: Any) -> type:
    """The type that the real object has."""
    if isinstance(item, Traced):
        return item.kind
    return item.__class__ if type(item) is Symbolic else type(item)


def is_python(item: Any) -> bool:
    return type(item) in (bool, int, float, Symbolic, Number)


def is_scalar(item: Any) -> bool:
    kind = kind_of(item)
    return (
        is_python(item) or kind is Either or issubclass(kind, np.integer | np.floating | np.bool_)
    )


def is_late(item: Any) -> bool:
    return type(item) is Symbolic and bool(late_symbols(item.number))


def holding(value: Value, kind: type) -> Any:
    return stand_in(traced(Tensor, trace.current().fresh(value, ())), kind)


def as_stand_in(scalar: np.generic) -> Any:
    return holding(value_of(scalar), type(scalar))


def value_of(item: Any) -> Value:
    """A scalar or an array as a value of the graph."""
    if isinstance(item, Traced | Tensor):
        return trace.current().alias_of(item.tensor if isinstance(item, Traced) else item).read()
    number = item.item() if isinstance(item, np.generic) else unwrap(item)
    return checked_value(number, dtype_of(kind_of(item)))


def give_up_if(mask: Value) -> None:
    primitives.fail_if(mask, Overflow, "Python would raise here, or needs a longer int")


def as_float(x: Value, *, exactly: bool = False) -> Value:
    if exactly and x.dtype.is_integer and x.dtype.bits == 64:
        give_up_if((x > _EXACT) | (x < -_EXACT * (x.dtype is int64)))
    return cast(x, float64)


def is_unwieldy(item: Any) -> bool:
    """Whether it is a polynomial that more arithmetic could make too long to work with."""
    size = unwrap(item)
    return isinstance(size, Sym) and sum(len(factors) for factors, _ in size.terms) > _MAX_FACTORS


def _is_small(size: Sym) -> bool:
    """Whether a polynomial of a loop's index cannot wrap. It may record a guard."""
    for monomial, weight in size.terms:
        if abs(weight) * SMALL ** len(monomial) > SMALL * SMALL:
            return False
    symbols = {size.scope.syms[atom.number] for atom in size.atoms() if atom.is_unbounded}
    return len(size.terms) < 8 and all(x.late or -SMALL // 4 < x < SMALL // 4 for x in symbols)


def _on_sizes(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Indices stay polynomials where they can, so that `a[i + 1]` is a view."""
    numbers = [*map(unwrap, operands)]
    if not all(type(number) in (int, Sym) for number in numbers):
        return None
    divides = function in _DIVISIONS and not late_symbols(numbers[1])
    if function in _POLYNOMIAL or (divides and numbers[1] > 0):
        result = function(*numbers)
        if not isinstance(result, Sym) or _is_small(result):
            return wrap(result)
    return None


def operate(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """An operator, or `abs`, on Python numbers of which one is a `Number` or late."""
    if (size := _on_sizes(function, operands)) is not None:
        return size
    kinds, values = {*map(kind_of, operands)}, [*map(value_of, operands)]
    if function in _COMPARISONS:
        if float in kinds:
            values = [as_float(x, exactly=_may_be_large(k)) for x, k in zip(values, operands)]
        return holding(getattr(values[0], function.__name__)(values[1]), bool)
    if kinds == {bool} and function in _BITWISE:
        return holding(function(*values), bool)
    if function is operator.pow:
        return _power(operands[1], *values)
    if float not in kinds and function is not operator.truediv:
        return holding(_on_integers(function, *(cast(x, int64) for x in values)), int)
    is_exact = float not in kinds
    values = [as_float(x, exactly=is_exact and _may_be_large(k)) for x, k in zip(values, operands)]
    return holding(_on_floats(function, *values), float)


def _may_be_large(operand: Any) -> bool:
    return type(operand) is Number or not (is_late(operand) or -_EXACT <= operand <= _EXACT)


def _on_values(function: Callable[..., Any], a: Value, *others: Value) -> Value:
    if function is operator.pos:
        return a
    result: Value = a.abs() if function is abs else function(a, *others)
    return result


def _on_integers(function: Callable[..., Any], a: Value, *others: Value) -> Value:
    if not others:
        if function in (operator.neg, abs):
            give_up_if(a.eq(int64.lowest))
        return _on_values(function, a)
    (b,) = others
    if function in _DIVISIONS:
        give_up_if(b.eq(0) | a.eq(int64.lowest))
    if function in (operator.lshift, operator.rshift):
        give_up_if(b < 0)
        b = b.clamp(max=63)
    result = _on_values(function, a, b)
    if function is operator.add:
        give_up_if(((result ^ a) & (result ^ b)) < 0)
    elif function is operator.sub:
        give_up_if(((a ^ b) & (result ^ a)) < 0)
    elif function is operator.mul:
        give_up_if((as_float(a) * as_float(b)).abs() >= 2.0**63 * (1 - 2.0**-50))
    elif function is operator.lshift:
        give_up_if((result >> b).ne(a) | (b.eq(63) & a.ne(0)))
    return result


def _on_floats(function: Callable[..., Any], a: Value, *others: Value) -> Value:
    if function in (*_DIVISIONS, operator.truediv):
        give_up_if(others[0].eq(0))
    elif function not in (*_POLYNOMIAL, operator.pos, abs):
        raise UnsupportedError(f"floats have no {function.__name__}")
    result = _on_values(function, a, *others)
    if function is operator.mod:
        result = result.copysign(others[0])  # also if it is zero
    return result


def _power(exponent: Any, base: Value, power: Value) -> Any:
    if not (base.dtype.is_floating_point or power.dtype.is_floating_point):
        if type(exponent) is Number or is_late(exponent) or exponent > 8:
            give_up_if((power < 0) | (as_float(base).abs().pow(as_float(power)) >= 2.0**62))
            return holding(cast(base, int64).pow(cast(power, int64)), int)
        if exponent >= 0:
            result = checked_value(1, int64) if exponent == 0 else cast(base, int64)
            for _ in range(exponent - 1):
                result = _on_integers(operator.mul, result, cast(base, int64))
            return holding(result, int)
    base = as_float(base)
    if type(exponent) in (int, float) and exponent in (2, 3):
        return holding(_finite(functools.reduce(operator.mul, [base] * int(exponent)), base), float)
    return holding(_finite(base.pow(as_float(power)), base, power), float)


def _finite(result: Value, *operands: Value) -> Value:
    """Python raises in most cases where a result is not finite, and no operand is NaN."""
    is_wrong = result.isfinite().logical_not()
    for operand in operands:
        is_wrong = is_wrong & as_float(operand).isnan().logical_not()
    give_up_if(is_wrong)
    return result


_SAME_NAME = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf erfc lgamma hypot"
_MATH: dict[Any, str] = {
    **{getattr(math, name): name for name in _SAME_NAME.split()},
    **{getattr(math, name): name for name in ["asin", "acos", "atan", "atan2", "asinh", "acosh"]},
    math.atanh: "atanh", math.exp2: "exp2", math.pow: "pow", math.fmod: "fmod", math.fabs: "abs",
    math.copysign: "copysign", math.radians: "deg2rad", math.degrees: "rad2deg",
}  # fmt: skip
_TESTS = {math.isnan: "isnan", math.isinf: "isinf", math.isfinite: "isfinite"}
_ROUNDINGS: dict[Any, str] = {x: x.__name__ for x in (math.floor, math.ceil, math.trunc, round)}
_ROUNDINGS[int] = "trunc"
FUNCTIONS = frozenset([*_MATH, *_TESTS, *_ROUNDINGS, float])


def call(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """One of `FUNCTIONS`, on Python's or NumPy's scalars. Not all of them are constants."""
    if not any(isinstance(x, Traced) or is_late(x) for x in args):
        return _on_host(
            function, [x.item() if isinstance(x, np.generic) else unwrap(x) for x in args]
        )
    if function is int and is_late(args[0]) and kind_of(args[0]) is int and len(args) == 1:
        return args[0]
    if function is math.log and len(args) == 2:
        logarithms = [
            call(function, [x]) if isinstance(x, Traced) or is_late(x) else function(x)
            for x in args
        ]
        return operate(operator.truediv, logarithms)
    if len(args) != 1 + (function in (math.atan2, math.pow, math.fmod, math.copysign, math.hypot)):
        raise UnsupportedError(f"{function.__name__} of so many arguments has no translation")
    first, *others = map(value_of, args)
    if function in _ROUNDINGS:
        return holding(_whole(first, _ROUNDINGS[function], function, kind_of(args[0])), int)
    first, others = as_float(first), [*map(as_float, others)]
    if function in _TESTS:
        return holding(getattr(first, _TESTS[function])(), bool)
    if function is float:
        return holding(primitives.copy(first), float)
    result = getattr(first, _MATH[function])(*others)
    is_total = function in (math.fabs, math.copysign, math.atan, math.atan2, math.tanh, math.erf)
    return holding(result if is_total else _finite(result, first, *others), float)


def _whole(x: Value, rounding: str, function: Any, kind: type) -> Value:
    if function is not int and issubclass(kind, np.generic):
        if kind is np.bool_ or (function is math.trunc and kind is not np.float64):
            raise UnsupportedError(f"{kind.__name__} has no {rounding}")
        x = x if function is round else as_float(x)  # as `math` converts it
    if x.dtype.is_floating_point:
        x = getattr(as_float(x), rounding)()
        give_up_if((x.abs() < 2.0**63).logical_not())
    elif x.dtype.kind == "uint":
        give_up_if(cast(x, int64) < 0)
    return cast(x, int64)


def _on_host(function: Callable[..., Any], numbers: list[Any]) -> Any:
    """The result stays symbolic, so that another argument needs no other trace."""
    if function in _ROUNDINGS and len(numbers) == 1:
        return wrap(rounded_size(function, numbers[0]))
    if type(function(*map(example, numbers))) is float:
        return wrap(compute(function, *numbers))
    scope = next(number.scope for number in numbers if isinstance(number, Sym | Real))
    return scope.observe(function, *numbers)
