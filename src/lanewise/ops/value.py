"""The unnamed tensor that operator definitions are written on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise.ir import graph
from lanewise.ir.scope import Number

if TYPE_CHECKING:
    from lanewise.ops.table import Operator

# Annotating a parameter with one of these tells `tensor/` what to accept. See `ops.kinds`.
Operand: TypeAlias = "Value | Number"
Dim: TypeAlias = int
Dims: TypeAlias = "int | tuple[int, ...]"

TABLE: dict[str, Operator] = {}

# Python's operators, for Value and Tensor alike.
ARITHMETIC_SYNTAX = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "pow": "pow", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
COMPARISON_SYNTAX = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNARY_SYNTAX = {"neg": "neg", "pos": "positive", "abs": "abs", "invert": "bitwise_not"}


def _binary(name: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        result: Value = TABLE[name](other, self) if swap else TABLE[name](self, other)
        return result

    return method


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda self: TABLE[name](self)


class Value(graph.Value):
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
        if name not in TABLE:
            raise AttributeError(name)
        return lambda *args, **kwargs: TABLE[name](self, *args, **kwargs)
