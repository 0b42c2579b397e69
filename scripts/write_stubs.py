"""Write the type stubs and the API reference from the operator table: `make stubs`."""

from __future__ import annotations

import inspect
import re
import textwrap
import typing
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from reference import reference

import lanewise
from lanewise.namespace import OPERATORS
from lanewise.ops import TABLE
from lanewise.ops.kinds import Kind
from lanewise.tensor.api.spellings import WITH_TWO_TENSORS
from lanewise.tensor.api.surface import FUNCTIONS, METHODS

ROOT = Path(__file__).parents[1]
HEADER = """\
# Written by scripts/write_stubs.py from the operator table. Do not edit.
import builtins
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, overload

from lanewise.tensor.api.annotations import *
from lanewise.tracing.tensor_base import TensorBase
from lanewise.tensor.tensor import Tensor
"""
# What each of a spread argument is.
ELEMENTS = {Kind.VALUES: "TensorLike", Kind.DIMS: "int | str", Kind.SHAPE: "int"}


def forms(name: str, function: Callable[..., Any]) -> Iterator[Signature]:
    """The overloads of a function."""
    signature = inspect.signature(function)
    parameters, result = list(signature.parameters.values()), signature.return_annotation
    dim = signature.parameters.get("dim")
    if overloads := typing.get_overloads(function):
        yield from map(inspect.signature, overloads)
    elif " | " in result and dim is not None:  # a lone tensor without a dim, and a pair with one
        given = dim.replace(annotation=dim.annotation.removesuffix(" | None"), default=dim.empty)
        for form, returned in zip((dim.replace(annotation="None"), given), result.split(" | ")):
            yield Signature(
                [form if p is dim else p for p in parameters], return_annotation=returned
            )
        if name in WITH_TWO_TENSORS:
            other = Parameter("other", Parameter.POSITIONAL_ONLY, annotation="TensorLike")
            first = parameters[0].replace(kind=other.kind)
            out = [p for p in parameters if p.name == "out"]
            yield Signature([first, other, *out], return_annotation="Tensor")
    else:
        yield signature
        if name in TABLE and TABLE[name].spread:
            last = [p for p in parameters if p.kind is not p.KEYWORD_ONLY][-1]
            element = ELEMENTS[TABLE[name].kinds[last.name][0]]
            each = Parameter(last.name, last.VAR_POSITIONAL, annotation=element)
            yield signature.replace(parameters=[each if p is last else p for p in parameters])


class Verbatim(str):
    """An annotation that a signature prints without quotes."""

    __repr__ = str.__str__


def spelled(signature: Signature, *, is_method: bool) -> str:
    """Operators such as `bool` and `float` hide the built-ins, so those are qualified."""

    def qualified(annotation: str) -> Verbatim:
        return Verbatim(re.sub(r"\b(bool|int|float|tuple)\b", r"builtins.\1", annotation))

    parameters = [
        Parameter("self", Parameter.POSITIONAL_ONLY)
        if is_method and place == 0
        else parameter.replace(annotation=qualified(parameter.annotation))
        for place, parameter in enumerate(signature.parameters.values())
    ]
    return str(Signature(parameters, return_annotation=qualified(signature.return_annotation)))


def declaration(name: str, function: Callable[..., Any], *, is_method: bool) -> str:
    overloads, doc = list(forms(name, function)), inspect.getdoc(function)
    note = "  # type: ignore[override]" * (name in ("__eq__", "__ne__"))
    body = textwrap.indent(f'"""{doc}"""\n' if doc else "...\n", "    ")
    return "".join(
        "@overload\n" * (len(overloads) > 1)
        + f"def {name}{spelled(form, is_method=is_method)}:{note}\n{body}"
        for form in overloads
    )


def functions_stub() -> str:
    body = "".join(declaration(*pair, is_method=False) for pair in sorted(FUNCTIONS.items()))
    names = textwrap.fill(repr(sorted(FUNCTIONS)), 96, subsequent_indent="    ")
    return f"{HEADER}\n__all__ = {names}\n\n{body}"


def methods_stub() -> str:
    body = "".join(declaration(*pair, is_method=True) for pair in sorted(METHODS.items()))
    return f"{HEADER}\nclass Methods(TensorBase):\n{textwrap.indent(body, '    ')}"


def package_stub() -> str:
    lines = [HEADER.splitlines()[0], "from lanewise import numpy as numpy"]
    for module, names in lanewise._EXPORTS.items():
        lines += [f"from {module} import {x} as {x}" for x in names if x not in lanewise._ALIASES]
    lines += [f"from {OPERATORS} import *", "", "__version__: str"]
    return "\n".join([*lines, *(f"{name}: DType" for name in lanewise._ALIASES), ""])


GENERATED = {
    ROOT / "src/lanewise/__init__.pyi": package_stub,
    ROOT / "src/lanewise/tensor/api/functions.pyi": functions_stub,
    ROOT / "src/lanewise/tensor/api/methods.pyi": methods_stub,
    ROOT / "docs/api.md": reference,
}

if __name__ == "__main__":
    for path, text in GENERATED.items():
        path.write_text(text(), encoding="utf-8", newline="\n")
