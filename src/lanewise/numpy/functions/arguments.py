"""Reads the arguments of NumPy's functions: sizes, dtypes, orders and nested lists.

A size may be late. What is here assumes nothing about one that a valid call could contradict.
"""

from __future__ import annotations

import operator as python
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import ShapeError, UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, as_dtype, float64
from lanewise.numpy.promotion import array_of, converted, fitted, is_constant, is_late, result_type
from lanewise.numpy.translation import MOST_PIECES, Operand, operator
from lanewise.ops.dims import require_size
from lanewise.ops.primitives import broadcast_shape
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.symbolic import Symbolic, unwrap, wrap

Target: TypeAlias = Tensor  # an array that is written to
Nested: TypeAlias = Any  # an array, a number, or lists of those, as it was given


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise UnsupportedError(reason)


def require(condition: Tensor, reason: str) -> None:
    """Refuse, when the call runs, unless every element is true."""
    operator("require")(condition, reason)


def require_at_least(number: int, least: int, reason: str) -> None:
    require_size(unwrap(number - least), ShapeError, reason)


def _on_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *numbers: wrap(function(*map(unwrap, numbers)))


larger, smaller = _on_sizes(sizes.maximum), _on_sizes(sizes.minimum)
equal_early = _on_sizes(sizes.equal_early)


def at_most_early(number: int, limit: int) -> bool:
    """For a shortcut. A late size takes the general way."""
    return not is_late(number) and number <= limit


def integer(item: Any) -> int:
    """An integer argument, which may be symbolic or come from data."""
    if isinstance(item, Tensor):
        refuse_if(item.ndim or not item.dtype.is_integer, "needs an integer")
        return as_size(item, "a size")
    refuse_if(isinstance(item, bool) or not isinstance(item, int | np.integer), "needs an integer")
    return item if type(item) is Symbolic else python.index(item)  # type: ignore[return-value]


def is_listed(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or (isinstance(item, Tensor) and item.ndim > 0)


def integers(item: Any) -> list[int]:
    return [integer(part) for part in (item if is_listed(item) else [item])]


def length(item: Any) -> int:
    number = integer(item)
    require_at_least(number, 0, "a size is negative")
    result: int = wrap(sizes.as_length(unwrap(number)))
    return result


def lengths(item: Any) -> tuple[int, ...]:
    return tuple(map(length, integers(item)))


def dtype_or(dtype: Any, default: DType) -> DType:
    if dtype is None:
        return default
    found = as_dtype(dtype)
    refuse_if(not np.dtype(dtype).isnative, "only the machine's byte order is translated")
    return found


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_floating_point else float64


def promoted(*operands: Operand) -> list[Tensor]:
    dtype = result_type(*operands)
    return [converted(operand, dtype) for operand in operands]


def select(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    chosen: Tensor = operator("where")(condition, if_true, if_false)
    return chosen


def counting(count: int) -> Tensor:
    """0, 1, 2, ... as int64."""
    numbers: Tensor = operator("arange")(count)
    return numbers


def flat(a: Tensor) -> Tensor:
    return a if a.ndim == 1 else a.reshape(a.numel())


def with_rank(a: Tensor, rank: int) -> Tensor:
    """With dims of size 1 in front, if it has fewer."""
    return a if a.ndim >= rank else a[(None,) * (rank - a.ndim)]


def sliced(a: Tensor, dim: int, start: int | None, stop: int | None = None) -> Tensor:
    return a[(*[slice(None)] * dim, slice(start, stop))]


def is_fortran(a: Tensor) -> bool:
    return a.ndim > 1 and not a.is_contiguous() and a.T.is_contiguous()


def in_order(a: Tensor, order: Any, like: Tensor | None = None) -> Tensor:
    """`a`, or a copy that is laid out as `order` says. "A" and "K" need an array to follow."""
    refuse_if(order not in ("C", "F", *"AK" * (like is not None)), f"order {order!r}")
    if order == "F" or (order == "A" and like is not None and is_fortran(like)):
        return a.T.contiguous().T
    return a if order == "K" else a.contiguous()


def assigned(item: Nested, dtype: DType | None = None) -> Tensor:
    """As an array's elements. NumPy casts an array, but refuses a scalar that does not fit."""

    def checked(leaf: Any) -> Any:
        is_scalar = type(leaf) is Tensor and not leaf.ndim
        return fitted(leaf, dtype) if is_scalar and dtype is not None else leaf

    leaves: list[Any] = []
    tree.flatten(item, leaves)
    refuse_if(len(leaves) > MOST_PIECES and not is_constant(leaves), "the list is too long")
    return array_of(tree.map_leaves(checked, item), dtype)


def broadcast(arrays: Sequence[Tensor]) -> list[Tensor]:
    shapes = (tuple(map(unwrap, array.shape)) for array in arrays)
    shape = tuple(map(wrap, broadcast_shape(*shapes)))
    return [array.expand(shape) for array in arrays]
