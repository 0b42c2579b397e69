"""NumPy's ufuncs as tensor operators, on operands of the dtypes that NumPy would choose."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, ShapeError, UnsupportedError
from lanewise.ir.dtypes import DType, as_dtype, bool_
from lanewise.numpy.promotion import converted
from lanewise.numpy.translation import Operand, Translation, deliver, operator
from lanewise.tensor.tensor import Tensor

_SAME_NAME = """
    add positive maximum minimum fmax fmin sqrt square copysign signbit hypot
    exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan sinh cosh tanh
    isnan isinf isfinite bitwise_and bitwise_or bitwise_xor
    logical_and logical_or logical_xor logical_not matmul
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


def _reciprocal(a: Tensor) -> Tensor:
    if not a.dtype.is_floating_point:
        raise UnsupportedError("the reciprocal of integers is not translated")
    return a.reciprocal()


def _power(a: Tensor, b: Operand) -> Any:
    if isinstance(b, Tensor) and b.dtype.kind == "int":
        operator("require")(b >= 0, "power: integers have no negative powers")
    return operator("pow")(a, b)


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: _division(name) for name in ("floor_divide", "remainder", "fmod")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("deg2rad", "radians"), _scaling(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaling(180 / math.pi)),
    "sign": lambda a: _where(a.isnan(), a, a.sign()),
    "reciprocal": _reciprocal,
    "power": _power,
    "float_power": _power,
}


def _loop_dtypes(ufunc: np.ufunc, operands: Sequence[Operand], dtype: Any) -> list[DType]:
    """Those of the operands, and then the result's."""
    kinds = [
        x.dtype.dtype if isinstance(x, Tensor) else bool_.dtype if type(x) is bool else x.__class__
        for x in operands
    ]
    wanted: Any = (*[None] * len(operands), None if dtype is None else np.dtype(dtype))
    try:
        return list(map(as_dtype, ufunc.resolve_dtypes((*kinds, None), signature=wanted)))
    except TypeError as error:
        raise DTypeError(f"{ufunc.__name__}: {error}") from None


def _stays_a_number(name: str, place: int, number: Operand, dtype: DType) -> bool:
    """Whether an operator makes better use of a Python number than of a tensor."""
    if name in _COMPARISONS:  # exact, even beyond the dtype's range
        return isinstance(number, int) and dtype.is_integer
    return name == "power" and place == 1 and not dtype.is_half  # squares and roots are cheap


def _deliver_broadcast(result: Tensor, out: Tensor) -> None:
    if result.ndim > out.ndim:
        raise ShapeError(f"the result has shape {result.shape}, and out has {out.shape}")
    deliver(result.expand(out.shape), out)


def _translation(ufunc: np.ufunc) -> Translation:
    name = ufunc.__name__

    def apply(operands: Sequence[Operand], dtype: Any = None) -> Any:
        *dtypes, result = _loop_dtypes(ufunc, operands, dtype)
        operands = [
            x
            if not isinstance(x, Tensor) and _stays_a_number(name, k, x, own)
            else converted(x, own)
            for k, (x, own) in enumerate(zip(operands, dtypes))
        ]
        return (_FORMULAS.get(name) or operator(_OPERATORS[name]))(*operands).to(result)

    return Translation(apply, name, _deliver_broadcast)


UFUNCS = {
    ufunc: _translation(ufunc) for ufunc in map(vars(np).get, [*_OPERATORS, *_FORMULAS]) if ufunc
}
