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
from typing import Any, Protocol, TypeAlias, TypeVar

from lanewise.ops import TABLE
from lanewise.torch import private

Function = TypeVar("Function", bound=Callable[..., Any])
# From the arguments by name, with example tensors: what is not covered about them, if any.
Unless: TypeAlias = Callable[[dict[str, Any]], str | None]

# These overloads of an operator differ only in whether an argument is a tensor or a number.
_PLAIN = {
    "default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor",
    "Scalar_Other", "Scalar_Self",
}  # fmt: skip


@dataclass(frozen=True)
class Conversion:
    function: Callable[..., Any]
    wants_dtype: bool
    unless: Unless | None
    is_users: bool = False


CONVERSIONS: dict[str, Conversion] = {}
COMPLEX: dict[str, Conversion] = {}  # for the calls in which an argument or a result is complex


def declarer(table: dict[str, Conversion]) -> Declarer:
    def converts(names: str, unless: Unless | None = None) -> Callable[[Function], Function]:
        def declare(function: Function) -> Function:
            wants_dtype = "result_dtype" in inspect.signature(function).parameters
            for name in names.split():
                assert name not in table, f"{name} is converted twice"
                table[name] = Conversion(function, wants_dtype, unless)
            return function

        return declare

    return converts


class Declarer(Protocol):
    def __call__(self, names: str, unless: Unless | None = None) -> Callable[[Function], Function]:
        """Declare a conversion of "operator.overload"s. A bare name means the plain overloads."""


converts = declarer(CONVERSIONS)


def same(names: str) -> None:
    """Declare operators that have the same name and the same arguments in both tables."""
    for name in names.split():
        converts(name)(TABLE[name.partition(".")[0]])


def key_of(op: private.Overload) -> str:
    """Such as "add.Tensor", or outside of ATen "prims::convert_element_type.default"."""
    return private.name_of(op).replace(".", "::", 1).removeprefix("aten::")


def conversion_of(target: Any, table: dict[str, Conversion] = CONVERSIONS) -> Conversion | None:
    if not private.is_overload(target):
        return None
    name, _, overload = (key := key_of(target)).partition(".")
    return table.get(key) or (table.get(name) if overload in _PLAIN else None)
