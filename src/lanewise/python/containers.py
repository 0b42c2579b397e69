"""The operators and methods of lists, tuples, dicts and the like."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.numpy.traced import Traced
from lanewise.python import bytecode, iteration, numbers
from lanewise.python.native import constant, described, settled
from lanewise.python.numbers import is_late, kind_of
from lanewise.python.objects import MAX_ITEMS, Range, is_array, reachable, type_of
from lanewise.python.ownership import Member
from lanewise.python.sources import Outside
from lanewise.tracing.symbolic import Symbolic

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

GROWERS = (list.append, list.extend, set.add, set.update, dict.update, bytecode.merge_keywords)
_READERS: dict[type, tuple[str, ...]] = {
    list: ("copy",),
    dict: ("get", "keys", "values", "items", "copy"),
}
_WRITERS: dict[type, tuple[str, ...]] = {
    list: ("pop", "insert", "reverse", "clear"),
    dict: ("pop", "setdefault", "clear"),
}


def grow(reader: Reader, function: Callable[..., Any], container: Any, more: Any) -> None:
    if function is list.append and id(container) in reader.appendings:
        return reader.appendings[id(container)].append(more)
    reader.ownership.require_own(container)
    if function in (set.add, set.update):
        more = constant(reader, more)
    elif function is list.extend:
        more = iteration.items(reader, more)
    elif function is not list.append:
        more = reader.contents(more)
    function(container, more)


def operate(reader: Reader, function: Callable[..., Any], first: Any, *rest: Any) -> Any:
    """An operator whose first operand is a container, or an unknown object."""
    if function is operator.getitem:
        return _get(reader, first, *rest)
    if function in (operator.setitem, operator.delitem):
        return _change(reader, function, first, *rest)
    if function is operator.contains and type_of(first) in (dict, set, frozenset):
        return _has_key(reader, first, constant(reader, rest[0]))
    if function in bytecode.IN_PLACE and isinstance(first, Outside | list | dict | set):
        reader.ownership.require_own(first)
        if function is operator.iadd:
            return function(first, iteration.items(reader, rest[0]))
        if type(first) is dict and type_of(rest[0]) is dict:
            return function(first, reader.contents(rest[0]))
        if not isinstance(first, list):
            return function(first, constant(reader, rest[0]))
    items = reader.contents(first)
    if type(items) is dict and function is operator.or_ and type_of(rest[0]) is dict:
        return items | reader.contents(rest[0])
    if isinstance(items, list | tuple) and function in (operator.add, operator.iadd):
        more = reader.contents(rest[0])
        return function(items, more if isinstance(more, list | tuple) else constant(reader, more))
    if isinstance(items, list | tuple) and function in (operator.mul, operator.imul):
        if len(items) * (count := operator.index(constant(reader, rest[0]))) > MAX_ITEMS:
            raise UnsupportedError(f"it makes a long {type(items).__name__}")
        return function(items, count)
    if type(items) is tuple and function in (operator.eq, operator.ne):
        shapes = settled(reader, (items, *rest))  # which keep their symbols
        if all(type(x) in (tuple, int, Symbolic) and not is_late(x) for x in reachable([shapes])):
            return function(*shapes)
    return function(*constant(reader, [items, *rest]))


def _get(reader: Reader, container: Any, key: Any) -> Any:
    is_unknown = is_late(key) or (isinstance(key, Traced) and not is_array(key))
    if is_unknown and type_of(container) in (list, tuple):
        return _look_up(reader, settled(reader, container), key)
    key = constant(reader, key)
    if type(container) is Outside and type_of(container) in (list, dict) and type(key) is not slice:
        return reader.outside.item(container, key)
    items = reader.contents(container)
    return (constant(reader, items) if type(items) in (Outside, Range) else items)[key]


def _look_up(reader: Reader, items: Sequence[Any], index: Any) -> Any:
    """Numbers of one type make a table."""
    kinds = {*map(kind_of, items)}
    if len(kinds) != 1 or not all(numbers.is_scalar(x) for x in items) or numbers.Either in kinds:
        raise UnsupportedError(f"which item of {described(items)} is read depends on data")
    table = reader.call_function(np.array, items, numbers.dtype_of(kind := kinds.pop()).dtype)
    found = reader.operate(operator.getitem, table, iteration.as_index(reader, index))
    return numbers.holding(numbers.value_of(found), kind)


def _has_key(reader: Reader, mapping: Any, key: Any) -> bool:
    if type(mapping) is not Outside:
        return key in mapping
    reader.outside.guards.require("({} in {}) == {}", key, mapping.source, key in mapping.real)
    return key in mapping.real


def _change(reader: Reader, function: Any, container: Any, key: Any, *new: Any) -> None:
    if type(container) is Outside and type(container.real) in (list, dict) and new:
        key = constant(reader, key)
        is_there = type(container.real) is list or _has_key(reader, container, key)
        if is_there and reader.outside.is_same(reader.outside.item(container, key), *new):
            return  # as after `table[key] += 1` on an array
    key = constant(reader, key)
    if new and type(container) in (list, dict) and type(key) is not slice:
        key = range(len(container))[key] if type(container) is list else key
        return reader.ownership.put(Member(container, key), *new)
    reader.ownership.require_own(container)
    function(
        container, key, *(iteration.items(reader, x) if type(key) is slice else x for x in new)
    )


def call(reader: Reader, owner: Any, name: str, args: Sequence[Any]) -> Any:
    """A method of a list or a dict."""
    kind = type_of(owner)
    if name in ("append", "extend", "update"):
        return grow(reader, getattr(kind, name), owner, *args)
    if name in ("index", "count"):
        whole, *given = constant(reader, [owner, *args])
        return getattr(whole, name)(*given)
    args = [*constant(reader, [*args[:1]]), *args[1:]]
    if name == "get" and _has_key(reader, owner, args[0]) and len(args) <= 2:
        return _get(reader, owner, args[0])
    if name == "get":
        return {}.get(*args)
    if name in _WRITERS[kind]:
        reader.ownership.require_own(owner)
    elif name not in _READERS[kind] or type(reader.contents(owner)) is Outside:
        raise UnsupportedError("it has no translation")
    return getattr(reader.contents(owner), name)(*args)
