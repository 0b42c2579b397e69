"""Reductions along a few adjacent elements, such as a point's coordinates or a small window.

A loop over so few would fill no vector. Spelled out, they are elementwise, and fuse as such. That
makes each such length a program of its own.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in
from lanewise.numpy.translation import Axes, operator, positions, reduced
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.symbolic import unwrap

_LONGEST = 7  # up to here, NumPy too adds one element after another
_MOST_TERMS = 27  # over several dims, as of a stencil's window
_COMBINE = {
    "sum": "add", "amax": "maximum", "amin": "minimum", "any": "logical_or", "all": "logical_and"
}  # fmt: skip


def is_short(a: Tensor, axis: Axes) -> bool:
    dims = positions(axis, a)
    if len(dims) == a.ndim or not any(sizes.identical(unwrap(a.stride(dim)), 1) for dim in dims):
        return False
    lengths = [a.shape[dim] for dim in dims]
    are_short = all(not sizes.is_late(unwrap(n)) and 2 <= n <= _LONGEST for n in lengths)
    return are_short and math.prod(lengths) <= _MOST_TERMS


def folded(name: str, a: Tensor, axis: Axes, keepdims: Any) -> Tensor:
    """Like `reduced`, for `sum`, `amax`, `amin`, `any` and `all`. The result has `a`'s dtype."""
    options: dict[str, DType] = {"dtype": a.dtype} if name == "sum" else {}
    shares_ties = name in ("amax", "amin") and trace.current().differentiated
    if shares_ties or not is_short(a, axis):
        result: Tensor = reduced(operator(name), a, axis, keepdims, **options)
        return result
    return written_out(name, a, positions(axis, a), keepdims)


def written_out(name: str, a: Tensor, dims: tuple[int, ...], keepdims: Any) -> Tensor:
    wide = a.to(computed_in(a.dtype))
    spans = [
        [slice(k, k + 1) for k in range(size)] if dim in dims else [slice(None)]
        for dim, size in enumerate(a.shape)
    ]
    parts = [wide[key] for key in itertools.product(*spans)]
    result: Tensor = functools.reduce(operator(_COMBINE[name]), parts).to(a.dtype)
    result = result + 0.0 if name == "sum" and a.dtype.is_floating_point else result  # never -0
    return result if keepdims else result.squeeze(dims)
