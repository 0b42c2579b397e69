"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.ir.dtypes import float64
from lanewise.numpy.functions.arguments import (
    Target,
    assigned,
    counting,
    dtype_or,
    flat,
    in_order,
    integer,
    length,
    refuse_if,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.functions.selection import nonzero
from lanewise.numpy.promotion import summed_in
from lanewise.numpy.translation import Operand, position
from lanewise.tensor.tensor import Tensor


def _offsets(rows: Any, columns: Any) -> Tensor:
    """Which diagonal each element of a matrix is on."""
    return counting(length(rows if columns is None else columns)) - counting(length(rows))[:, None]


@translates(np.eye)
def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: str = "C") -> Tensor:
    return in_order((_offsets(N, M) == integer(k)).to(dtype_or(dtype, float64)), order)


@translates(np.identity)
def _(n: int, dtype: Any = None) -> Tensor:
    return _eye(n, dtype=dtype)


@translates(np.tri)
def _(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Tensor:
    return (_offsets(N, M) <= integer(k)).to(dtype_or(dtype, float64))


@translates(np.tril)
def _(m: Tensor, k: int = 0) -> Tensor:
    return m.tril(integer(k))


@translates(np.triu)
def _(m: Tensor, k: int = 0) -> Tensor:
    return m.triu(integer(k))


@translates(np.tril_indices)
def _(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    return tuple(x.clone() for x in nonzero(_offsets(n, m) <= integer(k)))


@translates(np.triu_indices)
def _(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    return tuple(x.clone() for x in nonzero(_offsets(n, m) >= integer(k)))


@translates(np.diagonal)
def _diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return a.diagonal(integer(offset), position(axis1, a), position(axis2, a))


@translates(np.diag)
def _(v: Tensor, k: int = 0) -> Tensor:
    return _diagonal(v, k) if v.ndim == 2 else v.diag(integer(k)).contiguous()


@translates(np.diagflat)
def _(v: Tensor, k: int = 0) -> Tensor:
    return flat(v).diag(integer(k)).contiguous()


@translates(np.trace, out=True)
def _(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype=dtype_or(dtype, summed_in(a, None)))


@translates(np.fill_diagonal)
def _(a: Target, val: Operand, wrap: bool = False) -> None:
    refuse_if(a.ndim != 2 or wrap, "only a matrix's one diagonal is translated")
    a.diagonal().copy_(assigned(val, a.dtype))
