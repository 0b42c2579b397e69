"""Objects of the user's plain classes, such as dataclasses, that a region makes or copies."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.python.objects import Bound, Closure, Super, fields_of, is_instance
from lanewise.python.sources import Outside

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is nothing but its fields."""
    return (
        type(kind) in (type, abc.ABCMeta)
        and kind.__new__ is object.__new__
        and kind.__getattribute__ is object.__getattribute__
        and not hasattr(kind, "__del__")
        and (dataclasses.is_dataclass(kind) or not getattr(kind, "__slots__", ()))
        and type(kind.__init__) is types.FunctionType
    )


def build(kind: type, fields: dict[str, Any]) -> Any:
    instance: Any = object.__new__(kind)
    for name, item in fields.items():
        object.__setattr__(instance, name, item)
    return instance


def construct(reader: Reader, kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    instance = reader.made(build(kind, {}))
    reader.call_function(_of_class(reader, kind, "__init__"), instance, *args, **kwargs)
    return instance


def copy_of(reader: Reader, item: Outside) -> Any:
    """A dataclass from outside, for Lanewise's own code to read."""
    lookout = reader.outside
    if hasattr(item.real, "__dict__"):
        lookout.contents(lookout.field(item, "__dict__"))  # which guards its names
    fields = {name: lookout.field(item, name) for name in fields_of(item.real)}
    return build(type(item.real), fields)


def _of_class(reader: Reader, kind: type, name: str) -> Outside:
    return reader.outside.field(reader.outside.at(kind, "{}", kind), name)


def attribute(reader: Reader, instance: Any, name: str) -> Any:
    kind, found = type(instance), inspect.getattr_static(type(instance), name, None)
    if type(found) is property:
        getter = reader.outside.field(_of_class(reader, kind, name), "fget")
        return reader.call_function(getter, instance)
    if name in (fields := fields_of(instance)):
        return fields[name]
    if type(found) is types.FunctionType:
        return Bound(_of_class(reader, kind, name), instance)
    return reader.outside.attribute(reader.outside.at(kind, "{}", kind), name)


def special(reader: Reader, owner: Any, name: str) -> Bound | None:
    """A method that the class of an object of the user's defines in Python."""
    if type(owner) is not Outside and not is_instance(owner) and not isinstance(owner, tuple):
        return None
    kind = type(owner.real if type(owner) is Outside else owner)
    if type(inspect.getattr_static(kind, name, None)) is not types.FunctionType:
        return None
    return Bound(_of_class(reader, kind, name), owner)


def inherited(reader: Reader, place: Super, name: str) -> Bound:
    bases = place.kind.__mro__[place.kind.__mro__.index(place.after) + 1 :]
    found = next(vars(base)[name] for base in bases if name in vars(base))
    method = reader.outside.at(found, "getattr(super({}, {}), {})", place.after, place.kind, name)
    if found is object.__init__ and reader.open(method):
        return Bound(Closure((lambda self: None).__code__, {}), place.owner)
    if type(found) is not types.FunctionType:
        raise UnsupportedError(f"{name} of the base class is no Python function")
    return Bound(method, place.owner)


def assign(reader: Reader, instance: Any, name: str, item: Any) -> None:
    """As `object.__setattr__`."""
    found = inspect.getattr_static(type(instance), name, None)
    if hasattr(found, "__set__") and type(found) is not types.MemberDescriptorType:
        raise UnsupportedError(f"{name} is set in its own way")
    reader.require_own(instance)
    object.__setattr__(instance, name, item)
