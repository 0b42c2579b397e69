"""Lets a door refuse data, as its original does."""

from __future__ import annotations

from lanewise.errors import ArgumentError
from lanewise.ops import primitives
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value


@operator(Naming.KEEPS, may_alias=True, public=False)
def require(input: Value, message: str) -> Value:
    """Make the call raise `ArgumentError` unless every element is true."""
    primitives.fail_if(input.logical_not(), ArgumentError, message.replace("%", "%%"))
    return input
