"""New arrays, copies and casts."""

from __future__ import annotations

import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType, float64
from lanewise.numpy.functions.arguments import (
    Nested,
    assigned,
    dtype_or,
    equal_early,
    in_order,
    lengths,
    refuse_if,
    with_rank,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted, result_type
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.tensor import Tensor


def _filled(shape: Any, value: Operand, dtype: DType, order: Any) -> Tensor:
    filled = converted(value, dtype).expand(lengths(shape))
    return in_order(filled.clone(), "C" if order is None else order)


def _filled_like(a: Tensor, value: Operand, dtype: Any, order: Any, shape: Any) -> Tensor:
    dtype = dtype_or(dtype, a.dtype)
    if shape is None:
        blank = in_order(operator("zeros_like")(a, dtype=dtype), order, a)
        return blank.copy_(converted(value, dtype))
    refuse_if(order in ("A", "K") and not a.is_contiguous(), "a new shape in the input's order")
    return _filled(shape, value, dtype, "C" if order in ("A", "K") else order)


def _filling(number: int, plain: Callable[..., Any], like: Callable[..., Any]) -> None:
    @translates(plain)
    def _(shape: Any, dtype: Any = None, order: str = "C") -> Tensor:
        return _filled(shape, number, dtype_or(dtype, float64), order)

    @translates(like, tensors=like is not np.empty_like)
    def _(
        a: Tensor, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Tensor:
        return _filled_like(a, number, dtype, order, shape)


_filling(0, np.zeros, np.zeros_like)
_filling(0, np.empty, np.empty_like)
_filling(1, np.ones, np.ones_like)


@translates(np.ndarray)
def _(shape: Any, dtype: Any = None) -> Tensor:
    return _filled(shape, 0, dtype_or(dtype, float64), "C")


@translates(np.full)
def _(shape: Any, fill_value: Operand, dtype: Any = None, order: str = "C") -> Tensor:
    return _filled(shape, fill_value, dtype_or(dtype, result_type(fill_value)), order)


@translates(np.full_like, tensors=True)
def _(
    a: Tensor,
    fill_value: Operand,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Tensor:
    return _filled_like(a, fill_value, dtype, order, shape)


def _array(item: Nested, dtype: Any, copy: bool | None, order: Any, ndmin: int = 0) -> Tensor:
    is_list = isinstance(item, list | tuple | range)
    wanted = None if dtype is None else dtype_or(dtype, float64)
    given = assigned(item, wanted).contiguous() if is_list else assigned(item, wanted)
    result = in_order(given, "K" if order is None else order, given)
    is_shared = given is item and _lies_alike(given, result)
    refuse_if(copy is False and not is_shared, "it cannot be done without a copy")
    return with_rank(given if is_shared and not copy else result.clone(), python.index(ndmin))


def _lies_alike(a: Tensor, b: Tensor) -> bool:
    return a is b or all(map(equal_early, a.stride(), b.stride()))


@translates(np.array)
def _(
    object: Nested,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tensor:
    return _array(object, dtype, copy, order, ndmin)


@translates(np.asarray, np.asanyarray)
def _(a: Nested, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Tensor:
    return _array(a, dtype, copy, order)


@translates(np.ascontiguousarray)
def _(a: Nested, dtype: Any = None) -> Tensor:
    return _array(a, dtype, None, "C", 1)


@translates(np.asfortranarray)
def _(a: Nested, dtype: Any = None) -> Tensor:
    return _array(a, dtype, None, "F", 1)


@translates(np.copy, tensors=True)
def _(a: Tensor, order: str = "K", subok: bool = False) -> Tensor:
    return in_order(a.clone(), order, a)


@translates(np.astype, tensors=True)
def _(x: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    result = converted(x, dtype_or(dtype, float64))
    return result.clone() if copy else result
