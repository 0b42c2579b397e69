"""Scalars and vectors with Python's operator syntax.

Python numbers take the other operand's type, and scalars spread across a vector's lanes. Nothing
else converts by itself. Integers wrap, and float operations are IEEE's, never fused or reordered.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from lanewise.errors import CompilerBugError
from lanewise.ir.dtypes import SIGNED, UNSIGNED, DType, bool_, float32, int64
from lanewise.ir.kernel import COMPARISONS, Instruction, Type
from lanewise.ir.lang.builder import current

Operand: TypeAlias = "Val | int | float"


def _binary(op: str, swap: bool = False) -> Callable[[Val, Operand], Val]:
    def method(self: Val, other: Operand) -> Val:
        return apply(op, other, self) if swap else apply(op, self, other)

    return method


class Val(Instruction):
    """A value in a kernel."""

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes

    @property
    def constant(self) -> Any:
        """The number in every lane if it is known now, else None."""
        return self.attr if self.op == "const" and not isinstance(self.attr, tuple) else None

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swap=True)
    # On integers these round toward zero, as C's do, and the divisor must not be 0 in any lane.
    __floordiv__, __rfloordiv__ = _binary("div"), _binary("div", swap=True)
    __mod__, __rmod__ = _binary("rem"), _binary("rem", swap=True)
    __and__, __rand__ = _binary("and"), _binary("and", swap=True)
    __or__, __ror__ = _binary("or"), _binary("or", swap=True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", swap=True)
    # The count must be below the type's width. `>>` keeps the sign of a signed type.
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", swap=True)
    __rshift__, __rrshift__ = _binary("shr"), _binary("shr", swap=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", swap=True)
    __le__, __ge__ = _binary("le"), _binary("le", swap=True)

    def __eq__(self, other: Operand) -> Val:  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> Val:  # type: ignore[override]
        return apply("ne", self, other)

    def __neg__(self) -> Val:
        return apply("neg", self) if self.dtype.is_floating_point else 0 - self

    def __abs__(self) -> Val:
        return apply("abs", self) if self.dtype.kind in ("int", "float") else self

    def __invert__(self) -> Val:
        return self ^ -1

    def __bool__(self) -> bool:
        raise CompilerBugError("a kernel value has no truth value while building; use `when`")

    def to(self, dtype: DType) -> Val:
        """Convert as C does. A float that does not fit the integer type gives an arbitrary one."""
        if dtype is self.dtype:
            return self
        if dtype is bool_:
            return self != 0
        if self.constant is not None and not self.dtype.is_floating_point and dtype.is_integer:
            return const(self.constant, dtype, self.lanes)
        return current().pure(Val, "convert", Type(dtype, self.lanes), self)

    def bitcast(self, dtype: DType) -> Val:
        """The same bits as another type. A different width changes the lane count."""
        if dtype is self.dtype:
            return self
        lanes = self.lanes * self.dtype.bits // dtype.bits
        return current().pure(Val, "bitcast", Type(dtype, lanes), self)

    def signed_bits(self) -> Val:
        return self.bitcast(SIGNED[self.dtype.bits])

    def unsigned_bits(self) -> Val:
        return self.bitcast(UNSIGNED[self.dtype.bits])

    def like(self, number: Operand) -> Val:
        """`number` with this value's type and lane count."""
        return unify(self, number)[1]


def _exact(number: Any, dtype: DType) -> Any:
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            return float(dtype.dtype.type(number))
    if number != int(number):
        raise CompilerBugError(f"{number} is not a value of {dtype}")
    return int(bool(number)) if dtype is bool_ else dtype.wrap(int(number))


def const(number: int | float, dtype: DType = int64, lanes: int = 1) -> Val:
    """A constant, rounded or wrapped to `dtype`, in every lane."""
    builder = current()
    value: Val | None = (
        builder.integers.get((number, dtype.name, lanes)) if type(number) is int else None
    )
    if value is None:
        value = builder.pure(Val, "const", Type(dtype, lanes), attr=_exact(number, dtype))
        if type(number) is int:
            builder.integers[number, dtype.name, lanes] = value
    return value


def vector(numbers: Sequence[int | float], dtype: DType) -> Val:
    """A constant with one number for each lane."""
    exact = tuple(_exact(number, dtype) for number in numbers)
    if len(exact) == 1:
        return const(exact[0], dtype)
    return current().pure(Val, "const", Type(dtype, len(exact)), attr=exact)


def as_value(number: Operand) -> Val:
    """A kernel value as it is, or a Python integer as an int64."""
    return number if isinstance(number, Val) else const(number)


def splat(value: Val, lanes: int) -> Val:
    """A scalar in every lane. A value that has `lanes` lanes already is returned as it is."""
    if value.type.lanes == lanes:
        return value
    if value.lanes != 1:
        raise CompilerBugError(f"{value.type} cannot become {lanes} lanes")
    if value.constant is not None:
        return const(value.constant, value.dtype, lanes)
    return current().pure(Val, "splat", Type(value.dtype, lanes), value)


def unify(*operands: Operand, lanes: int = 1) -> list[Val]:
    dtype = int64
    for operand in reversed(operands):
        if isinstance(operand, Val):
            dtype, lanes = operand.type.dtype, max(lanes, operand.type.lanes)
    return [splat(x, lanes) if isinstance(x, Val) else const(x, dtype, lanes) for x in operands]


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "shl": operator.lshift, "shr": operator.rshift, "min": min, "max": max,
    "lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne,
    "xor": operator.xor,
}  # fmt: skip
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "div": 1, "or": 0, "xor": 0, "shl": 0, "shr": 0}


def _fold(op: str, a: Val, b: Val) -> Val | None:
    """Integer arithmetic that needs no instruction. Index arithmetic is full of it."""
    x, y = a.constant, b.constant
    if x is not None and y is not None:
        if op in _FOLDS:
            return const(_FOLDS[op](x, y), bool_ if op in COMPARISONS else a.dtype, a.lanes)
        if op in ("div", "rem") and x >= 0 and y > 0:
            return a.like(x // y if op == "div" else x % y)
    if x is not None and op in ("add", "mul", "and", "or", "xor"):
        a, b, y = b, a, x
    if y is None:
        return None
    if y == _RIGHT_IDENTITY.get(op) or (op == "and" and y == _exact(-1, a.dtype)):
        return a
    return b if y == 0 and op in ("mul", "and") else None


def apply(op: str, *operands: Operand) -> Val:
    """Emit an instruction whose operands all have one type."""
    args = unify(*operands)
    result = Type(bool_, args[0].lanes) if op in COMPARISONS else args[0].type
    if len(args) == 2 and args[0].type == args[1].type and not args[0].dtype.is_floating_point:
        if (folded := _fold(op, *args)) is not None:
            return folded
        if op in ("div", "rem") and args[1].constant is None:
            return current().emit(Val, op, result, *args)  # it may trap, so it may not be hoisted
    builder = current()
    if op in builder.substitutes and result.dtype is float32:
        return cast(Val, builder.substitutes[op](*args))
    return builder.pure(Val, op, result, *args)


def select(mask: Val, if_true: Operand, if_false: Operand) -> Val:
    a, b = unify(if_true, if_false, lanes=mask.lanes)
    if mask.constant is not None:
        return a if mask.constant else b
    return current().pure(Val, "select", a.type, mask, a, b)


def lesser(a: Operand, b: Operand) -> Val:
    """`a if a < b else b`: one instruction, so on floats a NaN or a tie gives `b`."""
    return apply("min", a, b)


def greater(a: Operand, b: Operand) -> Val:
    """`a if a > b else b`: one instruction, so on floats a NaN or a tie gives `b`."""
    return apply("max", a, b)


def fma(a: Operand, b: Operand, c: Operand) -> Val:
    """`a * b + c` with one rounding."""
    return apply("fma", a, b, c)


def sqrt(x: Val) -> Val:
    return apply("sqrt", x)


def floor(x: Val) -> Val:
    return apply("floor", x)


def ceil(x: Val) -> Val:
    return apply("ceil", x)


def trunc(x: Val) -> Val:
    return apply("trunc", x)


def round_even(x: Val) -> Val:
    return apply("round", x)


def copysign(magnitude: Operand, sign: Operand) -> Val:
    return apply("copysign", magnitude, sign)


def is_nan(x: Val) -> Val:
    return x != x


def popcount(x: Val) -> Val:
    return apply("popcount", x)


def leading_zeros(x: Val) -> Val:
    return apply("leading_zeros", x)


def trailing_zeros(x: Val) -> Val:
    return apply("trailing_zeros", x)
