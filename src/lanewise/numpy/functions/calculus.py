"""Differences, integrals and polynomials."""

from __future__ import annotations

import itertools
import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.ir.dtypes import as_dtype, bool_, float32, float64
from lanewise.numpy.functions.arguments import (
    at_most_early,
    floating,
    integer,
    promoted,
    refuse_if,
    require_at_least,
    select,
    sliced,
)
from lanewise.numpy.functions.joining import concatenate
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted
from lanewise.numpy.translation import Axes, Axis, Operand, operator, position, positions
from lanewise.tensor.tensor import Tensor

_MOST_TERMS = 32  # of a polynomial, since each is a part of the kernel's code


def _difference(a: Tensor, dim: int) -> Tensor:
    later, earlier = sliced(a, dim, 1), sliced(a, dim, None, -1)
    return later != earlier if a.dtype is bool_ else later - earlier


@translates(np.diff, tensors=True)
def _(
    a: Tensor,
    n: int = 1,
    axis: Axis = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    times, dim = python.index(integer(n)), position(axis, a)
    refuse_if(not 0 <= times <= _MOST_TERMS, f"diff: n is {times}")
    if times and (prepend is not None or append is not None):
        border = (*a.shape[:dim], 1, *a.shape[dim + 1 :])
        pieces = [x if x.ndim else x.expand(border) for x in (prepend, a, append) if x is not None]
        a = concatenate(pieces, dim)
    for _ in range(times):
        a = _difference(a, dim)
    return a


def _blend(weights: Sequence[Operand], values: Sequence[Tensor]) -> Tensor:
    a, b, c = (operator("mul")(*promoted(*pair)) for pair in zip(weights, values))
    return a + b + c  # type: ignore[no-any-return]


def _quotient(rise: Tensor, run: Operand) -> Tensor:
    quotient: Tensor = operator("div")(*promoted(rise, run))
    return quotient


def _slopes(f: Tensor, dim: int, gap: Any, edge_order: int) -> Tensor:
    """`gap` is the one spacing, or a vector of coordinates."""
    size = f.shape[dim]
    require_at_least(size, edge_order + 1, "too few elements for a gradient")
    inner = [f.narrow(dim, k, size - 2) for k in range(3)]
    head = [f.narrow(dim, k, 1) for k in range(edge_order + 1)]
    tail = [f.narrow(dim, size - edge_order - 1 + k, 1) for k in range(edge_order + 1)]
    if isinstance(gap, Tensor):
        gap = gap.to(floating(gap.dtype))
    if getattr(gap, "ndim", 0):
        refuse_if(gap.shape != (size,), "the coordinates do not fit their axis")
        gaps = gap.diff()[(..., *[None] * (f.ndim - dim - 1))]
        p, q = gaps[:-1], gaps[1:]
        uneven = _blend([-q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q))], inner)
        even = _quotient(inner[2] - inner[0], 2.0 * gaps[:1])
        middle = select((gaps == gaps[:1]).all(), even, uneven)
        first, second, before_last, last = gaps[:1], gaps[1:2], gaps[-2:-1], gaps[-1:]
    else:
        middle = _quotient(inner[2] - inner[0], 2.0 * gap)
        first = second = before_last = last = gap
    if edge_order == 1:
        ends = _quotient(head[1] - head[0], first), _quotient(tail[1] - tail[0], last)
    elif first is last:
        ends = (
            _blend([-1.5 / gap, 2.0 / gap, -0.5 / gap], head),
            _blend([0.5 / gap, -2.0 / gap, 1.5 / gap], tail),
        )
    else:
        ends = (
            _blend(_one_sided(first, second), head),
            -_blend(_one_sided(last, before_last), tail[::-1]),
        )
    return concatenate([converted(x, f.dtype) for x in (ends[0], middle, ends[1])], dim)


def _one_sided(p: Tensor, q: Tensor) -> list[Tensor]:
    """The weights of three points for the slope at the first."""
    return [-(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))]


@translates(np.gradient)
def _(f: Tensor, *varargs: Operand, axis: Axes = None, edge_order: int = 1) -> Any:
    refuse_if(f.dtype is bool_ or edge_order not in (1, 2), "needs numbers, and order 1 or 2")
    dims, gaps = positions(axis, f), varargs or (1.0,)
    if len(gaps) == 1 and not getattr(gaps[0], "ndim", 0):
        gaps *= len(dims)
    refuse_if(len(gaps) != len(dims), "needs a spacing for each axis")
    f = f.to(floating(f.dtype))
    slopes = tuple(_slopes(f, dim, gap, python.index(edge_order)) for dim, gap in zip(dims, gaps))
    return slopes[0] if len(slopes) == 1 else slopes


@translates(np.trapezoid)
def _(y: Tensor, x: Tensor | None = None, dx: Operand = 1.0, axis: int = -1) -> Tensor:
    dim = position(axis, y)
    if x is not None:
        refuse_if(x.ndim not in (1, y.ndim), "x must be a vector, or have the rank of y")
        dx = _difference(x, 0 if x.ndim == 1 else dim)
        dx = dx[(..., *[None] * (y.ndim - dim - 1))] if x.ndim == 1 else dx
    refuse_if(getattr(dx, "ndim", 0) > y.ndim, "dx has too many dims")
    areas = operator("mul")(*promoted(dx, sliced(y, dim, 1) + sliced(y, dim, None, -1)))
    return (areas.to(floating(areas.dtype)) / 2.0).sum(dim)  # type: ignore[no-any-return]


@translates(np.polyval)
def _(p: Tensor, x: Tensor) -> Tensor:
    refuse_if(p.ndim != 1 or not at_most_early(p.shape[0], _MOST_TERMS), "needs a few coefficients")
    refuse_if(p.shape[0] == 0, "there are no coefficients")
    result = operator("zeros_like")(x) * x  # NaN at an infinity, as in NumPy
    p, x, result = promoted(p, x, result)
    first, *rest = p.unbind()
    result = result + first
    for coefficient in rest:
        result = result * x + coefficient
    return result


@translates(np.vander)
def _(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    refuse_if(x.ndim != 1, "needs a vector")
    count = python.index(x.shape[0] if N is None else integer(N))
    refuse_if(not 0 < count <= _MOST_TERMS, f"vander: N is {count}")
    x = converted(x, as_dtype(np.promote_types(x.dtype.dtype, int)))
    ones = operator("ones_like")(x)
    powers = [*itertools.accumulate([x] * (count - 1), python.mul, initial=ones)]
    result: Tensor = operator("stack")(powers if increasing else powers[::-1], 1)
    return result.contiguous()


@translates(np.unwrap)
def _(
    p: Tensor, discont: float | None = None, axis: Axis = -1, *, period: float = 2 * np.pi
) -> Tensor:
    is_plain = all(isinstance(x, int | float | None) for x in (discont, period))
    has_floats = p.dtype in (float32, float64) or (p.dtype.is_integer and type(period) is float)
    refuse_if(not has_floats or not is_plain, "only a result of floats is translated")
    dim, half = position(axis, p), period / 2
    steps = sliced(p, dim, 1) - sliced(p, dim, None, -1)
    if p.dtype.is_integer:
        p, steps = converted(p, float64), converted(steps, float64)
    wrapped = (steps + half) % period - half
    wrapped = select((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = select(steps.abs() < (half if discont is None else discont), 0, wrapped - steps)
    result = p.clone()
    sliced(result, dim, 1).add_(jumps.cumsum(dim))
    return result
