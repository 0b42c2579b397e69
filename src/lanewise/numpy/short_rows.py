"""Reductions along a few adjacent elements, such as a point's coordinates or a pixel's colours.

A loop over so few would fill no vector. Spelled out, they are elementwise, and fuse as such. That
makes each such length a program of its own.
"""

from __future__ import annotations

import functools
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in
from lanewise.numpy.translation import Axes, operator, positions, reduced
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.symbolic import unwrap

_LONGEST = 7  # up to here, NumPy too adds one element after another
_COMBINE = {
    "sum": "add", "amax": "maximum", "amin": "minimum", "any": "logical_or", "all": "logical_and"
}  # fmt: skip


def is_short(a: Tensor, axis: Axes) -> bool:
    dims = positions(axis, a)
    if a.ndim < 2 or len(dims) != 1 or not sizes.identical(unwrap(a.stride(dims[0])), 1):
        return False
    length = a.shape[dims[0]]
    return not sizes.is_late(unwrap(length)) and 2 <= length <= _LONGEST


def folded(name: str, a: Tensor, axis: Axes, keepdims: Any) -> Tensor:
    """Like `reduced`, for `sum`, `amax`, `amin`, `any` and `all`. The result has `a`'s dtype."""
    options: dict[str, DType] = {"dtype": a.dtype} if name == "sum" else {}
    shares_ties = name in ("amax", "amin") and trace.current().differentiated
    if shares_ties or not is_short(a, axis):
        result: Tensor = reduced(operator(name), a, axis, keepdims, **options)
        return result
    (dim,), wide = positions(axis, a), a.to(computed_in(a.dtype))
    parts = [wide.narrow(dim, k, 1) for k in range(a.shape[dim])]
    result = functools.reduce(operator(_COMBINE[name]), parts).to(a.dtype)
    result = result + 0.0 if options and a.dtype.is_floating_point else result  # a sum is never -0
    return result if keepdims else result.squeeze(dim)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Of operands of one dtype."""
    is_plain = b.ndim == 1 and not a.has_names() and a.dtype is computed_in(a.dtype)
    if is_plain and a.ndim > 1 and is_short(a, -1) and a.shape[-1] == b.shape[0]:
        terms = [column * weight for column, weight in zip(a.unbind(-1), b.unbind())]
        return functools.reduce(Tensor.add, terms).contiguous()
    return a @ b
