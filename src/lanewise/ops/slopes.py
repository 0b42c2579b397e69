"""Short ways to give an elementwise operator its derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.ir.dtypes import computed_in
from lanewise.ops.creation import zeros_like
from lanewise.ops.primitives import cast
from lanewise.ops.table import Definition, derivative
from lanewise.ops.value import Value


def widened(x: Value) -> Value:
    """A half type as float32, so that a formula of several steps rounds only once."""
    return cast(x, computed_in(x.dtype))


def slope(
    formula: Callable[..., Value], *, inverse: bool = False
) -> Callable[[Definition], Definition]:
    """Declare dy/dx, or its inverse, as `formula(x, y, *the operator's other parameters)`."""

    def rule(grad: Value, result: Value, input: Value, *args: Any, **kwargs: Any) -> tuple[Value]:
        factor = formula(widened(input), widened(result), *args, **kwargs)
        return (grad / factor if inverse else grad * factor,)

    return lambda operator: _attach(operator, rule)


def flat(operator: Definition) -> Definition:
    """Declare a step function. Its gradient is zero even where the incoming one is not finite."""
    return _attach(operator, lambda grad, *args, **kwargs: (zeros_like(grad),))


def _attach(operator: Definition, rule: Callable[..., Any]) -> Definition:
    derivative(operator)(rule)
    return operator
