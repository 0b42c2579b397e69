"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.ir.dtypes import DType, float32
from lanewise.ir.scope import Number
from lanewise.ops import TABLE
from lanewise.ops.value import Dims, Value
from lanewise.torch.aten.conversions.table import converts, same

same(
    """
    sum.default sum.dim_IntList nansum mean.default mean.dim prod.default prod.dim_int
    amax amin max.default max.dim min.default min.dim argmax argmin
    any.default any.dim any.dims all.default all.dim all.dims
    count_nonzero.default count_nonzero.dim_IntList cumsum cumprod cummax cummin
    logcumsumexp histc
    """
)
converts("_softmax")(lambda x, dim, to_float: x.cast(float32 if to_float else x.dtype).softmax(dim))
converts("_log_softmax")(
    lambda x, dim, to_float: x.cast(float32 if to_float else x.dtype).log_softmax(dim)
)
converts("linalg_vector_norm")(TABLE["norm"])


@converts("logsumexp")
def logsumexp(x: Value, dim: Dims, keepdim: bool, *, result_dtype: DType) -> Any:
    return x.cast(result_dtype).logsumexp(dim, keepdim)


@converts("aminmax")
def aminmax(x: Value, *, dim: int | None, keepdim: bool) -> Any:
    return x.amin(dim, keepdim), x.amax(dim, keepdim)


def _spread(name: str, with_mean: bool) -> Callable[..., Any]:
    def convert(x: Value, dim: Dims | None, *, correction: Number | None, keepdim: bool) -> Any:
        spread = TABLE[name](x, dim, keepdim=keepdim, correction=correction)
        return (spread, x.mean(dim, keepdim)) if with_mean else spread

    return convert


for _name in ("var", "std"):
    converts(f"{_name}.correction")(_spread(_name, with_mean=False))
    converts(f"{_name}_mean.correction")(_spread(_name, with_mean=True))
