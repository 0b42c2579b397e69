"""The conversion table: what each ATen operator is in terms of Lanewise's own.

A conversion takes the arguments of the operator's schema, defaults filled in, with `Value`s for
tensors, tuples for lists and Lanewise's dtypes. It may also ask, by a keyword of that name, for
`result_dtype`, which is PyTorch's. The layout of its result is free.

Where eager PyTorch raises, a conversion must raise some `LanewiseError`, while it is traced or
through a check in its program. The user is then shown eager's own exception.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from lanewise.ops import TABLE
from lanewise.torch import private

Function = TypeVar("Function", bound=Callable[..., Any])

# These overloads of an operator differ only in whether an argument is a tensor or a number.
_PLAIN = {
    "default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor",
    "Scalar_Other", "Scalar_Self",
}  # fmt: skip


@dataclass(frozen=True)
class Conversion:
    function: Callable[..., Any]
    wants_dtype: bool
    # From the arguments by name, with example tensors: what is not covered about them, if any.
    unless: Callable[[dict[str, Any]], str | None] | None
    is_users: bool = False


CONVERSIONS: dict[str, Conversion] = {}


def converts(
    names: str, unless: Callable[[dict[str, Any]], str | None] | None = None
) -> Callable[[Function], Function]:
    """Declare a conversion for some "operator.overload"s. A bare name means the plain overloads."""

    def declare(function: Function) -> Function:
        wants_dtype = "result_dtype" in inspect.signature(function).parameters
        for name in names.split():
            assert name not in CONVERSIONS, f"{name} is converted twice"
            CONVERSIONS[name] = Conversion(function, wants_dtype, unless)
        return function

    return declare


def same(names: str) -> None:
    """Declare operators that have the same name and the same arguments in both tables."""
    for name in names.split():
        converts(name)(TABLE[name.partition(".")[0]])


def key_of(op: private.Overload) -> str:
    """Such as "add.Tensor", or outside of ATen "prims::convert_element_type.default"."""
    return private.name_of(op).replace(".", "::", 1).removeprefix("aten::")


def conversion_of(target: Any) -> Conversion | None:
    if not private.is_overload(target):
        return None
    name, _, overload = (key := key_of(target)).partition(".")
    return CONVERSIONS.get(key) or (CONVERSIONS.get(name) if overload in _PLAIN else None)
