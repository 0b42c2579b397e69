"""Medians of short slices with a mask."""

from __future__ import annotations

from typing import Any

from lanewise.ir import sizes
from lanewise.ir.dtypes import float32, float64
from lanewise.ir.graph import Value
from lanewise.ir.kernel import Machine
from lanewise.ir.ranks import Nans
from lanewise.kernels.choice import ALWAYS_SHORT
from lanewise.kernels.quantiles import MeanOfMiddles
from lanewise.ops.order.common import presence
from lanewise.ops.order.quantiles import numpy_dims
from lanewise.ops.order.selection import no_point, select_present
from lanewise.ops.primitives import copy
from lanewise.ops.value import Dims, Operand


def masked_median(
    machine: Machine,
    input: Value,
    q: Operand | None,
    dim: Dims | None = None,
    keepdim: bool = False,
    where: Value | None = None,
    skip_nan: bool = False,
    **options: Any,
) -> tuple[Value, Value] | None:
    """The kernel for short slices tells a NaN from what is masked, which spares a second pass."""
    if q is not None or where is None or skip_nan or input.dtype not in (float32, float64):
        return None
    dims = numpy_dims(dim, input.ndim)
    if not 0 < sizes.product(input.shape[d] for d in dims) <= ALWAYS_SHORT:
        return None
    rule, present = MeanOfMiddles(Nans.PROPAGATE, input.dtype), presence(input, where, None)
    found, _, is_empty = select_present(
        rule, input, dims, keepdim, no_point(), input.dtype, present
    )
    return found, copy(is_empty, found.strides)
