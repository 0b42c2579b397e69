"""Operators that decide where a gradient flows."""

from __future__ import annotations

from lanewise.ir.primitives import Detach
from lanewise.ops import primitives
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Value


@operator(Naming.KEEPS, may_alias=True)
def detach(input: Value) -> Value:
    """Return a view of `input` that `grad` treats as a constant."""
    whole = primitives.rearrange(input, range(input.ndim)).node.op
    op = Detach(**vars(whole))
    return primitives.add_node(op, [input], (input.dtype, input.shape, input.strides))[0]


@operator(Naming.KEEPS, public=False)
def overwrite(input: Value, contents: Value) -> Value:
    """`input` after a write through a detached view, which its gradient does not see."""
    return contents


@derivative(overwrite)
def _(grad: Value, result: Value, input: Value, contents: Value) -> tuple[Value, None]:
    return grad, None
