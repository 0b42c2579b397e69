"""The dynamic dims of an exported model, and what its export assumed of them."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

import torch

from lanewise.errors import UnsupportedError
from lanewise.ir.sizes import Shape, Size
from lanewise.programs import expressions, limits
from lanewise.programs.interface import Dim
from lanewise.programs.transcribe import Transcriber
from lanewise.torch import private
from lanewise.torch.export.signature import Keys, name_for

_FUNCTIONS: dict[Any, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.USub: "neg", ast.Not: "not", ast.And: "and", ast.Or: "or",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    "sym_float": "float", "sym_int": "trunc", "sym_max": "max", "sym_min": "min",
    **{name: name for name in ("min", "max", "abs", "floor", "ceil", "trunc", "round", "float")},
}  # fmt: skip


class Dims:
    """`declared` is the `dynamic_shapes` of the export, if known: only it has the dims' names."""

    def __init__(self, transcriber: Transcriber, ranges: Mapping[Any, Any], declared: Any) -> None:
        self._transcriber, self._ranges, self._declared = transcriber, ranges, declared
        self._symbols: dict[str, Size] = {}  # by PyTorch's names
        self._sizes: dict[Any, Size] = {}  # by PyTorch's expressions
        self._names: set[str] = set()
        self._shapes: dict[Keys, Shape] = {}

    def declare(self, fake: torch.Tensor, keys: Keys) -> None:
        """Find the dims that an input shows. All inputs get this before any gets a shape."""
        for dim, size in enumerate(fake.shape):
            self._declare(size, _declaration(self._declared, keys, dim))

    def shape_of(self, fake: torch.Tensor, keys: Keys, position: int) -> Shape:
        """The shape of the input at `keys`, which is PyTorch's leaf number `position`."""
        shape = tuple(self.size_of(size) for size in fake.shape)
        # How guards spell an input depends on the tracer, and on `*args` and `**kwargs`.
        stem, _, number = keys[0].rpartition("_")
        spellings = [("flat_args", position), ("kwargs", *keys)]
        spellings += [(stem, int(number), *keys[1:])] if number.isdecimal() else []
        self._shapes = dict.fromkeys(spellings, shape) | self._shapes | {keys: shape}
        return shape

    def _declare(self, size: Any, declared: Any) -> None:
        expression = private.expression_of(size)
        symbols = getattr(expression, "free_symbols", ())
        if len(symbols) != 1 or str(symbol := min(symbols)) in self._symbols:
            return
        offset = int(expression.subs(symbol, 0))
        slope = int(expression.subs(symbol, 1)) - offset
        if slope <= 0 or expression != slope * symbol + offset:
            return
        declared = getattr(declared, "root", declared)
        low, high = _bounds(self._ranges.get(symbol))
        if not isinstance(declared, torch.export.Dim):
            declared = None
            low = 0 if low == 2 else low  # the tracer's own bound, which PyTorch does not enforce
        name = name_for((declared.__name__ if declared else f"s{len(self._names)}",), self._names)
        self._names.add(name)
        example = (private.example_of(size) - offset) // slope
        self._symbols[str(symbol)] = self._transcriber.dim(name, Dim(low, high, example))

    def size_of(self, size: Any) -> Size:
        """An int or a SymInt of PyTorch's, in terms of the dims."""
        return self._size(private.expression_of(size))

    def _size(self, expression: Any) -> Size:
        if not isinstance(expression, int) and expression not in self._sizes:
            try:
                parsed = self._parsed(private.as_python(expression))
            except KeyError:
                raise UnsupportedError(
                    f"the dims in the size {expression} cannot be told from it"
                ) from None
            self._sizes[expression] = expressions.evaluate(parsed, self._transcriber.dims)
        return self._sizes.get(expression, expression)

    def require(self, guards: list[str]) -> None:
        """Make the program refuse the sizes that PyTorch's own module would."""
        for expression, allowed in self._ranges.items():
            symbols = getattr(expression, "free_symbols", ())
            if (
                symbols
                and not expression.is_Symbol
                and set(map(str, symbols)) <= set(self._symbols)
            ):
                size, (low, high) = self._size(expression), _bounds(allowed)
                _ = low <= 2 or low <= size, high is None or size <= high  # these become conditions
        for guard in guards:
            try:
                condition = self._parsed(guard)
            except KeyError:
                raise UnsupportedError(
                    f"the export assumes {guard}, which a saved program cannot check"
                ) from None
            left, right = condition.get("eq", (0, 1))
            if left != right:  # two inputs that share a dim are checked by their shapes
                self._transcriber.require(condition)

    def _parsed(self, python: str) -> Any:
        return self._expression(ast.parse(python, mode="eval").body)

    def _expression(self, node: ast.expr) -> Any:
        operands: list[ast.expr]
        key: Any
        function: ast.AST
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.Name(name):
                return self._transcriber.encode(self._symbols[name])
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(dim))):
                return self._transcriber.encode(self._shapes[_keys(tensor)][dim])
            case ast.UnaryOp(function, operand):
                operands, key = [operand], type(function)
            case ast.BinOp(left, function, right) | ast.Compare(left, [function], [right]):
                operands, key = [left, right], type(function)
            case ast.BoolOp(function, operands):
                key = type(function)
            case ast.Call(ast.Name(key) | ast.Attribute(_, key), operands):
                pass
            case _:
                raise KeyError(node)
        name, arguments = _FUNCTIONS[key], [*map(self._expression, operands)]
        return {name: arguments} if len(arguments) == 1 else expressions.folded(name, arguments)


def _keys(node: ast.expr) -> Keys:
    """`L['x'][0].y` as ("x", 0, "y")."""
    match node:
        case ast.Subscript(inner, ast.Constant(key)) | ast.Attribute(inner, key):
            return (*_keys(inner), key)
    return ()


def _bounds(allowed: Any) -> tuple[int, int | None]:
    if allowed is None:
        return 0, None
    is_open = allowed.upper > limits.ELEMENTS
    return int(max(allowed.lower, 0)), None if is_open else int(allowed.upper)


def _declaration(declared: Any, keys: Keys, dim: int) -> Any:
    """What `dynamic_shapes` says of one dim of one input, if that can be found."""
    for key in (*keys, dim):
        if isinstance(declared, tuple | list):
            declared = dict(enumerate(declared))
        declared = declared.get(key) if isinstance(declared, dict) else None
    return declared
