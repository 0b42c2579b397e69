"""Short ways to give an elementwise operator its derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.ops.promotion import widened
from lanewise.ops.table import Definition, Gradients, derivative
from lanewise.ops.value import Value


def slope(
    formula: Callable[..., Value], *, inverse: bool = False
) -> Callable[[Definition], Definition]:
    """Declare dy/dx, or its inverse, as `formula(x, y, **the operator's other parameters)`."""

    def rule(grad: Value, result: Value, input: Value, **others: Any) -> Gradients:
        factor = formula(widened(input), widened(result), **others)
        return (grad / factor if inverse else grad * factor,)

    return lambda operator: _attach(operator, rule)


def flat(operator: Definition) -> Definition:
    """Declare a step function. Its gradient is zero even where the incoming one is not finite."""
    return _attach(operator, lambda grad, result, **parameters: (None,))


def _attach(operator: Definition, rule: Callable[..., Any]) -> Definition:
    derivative(operator)(rule)
    return operator
