"""The activation functions of neural networks."""

from __future__ import annotations

from lanewise.kernels.math import basic
from lanewise.ops.comparison import where
from lanewise.ops.promotion import apply, refuse_bool
from lanewise.ops.table import derivative, elementwise_operator
from lanewise.ops.value import Value


@elementwise_operator()
def relu(input: Value) -> Value:
    """Return `input` with negative numbers replaced by 0."""
    refuse_bool(input.dtype)
    return apply(basic.at_least, input, 0)


@derivative(relu)
def _(grad: Value, result: Value, input: Value) -> tuple[Value]:
    return (where(result <= 0, 0, grad),)
