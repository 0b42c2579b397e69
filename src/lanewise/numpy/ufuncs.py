"""NumPy's ufuncs as tensor operators, on operands of the dtypes that NumPy would choose."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir.dtypes import SIGNED, UNSIGNED, DType, as_dtype, bool_, float64, int64, uint64
from lanewise.numpy.promotion import array_of, converted, is_late, is_weak, kind_of
from lanewise.numpy.translation import Operand, Translation, deliver, operator
from lanewise.tensor.tensor import Tensor

_SAME_NAME = """
    add maximum minimum fmax fmin sqrt square copysign signbit hypot
    exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan sinh cosh tanh
    isnan isinf isfinite bitwise_and bitwise_or bitwise_xor
    logical_and logical_or logical_xor logical_not
"""
_COMPARISONS = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip
_OPERATORS = {name: name for name in _SAME_NAME.split()} | _COMPARISONS | {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs",
    "fabs": "abs", "rint": "round", "invert": "bitwise_not", "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift", "arcsin": "asin", "arccos": "acos", "arctan": "atan",
    "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
}  # fmt: skip


def _named(name: str) -> Callable[..., Any]:
    return lambda *operands: operator(name)(*operands)


def _where(condition: Tensor, if_true: Operand, if_false: Operand) -> Any:
    return operator("where")(condition, if_true, if_false)


def _division(name: str) -> Callable[[Tensor, Tensor], Any]:
    def divide(a: Tensor, b: Tensor) -> Any:
        if not a.dtype.is_floating_point:  # NumPy's answer for a zero divisor is zero
            return _where(b == 0, 0, operator(name)(a, _where(b == 0, 1, b)))
        result = operator(name)(a, b)
        return result.copysign(b) if name == "remainder" else result  # which changes only zeros

    return divide


def _rounding(name: str) -> Callable[[Tensor], Any]:
    return lambda a: operator(name)(a) if a.dtype.is_floating_point else a.clone()


def _scaling(factor: float) -> Callable[[Tensor], Any]:
    return lambda a: a * factor


def _reciprocal(a: Tensor) -> Any:
    if a.dtype.is_floating_point:
        return a.reciprocal()
    operator("require")(a != 0, "reciprocal: the machine decides what an integer zero gives")
    return _where((a == 1) | (a == -1), a, 0)


def unsigned_at_limits(a: Tensor) -> Any:
    """C's `pow` ignores the sign of zero and of infinity where a square root would not."""
    return _where((a == 0) | (a == -math.inf), a.abs(), a)


def _power(a: Tensor, b: Operand) -> Any:
    if not isinstance(b, Tensor):
        a = unsigned_at_limits(a) if b == -0.5 else a
    elif b.dtype.kind == "int":
        operator("require")(b >= 0, "power: integers have no negative powers")
    return operator("pow")(a, b)


def _cube_root(a: Tensor) -> Any:
    size = a.to(float64).abs()
    root = size ** (1 / 3)
    refined = root - (root - size / (root * root)) / 3  # a third is rounded, so Newton has a turn
    return _where(refined.isnan(), size, refined).copysign(a)


def _log2_of_sum(a: Tensor, b: Tensor) -> Any:
    a, b = a.to(float64), b.to(float64)
    return _where(a == b, a + 1, a.maximum(b) + (-(a - b).abs()).exp2().log1p() / math.log(2))


def _scaled_by_two(a: Tensor, exponent: Tensor) -> Any:
    """In three steps, since one power of two cannot span all of float64's range."""
    result, left = a.to(float64), exponent.to(int64).clamp(-2100, 2100)
    last = left.clamp(-1022, 1023)
    middle = (left - last).clamp(-1022, 1023)
    for step in (left - last - middle, middle, last):
        result = result * ((step + 1023) << 52).view(float64)
    return result


def _split(a: Tensor) -> Any:
    return _where(a.isinf(), 0, a - a.trunc()).copysign(a), a.trunc()


def _count_bits(a: Tensor) -> Any:
    bits = a.abs().to(UNSIGNED[a.dtype.bits]).to(uint64)
    bits = bits - (bits >> 1 & 0x5555_5555_5555_5555)
    bits = (bits & 0x3333_3333_3333_3333) + (bits >> 2 & 0x3333_3333_3333_3333)
    return (bits + (bits >> 4) & 0x0F0F_0F0F_0F0F_0F0F) * 0x0101_0101_0101_0101 >> 56


def _next_after(a: Tensor, b: Tensor) -> Any:
    bits = a.abs().view(SIGNED[a.dtype.bits])
    moved = _where((a == 0) | ((b > a) == (a > 0)), bits + 1, bits - 1).view(a.dtype)
    result = _where(a == b, a if a.dtype.is_half else b, moved.copysign(_where(a == 0, b, a)))
    return _where(a.isnan() | b.isnan(), math.nan, result)


def _matmul(a: Tensor, b: Tensor) -> Any:
    if a.dtype is bool_:
        return a.to(int64) @ b.to(int64)
    return a @ b


def _vector_product(left: int, right: int) -> Callable[[Tensor, Tensor], Any]:
    """For operands whose last dims hold vectors (1) or matrices (2)."""

    def multiply(a: Tensor, b: Tensor) -> Any:
        if a.ndim < left or b.ndim < right:
            raise ShapeError(f"needs operands of at least {left} and {right} dims")
        product = _matmul(a.unsqueeze(-2) if left == 1 else a, b.unsqueeze(-1) if right == 1 else b)
        return product.squeeze((-2,) * (left == 1) + (-1,) * (right == 1))

    return multiply


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: _division(name) for name in ("floor_divide", "remainder", "fmod")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("deg2rad", "radians"), _scaling(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaling(180 / math.pi)),
    "positive": lambda a: a.clone(),
    "sign": lambda a: _where(a.isnan(), a, a.sign()),
    "reciprocal": _reciprocal,
    "power": _power,
    "float_power": _power,
    "matmul": _matmul,
}
# Given a tensor, these run in NumPy and give its arrays.
_ONLY_ON_STAND_INS: dict[str, Callable[..., Any]] = {
    "conjugate": lambda a: a.clone(),
    "heaviside": lambda a, b: _where(a == 0, b, _where(a.isnan(), a, (a > 0).to(a.dtype))),
    "divmod": lambda a, b: (_division("floor_divide")(a, b), _division("remainder")(a, b)),
    "modf": _split,
    "cbrt": _cube_root,
    "logaddexp2": _log2_of_sum,
    "ldexp": _scaled_by_two,
    "nextafter": _next_after,
    "bitwise_count": _count_bits,
    "vecdot": _vector_product(1, 1),
    "matvec": _vector_product(2, 1),
    "vecmat": _vector_product(1, 2),
}
TRANSLATED: dict[np.ufunc, Callable[..., Any]] = {
    getattr(np, name): formula
    for name, formula in (
        {name: _named(own) for name, own in _OPERATORS.items()} | _FORMULAS | _ONLY_ON_STAND_INS
    ).items()
}


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Operand], dtype: Any = None, casting: Any = "same_kind"
) -> list[DType]:
    """Those of the operands, and then those of the results."""
    kinds = [bool_.dtype if kind is bool else kind for kind in map(kind_of, operands)]
    if ufunc.__name__ in _COMPARISONS and all(kind is int for kind in kinds):  # else, objects
        kinds = [int64.dtype] * len(kinds)
    wanted: Any = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    try:
        found = ufunc.resolve_dtypes(
            (*kinds, *[None] * ufunc.nout), signature=wanted, casting=casting
        )
    except TypeError as error:
        raise DTypeError(f"{ufunc.__name__}: {error}") from None
    return list(map(as_dtype, found))


def _for_loop(name: str, operands: Sequence[Operand], place: int, dtype: DType) -> Operand:
    """An operand as a tensor of this dtype, unless the operator makes better use of a number."""
    if not is_weak(operand := operands[place]):
        return converted(operand, dtype)
    is_known = not isinstance(operand, Tensor) and not is_late(operand)
    if name in _COMPARISONS and all(np.dtype(kind_of(x)).kind in "iu" for x in operands):
        return operand if is_known else array_of(operand)  # exact, whatever the range
    if name == "power" and place == 1 and is_known and not dtype.is_half:  # squares are cheap
        return operand
    return converted(operand, dtype)


def compute(
    ufunc: np.ufunc, operands: Sequence[Operand], dtype: Any = None, casting: Any = "same_kind"
) -> list[Tensor]:
    """While tracing, the results of one of `TRANSLATED`."""
    name, dtypes = ufunc.__name__, loop_dtypes(ufunc, operands, dtype, casting)
    inputs = [_for_loop(name, operands, k, dtypes[k]) for k in range(ufunc.nin)]
    result = TRANSLATED[ufunc](*inputs)
    return [
        x.to(own) for x, own in zip(result if ufunc.nout > 1 else [result], dtypes[ufunc.nin :])
    ]


def _deliver_broadcast(result: Tensor, out: Tensor) -> None:
    if result.ndim > out.ndim:
        raise ShapeError(f"the result has shape {result.shape}, and out has {out.shape}")
    deliver(result.expand(out.shape), out)


def _translation(ufunc: np.ufunc) -> Translation:
    def apply(operands: Sequence[Operand], dtype: Any = None) -> Any:
        return compute(ufunc, operands, dtype)[0]

    return Translation(apply, ufunc.__name__, _deliver_broadcast)


UFUNCS = {x: _translation(x) for x in TRANSLATED if x.__name__ not in _ONLY_ON_STAND_INS}
