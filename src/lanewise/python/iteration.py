"""Goes over ranges, arrays and containers by position, which can be a loop's index."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.sizes import Size
from lanewise.numpy.traced import Traced
from lanewise.python import instances
from lanewise.python.numbers import Number, kind_of, value_of
from lanewise.python.objects import Iteration, Range, Stream, Zip
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import Symbolic, unwrap, wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or (isinstance(item, Traced) and item.kind is np.ndarray)


def as_index(reader: Reader, item: Any) -> Any:
    """`operator.index`, for a number that may stay unknown."""
    item = reader.open(item)
    if isinstance(item, Traced | Tensor) and type(item) is not Number:
        value = value_of(item)
        if value.ndim or not value.dtype.is_integer:
            raise UnsupportedError("it is no integer")
        return reader.call_function(int, item)
    if type(item) in (Number, Symbolic) and kind_of(item) is int:
        return item
    return operator.index(item)


def size_of(reader: Reader, item: Any) -> Size:
    if type(item) is Number:
        return reader.recording.size_of(item.tensor._alias, "a range")
    size: Size = unwrap(item)
    return size


def sequence(reader: Reader, item: Any) -> Any:
    """Something with a length, or else a `Stream`."""
    item = reader.open(item)
    if type(item) is range:
        return Range(item.start, item.stop, item.step)
    if type(item) is Zip:
        reader.require_own(item)
        if item.is_spent:
            raise UnsupportedError("it goes over an iterator twice")
        item.is_spent = True
        return Zip(item.parts, item.first_number)
    if type(item) is Outside and type(item.real) is list:
        return item
    if type(item := reader.contents(item)) in (dict, *_VIEWS):
        return reader.made(Stream(iter(item)))
    if is_array(item) or isinstance(item, Range | Stream | Iteration | tuple | list | str):
        return item
    method = instances.special(reader, item, "__iter__")
    if method is not None and type(found := reader.call_function(method)) is Stream:
        return found
    raise UnsupportedError(f"it goes over a {kind_of(getattr(item, 'real', item)).__name__}")


def iterator(reader: Reader, item: Any) -> Iteration | Stream:
    found = sequence(reader, item)
    return found if isinstance(found, Iteration | Stream) else Iteration(found)


def is_indexable(items: Any) -> bool:
    """Whether a late position can pick from it."""
    if type(items) is Zip:
        return all(map(is_indexable, items.parts))
    return type(items) is Range or is_array(items)


def length(reader: Reader, items: Any) -> Size:
    if type(items) is Zip:
        first, *others = (length(reader, part) for part in items.parts)
        for other in others:
            first = sizes.minimum(first, other)
        return first
    if type(items) is Range:
        start, stop, step = (size_of(reader, x) for x in (items.start, items.stop, items.step))
        if step == 0:
            raise ValueError("range() arg 3 must not be zero")
        span, step = (stop - start, step) if step > 0 else (start - stop, -step)
        return sizes.positive(sizes.ceil_div(span, step))
    if is_array(items):
        return value_of(items).shape[0]
    return len(reader.contents(items))


def element(reader: Reader, items: Any, position: Any) -> Any:
    if type(items) is Zip:
        found = [element(reader, part, position) for part in items.parts]
        if items.first_number is None:
            return tuple(found)
        return reader.operate(operator.add, items.first_number, position), *found
    if type(items) is Range:
        is_unit = type(items.step) is int and items.step == 1
        offset = position if is_unit else reader.operate(operator.mul, position, items.step)
        is_zero = type(items.start) is int and items.start == 0
        return offset if is_zero else reader.operate(operator.add, items.start, offset)
    return reader.operate(operator.getitem, items, position)


def advance(reader: Reader, current: Any) -> list[Any] | None:
    """The iterator and its item, or None at the end."""
    if type(current) is Stream:
        reader.require_own(current)
        return next(([current, reader.admitted(item)] for item in current), None)
    if type(current) is not Iteration:
        raise UnsupportedError(f"it goes over a {type(current.real).__name__}")
    count = length(reader, current.items)
    if sizes.is_late(count):
        raise UnsupportedError("the number of rounds depends on data")
    if current.position >= count:
        return None
    item = element(reader, current.items, current.position)
    return [reader.made(Iteration(current.items, current.position + 1)), item]


def each(reader: Reader, iterable: Any) -> Iterator[Any]:
    current: Any = iterator(reader, iterable)
    while (found := advance(reader, current)) is not None:
        reader.spend()
        current, item = found
        yield item


def items(reader: Reader, iterable: Any, at_most: int | None = None) -> list[Any]:
    return list(itertools.islice(each(reader, iterable), at_most))


def reverse(reader: Reader, iterable: Any) -> Any:
    found = sequence(reader, iterable)
    if type(found) is Range:
        last = element(reader, found, wrap(length(reader, found) - 1))
        before = reader.operate(operator.sub, found.start, found.step)
        return Iteration(Range(last, before, reader.operate(operator.neg, found.step)))
    if type(found) in (Zip, Stream, Iteration):
        raise UnsupportedError("it reverses an iterator")
    return Iteration(reader.operate(operator.getitem, found, slice(None, None, -1)))
