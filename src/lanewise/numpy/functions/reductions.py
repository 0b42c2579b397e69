"""Sums, products and extremes, with and without NaNs, and their running forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType, bool_, int32, int64
from lanewise.numpy.functions.arguments import (
    assigned,
    at_most_early,
    dtype_or,
    is_listed,
    refuse_if,
    require,
    require_at_least,
    select,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted, is_late, result_type, summed_in
from lanewise.numpy.translation import (
    Axes,
    Axis,
    Operand,
    flattened,
    operator,
    positions,
    reduced,
    summed,
)
from lanewise.tensor.tensor import Tensor


def reduces(*originals: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    name = originals[0].__name__
    return translates(
        *originals, out=True, tensors=name[:3] != "nan" or name in ("nansum", "nanmean")
    )


def mask_of(where: Operand, a: Tensor) -> Tensor | None:
    """Which elements count. None if all do."""
    if where is True:
        return None
    refuse_if(result_type(where) is not bool_, "where must be bool")
    return converted(where, bool_).expand(a.shape)


def masked(a: Tensor, mask: Tensor | None, neutral: Operand) -> Tensor:
    return a if mask is None else select(mask, a, converted(neutral, a.dtype))


def without_nan(a: Tensor, neutral: float) -> Tensor:
    return select(a.isnan(), neutral, a) if a.dtype.is_floating_point else a


def count_true(mask: Tensor, axis: Axes, keepdims: Any) -> Tensor:
    """In int32 where that is enough, which doubles the lanes."""
    count = math.prod(mask.shape[dim] for dim in positions(axis, mask))
    dtype = int32 if at_most_early(count, 2**31 - 1) else int64
    return summed(mask.to(dtype), axis, keepdims)


def _initial(initial: Operand, dtype: DType) -> Tensor:
    refuse_if(isinstance(initial, Tensor) and initial.ndim, "initial must be a scalar")
    return assigned(initial, dtype)


def _accumulation(original: Callable[..., Any], name: str, neutral: int, skips_nan: bool) -> None:
    @reduces(original)
    def _(
        a: Tensor,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Operand = True,
    ) -> Any:
        dtype = dtype_or(dtype, summed_in(a, None))
        terms = masked(without_nan(a, neutral) if skips_nan else a, mask_of(where, a), neutral)
        terms = converted(terms, dtype)
        if name == "sum":
            result = summed(terms, axis, keepdims)
        else:
            result = reduced(Tensor.prod, terms, axis, keepdims, dtype=dtype)
        if initial is None:
            return result
        return operator("add" if name == "sum" else "mul")(_initial(initial, dtype), result)


def _scan(original: Callable[..., Any], name: str, neutral: int | None) -> None:
    @reduces(original)
    def _(a: Tensor, axis: Axis | None = None, dtype: Any = None) -> Any:
        terms = a if neutral is None else without_nan(a, neutral)
        return operator(name)(*flattened(terms, axis), dtype=dtype_or(dtype, summed_in(a, None)))


_accumulation(np.sum, "sum", 0, skips_nan=False)
_accumulation(np.nansum, "sum", 0, skips_nan=True)
_accumulation(np.prod, "prod", 1, skips_nan=False)
_accumulation(np.nanprod, "prod", 1, skips_nan=True)
_scan(np.cumsum, "cumsum", None)
_scan(np.nancumsum, "cumsum", 0)
_scan(np.cumprod, "cumprod", None)
_scan(np.nancumprod, "cumprod", 1)


def _truth(name: str, neutral: bool) -> None:
    @reduces(getattr(np, name))
    def _(a: Tensor, axis: Axes = None, *, keepdims: bool = False, where: Operand = True) -> Any:
        truths = masked(a.to(bool_), mask_of(where, a), neutral)
        return reduced(operator(name), truths, axis, keepdims)


_truth("any", neutral=False)
_truth("all", neutral=True)


@translates(np.count_nonzero, tensors=True)
def _(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return count_true(a.to(bool_), axis, keepdims).to(int64)


def _require_elements(a: Tensor, axis: Axes) -> None:
    for dim in positions(axis, a):
        require_at_least(a.shape[dim], 1, "an empty slice has no element to choose")


def _worst(dtype: DType, largest: bool) -> Any:
    """What loses to every element."""
    if dtype.is_floating_point:
        return -math.inf if largest else math.inf
    return dtype.lowest if largest else dtype.highest


def _extremes(name: str, largest: bool, *aliases: Callable[..., Any]) -> None:
    """`max` or `min`, with the `nan` and `arg` forms."""

    def extreme(
        a: Tensor, axis: Axes, keepdims: Any, initial: Any, where: Operand, skips_nan: bool
    ) -> Any:
        worst, mask = _worst(a.dtype, largest), mask_of(where, a)
        skips_nan &= a.dtype.is_floating_point
        if initial is None:
            refuse_if(mask is not None, "where needs initial")
            _require_elements(a, axis)
        if skips_nan:
            a = masked(a, mask, math.nan)
            result = reduced(operator("known_extreme"), a, axis, keepdims, largest=largest)
        else:
            a = masked(a, mask, worst)
            for dim in positions(axis, a) if initial is not None else ():
                if is_late(a.shape[dim]) or a.shape[dim] == 0:
                    a = a.pad((0, 1), value=worst, dim=dim)
            result = reduced(operator(f"a{name}"), a, axis, keepdims)
        if initial is None:
            return result
        combine = operator(f"f{name}" if skips_nan else f"{name}imum")
        return combine(_initial(initial, a.dtype), result)

    def declare(prefix: str, *others: Callable[..., Any]) -> None:
        @reduces(getattr(np, f"{prefix}{name}"), *others)
        def _(
            a: Tensor,
            axis: Axes = None,
            *,
            keepdims: bool = False,
            initial: Operand | None = None,
            where: Operand = True,
        ) -> Any:
            return extreme(a, axis, keepdims, initial, where, skips_nan=bool(prefix))

        @reduces(getattr(np, f"{prefix}arg{name}"))
        def _(a: Tensor, axis: Axis | None = None, *, keepdims: bool = False) -> Any:
            refuse_if(is_listed(axis), "needs one axis")
            _require_elements(a, axis)
            if prefix and a.dtype.is_floating_point:
                require(count_true(a == a, axis, False) > 0, "a slice is all NaN")
                a = without_nan(a, _worst(a.dtype, largest))
            return reduced(operator(f"arg{name}"), a, axis, keepdims)

    declare("", *aliases)
    declare("nan")


_extremes("max", True, np.amax)
_extremes("min", False, np.amin)


@translates(np.ptp, out=True)
def _(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Any:
    refuse_if(a.dtype is bool_, "bools cannot be subtracted")
    _require_elements(a, axis)
    return reduced(Tensor.amax, a, axis, keepdims) - reduced(Tensor.amin, a, axis, keepdims)
