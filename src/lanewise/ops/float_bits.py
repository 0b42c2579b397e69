"""Operators that work on the bits of their elements."""

from __future__ import annotations

import math

import numpy as np

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType, bool_, int32
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast, iota, reinterpret
from lanewise.ops.promotion import require_floats, result_type, widened
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Value


def _integer(kind: str, like: DType) -> DType:
    return dtypes.FROM_NUMPY[np.dtype(f"{kind}{8 * like.itemsize}")]


def _as(x: Value, dtype: DType) -> Value:
    """The same bits. Any byte but 0 is a true bool."""
    if bool_ in (x.dtype, dtype) or x.dtype is dtype:
        return cast(x, dtype)
    return reinterpret(x, dtype)


@operator(Naming.UNIFIES, public=False)
def frexp(input: Value) -> tuple[Value, Value]:
    """A fraction whose size is from 0.5 up to 1, and the power of two that scales it to `input`."""
    x = widened(input, require_floats(input.dtype))
    form = np.finfo(x.dtype.dtype)
    is_tiny = x.abs() < float(form.tiny)
    bits = _as(where(is_tiny, x * 2.0**form.nmant, x), _integer("int", x.dtype))
    exponent = (bits >> form.nmant & 2 * form.maxexp - 1) - (form.maxexp - 2)
    fraction = _as(bits - (exponent << form.nmant), x.dtype)
    exponent = where(is_tiny, exponent - form.nmant, exponent)
    is_plain = x.isfinite() & x.ne(0)
    return cast(where(is_plain, fraction, x), input.dtype), cast(
        where(is_plain, exponent, 0), int32
    )


@derivative(frexp)
def _(grad: tuple[Value, Value], result: tuple[Value, Value], input: Value) -> Gradients:
    return (grad[0] * cast(-result[1], widened(input).dtype).exp2(),)


@operator(Naming.UNIFIES, public=False)
def nextafter(input: Value, other: Value) -> Value:
    """The next float after `input` in the direction of `other`."""
    dtype = require_floats(result_type(input, other))
    a, b = cast(input, dtype), cast(other, dtype)
    integer = _integer("int", dtype)
    grows, bits = (b > a).eq(a > 0), _as(a, integer)
    least = where(b > 0, 1, int(integer.lowest) + 1)  # the tiniest float of each sign
    stepped = where(a.eq(0), cast(least, integer), where(grows, bits + 1, bits - 1))
    return where(a.isnan() | b.isnan(), math.nan, where(a.eq(b), b, _as(stepped, dtype)))


@derivative(nextafter)
def _(grad: Value, result: Value, input: Value, other: Value) -> Gradients:
    return where(input.ne(other), grad, 0), None


@operator(Naming.FOLLOWS, public=False)
def bits_as(input: Value, dtype: DType) -> Value:
    """The bytes of the last dim, as little-endian elements of another dtype."""
    old, new = (_integer("uint", each) for each in (input.dtype, dtype))
    if input.dtype.is_floating_point and dtype.is_floating_point and old is new:
        return _as(input, dtype)
    if old is not new and not input.ndim:
        raise DTypeError(f"a 0-d tensor of {input.dtype} cannot be seen as {dtype}")
    words = _as(input, old)
    if new.bits < old.bits:
        shifts = iota(old.bits // new.bits, old) * new.bits
        words = cast(words.unsqueeze(-1) >> shifts, new).flatten(-2)
    elif new.bits > old.bits:
        each = new.bits // old.bits
        if input.shape[-1] % each != 0:
            raise ShapeError(f"the last dim must be a multiple of {each} to be seen as {dtype}")
        pieces = cast(words, new).unflatten(-1, (input.shape[-1] // each, each))
        words = (pieces << iota(each, new) * old.bits).sum(-1, dtype=new)
    return _as(words, dtype)
