"""Calls code that is run and not read: NumPy's stand-ins, Lanewise's operators, pure functions."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.numpy.traced import Traced
from lanewise.ops import primitives
from lanewise.python import branches, effort, instances, numbers
from lanewise.python.numbers import Either, is_late, kind_of, value_of
from lanewise.python.objects import (
    CONTAINERS,
    FIXTURES,
    FUNCTION_KINDS,
    VALUES,
    Range,
    is_array,
    parts_of,
    reachable,
)
from lanewise.python.sources import Outside
from lanewise.tensor.control.numbers import TracedNumber
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.symbolic import pinned
from lanewise.tracing.tensor_base import traced

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def described(item: Any) -> str:
    real = item.real if type(item) is Outside else item
    if kind_of(real) is np.ndarray:
        return f"an array of {real.dtype}"
    return f"a {kind_of(real).__name__}"


def is_real(reader: Reader, item: Any) -> bool:
    """Whether it is the object itself, or a number to compile in. Its parts may not be."""
    return (
        isinstance(item, (*VALUES, *FIXTURES, *CONTAINERS)) or id(item) in reader.outside.fixtures
    )


def settled(reader: Reader, item: Any) -> Any:
    """With nothing unopened at any depth."""
    item = reader.contents(item)
    if type(item) is slice:
        return slice(*(settled(reader, part) for part in parts_of(item)))
    if type(item) is dict:
        return {key: settled(reader, part) for key, part in item.items()}
    if not isinstance(item, tuple | list):
        return item
    parts = [settled(reader, part) for part in item]
    if all(map(operator.is_, parts, item)):
        return item
    return tuple.__new__(type(item), parts) if isinstance(item, tuple) else parts


def constant(reader: Reader, item: Any) -> Any:
    """The real object. A number that could vary is compiled in."""
    item = settled(reader, item)
    if type(item) is Range:
        return range(*constant(reader, parts_of(item)))
    for part in reachable([item]):
        if is_late(part) or not is_real(reader, part):
            raise UnsupportedError(f"Python needs the value of {described(part)}")
    return tree.map_leaves(pinned, item)


def each_kind(reader: Reader, compute: Callable[[Any], Any], operands: Any) -> Any:
    """`compute(operands)`, in a branch for each type that they may have. None is left to Python."""
    leaves: list[Any] = []
    structure = tree.flatten(operands, leaves)
    either = next((leaf for leaf in leaves if type(leaf) is Either), None)
    if either is None:
        return compute(operands)

    def assuming(kind: type) -> Any:
        known = either.as_kind(kind)
        narrowed = tree.unflatten(structure, (known if x is either else x for x in leaves))
        return each_kind(reader, compute, narrowed)

    def among(kind: type, *others: type) -> Any:
        if not others:
            return assuming(kind)
        ways = partial(assuming, kind), partial(among, *others)
        return branches.choose(reader, either.is_kind(kind), *ways)

    if NoneType in either.kinds:
        numbers.give_up_if(either.is_kind(NoneType))
    return among(*(kind for kind in either.kinds if kind is not NoneType))


def note_work(reader: Reader, found: Any, operands: Sequence[Any]) -> None:
    """The largest of an operation's arrays tells what it costs. Without operands it is a view."""
    arrays, tally = [*filter(is_array, reachable([found, *operands]))], reader.tally
    if any(isinstance(x, Tensor) for x in arrays):
        tally.tensors, tally.work = tally.tensors + 1, tally.work + effort.TENSOR_COST
    elif arrays:
        tally.arrays, tally.work = tally.arrays + 1, tally.work + effort.ARRAY_COST
        reader.uses_numpy = True
    else:
        tally.scalars, tally.work = tally.scalars + 1, tally.work + effort.SCALAR_COST
        reader.uses_numpy = True
    if arrays and operands:
        aliases = [reader.recording.alias_of(getattr(x, "tensor", x)) for x in arrays]
        largest = max((alias.type.numel() for alias in aliases), key=sizes.hint)
        tally.add_elements(largest)


def in_numpy(reader: Reader, translate: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`translate(args, kwargs)`."""
    arguments = _arguments(reader, (tuple(args), kwargs))
    found = each_kind(reader, lambda known: translate(*known), arguments)
    note_work(reader, found, arguments)
    reader.extends_arrays |= _has_tensors(found) and not _has_tensors(arguments)
    return found


def _has_tensors(item: Any) -> bool:
    return any(isinstance(x, Tensor) for x in reachable([item]))


def in_lanewise(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arguments = _arguments(reader, (tuple(args), kwargs), adopts=True)
    return each_kind(reader, lambda known: on_tensors(reader, function, *known), arguments)


def on_tensors(reader: Reader, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call Lanewise's own code, which sees arrays as tensors."""
    args, kwargs = tree.map_leaves(_as_tensor, (args, kwargs))
    found = function(*args, **kwargs)
    if reader.recording.stored and reader.may_catch:
        raise UnsupportedError("a loop writes in place, and a handler may see what it leaves")
    uses_numpy = reader.uses_numpy
    note_work(reader, found, args)
    reader.uses_numpy = uses_numpy
    has_numbers = any(type(x) is TracedNumber for x in reachable([found]))
    return tree.map_leaves(_from_tensor, found) if has_numbers else found


def _as_tensor(item: Any) -> Any:
    if not isinstance(item, Traced):
        return item
    if item.kind is np.ndarray:
        return item.tensor
    value = value_of(item)  # to a tensor, NumPy's scalars are numbers too
    wide = primitives.cast(value, numbers.dtype_of(numbers.python_kind(value.dtype)))
    return traced(TracedNumber, trace.current().fresh(wide, ()))


def _from_tensor(item: Any) -> Any:
    if type(item) is not TracedNumber:
        return item
    return numbers.holding(value_of(item), numbers.python_kind(item.dtype))


def adopted(reader: Reader, item: Any) -> Any:
    """With tensors for NumPy's arrays, and Python's numbers for its scalars."""
    return tree.map_leaves(lambda x: _from_tensor(_as_tensor(x)), settled(reader, item))


def _arguments(reader: Reader, item: Any, *, adopts: bool = False) -> Any:
    """As `settled`, but dataclasses are copied too, and functions become callbacks."""
    item = reader.outside.tensor(reader.contents(item)) if adopts else reader.contents(item)
    if type(item) is Outside and dataclasses.is_dataclass(type(item.real)):
        item = instances.copy_of(reader, item)
    if type(item) in FUNCTION_KINDS or (type(item) is Outside and callable(item.real)):
        return _Callback(reader, item)
    if type(item) in (Outside, Range):
        return constant(reader, item)
    if type(item).__module__ == Range.__module__ or (parts := tree.split(item)) is None:
        return item
    children = [_arguments(reader, child, adopts=adopts) for child in parts[1]]
    return tree.unflatten((type(item), parts[0], (None,) * len(children)), iter(children))


class _Callback:
    """A function that is read whenever native code calls it, as `lw.grad` does."""

    def __init__(self, reader: Reader, function: Any) -> None:
        self._reader, self._function = reader, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        reader = self._reader
        outer, reader.in_native_code = reader.in_native_code, True
        found = reader.call_function(self._function, *map(reader.made, args), **kwargs)
        reader.in_native_code = outer
        return tree.map_leaves(_as_tensor, _arguments(reader, found))


def invoker(reader: Reader) -> Callable[..., Any]:
    """For `Trace.invoke`, whose function may have been wrapped before the region began."""

    def invoke(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is not _Callback:
            function = _Callback(reader, reader.outside.fixed(function))
        return function(*args, **kwargs)

    return invoke
