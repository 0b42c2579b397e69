"""Nested tuples, lists, dicts, slices and dataclasses, as leaves and a structure."""

from __future__ import annotations

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf; else the container's type, its keys or fields if it has any, and its children.
Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Structure, ...]] | None"


class Record(dict[str, Any]):
    """A dict whose items are also attributes, and can be had by position."""

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self.values())[key]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no field {name!r}, only {', '.join(self)}")
        return self[name]


def split(item: Any) -> tuple[tuple[Any, ...] | None, Iterable[Any]] | None:
    """The keys and the children of a container, or None for a leaf."""
    kind = type(item)
    if issubclass(kind, tuple) or kind is list:
        return None, item
    if kind is dict or kind is OrderedDict or kind is Record:
        return tuple(item), item.values()
    if kind is slice:
        return None, (item.start, item.stop, item.step)
    if hasattr(kind, "__dataclass_fields__"):
        fields = dict.fromkeys(field.name for field in dataclasses.fields(kind))
        for name in getattr(item, "__dict__", ()):  # what `__post_init__` has added
            if not isinstance(getattr(kind, name, None), functools.cached_property):
                fields[name] = None
        return tuple(fields), [getattr(item, field) for field in fields]
    return None


def flatten(item: Any, leaves: list[Any]) -> Structure:
    parts = split(item)
    if parts is None:
        leaves.append(item)
        return None
    return type(item), parts[0], tuple([flatten(child, leaves) for child in parts[1]])


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, inner = structure
    children = [next(leaves) if part is None else unflatten(part, leaves) for part in inner]
    if kind is slice or hasattr(kind, "_fields"):
        return kind(*children)
    if keys is None:
        return kind(children)
    if issubclass(kind, dict):
        return kind(zip(keys, children))
    instance: Any = object.__new__(kind)  # its __post_init__ has run once already
    for field, child in zip(keys, children):
        object.__setattr__(instance, field, child)
    return instance


def map_leaves(function: Callable[[Any], Any], item: Any) -> Any:
    leaves: list[Any] = []
    return unflatten(flatten(item, leaves), iter([function(leaf) for leaf in leaves]))
