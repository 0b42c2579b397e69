"""Operators that take tensors of indices."""

from __future__ import annotations

from typing import Any

from lanewise.ops.value import Operand, Value
from lanewise.torch.conversions.elementwise import filler
from lanewise.torch.conversions.table import converts


@converts("index_fill.int_Scalar index_fill.int_Tensor")
def index_fill(x: Value, dim: int, index: Value, value: Operand) -> Any:
    return x.index_fill(dim, index, filler(value, x.dtype))
