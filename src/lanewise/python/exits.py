"""Writes the Python code that turns a region's results into real frames, or into a return value."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.numpy.arrays import Array
from lanewise.numpy.masked import Masked, masked_like
from lanewise.numpy.traced import Traced
from lanewise.python import instances
from lanewise.python.executor import NULL, Frame
from lanewise.python.numbers import Either, Number
from lanewise.python.objects import (
    FIXTURES,
    VALUES,
    BoundMethod,
    Cell,
    Closure,
    Iteration,
    Lost,
    Method,
    Partial,
    Range,
    RangeProduct,
    Rows,
    Zip,
    fields_of,
    is_instance,
    parts_of,
)
from lanewise.python.script import Stop, Unbuildable
from lanewise.python.sharing import storage_of
from lanewise.python.sources import Outside, PythonText
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing.symbolic import Symbolic, wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


class Exit:
    """`build(values, results)` gives the function's result, or its frames if `stop` says why not.

    `results` are those of the compiled code: this, the work that it stands for, and the rest.
    """

    __slots__ = ("build", "lone", "stop")
    build: Callable[[Any, Any], Any]
    lone: type | None  # of the function's result, if that is just the one array that is computed
    stop: Stop | None


def results_of(reader: Reader) -> tuple[Any, ...]:
    """What the compiled code of a region that has been read must return."""
    exit_, writer, frames = Exit(), _Writer(reader), reader.frames
    has_ended = len(frames) == 1 and frames[0].has_returned
    if has_ended:
        writer.code.add(f"return {writer.of(frames[0].stack[0])}")
    else:
        writer.code.add(f"return [{', '.join(map(writer.of_frame, frames))}]")
    exit_.build, exit_.stop = writer.code.function(), None if has_ended else reader.script.stop
    exit_.lone = _lone_type(frames[0].stack[0]) if has_ended and writer.results else None
    reader.sharing.verify(storage_of(x) for x in writer.results if isinstance(x, Tensor))
    return exit_, wrap(reader.tally.work), *writer.results


def _lone_type(item: Any) -> type | None:
    is_array = isinstance(item, Array) and item.kind is np.ndarray and not item.is_read_only
    return np.ndarray if is_array else Tensor if type(item) is Tensor else None


def _read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


def _scalar(kinds: tuple[type, ...], which: int, payload: Any) -> Any:
    return None if kinds[which] is types.NoneType else kinds[which](payload)


def _iterator_at(items: Any, position: int) -> Any:
    iterator = iter(items)
    iterator.__setstate__(position)
    return iterator


def _function(code: types.CodeType, scope: Any, *parts: Any) -> Any:
    defaults, keywords, cells, notes, annotate = parts
    function: Any = types.FunctionType(code, scope, None, defaults or None, cells)
    function.__kwdefaults__ = keywords or None
    if annotate is not None:
        function.__annotate__ = annotate
    elif notes:
        function.__annotations__ = dict(zip(notes[::2], notes[1::2]))
    return function


class _Writer:
    def __init__(self, reader: Reader) -> None:
        self.code, self.results = PythonText("values", "results"), list[Any]()
        self._reader = reader
        self._texts: dict[int, str] = {}

    def of_frame(self, frame: Frame) -> str:
        """What the region has computed and nothing will read is left out."""
        live = frame.listing.live[frame.next]
        if frame.listing.handler_of(frame.last) is not None:
            live |= frame.listing.live[frame.last]
        slots = [x if k in live or type(x) is Outside else NULL for k, x in enumerate(frame.slots)]
        constants = map(self.code.text, (frame.listing, frame.globals))
        values = map(self._list, (slots, frame.stack))
        return self._call(Frame, *constants, *values, str(frame.next), str(frame.last))

    def _list(self, items: Any) -> str:
        return f"[{', '.join(map(self.of, items))}]"

    def _call(self, function: Any, *texts: str) -> str:
        return f"{self.code.text(function)}({', '.join(texts)})"

    def _result(self, item: Any) -> str:
        self.results.append(item)
        return f"results[{len(self.results) + 1}]"

    def of(self, item: Any) -> str:
        lookout = self._reader.outside
        if (origin := lookout.source_of(item)) is not None:
            return self.code.text(origin.source)
        is_stand_in = type(item) is Symbolic or isinstance(item, Traced)
        is_constant = isinstance(item, (*VALUES, *FIXTURES)) or id(item) in lookout.fixtures
        if item is NULL or (is_constant and not is_stand_in):
            return self.code.text(item)
        if id(item) not in self._texts and type(item) is Cell:  # its function may hold it
            self._texts[id(item)] = name = self.code.assign(self._call(types.CellType))
            if item.contents is not NULL:
                self.code.add(f"{name}.cell_contents = {self.of(item.contents)}")
        elif id(item) not in self._texts:
            self._texts[id(item)] = self.code.assign(self._new(item))
        return self._texts[id(item)]

    def _new(self, item: Any) -> str:
        kind = type(item)
        if kind is Symbolic or isinstance(item, Tensor):
            return self._result(item)
        if isinstance(item, Array) and item.is_read_only:
            return self._call(_read_only, f"{self._result(item.tensor)}._array")
        if isinstance(item, Traced):
            ending = "" if item.kind is np.ndarray else ".item()" if kind is Number else "[()]"
            return f"{self._result(item.tensor)}._array{ending}"
        if kind is Either:
            parts = self.code.text(item.kinds), self.of(item.which), self.of(item.payload)
            return self._call(_scalar, *parts)
        if kind is list:
            return self._list(item)
        if kind is Masked:
            return self._call(masked_like, *map(self.of, parts_of(item)))
        if kind is Rows:
            return f"[*{self._list(item.before)}, *{self._rows(item)}, *{self._list(item.last)}]"
        if isinstance(item, tuple):
            return self._call(tuple.__new__, self.code.text(kind), self._list(item))
        if kind is dict:
            return f"{{{', '.join(f'{self.of(k)}: {self.of(x)}' for k, x in item.items())}}}"
        if kind is set:
            return self._call(set, self._list(item))
        if kind in (slice, Range):
            return self._call(slice if kind is slice else range, *map(self.of, parts_of(item)))
        if kind is Method and isinstance(item.owner, Array) and not hasattr(np.ndarray, item.name):
            return self._call(getattr, self._call(asarray, self.of(item.owner)), repr(item.name))
        if kind is Method:
            return self._call(getattr, self.of(item.owner), self.code.text(item.name))
        if kind is Partial:
            function, args, keywords = map(self.of, parts_of(item))
            return self._call(functools.partial, function, f"*{args}", f"**{keywords}")
        if kind is BoundMethod:
            return self._call(types.MethodType, self.of(item.function), self.of(item.owner))
        if is_instance(item):
            return self._call(instances.build, self.code.text(kind), self._new(fields_of(item)))
        if kind is Closure:
            code, scope, *parts = vars(item).values()
            return self._call(_function, *map(self.code.text, (code, scope)), *map(self.of, parts))
        if kind is Iteration:
            return self._iterator(item.items, item.position)
        raise item.refusal if kind is Lost else Unbuildable(item)

    def _rows(self, rows: Rows) -> str:
        columns = [
            self.of(column) + "[:-1]" * len(rows.last) + ".tolist()" * are_pythons
            for column, are_pythons in zip(rows.columns, rows.are_pythons)
        ]
        if rows.item_kind is None:
            return columns[0]
        return self._call(map, self.code.text(rows.item_kind), self._call(zip, *columns))

    def _iterator(self, items: Any, position: int) -> str:
        if isinstance(items, Range | Tensor):
            return self._call(iter, f"{self.of(items)}[{position}:]")
        if type(items) is RangeProduct:
            product = self._call(itertools.product, *map(self.of, items.parts))
            return self._call(itertools.islice, product, str(position), "None")
        if type(items) is not Zip:
            return self._call(_iterator_at, self.of(items), str(position))
        parts = [self._iterator(part, position) for part in items.parts]
        if items.first_number is None:
            return self._call(zip, *parts)
        return self._call(enumerate, parts[0], f"{self.of(items.first_number)} + {position}")
