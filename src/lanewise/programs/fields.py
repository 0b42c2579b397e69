"""Takes JSON apart, and refuses what does not have the expected type."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any, TypeVar

from lanewise.errors import FormatError

T = TypeVar("T")


def checked(item: Any, kind: type[T], what: str) -> T:
    if type(item) is not kind:
        raise FormatError(f"{what} must be of type {kind.__name__}, not {reprlib.repr(item)}")
    return item


def field(item: Any, key: str, kind: type[T]) -> T:
    if type(item) is not dict or key not in item:
        raise FormatError(f"{reprlib.repr(item)} must be an object with the field {key!r}")
    return item[key] if kind is object else checked(item[key], kind, repr(key))


def tagged(item: Any) -> tuple[str, Any]:
    """The key and the value of an object that has just one."""
    if type(item) is not dict or len(item) != 1:
        raise FormatError(f"{reprlib.repr(item)} must be an object with one field")
    ((tag, contents),) = item.items()
    return tag, contents


def named(table: dict[str, T], name: Any, what: str) -> T:
    if type(name) is not str or name not in table:
        raise FormatError(f"there is no {what} {reprlib.repr(name)}")
    return table[name]


def every_node(nodes: list[Any]) -> Iterator[Any]:
    """Those of a graph and of the bodies in it, in no order."""
    pending = nodes.copy()
    while pending:
        yield (node := pending.pop())
        for argument in field(node, "arguments", dict).values():
            if type(argument) is dict and "body" in argument:
                pending += field(argument["body"], "nodes", list)
