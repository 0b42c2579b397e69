"""Python's built-in functions, on a region's values. Each takes the reader first."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import bool_
from lanewise.ir.graph import Value
from lanewise.numpy.traced import Traced
from lanewise.ops import primitives
from lanewise.python import branches, instances, iteration, numbers, operations
from lanewise.python.machine import NULL
from lanewise.python.numbers import Either, kind_of, value_of
from lanewise.python.objects import (
    FIXTURES,
    VALUES,
    Bound,
    Closure,
    Iteration,
    Method,
    Partial,
    Range,
    Stream,
    Zip,
    fields_of,
    is_instance,
)
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import Symbolic, wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def item(reader: Reader, tensor: Tensor) -> Any:
    value = value_of(tensor)
    if any(size != 1 for size in value.shape):
        raise UnsupportedError("it has more than one element")
    kind = float if value.dtype.is_floating_point else bool if value.dtype is bool_ else int
    single = numbers.holding(primitives.rearrange(value, []), np.ndarray)
    return reader.operate(bool, single) if kind is bool else numbers.call(kind, [single])


def _type(reader: Reader, thing: Any) -> Any:
    thing = reader.open(thing)
    if type(thing) is Outside:
        return type(thing.real)
    if type(thing) is Range:
        return range
    is_real = isinstance(
        thing, (*VALUES, *FIXTURES, Traced, Tensor, tuple, list, dict, set, slice)
    ) or is_instance(thing)
    if not (is_real or id(thing) in reader.outside.fixtures):
        raise UnsupportedError("it asks for the type of a function or an iterator")
    return kind_of(thing)


def _isinstance(reader: Reader, thing: Any, kinds: Any) -> Any:
    kinds, thing = operations.constant(reader, kinds), reader.open(thing)
    if type(thing) is Outside and thing.real.__class__ is not type(thing.real):
        raise UnsupportedError("it asks for the class of a proxy")
    return (
        operations.each_kind(reader, lambda x: issubclass(_type(reader, x), kinds), thing)
        if type(thing) is Either
        else issubclass(_type(reader, thing), kinds)
    )


def _callable(reader: Reader, thing: Any) -> bool:
    thing = reader.open(thing)
    return type(thing) in (Closure, Method, Bound, Partial) or "__call__" in dir(
        _type(reader, thing)
    )


def _hasattr(reader: Reader, thing: Any, name: Any) -> bool:
    thing, name = reader.open(thing), operations.constant(reader, name)
    if type(thing) is not Outside and not isinstance(thing, FIXTURES):
        return hasattr(_type(reader, thing), name) or (
            is_instance(thing) and name in fields_of(thing)
        )
    owner = thing if type(thing) is Outside else reader.outside.at(thing, "{}", thing)
    try:
        found, is_computed = True, isinstance(reader.outside.attribute(owner, name), property)
    except AttributeError:
        found, is_computed = False, hasattr(type(owner.real), "__getattr__")
    if is_computed:
        raise UnsupportedError(f"{name} is computed")
    reader.outside.guards.require("hasattr({}, {}) == {}", owner.source, name, found)
    return found


def _getattr(reader: Reader, thing: Any, name: Any, default: Any = NULL) -> Any:
    if default is not NULL and not _hasattr(reader, thing, name):
        return default
    return operations.attribute(reader, thing, operations.constant(reader, name))


def _len(reader: Reader, thing: Any) -> Any:
    thing = reader.contents(thing)
    if iteration.is_array(thing) or type(thing) is Range:
        return wrap(iteration.length(reader, thing))
    if (method := instances.special(reader, thing, "__len__")) is not None:
        if (length := iteration.as_index(reader, reader.call_function(method))) < 0:
            raise ValueError("__len__() should return >= 0")
        return length
    return len(
        thing if isinstance(thing, list | tuple | dict) else operations.constant(reader, thing)
    )


def _range(reader: Reader, *limits: Any) -> Any:
    indices = [iteration.as_index(reader, limit) for limit in limits]
    if all(type(index) is int for index in indices):
        return range(*indices)
    start, stop, step = {1: (0, *indices, 1), 2: (*indices, 1), 3: indices}[len(indices)]
    return Range(start, stop, step)


def _zip(reader: Reader, *iterables: Any, strict: Any = False, first_number: Any = None) -> Any:
    parts = tuple(iteration.sequence(reader, iterable) for iterable in iterables)
    if (
        operations.constant(reader, strict)
        or not parts
        or any(type(x) in (Stream, Iteration) for x in parts)
    ):
        streams = [iteration.each(reader, part) for part in parts]
        if first_number is not None:
            return Stream(enumerate(streams[0], operations.constant(reader, first_number)))
        return Stream(zip(*streams, strict=operations.constant(reader, strict)))
    return Zip(parts, first_number)


def _enumerate(reader: Reader, iterable: Any, start: Any = 0) -> Any:
    return _zip(reader, iterable, first_number=iteration.as_index(reader, start))


def _map(reader: Reader, function: Any, *iterables: Any) -> Stream:
    streams = [iteration.each(reader, iterable) for iterable in iterables]
    return Stream(map(functools.partial(reader.call_function, function), *streams))


def _reduce(reader: Reader, function: Any, iterable: Any, *initial: Any) -> Any:
    combine = functools.partial(reader.call_function, function)
    return functools.reduce(combine, iteration.each(reader, iterable), *initial)


def _sum(reader: Reader, iterable: Any, /, start: Any = 0) -> Any:
    terms = [*map(reader.open, iteration.items(reader, iterable)), start := reader.open(start)]
    if all(type(term) in (int, float, bool) for term in terms):
        return sum(terms[:-1], start)  # which compensates for rounding
    if isinstance(start, str):
        raise TypeError("sum() can't sum strings")
    return functools.reduce(functools.partial(reader.operate, operator.add), terms[:-1], start)


def _extreme(beats: Callable[..., Any], reader: Reader, *args: Any) -> Any:
    def better(best: Any, other: Any) -> Any:
        best, other = reader.open(best), reader.open(other)
        pair = [x.number if type(x) is Symbolic else x for x in (best, other)]
        if all(isinstance(x, sizes.Sym) or type(x) is int for x in pair) and any(
            map(sizes.is_late, pair)
        ):
            return wrap((sizes.minimum if beats is operator.lt else sizes.maximum)(*pair))
        wins = operations.truth(reader, reader.operate(beats, other, best))
        if isinstance(wins, Value):
            return branches.select(reader, wins, other, best)
        return other if wins else best

    return functools.reduce(better, iteration.each(reader, args[0]) if len(args) == 1 else args)


def _until(wanted: bool, reader: Reader, iterable: Any) -> Any:
    """`any` and `all`. An item that Python would not have reached may only fail a check."""
    found: Any = None
    for each in iteration.each(reader, iterable):
        truth = operations.truth(reader, each)
        if isinstance(truth, Value):
            if type(reader.open(iterable)) is Stream:
                raise UnsupportedError("where it stops depends on data")
            found = truth if found is None else found | truth if wanted else found & truth
        elif truth is wanted:
            return wanted
    return not wanted if found is None else numbers.holding(found, bool)


def _sorted(reader: Reader, iterable: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = keys = [*map(reader.open, iteration.items(reader, iterable))]
    if reader.open(key) is not None:
        keys = [reader.call_function(key, item) for item in items]
    elif all(type(x) is tuple and x and type(x[0]) is str for x in items):  # a dict's items
        names = [item[0] for item in items]
        keys = names if len({*names}) == len(names) else items
    keys, reverse = operations.constant(reader, [keys, reverse])
    return [items[k] for k in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _dict(reader: Reader, *args: Any, **keywords: Any) -> dict[Any, Any]:
    (pairs,) = [reader.contents(x) for x in args] or [{}]
    if not isinstance(pairs, dict):
        items = (iteration.items(reader, pair) for pair in iteration.each(reader, pairs))
        pairs = {operations.constant(reader, key): value for key, value in items}
    return {**pairs, **keywords}


def _operation(function: Callable[..., Any], *defaults: Any) -> Callable[..., Any]:
    return lambda reader, *args: reader.operate(function, *(args or defaults))


def _divmod(reader: Reader, a: Any, b: Any) -> tuple[Any, Any]:
    return reader.operate(operator.floordiv, a, b), reader.operate(operator.mod, a, b)


def _pow(reader: Reader, base: Any, exponent: Any, *modulus: Any) -> Any:
    if modulus:
        return pow(*operations.constant(reader, [base, exponent, *modulus]))
    return reader.operate(operator.pow, base, exponent)


def _slice(reader: Reader, *limits: Any) -> slice:
    return slice(*map(reader.open, limits))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    type: _type, isinstance: _isinstance, callable: _callable, hasattr: _hasattr, getattr: _getattr,
    len: _len, range: _range, zip: _zip, enumerate: _enumerate, reversed: iteration.reverse,
    map: _map, functools.reduce: _reduce, sum: _sum, sorted: _sorted, dict: _dict, slice: _slice,
    min: functools.partial(_extreme, operator.lt), max: functools.partial(_extreme, operator.gt),
    any: functools.partial(_until, True), all: functools.partial(_until, False),
    list: _operation(list, ()), tuple: _operation(tuple, ()), bool: _operation(bool, False),
    abs: _operation(abs), divmod: _divmod, pow: _pow,
}  # fmt: skip
