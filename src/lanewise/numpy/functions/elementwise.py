"""Elementwise functions that are no ufuncs."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.ir.dtypes import bool_
from lanewise.numpy.functions.arguments import Target, floating, promoted, refuse_if, select
from lanewise.numpy.functions.reductions import mask_of
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.functions.selection import nonzero
from lanewise.numpy.promotion import converted, is_late, result_type
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.tensor import Tensor

_ABSENT: Any = object()


@translates(np.where, tensors=True)
def _(condition: Tensor, /, *choices: Operand) -> Any:
    if not choices:
        return nonzero(condition)
    refuse_if(len(choices) != 2, "give both choices or neither")
    return select(condition.to(bool_), *promoted(*choices))


@translates(np.select)
def _(condlist: Sequence[Tensor], choicelist: Sequence[Operand], default: Operand = 0) -> Any:
    refuse_if(not condlist or len(condlist) != len(choicelist), "needs a choice for each case")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in zip(condlist[::-1], choices[::-1]):
        result = select(condition, choice, result)
    return result.contiguous()


@translates(np.clip, out=True, tensors=True)
def _(
    a: Tensor,
    a_min: Operand | None = _ABSENT,
    a_max: Operand | None = _ABSENT,
    *,
    min: Operand | None = _ABSENT,
    max: Operand | None = _ABSENT,
) -> Any:
    bounds = [a_min, a_max]
    if a_min is _ABSENT and a_max is _ABSENT:
        bounds = [None if bound is _ABSENT else bound for bound in (min, max)]
    else:
        is_mixed = min is not _ABSENT or max is not _ABSENT
        refuse_if(is_mixed or any(x is _ABSENT for x in bounds), "give both a_min and a_max")
    given = [bound for bound in bounds if bound is not None]
    refuse_if(not given and a.dtype is bool_, "there are no bounds")
    dtype = result_type(a, *given)
    low, high = (converted(x, dtype) if isinstance(x, Tensor) else x for x in bounds)
    return a.to(dtype).clamp(low, high) if given else a.clone()


@translates(np.round, np.around, out=True, tensors=True)
def _(a: Tensor, decimals: int = 0) -> Any:
    decimals = python.index(decimals)
    refuse_if(a.dtype is bool_, "rounding bools is not translated")
    refuse_if(a.dtype.is_half and decimals, "rounding half floats to decimals is not translated")
    if a.dtype.is_integer:  # versions of NumPy differ on whether that is a copy
        refuse_if(decimals < 0, "rounding integers is not translated")
        return a.clone()
    return a.round(decimals=decimals)


@translates(np.real)
def _(val: Target) -> Tensor:
    return val


@translates(np.sinc)
def _(x: Tensor) -> Tensor:
    refuse_if(x.dtype.is_half, "versions of NumPy differ on half floats")
    angle = x.to(floating(x.dtype)) * math.pi
    return select(angle == 0, 1.0, angle.sin() / angle)


@translates(np.isposinf)
def _(x: Tensor) -> Tensor:
    return x.to(floating(x.dtype)) == math.inf


@translates(np.isneginf)
def _(x: Tensor) -> Tensor:
    return x.to(floating(x.dtype)) == -math.inf


@translates(np.nan_to_num)
def _(
    x: Tensor,
    copy: bool = True,
    nan: Operand = 0.0,
    posinf: Operand | None = None,
    neginf: Operand | None = None,
) -> Tensor:
    refuse_if(not copy and not x.ndim, "a scalar cannot be written to")
    result = x.clone()
    if x.dtype.is_floating_point:
        high = x.dtype.largest_finite if posinf is None else posinf
        low = -x.dtype.largest_finite if neginf is None else neginf
        for place, value in ((x.isnan(), nan), (x == math.inf, high), (x == -math.inf, low)):
            result = select(place, converted(value, x.dtype).expand(x.shape), result)
    return result if copy else x.copy_(result)


@translates(np.isclose)
def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Tensor:
    if isinstance(b, Tensor):
        b = b.to(floating(b.dtype))
        allowed = operator("add")(*promoted(atol, operator("mul")(*promoted(rtol, b.abs()))))
    else:  # Python's arithmetic, whose result does not widen `a`
        refuse_if(isinstance(rtol, Tensor) or isinstance(atol, Tensor), "b is a plain number")
        b, allowed = b * 1.0, atol + rtol * abs(b * 1.0)
    x, y = promoted(a, b)
    is_near = operator("le")(*promoted((x - y).abs(), allowed))
    close: Tensor = (is_near & converted(b, result_type(b)).isfinite()) | (x == y)
    return close | (x.isnan() & y.isnan()) if equal_nan else close


@translates(np.allclose)
def _(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Tensor:
    return isclose(a, b, rtol, atol, equal_nan).all()


@translates(np.array_equal)
def _(a1: Tensor, a2: Tensor, equal_nan: bool = False) -> Tensor:
    refuse_if(any(map(is_late, a1.shape + a2.shape)), "the shapes depend on data")
    if a1.shape != a2.shape:
        return converted(False, bool_)
    if a1.dtype.is_floating_point or a2.dtype.is_floating_point:
        a1, a2 = promoted(a1, a2)
    return ((a1 == a2) | (a1.isnan() & a2.isnan()) if equal_nan else a1 == a2).all()


@translates(np.copyto)
def _(dst: Target, src: Operand, casting: str = "same_kind", where: Operand = True) -> None:
    refuse_if(not dst.ndim, "a scalar cannot be written to")
    own = src.dtype if isinstance(src, Tensor) else result_type(dst, src)
    is_plain = isinstance(src, Tensor) or casting in ("same_kind", "unsafe")
    refuse_if(not is_plain or not np.can_cast(own.dtype, dst.dtype.dtype, casting), "casting")  # type: ignore[arg-type]
    values, mask = converted(src, dst.dtype), mask_of(where, dst)
    dst.copy_(values if mask is None else select(mask, values.expand(dst.shape), dst))


@translates(np.putmask)
def _(a: Target, /, mask: Tensor, values: Operand) -> None:
    is_array = isinstance(values, Tensor) and values.ndim > 0
    refuse_if(not a.ndim or mask.shape != a.shape, "the mask has another shape")
    refuse_if(is_array and values.shape != a.shape, "repeated values are not translated")  # type: ignore[union-attr]
    refuse_if(result_type(a, values) is not a.dtype, "the values have a wider dtype")
    a.copy_(select(mask.to(bool_), converted(values, a.dtype), a))
