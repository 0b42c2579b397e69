"""The containers round a program's inputs and outputs, as JSON such as `{"tuple": [...]}`."""

from __future__ import annotations

import dataclasses
import functools
import reprlib
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lanewise.errors import ArgumentError, DTypeError, FormatError
from lanewise.programs import limits
from lanewise.programs.fields import checked, tagged
from lanewise.tracing.tree import Record

_SEQUENCES = {"tuple": tuple, "list": list}
_KEYED = ("dict", "record", "namedtuple")
_CONSTANTS = (type(None), bool, int, float, str)


def leaves(tree: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The tag and contents of each leaf but the constants. This is what checks a tree."""
    limits.check_depth(depth)
    tag, contents = tagged(tree)
    if tag == "constant":
        if type(contents) not in _CONSTANTS:
            raise FormatError(f"{reprlib.repr(contents)} cannot be a constant")
    elif tag in _SEQUENCES or tag in _KEYED:
        children = checked(contents, list, tag)
        if tag in _KEYED:
            _check_keys(tag, children)
        for child in children:
            yield from leaves(child[1] if tag in _KEYED else child, depth + 1)
    else:
        yield tag, contents


def _check_keys(tag: str, pairs: list[Any]) -> None:
    kinds = _CONSTANTS if tag == "dict" else (str,)
    if not all(type(pair) is list and len(pair) == 2 and type(pair[0]) in kinds for pair in pairs):
        raise FormatError(f"a {tag} must be a list of pairs of a key and a tree")
    if len(dict(pairs)) != len(pairs):
        raise FormatError(f"a {tag} repeats a key")


def build(tree: Any, leaf: Callable[[str, Any], Any]) -> Any:
    tag, contents = tagged(tree)
    if tag in _SEQUENCES:
        return _SEQUENCES[tag]([build(child, leaf) for child in contents])
    if tag not in _KEYED:
        return contents if tag == "constant" else leaf(tag, contents)
    items = {key: build(child, leaf) for key, child in contents}
    if tag == "namedtuple":
        return _named_tuple(tuple(items), tuple(items.values()))
    return Record(items) if tag == "record" else items


def _named_tuple(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _named_tuple_type(fields)(*values)


@functools.lru_cache(256)
def _named_tuple_type(fields: tuple[str, ...]) -> Any:
    base = namedtuple("Result", fields, rename=True)  # type: ignore[misc]
    members = {"__slots__": (), "__reduce__": lambda self: (_named_tuple, (fields, tuple(self)))}
    return type("Result", (base,), members)


def match(tree: Any, given: Any, path: str, found: dict[str, Any]) -> None:
    """Take an argument apart as `tree` says, and put each input into `found` by its name."""
    ((tag, contents),) = tree.items()
    if tag == "input":
        found[contents] = given
    elif tag in _SEQUENCES or (tag == "namedtuple" and isinstance(given, tuple)):
        if not isinstance(given, tuple | list) or len(given) != len(contents):
            raise DTypeError(f"{path} must be a tuple or list of {len(contents)} items")
        for place, (child, item) in enumerate(zip(contents, given)):
            match(child[1] if tag in _KEYED else child, item, f"{path}.{place}", found)
    elif tag in _KEYED:
        items = given
        if dataclasses.is_dataclass(given) and not isinstance(given, Mapping):
            items = {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
        if not isinstance(items, Mapping) or set(items) != set(dict(contents)):
            raise DTypeError(f"{path} must be a dict with the keys {list(dict(contents))}")
        for key, child in contents:
            match(child, items[key], f"{path}.{key}", found)
    elif repr(given) != repr(fixed := float(contents) if tag == "special" else contents):
        raise ArgumentError(
            f"{path} was fixed as {fixed!r} when the model was imported, so it cannot be "
            f"{reprlib.repr(given)}"
        )
