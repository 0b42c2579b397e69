"""Gives a variable one form for all the values that it may have after a branch, or in a loop."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lanewise.ir.dtypes import DType, float64, int64
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Shape, Size
from lanewise.numpy.traced import stand_in
from lanewise.ops import primitives
from lanewise.ops.promotion import checked_value, filled
from lanewise.python import numbers
from lanewise.python.numbers import Either, dtype_of, kind_of, value_of
from lanewise.python.objects import VALUES, is_array
from lanewise.python.script import Unjoinable
from lanewise.python.sources import Outside
from lanewise.tensor.control.leaves import respelled
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.aliases import Storage
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import Names, traced

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


@dataclass(frozen=True)
class Scalars:
    kinds: tuple[type, ...]

    @property
    def dtype(self) -> DType:
        if len(self.kinds) == 1:
            return dtype_of(self.kinds[0])
        return float64 if any(dtype_of(x).is_floating_point for x in self.kinds) else int64


@dataclass(frozen=True, eq=False)
class Arrays:
    kind: type
    dtype: DType
    shape: Shape
    names: Names
    device: str | None


@dataclass(frozen=True, eq=False)
class Tuples:
    kind: type
    parts: tuple[Form, ...]


@dataclass(frozen=True, eq=False)
class Same:
    """The one object that every way gives."""

    item: Any


Form: TypeAlias = Scalars | Arrays | Tuples | Same
_NONE = Scalars((NoneType,))


@dataclass(eq=False)
class Held:
    """A value as the graph has it, read while its body was open."""

    item: Any
    form: Form
    values: list[Value] = field(default_factory=list)  # a scalar's payload, and then which kind
    parts: list[Held] = field(default_factory=list)
    storage: Storage | None = None
    writes: int = 0
    is_shared: bool = False  # whether anything else may go on to see its array


def hold(reader: Reader, item: Any, references: Counter[Storage]) -> Held:
    """`references` counts the live values that are on each storage."""
    if type(item) is Outside and isinstance(item.real, (*VALUES, tuple, np.ndarray, Tensor)):
        item = reader.open(item)
    if type(item) is Either:
        return Held(item, Scalars(item.kinds), [value_of(item.payload), value_of(item.which)])
    if numbers.is_scalar(item) and not (type(item) is int and not -(2**63) <= item < 2**63):
        return Held(item, Scalars((kind_of(item),)), [value_of(item)])
    if isinstance(item, tuple):
        parts = [hold(reader, part, references) for part in item]
        return Held(item, Tuples(type(item), tuple(part.form for part in parts)), parts=parts)
    if not is_array(item):
        return Held(item, Same(item))
    alias, value = trace.current().alias_of(getattr(item, "tensor", item)), value_of(item)
    storage = alias.storage
    is_shared = storage.input is not None or references[storage] != 1 or storage in reader.sharing
    is_shared |= getattr(item, "is_read_only", False)  # which its copy would not be
    is_shared |= reader.in_native_code and storage.home is not reader.recording.body
    form = Arrays(kind_of(item), value.dtype, value.shape, alias.names, alias.device)
    return Held(item, form, [value], [], storage, storage.writes, is_shared)


def is_same(a: Any, b: Any) -> bool:
    is_value = type(a) is type(b) and type(a) is not Symbolic and isinstance(a, VALUES)
    return a is b or (is_value and repr(a) == repr(b))


def common_form(a: Held | None, b: Held | None) -> Form:
    """None is a variable that nothing will read."""
    if a is None or b is None:
        return next(held.form for held in (a, b) if held)
    if is_same(a.item, b.item):
        return Same(a.item)
    if _are_alike(a.form, b.form):
        return Tuples(type(a.item), tuple(map(common_form, a.parts, b.parts)))
    return widened(a.form, b.form)


def _are_alike(a: Form, b: Form) -> bool:
    if not (isinstance(a, Tuples) and isinstance(b, Tuples)):
        return False
    return a.kind is b.kind and len(a.parts) == len(b.parts)


def widened(a: Form, b: Form) -> Form:
    """`a` itself if it holds `b` too."""
    match a, b:
        case Scalars(), Scalars():
            kinds = tuple(dict.fromkeys(a.kinds + b.kinds))
            if len(kinds) == 1 or np.uint64 not in kinds:
                return a if kinds == a.kinds else Scalars(kinds)
        case Scalars(), Same(item=None):
            return widened(a, _NONE)
        case Same(item=None), Scalars():
            return widened(_NONE, b)
        case Arrays(), Arrays():
            is_alike = (a.kind, a.dtype, a.names, a.shape) == (b.kind, b.dtype, b.names, b.shape)
            if is_alike and (None in (a.device, b.device) or a.device == b.device):
                return a
        case Tuples(), Tuples() if _are_alike(a, b):
            parts = tuple(map(widened, a.parts, b.parts))
            return a if all(map(operator.is_, parts, a.parts)) else Tuples(a.kind, parts)
        case Same(), Same() if is_same(a.item, b.item):
            return a
    raise Unjoinable("a variable changes its type, dtype or shape")


def pack(form: Form, held: Held | None) -> list[Value]:
    """The values of the graph that stand for something of this form."""
    if isinstance(form, Same):
        return []
    if isinstance(form, Tuples):
        parts: Any = held.parts if held else [None] * len(form.parts)
        return [value for own, part in zip(form.parts, parts) for value in pack(own, part)]
    if isinstance(form, Arrays):
        if held is None:
            return [filled(form.shape, 0, form.dtype)]
        return [respelled(held.values[0], form.shape)]
    if held is None:
        return [checked_value(0, dtype) for dtype in (form.dtype, int64)[: len(form.kinds)]]
    if not isinstance(held.form, Scalars):
        return [checked_value(0, form.dtype), checked_value(form.kinds.index(NoneType), int64)]
    payload, *which = held.values
    if len(form.kinds) == 1:
        return [payload]
    if form.dtype is float64:
        is_literal = type(held.item) is int and abs(held.item) < 2**53
        payload = numbers.as_float(payload, exactly=not is_literal)
    first, *others = (checked_value(form.kinds.index(kind), int64) for kind in held.form.kinds)
    for position, other in enumerate(others, 1):
        first = which[0].eq(position).where(other, first)
    return [primitives.cast(payload, form.dtype), first]


def unpack(form: Form, values: Iterator[Value]) -> Any:
    if isinstance(form, Same):
        return form.item
    if isinstance(form, Tuples):
        return tuple.__new__(form.kind, [unpack(part, values) for part in form.parts])
    if isinstance(form, Arrays):
        tensor = traced(Tensor, trace.current().fresh(next(values), form.names, form.device))
        return tensor if form.kind is Tensor else stand_in(tensor, form.kind)
    if len(form.kinds) == 1:
        return numbers.holding(next(values), form.kinds[0])
    payload = numbers.holding(next(values), float if form.dtype is float64 else int)
    return Either(form.kinds, numbers.holding(next(values), int), payload)


def arrays_in(
    form: Form, item: Any, *sources: Held | None
) -> Iterator[tuple[Any, list[Held | None]]]:
    """Each array of something that was unpacked, with what it was packed from."""
    if isinstance(form, Arrays):
        yield item, [*sources]
    elif isinstance(form, Tuples):
        for k, part in enumerate(form.parts):
            yield from arrays_in(part, item[k], *(x and x.parts[k] for x in sources))


def shared(*sources: Held | None) -> dict[Storage, int]:
    """Those of their storages that something else can see, with their counts of writes."""
    return {x.storage: x.writes for x in sources if x and x.storage and x.is_shared}


def sizes_in(form: Form) -> Iterator[Size]:
    if isinstance(form, Arrays):
        yield from form.shape
    elif isinstance(form, Tuples):
        for part in form.parts:
            yield from sizes_in(part)
