"""Write the type stubs that show the operator table to editors and type checkers: `make stubs`."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lanewise.ops import TABLE
from lanewise.ops import value as syntax
from lanewise.tensor.derive import has_method
from lanewise.tensor.tensor import CONVERTERS, FUNCTIONS, Tensor

FOLDER = Path(__file__).parents[1] / "src/lanewise/tensor"
HEADER = """\
# Written by scripts/write_stubs.py from the operator table. Do not edit.
import builtins
from collections.abc import Sequence
from typing import Any, Self, overload

from lanewise.tensor.annotations import *
from lanewise.tensor.base import TensorBase
from lanewise.tensor.tensor import Tensor
"""


def qualified(annotation: str) -> str:
    """Operators such as `bool` and `float` hide the built-ins."""
    return re.sub(r"\b(bool|int|float)\b", r"builtins.\1", annotation)


def spelled(parameter: inspect.Parameter) -> str:
    if parameter.annotation is parameter.empty:
        return parameter.name
    star = "*" * (parameter.kind is parameter.VAR_POSITIONAL)
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
    return f"{star}{parameter.name}: {qualified(parameter.annotation)}{default}"


def forms(signature: inspect.Signature, spread: bool) -> Iterator[tuple[list[Any], str]]:
    """The overloads of one function: its parameters and its result."""
    parameters, result = list(signature.parameters.values()), signature.return_annotation
    dim = signature.parameters.get("dim")
    if " | " in result and dim is not None:  # a lone tensor without a dim, and a pair with one
        whole, along = result.split(" | ")
        given = dim.replace(annotation=dim.annotation.removesuffix(" | None"), default=dim.empty)
        yield [p.replace(annotation="None") if p is dim else p for p in parameters], whole
        yield [given if p is dim else p for p in parameters], along
        return
    yield parameters, result
    if spread:
        last = [p for p in parameters if p.kind is not p.KEYWORD_ONLY][-1]
        element = "int | str" if "str" in last.annotation else "int"
        each = inspect.Parameter(last.name, last.VAR_POSITIONAL, annotation=element)
        yield [each if p is last else p for p in parameters], result


def declaration(function: Callable[..., Any], spread: bool) -> str:
    overloads = list(forms(inspect.signature(function), spread))
    text = ""
    for parameters, result in overloads:
        parts = list(map(spelled, parameters))
        keywords = [k for k, p in enumerate(parameters) if p.kind is p.KEYWORD_ONLY]
        if keywords and not any(part.startswith("*") for part in parts):
            parts.insert(keywords[0], "*")
        text += "@overload\n" * (len(overloads) > 1)
        text += f"def {function.__name__}({', '.join(parts)}) -> {qualified(result)}:\n"
        text += textwrap.indent(f'"""{function.__doc__}"""\n', "    ")
    return text


def functions_stub() -> str:
    body = "".join(declaration(f, TABLE[name].spread) for name, f in sorted(FUNCTIONS.items()))
    names = textwrap.fill(repr(sorted(FUNCTIONS)), 96, subsequent_indent="    ")
    return f"{HEADER}\n__all__ = {names}\n\n{body}"


def methods_stub() -> str:
    body = ""
    for name, operator in sorted(TABLE.items()):
        if operator.public and has_method(operator):
            for spelling in [name] + [f"{name}_"] * operator.in_place:
                body += declaration(getattr(Tensor, spelling), operator.spread)
    other = "other: TensorLike | builtins.float"
    for symbol in syntax.ARITHMETIC_SYNTAX:
        for prefix, result in (("", "Tensor"), ("r", "Tensor"), ("i", "Tensor")):
            body += f"def __{prefix}{symbol}__(self, {other}) -> {result}: ...\n"
    for symbol in syntax.COMPARISON_SYNTAX:
        note = "  # type: ignore[override]" * (symbol in ("eq", "ne"))
        body += f"def __{symbol}__(self, {other}) -> Tensor: ...{note}\n"
    for name in [*(f"__{symbol}__" for symbol in syntax.UNARY_SYNTAX), *CONVERTERS]:
        body += f"def {name}(self) -> Tensor: ...\n"
    return f"{HEADER}\nclass Methods(TensorBase):\n{textwrap.indent(body, '    ')}"


STUBS = {FOLDER / "functions.pyi": functions_stub, FOLDER / "methods.pyi": methods_stub}

if __name__ == "__main__":
    for path, stub in STUBS.items():
        path.write_text(stub(), encoding="utf-8", newline="\n")
