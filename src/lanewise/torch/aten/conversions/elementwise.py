"""Arithmetic, comparisons and functions of one element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from lanewise.errors import ScalarOverflowError
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.scope import Number
from lanewise.ops import TABLE
from lanewise.ops.promotion import as_value, checked_value, dtype_of, fits, result_type
from lanewise.ops.value import Operand, Value
from lanewise.torch.aten.conversions.table import converts, same
from lanewise.torch.aten.dtypes import FROM_TORCH, TO_TORCH
from lanewise.tracing.symbolic import pinned, wrap

same(
    """
    abs neg sign signbit floor ceil trunc frac round round.decimals isnan isinf nan_to_num
    maximum minimum fmax fmin hypot logaddexp lerp addcmul addcdiv frexp.Tensor nextafter
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift
    logical_and logical_or logical_xor logical_not
    relu leaky_relu hardsigmoid hardswish softplus silu mish gelu
    """
)
converts("sgn")(TABLE["sign"])
converts("__lshift__")(TABLE["bitwise_left_shift"])
converts("__rshift__")(TABLE["bitwise_right_shift"])


def _promoted(operands: tuple[Any, ...], dtype: DType) -> list[Any]:
    """Integers that meet no float tensor become PyTorch's default float, whichever that is."""
    tensors = [x for x in operands if isinstance(x, Value)]
    if not dtype.is_floating_point or any(x.dtype.is_floating_point for x in tensors):
        return list(operands)
    return [x.cast(dtype) if isinstance(x, Value) else x for x in operands]


def _promoting(name: str) -> Callable[..., Value]:
    def convert(*operands: Operand, result_dtype: DType, **options: Any) -> Value:
        result: Value = TABLE[name](*_promoted(operands, result_dtype), **options)
        return result

    return convert


_PROMOTING = """
    mul floor_divide remainder fmod pow copysign atan2 xlogy
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid logit
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc erfinv lgamma digamma
    i0
"""
for _name in _PROMOTING.split():
    converts(_name)(_promoting(_name))
for _name in ("erfcx", "ndtri", "log_ndtr", "i1"):
    converts(f"special_{_name}")(_promoting(_name))
converts("special_modified_bessel_i0")(_promoting("i0"))
converts("div true_divide div.Tensor_mode div.Scalar_mode")(_promoting("div"))


def _scaled(name: str, swap: bool = False) -> Callable[..., Value]:
    def convert(a: Operand, b: Operand, alpha: Number = 1, *, result_dtype: DType) -> Value:
        is_plain = type(alpha) is int and alpha == 1
        operands = _promoted((b, a) if swap else (a, b), result_dtype)
        scale = None if is_plain else checked_scalar(alpha, result_dtype)
        result: Value = TABLE[name](*operands, alpha=scale)
        return result

    return convert


@converts("prims::fma")
def fma(a: Operand, b: Operand, c: Operand, *, result_dtype: DType) -> Any:
    """What Dynamo makes of `addcmul_` and its like, and so of every optimiser."""
    a, b, c = (as_value(x, computed_in(result_dtype)) for x in (a, b, c))
    return TABLE["add"](c, a, alpha=b)


@converts("_assert_async.msg")
def assert_async(condition: Value, message: str) -> Any:
    return TABLE["require"](condition, message)


def checked_scalar(number: Number, dtype: DType) -> Number:
    """Raise unless PyTorch can convert the number. An unsigned type takes a negative one."""
    checked_value(-number if dtype.kind == "uint" and number < 0 else number, dtype)
    return number


converts("add")(_scaled("add"))
converts("sub")(_scaled("sub"))
converts("rsub")(_scaled("sub", swap=True))


def common_dtype(*operands: Operand) -> DType:
    dtype = result_type(*operands)
    from_tensor = any(isinstance(x, Value) and dtype_of(x).is_floating_point for x in operands)
    is_default = dtype.is_floating_point and not from_tensor
    return FROM_TORCH[torch.get_default_dtype()] if is_default else dtype


def _comparing(name: str) -> Callable[..., Value]:
    """PyTorch converts both sides first, even where that wraps an integer."""

    def convert(a: Operand, b: Operand) -> Value:
        dtype = common_dtype(a, b)
        result: Value = TABLE[name](as_value(a, dtype), as_value(b, dtype))
        return result

    return convert


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(_name)(_comparing(_name))


def _within_dtype(function: Callable[..., Any], dtype: DType, *bounds: Any) -> Sequence[Any]:
    """A bound beyond an integer dtype wraps, raises or is ignored, by release. So ask PyTorch."""
    if not dtype.is_integer or all(
        b is None or isinstance(b, Value) or fits(b, dtype) for b in bounds
    ):
        return bounds
    ends = torch.tensor([dtype.lowest, dtype.highest], dtype=TO_TORCH[dtype], device="cpu")
    try:
        return [*function(ends, *(pinned(wrap(bound)) for bound in bounds)).tolist()]
    except (RuntimeError, OverflowError) as error:
        raise ScalarOverflowError(str(error)) from error


@converts("clamp")
def clamp(x: Value, low: Any, high: Any, *, result_dtype: DType) -> Any:
    low, high = _within_dtype(torch.clamp, result_dtype, low, high)
    for bound in (low, high):
        if bound is not None and not isinstance(bound, Value):
            checked_scalar(bound, result_dtype)
    bounds = (None if bound is None else as_value(bound, result_dtype) for bound in (low, high))
    return x.cast(result_dtype).clamp(*bounds)


@converts("clamp_min")
def clamp_min(x: Value, low: Operand, *, result_dtype: DType) -> Any:
    return clamp(x, low, None, result_dtype=result_dtype)


@converts("clamp_max")
def clamp_max(x: Value, high: Operand, *, result_dtype: DType) -> Any:
    return clamp(x, None, high, result_dtype=result_dtype)


@converts("hardtanh")
def hardtanh(x: Value, low: Number, high: Number) -> Any:
    low, high = _within_dtype(torch.ops.aten.hardtanh, x.dtype, low, high)
    return clamp(x, low, high, result_dtype=x.dtype)


@converts("polygamma")
def polygamma(order: int, x: Value, *, result_dtype: DType) -> Any:
    return x.cast(result_dtype).polygamma(order)


@converts("angle")
def angle(x: Value, *, result_dtype: DType) -> Any:
    x = x.cast(result_dtype)
    return x.isnan().where(x, (x < 0).cast(result_dtype) * math.pi)


@converts("where.self")
def where(condition: Value, a: Value, b: Value) -> Any:
    return condition.ne(0).where(a, b) if condition.dtype.name == "uint8" else condition.where(a, b)


@converts("masked_fill")
def masked_fill(x: Value, mask: Value, value: Operand) -> Any:
    return mask.where(filler(value, x.dtype), x)


def filler(value: Operand, dtype: DType) -> Value:
    """A number or a 0-d tensor as an element of `dtype`."""
    return as_value(value if isinstance(value, Value) else checked_scalar(value, dtype), dtype)
