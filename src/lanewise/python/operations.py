"""Python's operators, on whatever a region's values may be."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import bool_
from lanewise.ir.graph import Value
from lanewise.numpy.index_tricks import INDEX_TRICKS, indexed
from lanewise.numpy.traced import Traced
from lanewise.ops import primitives
from lanewise.python import attributes, bytecode, containers, effort, instances, iteration, numbers
from lanewise.python.native import constant, described, each_kind, note_work, on_tensors, settled
from lanewise.python.numbers import Either, Number, is_late, is_python, kind_of, value_of
from lanewise.python.objects import CONTAINERS, Range, is_array, is_object, reachable
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import Symbolic

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_ON_CONSTANTS = (bytecode.build_set, bytecode.build_string, format, str, repr, ascii)
_ACCESSES = (operator.getitem, operator.setitem)


def result(reader: Reader, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Of a function that an instruction applies."""
    if function in (bytecode.build_tuple, bytecode.build_list):
        return function(*operands)
    if function in _SPECIAL:
        return _SPECIAL[function](reader, *operands)
    if function in _ON_CONSTANTS:
        return function(*constant(reader, [*operands]))
    if function in containers.GROWERS:
        return containers.grow(reader, function, *operands)
    operands = [*map(reader.open, operands)]
    if (method := instances.overload(reader, function, operands)) is not None:
        return method()
    first = operands[0]
    if function is operator.contains and isinstance(first, Traced) and is_array(first):
        found = reader.call_function(np.any, reader.operate(operator.eq, *operands))
        return reader.operate(bool, found)
    if isinstance(first, (Outside, Range, *CONTAINERS)) and not _meets_array(function, operands):
        return containers.operate(reader, function, *operands)
    operands = settled(reader, operands)
    return each_kind(reader, lambda known: _compute(reader, function, known), operands)


def _meets_array(function: Callable[..., Any], operands: Sequence[Any]) -> bool:
    """As in `[1, 2] * a`."""
    is_access = function in (*_ACCESSES, operator.contains, operator.iadd)
    return isinstance(operands[0], list | tuple) and not is_access and is_array(operands[-1])


def _compute(reader: Reader, function: Callable[..., Any], operands: list[Any]) -> Any:
    """On numbers and arrays."""
    first, last = operands[0], operands[-1]
    if all(map(is_python, operands)):
        return _on_numbers(reader, bytecode.IN_PLACE.get(function, function), operands)
    if isinstance(operands[0], Tensor):
        operands = [*map(reader.outside.tensor, operands)]
    for unknown in filter(is_object, reachable(operands)):
        raise UnsupportedError(f"it has no translation for {described(unknown)}")
    if isinstance(first, Tensor) or (is_python(first) and isinstance(last, Tensor)):
        return on_tensors(reader, function, operands, {})
    if function is operator.getitem and isinstance(first, INDEX_TRICKS):
        note_work(reader, found := indexed(*operands), [found])
        return found
    varies = any(isinstance(x, Traced | Tensor) or type(x) is Symbolic for x in operands)
    repeats = isinstance(last, CONTAINERS) and not (function in _ACCESSES or is_array(first))
    if repeats or not varies:  # as `2 * [a]` does
        return function(*constant(reader, operands))
    if not any(isinstance(x, Traced | Tensor) and type(x) is not Number for x in operands):
        operands = [numbers.as_stand_in(x) if isinstance(x, np.generic) else x for x in operands]
    found = function(*operands)
    note_work(reader, last if found is None else found, () if function in _ACCESSES else operands)
    return found


def _on_numbers(reader: Reader, function: Callable[..., Any], operands: list[Any]) -> Any:
    reader.tally.work += effort.NUMBER_COST
    if any(type(x) is Number or is_late(x) for x in operands):
        reader.tally.scalars += 1
        return numbers.operate(function, operands)
    found = function(*operands)
    return numbers.operate(function, operands) if numbers.is_unwieldy(found) else found


def truth(reader: Reader, item: Any) -> bool | Value:
    """A 0-d bool if it depends on data."""
    item = reader.contents(item)
    item = item.payload if type(item) is Either else item
    if isinstance(item, Traced | Tensor) or is_late(item):
        value = value_of(item)
        if any(size != 1 for size in value.shape):
            raise ValueError("the truth value of an array is ambiguous")
        return primitives.cast(primitives.rearrange(value, []) if value.ndim else value, bool_)
    if is_object(item):
        if any(instances.defines(reader, item, name) for name in ("__bool__", "__len__")):
            raise UnsupportedError(f"it tests {described(item)}")
        return True
    return bool(constant(reader, item) if type(item) is Range else item)


def _bool(reader: Reader, item: Any) -> Any:
    found = truth(reader, item)
    return numbers.holding(found, bool) if isinstance(found, Value) else found


def _not(reader: Reader, item: Any) -> Any:
    found = truth(reader, item)
    return numbers.holding(found.logical_not(), bool) if isinstance(found, Value) else not found


def _is(reader: Reader, a: Any, b: Any) -> Any:
    a, b = reader.open(a), reader.open(b)
    if a is not b and all(reader.outside.source_of(x) is not None for x in (a, b)):
        return reader.outside.is_same(a, b)
    for one, other in (a, b), (b, a):
        if type(one) is Either and other is None and NoneType in one.kinds:
            return numbers.holding(one.is_kind(NoneType), bool)
    if numbers.is_scalar(a) and numbers.is_scalar(b):
        is_constant = type(a) is bool and type(b) is bool
        are_unlike = Either not in map(type, (a, b)) and kind_of(a) is not kind_of(b)
        if not (is_constant or are_unlike):
            raise UnsupportedError("it compares numbers by their identity")
    if a is not b and is_array(a) and is_array(b):
        reader.sharing.require_distinct(a, b)
    return a is b


def _import(reader: Reader, level: int, names: Any, name: str, scope: Any) -> Any:
    if level or sys.modules.get(name) is None:
        raise UnsupportedError(f"it imports {name}")
    modules = reader.outside.fixed(sys.modules)
    module = reader.outside.item(modules, name)
    return module if names else reader.outside.item(modules, name.partition(".")[0])


def _dict_of_pairs(reader: Reader, *items: Any) -> dict[Any, Any]:
    return dict(zip(constant(reader, items[::2]), items[1::2]))


def _dict_of_keys(reader: Reader, *items: Any) -> dict[Any, Any]:
    return dict(zip(constant(reader, items[-1]), items[:-1]))


def _slice(reader: Reader, *limits: Any) -> slice:
    return slice(*map(reader.open, limits))


# Lambdas, since the modules that they name import this one.
_SPECIAL: dict[Any, Any] = {
    bytecode.build_dict: _dict_of_pairs,
    bytecode.build_keyed: _dict_of_keys,
    bytecode.import_name: _import,
    slice: _slice,
    list: lambda reader, iterable: iteration.items(reader, iterable),
    tuple: lambda reader, iterable: tuple(iteration.items(reader, iterable)),
    dict: lambda reader, mapping: dict(reader.contents(mapping)),
    getattr: lambda reader, owner, name: attributes.get(reader, owner, name),
    setattr: lambda reader, owner, name, item: attributes.assign(reader, owner, name, item),
    operator.call: lambda reader, function, *args: reader.call_function(function, *args),
    operator.is_: _is,
    operator.not_: _not,
    bool: _bool,
}
