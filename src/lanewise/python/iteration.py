"""Goes over ranges, arrays and containers by position, which can be a loop's index."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.sizes import Size
from lanewise.numpy.traced import Traced
from lanewise.python import instances, native
from lanewise.python.effort import MAX_OPERATIONS
from lanewise.python.numbers import Either, Number, kind_of, value_of
from lanewise.python.objects import (
    DICT_VIEWS,
    MAX_ITEMS,
    Iteration,
    Once,
    Range,
    RangeProduct,
    Stream,
    Zip,
    is_array,
    type_of,
)
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import Symbolic, unwrap, wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def as_index(reader: Reader, item: Any) -> Any:
    """`operator.index`, for a number that may stay unknown."""
    item = reader.open(item)
    if type(item) is Either:
        return native.each_kind(reader, functools.partial(as_index, reader), item)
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
    if type(item) is Once:
        reader.ownership.require_own(item)
        taken, item.items = item.items, None
        return Stream(spent()) if taken is None else taken
    if type(item) is Outside and type(item.real) is list:
        return item
    if type(item := reader.contents(item)) in (dict, *DICT_VIEWS):
        return reader.made(Stream(iter(item), holds=item))
    if is_array(item) or isinstance(
        item, Range | Zip | RangeProduct | Stream | Iteration | tuple | list | str
    ):
        return item
    method = instances.overload(reader, iter, [item])
    if method is not None and type(found := method()) in (Stream, Once):
        return sequence(reader, found)
    raise UnsupportedError(f"it goes over a {type_of(item).__name__}")


def spent() -> Iterator[Any]:
    """What is left of an iterator that the region has taken over."""
    raise UnsupportedError("it goes over an iterator twice")
    yield


def iterator(reader: Reader, item: Any) -> Iteration | Stream:
    found = sequence(reader, item)
    return found if isinstance(found, Iteration | Stream) else Iteration(found)


def is_indexable(items: Any) -> bool:
    """Whether a late position can pick from it."""
    if type(items) in (Zip, RangeProduct):
        return all(map(is_indexable, items.parts))
    return type(items) is Range or is_array(items)


def length(reader: Reader, items: Any) -> Size:
    if type(items) is Zip:
        first, *others = (length(reader, part) for part in items.parts)
        for other in others:
            first = sizes.minimum(first, other)
        return first
    if type(items) is RangeProduct:
        return sizes.product(length(reader, part) for part in items.parts)
    if type(items) is Range:
        start, stop, step = (size_of(reader, x) for x in (items.start, items.stop, items.step))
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
    if type(items) is RangeProduct:
        found = []
        for part in reversed(items.parts[1:]):
            position, own = reader.call_function(divmod, position, wrap(length(reader, part)))
            found.append(element(reader, part, own))
        return element(reader, items.parts[0], position), *reversed(found)
    if type(items) is Range:
        is_unit = type(items.step) is int and items.step == 1
        offset = position if is_unit else reader.operate(operator.mul, position, items.step)
        is_zero = type(items.start) is int and items.start == 0
        return offset if is_zero else reader.operate(operator.add, items.start, offset)
    return reader.operate(operator.getitem, items, position)


def advance(reader: Reader, current: Any) -> list[Any] | None:
    """The iterator and its item, or None at the end."""
    if type(current) is Stream:
        reader.ownership.require_own(current)
        return next(([current, reader.made(item)] for item in current.iterator), None)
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
    return _unrolled(reader, reader.made(iterator(reader, iterable)))


def _unrolled(reader: Reader, current: Any) -> Iterator[Any]:
    limit = reader.tally.operations + MAX_OPERATIONS
    for count in itertools.count():
        if (found := advance(reader, current)) is None:
            return
        if count > MAX_ITEMS or reader.tally.operations > limit:
            raise UnsupportedError("it goes over too many items")
        current, item = found
        yield item


def items(reader: Reader, iterable: Any, at_most: int | None = None) -> list[Any]:
    return list(itertools.islice(each(reader, iterable), at_most))


def reverse(reader: Reader, iterable: Any) -> Any:
    if type(reader.open(iterable)) is Once or type(found := sequence(reader, iterable)) is Stream:
        raise UnsupportedError("it reverses an iterator")
    if type(found) is Range:
        last = element(reader, found, wrap(length(reader, found) - 1))
        before = reader.operate(operator.sub, found.start, found.step)
        return Once(Range(last, before, reader.operate(operator.neg, found.step)))
    if type_of(found) is list:  # which may change meanwhile
        return Stream(reversed(reader.contents(found)))
    return Once(reader.operate(operator.getitem, found, slice(None, None, -1)))
