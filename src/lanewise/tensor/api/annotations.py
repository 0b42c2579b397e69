"""The types that public signatures are written in."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import numpy.typing

from lanewise.ir.dtypes import DType
from lanewise.ops.extremes import MinMax
from lanewise.ops.order.common import ValuesIndices


class TensorLike(Protocol):
    """A `Tensor`, a NumPy array, or another library's array."""

    def __array__(self) -> Any: ...


DTypeLike: TypeAlias = DType | numpy.typing.DTypeLike

__all__ = ["DTypeLike", "MinMax", "TensorLike", "ValuesIndices"]
