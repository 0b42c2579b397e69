"""Objects of the user's classes: their methods and operators, and those that a region makes."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.python import bytecode
from lanewise.python.executor import NULL
from lanewise.python.numbers import is_python
from lanewise.python.objects import BoundMethod, Method, fields_of, is_object, type_of
from lanewise.python.ownership import Member
from lanewise.python.sources import Outside
from lanewise.tracing.compiled import FunctionLike

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_PLAIN_SETTERS = (object.__setattr__, types.SimpleNamespace.__setattr__)
_METHODS = (types.FunctionType, types.WrapperDescriptorType, FunctionLike)
RECORD_METHODS = ("_replace", "_asdict")
_BINARY = {getattr(operator, f"__{name}__"): name for name in bytecode.BINARY.values()}


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is nothing but its fields."""
    return (
        isinstance(kind, type)
        and type(kind).__call__ is type.__call__
        and all(getattr(kind, x) is getattr(object, x) for x in ("__new__", "__getattribute__"))
        and not (hasattr(kind, "__del__") or inspect.isabstract(kind))
        and (dataclasses.is_dataclass(kind) or not getattr(kind, "__slots__", None))
        and type(getattr(kind, "__init__", None)) is types.FunctionType
    )


def build(kind: type, fields: dict[str, Any]) -> Any:
    instance: Any = object.__new__(kind)
    for name, item in fields.items():
        object.__setattr__(instance, name, item)
    return instance


def construct(reader: Reader, kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    instance = reader.made(build(kind, {}))
    if reader.call_function(inherited(reader, instance, "__init__"), *args, **kwargs) is not None:
        raise TypeError("__init__() should return None")
    return instance


def copy_of(reader: Reader, item: Outside) -> Any:
    """A dataclass from outside, for Lanewise's own code to read."""
    lookout = reader.outside
    if hasattr(item.real, "__dict__"):
        lookout.contents(lookout.field(item, "__dict__"))  # which guards its names
    fields = {name: lookout.field(item, name) for name in fields_of(item.real)}
    return build(type(item.real), fields)


def _definition(reader: Reader, owner: Any, name: str) -> Any:
    return reader.outside.definition(type_of(owner), name).real


def defines(reader: Reader, owner: Any, name: str) -> bool:
    """Whether its class has an attribute."""
    return _definition(reader, owner, name) is not NULL


def sets_plainly(reader: Reader, owner: Any) -> bool:
    return _definition(reader, owner, "__setattr__") in _PLAIN_SETTERS


def inherited(reader: Reader, owner: Any, name: str, *, after: type | None = None) -> Any:
    """What an object's class gives it. With `after`, as `super` looks it up."""
    lookout = reader.outside
    found = lookout.definition(type_of(owner), name, after)
    if found.real is NULL:
        raise UnsupportedError(f"a {type_of(owner).__name__} has no attribute {name}")
    if isinstance(found.real, _METHODS):
        return BoundMethod(found, owner)
    if type(found.real) is property:
        return reader.call_function(lookout.field(found, "fget"), owner)
    if type(found.real) is staticmethod:
        return lookout.field(found, "__func__")
    if type(found.real) is classmethod:
        return BoundMethod(lookout.field(found, "__func__"), type_of(owner))
    if hasattr(type(found.real), "__get__"):
        raise UnsupportedError(f"{type_of(owner).__name__}.{name} is computed in its own way")
    return found


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__") and type(found) is not types.MemberDescriptorType


def attribute(reader: Reader, instance: Any, name: str) -> Any:
    """Of a named tuple, or of an instance that the region has made."""
    if isinstance(instance, tuple):
        if name in (names := getattr(instance, "_fields", ())):
            return instance[names.index(name)]
        if name in RECORD_METHODS and type(instance).__base__ is tuple:
            return Method(instance, name)
    fields = fields_of(instance)
    if name in fields and not _is_data_descriptor(_definition(reader, instance, name)):
        return fields[name]
    return inherited(reader, instance, name)


def has(reader: Reader, instance: Any, name: str) -> bool:
    if name in fields_of(instance):
        return True
    found = _definition(reader, instance, name)
    if hasattr(type(found), "__set__") or defines(reader, instance, "__getattr__"):
        raise UnsupportedError(f"{name} is computed")
    return found is not NULL


def assign(reader: Reader, instance: Any, name: str, item: Any) -> None:
    """As `object.__setattr__`."""
    if _is_data_descriptor(_definition(reader, instance, name)):
        raise UnsupportedError(f"{name} is set in its own way")
    reader.ownership.put(Member(instance, name), item)


def overload(reader: Reader, function: Any, operands: Sequence[Any]) -> Callable[[], Any] | None:
    """Applies an operator by the Python method that an operand's class has for it, if any."""
    first, last = operands[0], operands[-1]
    name, plain = (
        function.__name__.strip("_"),
        _BINARY.get(bytecode.IN_PLACE.get(function, function)),
    )
    if is_object(first):
        names = [name, plain or name]
        if type_of(last) is not type_of(first) and issubclass(type_of(last), type_of(first)):
            return None  # the subclass would have the first word
    elif plain and is_python(first) and is_object(last):
        names, operands = [f"r{plain}"], operands[::-1]
    else:
        return None
    for name in names:
        method = reader.outside.definition(type_of(operands[0]), f"__{name}__")
        if method.real is not NULL:
            is_python_method = type(method.real) is types.FunctionType and name != "contains"
            return functools.partial(_apply, reader, method, operands) if is_python_method else None
    return None


def _apply(reader: Reader, method: Outside, operands: Sequence[Any]) -> Any:
    found = reader.open(reader.call_function(method, *operands))
    if type_of(found) is types.NotImplementedType:
        raise UnsupportedError("the operator is left to its other operand")
    return found
