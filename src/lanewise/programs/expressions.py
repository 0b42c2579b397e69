"""Numbers that depend on the dynamic dims, as JSON such as `{"add": [{"dim": "length"}, 1]}`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from lanewise.errors import FormatError, UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.scope import Number, Real, example, rounded_size
from lanewise.ir.sizes import Atom, Size, Sym
from lanewise.programs import limits
from lanewise.programs.fields import checked, named, tagged
from lanewise.tracing.symbolic import as_in_python, unwrap, wrap


def _floordiv(a: Any, b: Any) -> Any:
    """Only the sizes of empty tensors are divided by zero."""
    return unwrap(wrap(a) // wrap(b)) if b else 0


def _mod(a: Any, b: Any) -> Any:
    return unwrap(wrap(a) % wrap(b)) if b else a


def _power(base: Any, exponent: Any) -> Any:
    math.pow(example(base), example(exponent))  # refuses what is huge or complex, and is quick
    return unwrap(wrap(base) ** wrap(exponent))


def _extreme(of_sizes: Callable[..., Any], of_floats: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(a: Any, b: Any) -> Any:
        is_whole = isinstance(a, int | Sym) and isinstance(b, int | Sym)
        return of_sizes(a, b) if is_whole else unwrap(of_floats(wrap(a), wrap(b)) * 1.0)

    return extreme


_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "and", "or": "or",
}  # fmt: skip
_ROUNDING = (math.floor, math.ceil, math.trunc, round)
_BINARY: dict[str, Callable[..., Any]] = {
    **{name: as_in_python(getattr(operator, f"__{name}__")) for name in _INFIX},
    "floordiv": _floordiv,
    "mod": _mod,
    "pow": _power,
    "and": lambda a, b: bool(a) and bool(b),
    "or": lambda a, b: bool(a) or bool(b),
    "min": _extreme(sizes.minimum, min),
    "max": _extreme(sizes.maximum, max),
}
_UNARY: dict[str, Callable[..., Any]] = {
    **{function.__name__: functools.partial(rounded_size, function) for function in _ROUNDING},
    "neg": operator.neg,
    "abs": as_in_python(abs),
    "not": operator.not_,
    "float": as_in_python(lambda number: number * 1.0),
}
FUNCTIONS = {**_UNARY, **_BINARY}
_SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_NAMES: dict[Any, str] = {
    **{getattr(operator, f"__{name}__"): name for name in _INFIX},
    **{function: function.__name__ for function in (*_ROUNDING, operator.neg, abs, float)},
}


def evaluate(expression: Any, dims: Mapping[str, Size], depth: int = 0) -> Any:
    """The number, which is symbolic if the dims are."""
    if type(expression) in (bool, int, float):
        number = expression
    else:
        limits.check_depth(depth)
        name, contents = tagged(expression)
        if name == "dim":
            return named(dims, contents, "dim")  # type: ignore[arg-type]
        if name == "special":
            return named(_SPECIAL, contents, "special float")
        function = named(FUNCTIONS, name, "function")
        if len(checked(contents, list, name)) != 1 + (name in _BINARY):
            raise FormatError(f"{name} cannot take {len(contents)} arguments")
        arguments = [evaluate(item, dims, depth + 1) for item in contents]
        try:
            number = function(*arguments)
        except (ArithmeticError, ValueError) as error:
            raise FormatError(f"{show(expression)} has no value: {error}") from None
    if type(number) is Sym and len(number.terms) > limits.TERMS:
        raise FormatError(f"a size has more than {limits.TERMS} terms")
    if isinstance(number, int | Sym) and not -(2**64) <= sizes.hint(number) <= 2**64:
        raise FormatError("an integer does not fit in 64 bits")
    return number


def dims_in(expression: Any) -> set[str]:
    """For an expression that `evaluate` has accepted, as is the one of `show`."""
    if type(expression) is not dict or "special" in expression:
        return set()
    name, contents = tagged(expression)
    return {contents} if name == "dim" else set().union(*map(dims_in, contents))


def show(expression: Any, *, nested: bool = False) -> str:
    """As Python would write it."""
    if type(expression) is not dict:
        return repr(expression)
    name, contents = tagged(expression)
    if type(contents) is str:
        return contents
    if name not in _INFIX:
        return f"{name}({', '.join(map(show, contents))})"
    text = f" {_INFIX[name]} ".join(show(item, nested=True) for item in contents)
    return f"({text})" if nested else text


def encode(number: Number, dims: Mapping[Atom, str]) -> Any:
    if isinstance(number, Sym):
        terms = []
        for monomial, weight in reversed(number.terms):
            factors = [_encode_atom(number.scope.atoms[k], dims) for k in monomial]
            terms.append(folded("mul", [weight] * (weight != 1 or not factors) + factors))
        return folded("add", terms)
    if isinstance(number, Real):
        arguments = [encode(argument, dims) for argument in number.args]
        if number.function is bool:
            return {"ne": [*arguments, 0]}
        if number.function not in _NAMES:
            raise UnsupportedError("it needs the value of a number that depends on a dynamic dim")
        return {_NAMES[number.function]: arguments}
    if isinstance(number, float):
        return float(number) if math.isfinite(number) else {"special": repr(float(number))}
    return number


def _encode_atom(atom: Atom, dims: Mapping[Atom, str]) -> Any:
    arguments = [encode(argument, dims) for argument in atom.args]
    match atom.kind:
        case "symbol" | "late":
            return {"dim": dims[atom]}
        case "host":
            return arguments[0]
        case "positive":
            return {"max": [*arguments, 0]}
    return {atom.kind: arguments}


def folded(name: str, operands: list[Any]) -> Any:
    """A binary function of any number of expressions."""
    return functools.reduce(lambda a, b: {name: [a, b]}, operands)
