"""Reads and sets the attributes of a region's values."""

from __future__ import annotations

import enum
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import DType
from lanewise.numpy.traced import Traced
from lanewise.python import instances
from lanewise.python.executor import NULL
from lanewise.python.native import constant, described, each_kind, is_real
from lanewise.python.numbers import Either, is_late
from lanewise.python.objects import Cell, Method, Quiet, Range, Super, is_instance, is_record
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

KNOWN_BY_IDENTITY = (type, types.ModuleType, enum.Enum)  # and yet their attributes can change


def _opened(reader: Reader, owner: Any) -> Any:
    owner = reader.open(owner)
    return reader.outside.fixed(owner) if isinstance(owner, KNOWN_BY_IDENTITY) else owner


def get(reader: Reader, owner: Any, name: str) -> Any:
    match owner := _opened(reader, owner):
        case Either():
            return each_kind(reader, lambda known: get(reader, known, name), owner)
        case Outside():
            return _of_outside(reader, owner, name)
        case Super():
            return instances.inherited(reader, owner.owner, name, after=owner.kind)
        case Range():
            return get(reader, constant(reader, owner), name)
    if is_instance(owner) or is_record(type(owner)):
        return instances.attribute(reader, owner, name)
    return _of_native(reader, owner, name)


def _of_outside(reader: Reader, owner: Outside, name: str) -> Any:
    if type(owner.real) in (list, dict) and callable(getattr(owner.real, name)):
        return Method(owner, name)
    is_array = isinstance(owner.real, np.ndarray)
    if is_array and hasattr(Tensor, name) and not hasattr(owner.real, name):
        reader.extends_arrays = True
        return _of_native(reader, reader.outside.tensor(owner), name)
    if isinstance(owner.real, enum.Enum) and name in ("name", "value"):
        name = f"_{name}_"
    if reader.outside.is_property(owner, name):
        getter = reader.outside.field(reader.outside.fixed(type(owner.real)), name, "fget")
        return reader.call_function(getter, owner)
    return reader.outside.field(owner, name)


def _of_native(reader: Reader, owner: Any, name: str) -> Any:
    """Of a stand-in, or of a constant that runs no code of the user's."""
    is_indexing = isinstance(owner, Tensor) and name in ("__getitem__", "__setitem__")
    is_private = name.startswith("_") and name != "__name__" and not is_indexing
    if is_private or not (isinstance(owner, Traced | Tensor) or is_real(reader, owner)):
        raise UnsupportedError(f"it looks at {name} of {described(owner)}")
    if isinstance(owner, Traced) and not (hasattr(owner.kind, name) or hasattr(Tensor, name)):
        raise AttributeError(name)
    if is_late(owner):
        raise UnsupportedError("Python needs a number that depends on data")
    found = getattr(owner, name)
    is_method = callable(found) and not isinstance(found, type | np.dtype | DType)
    return Method(owner, name) if is_method else found


def has(reader: Reader, owner: Any, name: str) -> bool:
    """For an object, a class or a module."""
    owner = _opened(reader, owner)
    if type(owner) is not Outside:
        return instances.has(reader, owner, name)
    try:
        found, is_computed = True, reader.outside.is_property(owner, name)
    except AttributeError:
        found, is_computed = False, hasattr(owner.real, "__getattr__")
    if is_computed:
        raise UnsupportedError(f"{name} is computed")
    found = found and hasattr(owner.real, name)
    reader.outside.guards.require("hasattr({}, {}) == {}", owner.source, name, found)
    return found


def assign(reader: Reader, owner: Any, name: str, item: Any) -> None:
    owner = reader.open(owner)
    if isinstance(owner, Tensor):
        setattr(owner, name, constant(reader, item))
    elif is_instance(owner) and instances.sets_plainly(reader, owner):
        instances.assign(reader, owner, name, item)
    elif not (type(owner) is Outside and _holds_already(reader, owner, name, item)):
        raise UnsupportedError(f"it sets {name} of {described(owner)}")


def _holds_already(reader: Reader, owner: Outside, name: str, item: Any) -> bool:
    """As after `self.weights -= step`."""
    lookout = reader.outside
    if not instances.sets_plainly(reader, owner) or name not in getattr(owner.real, "__dict__", ()):
        return False
    is_own = not instances.defines(reader, owner, name) or not lookout.is_property(owner, name)
    return is_own and lookout.is_same(lookout.item(lookout.field(owner, "__dict__"), name), item)


def contents_of_cell(reader: Reader, cell: Cell | Outside) -> Any:
    item = cell.contents if isinstance(cell, Cell) else reader.outside.field(cell, "cell_contents")
    if item is NULL:
        raise NameError("a variable of a closure is not bound")
    return item


def of_context_manager(reader: Reader, owner: Any, name: str) -> Method:
    if type(owner := reader.open(owner)) is not Quiet:
        raise UnsupportedError(f"it enters {described(owner)}")
    return Method(owner, name)
