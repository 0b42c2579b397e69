"""Finds an algorithm's operands in memory, so that they can be read in any order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lanewise.ir import lang, layout, sizes
from lanewise.ir.dtypes import float32
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.sizes import Shape, Sym, identical
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops import elementwise
from lanewise.kernels.loops.body import Apply, Body, Effect, Element, Expr, element
from lanewise.kernels.math import casts
from lanewise.kernels.task import Source, Task
from lanewise.runtime.records import ALIGNMENT

_CROWDED = 512  # rows a multiple of this many bytes apart would share a few of the cache's sets


class Matrix(NamedTuple):
    start: Pointer
    down: Val
    across: Val

    @staticmethod
    def dense(start: Pointer, pitch: lang.Operand) -> Matrix:
        return Matrix(start, lang.as_value(pitch), lang.const(1))

    def at(self, row: lang.Operand, column: lang.Operand) -> Pointer:
        return self.start + self.down * row + self.across * column

    def corner(self, row: lang.Operand, column: lang.Operand) -> Matrix:
        return self._replace(start=self.at(row, column))

    def transposed(self) -> Matrix:
        return Matrix(self.start, self.across, self.down)

    def rows(self, count: int, height: Val) -> list[Pointer]:
        """The starts of the first rows. Those from `height` on repeat the one before."""
        return [self.at(lang.lesser(row, height - 1), 0) for row in range(count)]


class Stored(NamedTuple):
    buffer: Buffer  # may be a part, which starts at the operand's first element
    strides: Shape

    def start(self, frame: Frame, index: Mapping[int, Val]) -> Pointer:
        """The element at `index` in some dims, and at 0 in the others."""
        start = frame.pointer(self.buffer)
        for dim, position in index.items():
            start += position * frame.passed(self.strides[dim])
        return start

    def matrix(self, frame: Frame, batch: Mapping[int, Val]) -> Matrix:
        """The last two dims. Only a stride of 1 shows in the code."""
        down, across = (
            lang.const(1) if identical(stride, 1) else frame.passed(stride)
            for stride in self.strides[-2:]
        )
        return Matrix(self.start(frame, batch), down, across)


def stored(source: Source, task: Task, launches: list[Launch], *, narrow: bool = False) -> Stored:
    """An operand as strided memory. One that has to be computed is computed once, by a launch.

    With `narrow`, a half type is left for the caller to widen.
    """
    index = tuple(0 if identical(n, 1) else task.scope.variable(n) for n in source.shape)
    read = expr = source.at(index)
    if narrow and isinstance(expr, Apply) and expr.function is casts.cast:
        read = expr.args[0] if expr.dtype is float32 and expr.args[0].dtype.is_half else expr
    is_paired = isinstance(read, Apply) and read.function is casts.pair
    found = (_neighbours if is_paired else _strided)(read, index, source.shape)
    return found or _copied(source, layout.memory_order(len(index), source.strides), task, launches)


def _strided(read: Expr, index: Shape, shape: Shape) -> Stored | None:
    if not isinstance(read, Element) or read.conditions:
        return None
    steps = [sizes.coefficient(read.index, i) if isinstance(i, Sym) else 0 for i in index]
    strides = tuple(s for s in steps if s is not None and not sizes.variables_of(s))
    if len(strides) < len(index):
        return None
    return Stored(read.buffer.part(shape, read.index - sizes.dot(index, strides)), strides)


def _neighbours(paired: Expr, index: Shape, shape: Shape) -> Stored | None:
    """Pairs that do lie side by side need no copy."""
    low, high = paired.args
    found = _strided(low, index, shape)
    if found is None or not isinstance(low, Element) or not isinstance(high, Element):
        return None
    offset = low.index - sizes.dot(index, found.strides)
    is_next = high.buffer is low.buffer and identical(high.index - low.index, 1)
    if not is_next or high.conditions or any(n % 2 != 0 for n in (offset, *found.strides)):
        return None
    strides = tuple(stride // 2 for stride in found.strides)
    return Stored(Buffer(float32, shape, strides, (low.buffer, offset // 2)), strides)


def stored_along(dim: int, source: Source, task: Task, launches: list[Launch]) -> Stored:
    """An operand in memory that is contiguous along `dim`."""
    copies: list[Launch] = []
    found = stored(source, task, copies)
    if identical(found.strides[dim], 1) and not copies:
        return found
    others = [d for d in range(len(source.shape)) if d != dim]
    return _copied(source, [*others, dim], task, launches)


def _copied(source: Source, order: list[int], task: Task, launches: list[Launch]) -> Stored:
    index = tuple(0 if identical(n, 1) else task.scope.variable(n) for n in source.shape)
    room, size = list(source.shape), source.dtype.itemsize
    if isinstance(length := room[order[-1]], int) and length * size % _CROWDED == 0:
        room[order[-1]] += ALIGNMENT // size
    buffer = Buffer(source.dtype, (*room,), layout.dense_strides((*room,), order))
    variables = [i for dim in order if isinstance(i := index[dim], Sym)]
    body = Body(variables, effects=[Effect(element(buffer, index), source.at(index))])
    launches += elementwise.schedule(body, task.machine)
    return Stored(buffer, buffer.strides)


def close_up(target: Pointer, source: Matrix, height: Val, width: Val, lanes: int) -> None:
    """Copy rows so that they lie end to end. Both sides need a vector to spare."""
    with lang.when(width <= lanes), lang.loop(0, height, brief=True) as y:
        (target + y * width).store(source.at(y, 0).load(lanes))
    with lang.when(width > lanes), lang.loop(0, height, brief=True) as y:
        with lang.loop(0, width, lanes, brief=True) as x:
            (target + y * width + x).store(source.at(y, x).load(lanes))


def walk_batches(frame: Frame, shape: Shape, number: Val) -> dict[int, Val]:
    """The index of batch `number` in each dim of `shape` whose size is not 1."""
    dims = [dim for dim, size in enumerate(shape) if not identical(size, 1)]
    index = {}
    for dim in reversed(dims[1:]):
        extent = frame.passed(shape[dim])
        index[dim], number = number % extent, number // extent
    return index | dict.fromkeys(dims[:1], number)
