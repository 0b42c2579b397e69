"""What an operator's parameters take. This is the only reader of its annotations."""

from __future__ import annotations

import enum
import inspect
import re
from typing import TypeAlias


class Kind(enum.Enum):
    """One alternative of an annotation, by its spelling."""

    VALUE = "Value"
    OPERAND = "Operand"  # a tensor or a number
    VALUES = "Sequence[Value]"
    NUMBER = "Number"
    NUMBERS = "Sequence[float]"  # they arrive as one array
    SIZE = "Size"
    SHAPE = "Shape"
    DIM = "Dim"  # a position or a name
    DIMS = "Dims"
    INT = "int"  # compiled in, unlike a size
    BOOL = "bool"
    STR = "str"
    BYTES = "bytes"
    DTYPE = "DType"
    NONE = "None"
    SUBSCRIPT = "tuple[Any, ...]"
    ORIGINS = "tuple[int | None, ...]"
    BODY = "Body"  # of a loop or a branch in a saved graph


Kinds: TypeAlias = tuple[Kind, ...]


def kinds_in(signature: inspect.Signature) -> dict[str, Kinds]:
    """The alternatives of each parameter, from annotations that are kept as text."""
    return {
        key: tuple(map(Kind, re.split(r" \| (?![^[]*\])", parameter.annotation)))
        for key, parameter in signature.parameters.items()
    }


def takes_tensors(kinds: Kinds) -> bool:
    return Kind.VALUE in kinds or Kind.OPERAND in kinds or Kind.VALUES in kinds
