"""What stands for Python's own objects while a function is read, where the real ones cannot."""

from __future__ import annotations

import enum
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lanewise.ir.dtypes import DType
from lanewise.numpy.index_tricks import INDEX_TRICKS
from lanewise.python.machine import NULL

# These never change, and need no stand-in.
VALUES = (
    type(None), bool, int, float, complex, str, bytes, type(...), range, frozenset, np.generic,
    np.dtype, DType, types.UnionType,
)  # fmt: skip
# These are known by their identity. What can change about them is read through a source.
FIXTURES = (
    type, types.ModuleType, types.CodeType, enum.Enum, np.ufunc, type(np.sum), np.finfo, np.iinfo,
    types.MethodDescriptorType, types.WrapperDescriptorType, *INDEX_TRICKS,
)  # fmt: skip


class Refused(Exception):
    """A loop or a branch cannot be compiled. Reading starts again, knowing that."""

    def __init__(self, construct: Hashable, reason: str) -> None:
        super().__init__(reason)
        self.construct = construct


@dataclass(eq=False)
class Cell:
    contents: Any = NULL


@dataclass(eq=False)
class Closure:
    """A function that the region has made, or one from outside that it is about to call."""

    code: types.CodeType
    globals: dict[str, Any]
    defaults: Any = ()
    keywords: Any = field(default_factory=dict)
    closure: Any = ()
    annotations: Any = ()
    annotate: Any = None


@dataclass(eq=False)
class Method:
    owner: Any
    name: str


@dataclass(eq=False)
class Bound:
    """A Python method of an object that the region has made."""

    function: Any
    owner: Any


@dataclass(eq=False)
class Partial:
    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(eq=False)
class Super:
    """Finds the methods of `owner` in the bases of its `kind` that come `after` a class."""

    after: type
    kind: type
    owner: Any


@dataclass(eq=False)
class Range:
    start: Any
    stop: Any
    step: Any


@dataclass(eq=False)
class Zip:
    """Also `enumerate`, whose first part is a count without an end."""

    parts: tuple[Any, ...]
    first_number: Any = None
    is_spent: bool = False


@dataclass(frozen=True, eq=False)
class Iteration:
    """A `for` loop's place in something that has a length. Advancing makes a new one."""

    items: Any
    position: int = 0


@dataclass(eq=False)
class Stream:
    """An iterator that can only be asked for its next item, such as a generator."""

    iterator: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.iterator


class Quiet:
    """An `np.errstate` that only decides about warnings, which compiled code never gives."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: Any) -> None: ...


@dataclass(eq=False)
class Lost:
    """What a variable holds that a loop or a branch could not pass on."""

    refusal: Refused


def parts_of(item: Any) -> list[Any]:
    """The values that an object of the region holds."""
    if isinstance(item, tuple | list | set):
        return list(item)
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    if isinstance(item, Closure):
        return [item.defaults, item.keywords, item.closure]
    is_holder = isinstance(item, Cell | Method | Bound | Partial | Super | Range | Zip | Iteration)
    return [*fields_of(item).values()] if is_holder or is_instance(item) else []


def is_instance(item: Any) -> bool:
    """Whether a region's value is an object of one of the user's classes."""
    kind: Any = type(item)
    is_python = kind.__new__ is object.__new__ and type(kind.__init__) is types.FunctionType
    return is_python and not kind.__module__.startswith(("lanewise", "numpy"))


def fields_of(item: Any) -> dict[str, Any]:
    slots = (name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ()))
    own = {name: getattr(item, name) for name in slots if hasattr(item, name)}
    return own | getattr(item, "__dict__", {})


def reachable(roots: list[Any]) -> Iterator[Any]:
    """These values and all that they hold. One that is held twice comes twice."""
    seen, pending = set(), roots.copy()
    while pending:
        yield (item := pending.pop())
        if id(item) not in seen:
            seen.add(id(item))
            pending += parts_of(item)
