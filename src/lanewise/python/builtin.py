"""Python's built-in functions. Each takes the reader first."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.graph import Value
from lanewise.numpy.traced import Traced
from lanewise.ops import primitives
from lanewise.python import appending, attributes, folds, instances, iteration, numbers, operations
from lanewise.python.executor import NULL
from lanewise.python.native import constant, is_real
from lanewise.python.numbers import is_late, kind_of, value_of
from lanewise.python.objects import (
    FUNCTION_KINDS,
    Once,
    Range,
    Rows,
    Stream,
    Super,
    Zip,
    is_array,
    is_instance,
    is_object,
    type_of,
)
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

# Types and attributes


def _type(reader: Reader, thing: Any) -> type:
    thing = reader.open(thing)
    if type(thing) is Range:
        return range
    if is_object(thing):
        return type_of(thing)
    if not (isinstance(thing, Traced | Tensor) or is_real(reader, thing)):
        raise UnsupportedError("it asks for a type that is not known")
    return kind_of(thing)


def _isinstance(reader: Reader, thing: Any, kinds: Any) -> Any:
    kinds, thing = constant(reader, kinds), reader.open(thing)
    if type(thing) is Outside and thing.real.__class__ is not type(thing.real):
        raise UnsupportedError("it asks for the class of a proxy")
    if type(thing) is numbers.Either:
        tests = [thing.is_kind(kind) for kind in thing.kinds if issubclass(kind, kinds)]
        return bool(tests) and numbers.holding(functools.reduce(operator.or_, tests), bool)
    return issubclass(_type(reader, thing), kinds)


def _callable(reader: Reader, thing: Any) -> bool:
    if type(thing := reader.open(thing)) in FUNCTION_KINDS:
        return True
    return reader.outside.definition(_type(reader, thing), "__call__").real is not NULL


def _hasattr(reader: Reader, thing: Any, name: Any) -> bool:
    thing, name = reader.open(thing), constant(reader, name)
    if is_object(thing) or isinstance(thing, attributes.KNOWN_BY_IDENTITY):
        return attributes.has(reader, thing, name)
    return hasattr(
        thing if is_real(reader, thing) and not is_late(thing) else _type(reader, thing), name
    )


def _getattr(reader: Reader, thing: Any, name: Any, default: Any = NULL) -> Any:
    if default is not NULL and not _hasattr(reader, thing, name):
        return default
    return attributes.get(reader, thing, constant(reader, name))


def _setattr(reader: Reader, thing: Any, name: Any, item: Any) -> None:
    attributes.assign(reader, thing, constant(reader, name), item)


def _set_field(reader: Reader, thing: Any, name: Any, item: Any) -> None:
    """As a frozen dataclass does."""
    if not is_instance(thing):
        raise UnsupportedError(f"it changes a {type_of(thing).__name__}")
    instances.assign(reader, thing, constant(reader, name), item)


def _vars(reader: Reader, *args: Any) -> Outside:
    if len(args) != 1 or type(owner := reader.open(args[0])) is not Outside:
        raise UnsupportedError("it reads variables that only compiled code has")
    if (
        reader.outside.definition(type_of(owner), "__getattribute__").real
        is not object.__getattribute__
    ):
        raise UnsupportedError("it looks up its attributes in its own way")
    return reader.outside.field(owner, "__dict__")


def _super(reader: Reader, *args: Any) -> Super:
    if not args:
        listing, slots = reader.frame.listing, reader.frame.slots
        kind = attributes.contents_of_cell(reader, slots[listing.names.index("__class__")])
        args = (
            kind,
            attributes.contents_of_cell(reader, slots[0]) if 0 in listing.cells else slots[0],
        )
    kind, owner = map(reader.open, args)
    if not (is_object(owner) and issubclass(type_of(owner), kind)):
        raise UnsupportedError("it has no translation for a class")
    return Super(kind, owner)


# Iterables


def _len(reader: Reader, thing: Any) -> Any:
    if type(thing) is Rows:
        return wrap(appending.length(thing))
    thing = reader.contents(thing)
    if is_array(thing) or type(thing) is Range:
        return wrap(iteration.length(reader, thing))
    if (method := instances.overload(reader, len, [thing])) is not None:
        if (length := iteration.as_index(reader, method())) < 0:
            raise ValueError("__len__() should return >= 0")
        return length
    return len(thing if isinstance(thing, list | tuple | dict) else constant(reader, thing))


def _range(reader: Reader, *limits: Any) -> Any:
    indices = [iteration.as_index(reader, limit) for limit in limits]
    if all(type(index) is int for index in indices):
        return range(*indices)
    start, stop, step = {1: (0, *indices, 1), 2: (*indices, 1), 3: indices}[len(indices)]
    if iteration.size_of(reader, step) == 0:
        raise ValueError("range() arg 3 must not be zero")
    return Range(start, stop, step)


def _zip(reader: Reader, *iterables: Any, strict: Any = False) -> Any:
    parts = tuple(iteration.sequence(reader, iterable) for iterable in iterables)
    strict = constant(reader, strict)
    if not parts or any(type(part) is Stream for part in parts):
        return Stream(zip(*(iteration.each(reader, part) for part in parts), strict=strict))
    first, *others = (iteration.length(reader, part) if strict else 0 for part in parts)
    if any(other != first for other in others):
        raise ValueError("the iterables differ in length")
    return Once(Zip(parts))


def _enumerate(reader: Reader, iterable: Any, start: Any = 0) -> Any:
    items, start = iteration.sequence(reader, iterable), iteration.as_index(reader, start)
    if type(items) is Stream:
        return Stream(enumerate(iteration.each(reader, items), constant(reader, start)))
    return Once(Zip((items,), start))


def _iter(reader: Reader, iterable: Any) -> Any:
    if type(found := reader.open(iterable)) in (Stream, Once):
        return found
    return Stream(iteration.each(reader, iteration.sequence(reader, found)))


def _next(reader: Reader, iterator: Any, default: Any = NULL) -> Any:
    if type(iterator := reader.open(iterator)) is not Stream:
        raise UnsupportedError("it has no translation")
    found = iteration.advance(reader, iterator)
    if found is None and default is NULL:
        raise LookupError("the iterator has ended")
    return default if found is None else found[1]


def _map(reader: Reader, function: Any, *iterables: Any) -> Stream:
    streams = [iteration.each(reader, iterable) for iterable in iterables]
    return Stream(map(partial(reader.call_function, function), *streams))


def _filter(reader: Reader, function: Any, iterable: Any) -> Stream:
    def is_kept(item: Any) -> bool:
        verdict = item if reader.open(function) is None else reader.call_function(function, item)
        if isinstance(truth := operations.truth(reader, verdict), Value):
            raise UnsupportedError("what it keeps depends on data")
        return truth

    return Stream(filter(is_kept, iteration.each(reader, iterable)))


def _sorted(reader: Reader, iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = keys = [*map(reader.open, iteration.items(reader, iterable))]
    if reader.open(key) is not None:
        keys = [reader.call_function(key, item) for item in items]
    elif all(type(x) is tuple and x and type(x[0]) is str for x in items):  # a dict's items
        names = [item[0] for item in items]
        keys = names if len({*names}) == len(names) else items
    keys, reverse = constant(reader, [keys, reverse])
    return [items[k] for k in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _dict(reader: Reader, *args: Any, **keywords: Any) -> dict[Any, Any]:
    (pairs,) = [reader.contents(x) for x in args] or [{}]
    if not isinstance(pairs, dict):
        items = (iteration.items(reader, pair) for pair in iteration.each(reader, pairs))
        pairs = {constant(reader, key): value for key, value in items}
    return {**pairs, **keywords}


# Numbers


def item(reader: Reader, tensor: Tensor) -> Any:
    value = value_of(tensor)
    if any(size != 1 for size in value.shape):
        raise UnsupportedError("it has more than one element")
    kind = numbers.python_kind(value.dtype)
    single = numbers.holding(primitives.rearrange(value, []), np.ndarray)
    return reader.operate(bool, single) if kind is bool else numbers.call(kind, [single])


def _divmod(reader: Reader, a: Any, b: Any) -> tuple[Any, Any]:
    if is_object(reader.open(a)) or is_object(reader.open(b)):
        raise UnsupportedError("it has no translation")
    return reader.operate(operator.floordiv, a, b), reader.operate(operator.mod, a, b)


def _pow(reader: Reader, base: Any, exponent: Any, *modulus: Any) -> Any:
    if modulus:
        return pow(*constant(reader, [base, exponent, *modulus]))
    return reader.operate(operator.pow, base, exponent)


def _operation(function: Callable[..., Any], *defaults: Any) -> Callable[..., Any]:
    return lambda reader, *args: reader.operate(function, *(args or defaults))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    type: _type, isinstance: _isinstance, callable: _callable, super: _super, vars: _vars,
    hasattr: _hasattr, getattr: _getattr, setattr: _setattr,
    object.__setattr__: _set_field, object.__init__: lambda reader, instance: None,
    len: _len, range: _range, zip: _zip, enumerate: _enumerate, reversed: iteration.reverse,
    iter: _iter, next: _next, map: _map, filter: _filter, sorted: _sorted,
    sum: folds.sum_, any: partial(folds.until, True), all: partial(folds.until, False),
    min: partial(folds.extreme, operator.lt), max: partial(folds.extreme, operator.gt),
    list: _operation(list, ()), tuple: _operation(tuple, ()), dict: _dict, slice: _operation(slice),
    bool: _operation(bool, False), abs: _operation(abs), divmod: _divmod, pow: _pow,
}  # fmt: skip
