"""What models commonly use of the standard library. Each function takes the reader first."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir.graph import Value
from lanewise.python import builtin, iteration, operations
from lanewise.python.machine import NULL
from lanewise.python.objects import Partial, Stream, Super
from lanewise.python.sources import Outside

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def _iter(reader: Reader, iterable: Any) -> Stream:
    found = iteration.iterator(reader, iterable)
    return found if type(found) is Stream else Stream(iteration.each(reader, found))


def _next(reader: Reader, iterator: Any, default: Any = NULL) -> Any:
    if type(iterator := reader.open(iterator)) is not Stream:
        raise UnsupportedError("others can see the iterator")
    found = iteration.advance(reader, iterator)
    if found is None and default is NULL:
        raise UnsupportedError("the iterator has ended")
    return default if found is None else found[1]


def _filter(reader: Reader, function: Any, iterable: Any) -> Stream:
    def is_kept(item: Any) -> bool:
        verdict = item if reader.open(function) is None else reader.call_function(function, item)
        if isinstance(truth := operations.truth(reader, verdict), Value):
            raise UnsupportedError("what it keeps depends on data")
        return truth

    return Stream(filter(is_kept, iteration.each(reader, _iter(reader, iterable))))


def _chain(reader: Reader, *iterables: Any) -> Stream:
    return Stream(itertools.chain(*[iteration.each(reader, x) for x in iterables]))


def _islice(reader: Reader, iterable: Any, *limits: Any) -> Stream:
    items = iteration.each(reader, _iter(reader, iterable))
    return Stream(itertools.islice(items, *operations.constant(reader, limits)))


def _accumulate(reader: Reader, iterable: Any, func: Any = None, *, initial: Any = None) -> Stream:
    func = operator.add if reader.open(func) is None else func
    combine = functools.partial(reader.call_function, func)
    items = iteration.each(reader, _iter(reader, iterable))
    return Stream(itertools.accumulate(items, combine, initial=reader.open(initial)))


def _partial(reader: Reader, function: Any, /, *args: Any, **keywords: Any) -> Partial:
    if not builtin.FUNCTIONS[callable](reader, function):
        raise TypeError("it is not callable")
    return Partial(function, args, keywords)


def _super(reader: Reader, *args: Any) -> Super:
    if not args:
        slots, cell = reader.frame.slots, reader.frame.listing.names.index("__class__")
        owner = slots[0].contents if 0 in reader.frame.listing.cells else slots[0]
        args = reader.outside.field(slots[cell], "cell_contents"), owner
    after, owner = map(reader.open, args)
    return Super(after, builtin.FUNCTIONS[type](reader, owner), owner)


def _vars(reader: Reader, *args: Any) -> Outside:
    if len(args) != 1 or type(owner := reader.open(args[0])) is not Outside:
        raise UnsupportedError("it reads variables that only compiled code has")
    if type(owner.real).__getattribute__ is not object.__getattribute__:  # type: ignore[comparison-overlap]
        raise UnsupportedError("it looks up its attributes in its own way")
    return reader.outside.field(owner, "__dict__")


def _fields(reader: Reader, item: Any) -> Outside:
    item = reader.open(item)
    kind = item if isinstance(item, type) else builtin.FUNCTIONS[type](reader, item)
    return reader.outside.at(dataclasses.fields(kind), "{}({})", dataclasses.fields, kind)


def _replace(reader: Reader, item: Any, /, **changes: Any) -> Any:
    kind = builtin.FUNCTIONS[type](reader, item)
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    if len(names) != len(kind.__dataclass_fields__):
        raise UnsupportedError("its class takes other arguments than its fields")
    kept = {x: operations.attribute(reader, item, x) for x in names if x not in changes}
    return reader.call_function(kind, **changes, **kept)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    iter: _iter, next: _next, filter: _filter, super: _super, vars: _vars,
    itertools.chain: _chain, itertools.islice: _islice, itertools.accumulate: _accumulate,
    functools.partial: _partial, dataclasses.fields: _fields, dataclasses.replace: _replace,
}  # fmt: skip
