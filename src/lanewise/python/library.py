"""Libraries' functions that take or give more than arrays and constants. Each takes the reader."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.numpy import groups
from lanewise.python import attributes, iteration, native, numbers
from lanewise.python.native import constant
from lanewise.python.objects import (
    Closure,
    Once,
    Partial,
    Quiet,
    Range,
    RangeProduct,
    Stream,
    Zip,
    is_array,
)
from lanewise.python.sources import Outside
from lanewise.tensor.control.control_flow import cond

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def _chain(reader: Reader, *iterables: Any) -> Stream:
    return Stream(itertools.chain(*[iteration.each(reader, x) for x in iterables]))


def _islice(reader: Reader, iterable: Any, *limits: Any) -> Stream:
    items = iteration.each(reader, iterable)
    return Stream(itertools.islice(items, *constant(reader, limits)))


def _accumulate(reader: Reader, iterable: Any, func: Any = None, *, initial: Any = None) -> Stream:
    func = operator.add if reader.open(func) is None else func
    combine = functools.partial(reader.call_function, func)
    items = iteration.each(reader, iterable)
    return Stream(itertools.accumulate(items, combine, initial=reader.open(initial)))


def _partial(reader: Reader, function: Any, /, *args: Any, **keywords: Any) -> Partial:
    if not reader.call_function(callable, function):
        raise TypeError("it is not callable")
    return Partial(function, args, keywords)


def _fields(reader: Reader, item: Any) -> Outside:
    item = reader.open(item)
    kind = item if isinstance(item, type) else reader.call_function(type, item)
    return reader.outside.at(dataclasses.fields(kind), "{}({})", dataclasses.fields, kind)


def _replace(reader: Reader, item: Any, /, **changes: Any) -> Any:
    kind = reader.call_function(type, item)
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    if len(names) != len(kind.__dataclass_fields__):
        raise UnsupportedError("its class takes other arguments than its fields")
    kept = {x: attributes.get(reader, item, x) for x in names if x not in changes}
    return reader.call_function(kind, **changes, **kept)


def _product(reader: Reader, *iterables: Any, repeat: Any = 1) -> Any:
    parts = [iteration.sequence(reader, iterable) for iterable in iterables]
    if parts and all(type(part) is Range for part in parts) and constant(reader, repeat) > 0:
        return Once(RangeProduct((*parts,) * constant(reader, repeat)))
    lists = [iteration.items(reader, part) for part in parts]
    return Stream(itertools.product(*lists, repeat=constant(reader, repeat)))


def _ndindex(reader: Reader, *shape: Any) -> Any:
    if len(shape) == 1 and isinstance(reader.open(shape[0]), tuple):
        shape = reader.open(shape[0])
    if any(iteration.as_index(reader, size) < 0 for size in shape):
        raise ValueError("negative dimensions are not allowed")
    return _product(reader, *(reader.call_function(range, size) for size in shape))


def _from_indices(function: Any, shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    return function(*np.indices(shape, dtype), **keywords)


def _on_each_slice(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """The first slice's result decides the dtype."""
    slices = np.moveaxis(arr, axis, -1)
    others = slices.shape[:-1]
    first = np.asarray(func1d(slices[(0,) * len(others)], *args, **kwargs))
    results = np.zeros((*others, *first.shape), first.dtype)
    results[(0,) * len(others)] = first
    for position in range(1, math.prod(others)):
        index = np.unravel_index(position, others)
        results[index] = func1d(slices[index], *args, **kwargs)
    start = axis % arr.ndim
    return np.moveaxis(
        results, [*range(len(others), results.ndim)], [*range(start, start + first.ndim)]
    )


def _combinator(function: Callable[..., Any]) -> Callable[..., Stream]:
    def combine(reader: Reader, iterable: Any, *args: Any, **kwargs: Any) -> Stream:
        args, kwargs = constant(reader, (args, kwargs))
        return Stream(function(iteration.each(reader, iterable), *args, **kwargs))

    return combine


def _pairwise(reader: Reader, iterable: Any) -> Any:
    if not is_array(items := reader.open(iterable)):
        return Stream(itertools.pairwise(iteration.each(reader, items)))
    return Once(Zip((items, reader.operate(operator.getitem, items, slice(1, None)))))


def _reduce(reader: Reader, function: Any, iterable: Any, *initial: Any) -> Any:
    combine = functools.partial(reader.call_function, function)
    return functools.reduce(combine, iteration.each(reader, iterable), *initial)


def _errstate(reader: Reader, **modes: Any) -> Quiet:
    modes = constant(reader, modes)
    if not ({*modes} <= {"all", *np.geterr()} and {*modes.values()} <= {"ignore", "warn"}):
        raise UnsupportedError("it asks for more than warnings, which only NumPy can give")
    return Quiet()


UNDER_ERRSTATE = np.errstate()(print).__code__


def under_errstate(reader: Reader, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function that `np.errstate` has decorated."""
    cells = [cell.cell_contents for cell in function.__closure__]
    state = next(item for item in cells if isinstance(item, np.errstate))
    _errstate(reader, **contextvars.Context().run(state(np.geterr)))
    wrapped = next(item for item in cells if item is not state)
    return reader.call_function(reader.outside.fixed(wrapped), *args, **kwargs)


def _either(pred: Any, true_fn: Any, false_fn: Any, operands: Any) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def _cond(reader: Reader, pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    """On a number it is Python's `if`, and so its functions may give NumPy's arrays."""
    if not numbers.is_scalar(reader.open(pred)) or not isinstance(reader.open(operands), tuple):
        return native.in_lanewise(reader, cond, (pred, true_fn, false_fn, operands), {})
    arguments = pred, true_fn, false_fn, native.adopted(reader, operands)
    return reader.enter(Closure(_either.__code__, globals()), arguments, {})


def _read(function: Callable[..., Any]) -> Callable[..., Any]:
    """A translation that is Python, and is read as the user's is."""

    def enter(reader: Reader, /, *args: Any, **kwargs: Any) -> Any:
        return reader.enter(reader.outside.function(reader.outside.fixed(function)), args, kwargs)

    return enter


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    itertools.chain: _chain, itertools.islice: _islice, itertools.accumulate: _accumulate,
    itertools.product: _product, itertools.pairwise: _pairwise,
    **{x: _combinator(x) for x in (itertools.combinations, itertools.permutations)},
    functools.partial: _partial, functools.reduce: _reduce,
    dataclasses.fields: _fields, dataclasses.replace: _replace,
    np.ndindex: _ndindex, np.errstate: _errstate, cond: _cond,
    **{x: _read(x) for x in groups.METHODS},
    np.fromfunction: _read(_from_indices), np.apply_along_axis: _read(_on_each_slice),
}  # fmt: skip
