"""Order statistics."""

from __future__ import annotations

import math
from typing import Any

import torch

from lanewise.ir import sizes
from lanewise.ir.dtypes import DType
from lanewise.ops.promotion import as_value, refuse_bool
from lanewise.ops.value import Operand, Value
from lanewise.torch.aten.conversions.elementwise import common_dtype
from lanewise.torch.aten.conversions.table import converts, same

same("mode")

# Releases differ. In float32, 0.3 * 500 is 150; in float64 it shows that 0.3 was rounded up.
_RANKS = torch.arange(501, dtype=torch.float32, device="cpu")
RANKS_IN_FLOAT64 = _RANKS.quantile(0.3, interpolation="higher").item() == 151


def _declare_median(name: str) -> None:
    @converts(f"{name}.default {name}.dim")
    def median(x: Value, *along: Any) -> Any:
        if not along and sizes.equal_early(x.numel(), 0):
            return as_value(math.nan, x.dtype)
        refuse_bool(x.dtype)
        return getattr(x, name)(*along)


_declare_median("median")
_declare_median("nanmedian")


@converts("kthvalue")
def kthvalue(x: Value, *args: Any) -> Any:
    refuse_bool(x.dtype)
    return x.kthvalue(*args)


@converts("topk")
def topk(x: Value, *args: Any) -> Any:
    refuse_bool(x.dtype)
    return x.topk(*args)


@converts("sort.default sort.stable")
def sort(x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    return x.sort(dim, descending)


@converts("lanewise::quantile")
def quantile(x: Value, q: Operand, dim: Any, keepdim: bool, method: str, skip_nan: bool) -> Any:
    if RANKS_IN_FLOAT64:
        options = {"interpolation": method, "skip_nan": skip_nan}
        return x.quantile_ranked_in_float64(q, dim, keepdim, **options)
    return (x.nanquantile if skip_nan else x.quantile)(q, dim, keepdim, interpolation=method)


@converts("quantile.default quantile.scalar")
def exported_quantile(x: Value, *args: Any, interpolation: str) -> Any:
    return x.quantile(*args, interpolation=interpolation)


@converts("nanquantile.default nanquantile.scalar")
def exported_nanquantile(x: Value, *args: Any, interpolation: str) -> Any:
    return x.nanquantile(*args, interpolation=interpolation)


@converts("searchsorted")
def searchsorted(
    ordered: Value, x: Operand, *, result_dtype: DType, right: bool, **options: Any
) -> Any:
    dtype, side, sorter = common_dtype(ordered, x), options.get("side"), options.get("sorter")
    ordered = ordered if sorter is None else ordered.gather(-1, sorter)
    places = ordered.cast(dtype).search_sorted(as_value(x, dtype), right or side == "right")
    return places.cast(result_dtype)


@converts("bucketize")
def bucketize(x: Operand, bounds: Value, *, result_dtype: DType, right: bool, **_: Any) -> Any:
    return searchsorted(bounds, x, result_dtype=result_dtype, right=right)
