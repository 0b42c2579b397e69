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
from lanewise.numpy.masked import Masked
from lanewise.numpy.traced import Traced
from lanewise.python.executor import NULL, Frame
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor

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
CONTAINERS = (list, tuple, dict, set, str, bytes, range, frozenset, slice)
DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
MAX_ITEMS = 4096  # of a container that a region looks into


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
class BoundMethod:
    """A method that the region has looked up in a class."""

    function: Any
    owner: Any


@dataclass(eq=False)
class Partial:
    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


FUNCTION_KINDS = (Closure, Method, BoundMethod, Partial)


@dataclass(eq=False)
class Super:
    """Finds the owner's methods in the bases that come after a class."""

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


@dataclass(eq=False)
class RangeProduct:
    parts: tuple[Range, ...]


@dataclass(eq=False)
class Once:
    """An iterator over something that has a length. Whatever goes over it takes the items."""

    items: Any


@dataclass(frozen=True, eq=False)
class Iteration:
    """A `for` loop's place in something that has a length. Advancing makes a new one."""

    items: Any
    position: int = 0


@dataclass(eq=False)
class Stream:
    """An iterator that can only be asked for its next item, such as a generator."""

    iterator: Iterator[Any]
    frame: Frame | None = None  # a generator's
    holds: Any = None  # whatever else the iterator may yet read


class Quiet:
    """An `np.errstate` that only decides about warnings, which compiled code never gives."""

    def __enter__(self) -> None: ...

    def __exit__(self, *_: Any) -> None: ...


@dataclass(eq=False)
class Rows:
    """A list that a loop has appended to. `last` holds its last item, if a variable does too."""

    before: list[Any]
    columns: list[Any]  # arrays with a row for each item: one, or one for each part of an item
    are_pythons: list[bool]  # whether each holds Python's own numbers, and not NumPy's
    item_kind: type | None  # tuple or list, if an item has parts
    last: list[Any]
    refusal: Exception  # for whatever needs its items


@dataclass(eq=False)
class Lost:
    """What a variable holds that a loop or a branch could not pass on."""

    refusal: Refused


def parts_of(item: Any) -> list[Any]:
    """The values that an object of the region holds."""
    if isinstance(item, tuple | list | set) or type(item) in DICT_VIEWS:
        return list(item)
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    if isinstance(item, Masked):
        return [item.values, item.mask, item.source]
    if isinstance(item, Closure):
        return [item.defaults, item.keywords, item.closure]
    if isinstance(item, Stream):
        return [*item.frame.slots, *item.frame.stack] if item.frame else [item.holds]
    is_holder = isinstance(item, (Cell, *FUNCTION_KINDS, Super, Range, Zip, Once, Iteration, Rows))
    return [*fields_of(item).values()] if is_holder or is_instance(item) else []


def package_of(item: Any) -> str:
    """That defines a function or a class, or the class of any other object."""
    if isinstance(item, types.FunctionType):
        name = item.__globals__.get("__name__")
    else:
        is_named = isinstance(item, type | types.BuiltinFunctionType)
        name = item.__module__ if is_named else type(item).__module__
    return str(name).partition(".")[0]


def type_of(item: Any) -> type:
    return type(item.real if type(item) is Outside else item)


def is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or (isinstance(item, Traced) and item.kind is np.ndarray)


def is_instance(item: Any) -> bool:
    """Whether the region has made it of one of the user's classes."""
    kind: Any = type(item)
    is_python = kind.__new__ is object.__new__ and type(kind.__init__) is types.FunctionType
    return is_python and package_of(kind) not in ("lanewise", "numpy")


def is_object(item: Any) -> bool:
    """Whether only its class says what it means. It must have been opened."""
    return type(item) is Outside or is_instance(item)


def is_record(kind: Any) -> bool:
    """Whether it is a class of named tuples that behave as tuples do."""
    if not (isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return all(
        package_of(method) == "collections" or name == "__new__"
        for base in kind.__mro__[: kind.__mro__.index(tuple)]
        for name, method in vars(base).items()
        if name.startswith("__") and type(method) is types.FunctionType and "annotate" not in name
    )


def fields_of(item: Any) -> dict[str, Any]:
    definitions = (pair for kind in type(item).__mro__ for pair in vars(kind).items())
    slots = (name for name, found in definitions if type(found) is types.MemberDescriptorType)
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
