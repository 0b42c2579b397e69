"""The types that operators are declared with, and the table that holds them."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from lanewise.ir.graph import Value as Value
from lanewise.ir.scope import Number
from lanewise.ir.syntax import OPERATORS

if TYPE_CHECKING:
    from lanewise.ops.table import Operator

# Annotating a parameter with one of these tells `tensor/` what to accept. See `ops.kinds`.
Operand: TypeAlias = "Value | Number"
Dim: TypeAlias = int
Dims: TypeAlias = "int | tuple[int, ...]"

TABLE: dict[str, Operator] = OPERATORS
