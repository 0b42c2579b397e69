"""Operators that take tensors of indices, or masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import bool_, int32, int64
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Size, equal_early
from lanewise.ops import TABLE, primitives
from lanewise.ops.value import Operand, Value
from lanewise.torch.aten.conversions.elementwise import filler
from lanewise.torch.aten.conversions.table import converts, same

same("masked_scatter")
converts("masked_scatter_backward")(TABLE["masked_scatter_gradient"])
converts("nonzero_static")(lambda x, *, size, fill_value: x.first_nonzero(size, fill_value))


@converts(
    "repeat_interleave.Tensor", unless=lambda a: "unsized" if a["output_size"] is None else None
)
def repeat_interleave(counts: Value, *, output_size: Size) -> Any:
    return primitives.iota(counts.shape[0], counts.dtype).repeat_unevenly(counts, 0, output_size)


def _wide(index: Value, *, or_int32: bool = True) -> Value:
    """PyTorch takes fewer types of index than Lanewise does."""
    if index.dtype is not int64 and not (or_int32 and index.dtype is int32) and index.numel() != 0:
        raise DTypeError(f"PyTorch takes no index of {index.dtype} here")
    return index if index.dtype.is_integer else index.cast(int64)


@converts("gather")
def gather(x: Value, dim: int, index: Value, *, sparse_grad: bool) -> Any:
    return (
        x.new_zeros(index.shape) if equal_early(index.numel(), 0) else x.gather(dim, _wide(index))
    )


@converts("index_select")
def index_select(x: Value, dim: int, index: Value) -> Any:
    return x.index_select(dim, _wide(index))


@converts("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(x: Value, dim: int, index: Value, value: Operand) -> Any:
    return x.index_fill(dim, _wide(index, or_int32=False), filler(value, x.dtype))


@converts("index_copy")
def index_copy(x: Value, dim: int, index: Value, source: Value) -> Any:
    return x.index_copy(dim, _wide(index, or_int32=False), source)


@converts("index_add")
def index_add(x: Value, dim: int, index: Value, source: Value, *, alpha: Number) -> Any:
    return x.index_add(dim, _wide(index), source if alpha == 1 else source * filler(alpha, x.dtype))


@converts("index_reduce")
def index_reduce(x: Value, dim: int, index: Value, source: Value, how: str, **options: bool) -> Any:
    place = [0 if d == dim % source.ndim and index.ndim else None for d in range(source.ndim)]
    spread = _wide(index).arrange(tuple(place)).expand(source.shape)
    return x.scatter_reduce(dim, spread, source, how, **options)


@converts("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(x: Value, dim: int, index: Value, source: Operand, *, reduce: str = "") -> Any:
    source = source if isinstance(source, Value) else filler(source, x.dtype).expand(index.shape)
    if not reduce:
        return x.scatter(dim, _wide(index), source)
    how = {"add": "sum", "multiply": "prod"}.get(reduce, f"no {reduce}")
    return x.scatter_reduce(dim, _wide(index), source, how)


@converts("scatter_add")
def scatter_add(x: Value, dim: int, index: Value, source: Value) -> Any:
    return x.scatter_add(dim, _wide(index), source)


@converts("scatter_reduce.two")
def scatter_reduce(
    x: Value, dim: int, index: Value, source: Value, how: str, **options: bool
) -> Any:
    return x.scatter_reduce(dim, _wide(index), source, how, **options)


def _is_mask(index: Any) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _selects_by_mask(arguments: dict[str, Any]) -> str | None:
    return "by mask" if any(map(_is_mask, arguments["indices"])) else None


def _writes_by_mask(arguments: dict[str, Any]) -> str | None:
    is_alone = sum(index is not None for index in arguments["indices"]) == 1
    return None if is_alone else _selects_by_mask(arguments)


def _points(indices: Sequence[Value | None]) -> tuple[tuple[int, ...], list[Value]]:
    given = {dim: _wide(index) for dim, index in enumerate(indices) if index is not None}
    return tuple(given), list(given.values())


@converts("index _unsafe_index", unless=_selects_by_mask)
def index(x: Value, indices: Sequence[Value | None]) -> Any:
    return x.take_at(*_points(indices))


@converts("index_put _unsafe_index_put", unless=_writes_by_mask)
def index_put(x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Any:
    if values.dtype is not x.dtype:
        raise DTypeError("the values must have the dtype of the tensor")
    dim, mask = next((dim, index) for dim, index in enumerate(indices) if index is not None)
    if mask.dtype.name not in ("bool", "uint8"):
        return x.put_at(*_points(indices), values, accumulate)
    return x.masked_put(dim, mask.cast(bool_), values, accumulate)


@converts("take")
def take(x: Value, index: Value) -> Any:
    return x.reshape((x.numel(),)).take_at((0,), [_wide(index, or_int32=False)])


@converts("put")
def put(x: Value, index: Value, source: Value, accumulate: bool) -> Any:
    flat, places = x.reshape((x.numel(),)), _wide(index, or_int32=False).reshape((index.numel(),))
    return index_put(flat, [places], source.reshape(places.shape), accumulate).reshape(x.shape)
