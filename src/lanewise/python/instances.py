"""Objects of the user's plain classes, such as dataclasses, that a region makes or copies."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.python.objects import Bound, fields_of
from lanewise.python.sources import Outside

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is nothing but its fields."""
    return (
        type(kind) is type
        and kind.__new__ is object.__new__  # type: ignore[comparison-overlap]
        and kind.__getattribute__ is object.__getattribute__  # type: ignore[comparison-overlap]
        and not hasattr(kind, "__del__")
        and (dataclasses.is_dataclass(kind) or not hasattr(kind, "__slots__"))
        and type(kind.__init__) is types.FunctionType  # type: ignore[misc]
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


def assign(reader: Reader, instance: Any, name: str, item: Any) -> None:
    """As `object.__setattr__`."""
    found = inspect.getattr_static(type(instance), name, None)
    if hasattr(found, "__set__") and type(found) is not types.MemberDescriptorType:
        raise UnsupportedError(f"{name} is set in its own way")
    reader.require_own(instance)
    object.__setattr__(instance, name, item)
