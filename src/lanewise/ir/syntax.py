"""Lets values be written with: `a + b` and `a.sum(0)` add calls of operators to the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from lanewise.ir.scope import Number

V = TypeVar("V", bound="OperatorSyntax")

OPERATORS: dict[str, Any] = {}  # by name. It is `ops.TABLE`, which the declarations there fill.

# Python's operators, for Value and Tensor alike.
ARITHMETIC_SYNTAX = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "pow": "pow", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
COMPARISON_SYNTAX = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNARY_SYNTAX = {"neg": "neg", "pos": "positive", "abs": "abs", "invert": "bitwise_not"}


def _binary(name: str, swap: bool = False) -> Callable[[V, V | Number], V]:
    def method(self: V, other: V | Number) -> V:
        result: V = OPERATORS[name](other, self) if swap else OPERATORS[name](self, other)
        return result

    return method


def _unary(name: str) -> Callable[[V], V]:
    return lambda self: OPERATORS[name](self)


class OperatorSyntax:
    """Every operator is a method. `==` is identity, so that values can be keys: use `eq`."""

    __slots__ = ()

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swap=True)
    __floordiv__, __mod__ = _binary("floor_divide"), _binary("remainder")
    __and__, __or__, __xor__ = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")
    __pow__, __rpow__ = _binary("pow"), _binary("pow", swap=True)
    __lshift__, __rshift__ = _binary("bitwise_left_shift"), _binary("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __matmul__ = _binary("matmul")
    __neg__, __invert__ = _unary("neg"), _unary("bitwise_not")

    def __bool__(self) -> bool:
        raise TypeError("an operator's definition cannot branch on data")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPERATORS:
            raise AttributeError(name)
        return lambda *args, **kwargs: OPERATORS[name](self, *args, **kwargs)
