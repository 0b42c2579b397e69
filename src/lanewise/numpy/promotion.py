"""NumPy's dtypes for the operands of tensor operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType, as_dtype, float64, int64, uint64
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.tensor import Tensor


def result_type(*operands: Operand) -> DType:
    """A Python number counts only for its kind, so zero can stand for it."""
    stand_ins = [x.dtype.dtype if isinstance(x, Tensor) else x.__class__(0) for x in operands]
    return as_dtype(np.result_type(*stand_ins))


def converted(operand: Operand, dtype: DType) -> Tensor:
    """A float that is too large becomes infinite, and an integer that is too large raises."""
    if not isinstance(operand, Tensor):
        exact = float64 if dtype.is_floating_point else dtype
        operand = operator("full")((), operand, dtype=exact)
    assert isinstance(operand, Tensor)
    return operand.to(dtype)


def summed_in(a: Tensor, dtype: Any) -> DType:
    """The dtype of a sum or a product: `dtype` if it is given."""
    if dtype is not None:
        return as_dtype(dtype)
    return a.dtype if a.dtype.is_floating_point else uint64 if a.dtype.kind == "uint" else int64


def averaged_in(a: Tensor, dtype: Any) -> DType:
    """The dtype of a mean: `dtype` if it is given."""
    if dtype is not None:
        return as_dtype(dtype)
    return a.dtype if a.dtype.is_floating_point else float64
