"""Lets a door refuse data, as its original does."""

from __future__ import annotations

from lanewise.errors import ArgumentError
from lanewise.ir.dtypes import bool_
from lanewise.ops import primitives
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value


@operator(Naming.KEEPS, may_alias=True, public=False)
def refuse(input: Value, message: str) -> Value:
    """Make the call raise `ArgumentError` if any element is nonzero."""
    primitives.fail_if(primitives.cast(input, bool_), ArgumentError, message.replace("%", "%%"))
    return input
