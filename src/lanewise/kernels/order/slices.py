"""An order statistic's input as rows, each of which holds one slice.

A position in a slice counts through the task's dims in C order. An output has the input's rank,
and its own sizes at those dims. A second input that is bool says which elements are present.

    slices = Slices(task)
    with kernel("first", task.machine) as frame:
        with slices.walk(frame, lanes) as row:
            row.store(0, row.load(0).values)
    frame.launch(slices.items(lanes), cycles)
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang, layout, sizes
from lanewise.ir.dtypes import bool_
from lanewise.ir.lang import Operand, Pointer, Val
from lanewise.ir.sizes import Shape, Size, Sym
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops import body
from lanewise.kernels.loops.body import Element, Expr
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.task import Task

_FEW_ROWS, _SHORT_SLICE = 8, 256


class Elements(NamedTuple):
    """A vector of a slice, or one position of several slices. Masked lanes hold garbage."""

    values: Val
    present: Val | None  # by the task's mask, if it has one. It knows nothing of masked lanes.


def slice_length(task: Task) -> Size:
    return sizes.product(task.inputs[0].shape[dim] for dim in task.dims)


def row_count(task: Task) -> Size:
    return sizes.product(n for dim, n in enumerate(task.inputs[0].shape) if dim not in task.dims)


def has_mask(task: Task) -> bool:
    return len(task.inputs) > 1 and task.inputs[1].dtype is bool_


def rows_are_adjacent(task: Task) -> bool:
    """Whether neighbouring rows are as close in memory as a slice's neighbouring elements."""
    steps = {dim: abs(sizes.hint(stride)) for dim, stride in enumerate(task.inputs[0].strides)}
    across = [step for dim, step in steps.items() if step and dim not in task.dims]
    along = [step for dim, step in steps.items() if step and dim in task.dims]
    return bool(across) and min(across) <= min(along, default=min(across))


class Slices:
    """The loops over a task's rows and over their slices.

    `with_other` says that the next input after the elements and their mask has their shape too.
    """

    def __init__(self, task: Task, *, with_other: bool = False) -> None:
        source = task.inputs[0]
        self.task, self.dtype, self.length = task, source.dtype, slice_length(task)
        index = tuple(0 if sizes.identical(n, 1) else task.scope.variable(n) for n in source.shape)
        self.inputs: list[Expr] = [x.at(index) for x in task.inputs[: 1 + has_mask(task)]]
        self.others = [task.inputs[len(self.inputs)].at(index)] if with_other else []
        self.outputs: dict[int, tuple[Element, Axis]] = {}
        for number, buffer in enumerate(task.outputs):
            if buffer is not None:
                extents = tuple(buffer.shape[dim] for dim in task.dims)
                position = task.scope.variable(sizes.product(extents))
                own = dict(zip(task.dims, layout.unflatten_index(position, extents)))
                element = body.element(buffer, tuple(own.get(d, i) for d, i in enumerate(index)))
                self.outputs[number] = element, Axis([position], position)

        order = layout.memory_order(len(index), source.strides)
        outer = _variables(index, [dim for dim in order if dim not in task.dims])
        inner = _variables(index, task.dims) or [task.scope.variable(1)]
        exprs = [*self.inputs, *self.others, *(element for element, _ in self.outputs.values())]
        self.nest, self.flat_nest = Nest(exprs), Nest(exprs)
        self.outer, self.flat_outer = self.nest.axes(outer), self.flat_nest.axes(outer)
        if self._ends_in_channels():
            for axes in (self.outer, self.flat_outer):
                axes[-2:] = axes[-1], axes[-2]
        self.lines = self.nest.axes(inner)  # several, unless the slice is evenly spaced
        self.flat = self.flat_nest.axis(inner)

    def _ends_in_channels(self) -> bool:
        """Whether the last axis has so few rows that lanes had better run along the one before."""
        reduces = all(sizes.identical(axis.extent, 1) for _, axis in self.outputs.values())
        if len(self.outer) < 2 or not reduces:
            return False
        few, many = self.outer[-1].extent, self.outer[-2].extent
        return few < _FEW_ROWS <= many and self.length <= _SHORT_SLICE

    @property
    def load_cycles(self) -> int:
        """A rough cost of loading one vector, with whatever is fused into the load."""
        return body.cycles_per_vector(self.inputs)

    def grid(self, lanes: Size = 1) -> list[Size]:
        """The extents of the loops over rows, taken `lanes` at a time."""
        extents = [axis.extent for axis in self.outer] or [1]
        return [*extents[:-1], sizes.ceil_div(extents[-1], lanes)]

    def items(self, lanes: Size = 1) -> Size:
        return sizes.product(self.grid(lanes))

    @contextmanager
    def walk(self, frame: Frame, lanes: int = 1) -> Iterator[Row]:
        """Loop over the kernel's items, each of which is `lanes` neighbouring rows."""
        with frame.walk(self.grid(lanes), frame.begin, frame.end) as (*outer, group):
            yield self.row(frame, [*outer, group * lanes], lanes)

    def row(self, frame: Frame, coordinates: Sequence[Val], lanes: int = 1) -> Row:
        """The row at these coordinates of `grid()`, and in further lanes those that follow it."""
        return Row(self, frame, coordinates, lanes)


def _variables(index: Shape, dims: Sequence[int]) -> list[Sym]:
    return [i for dim in dims if isinstance(i := index[dim], Sym)]


class Row:
    """One row, whose vectors run along its slice, or several rows with a lane each."""

    def __init__(self, slices: Slices, frame: Frame, coordinates: Sequence[Val], lanes: int):
        self.slices, self.frame, self.coordinates, self.lanes = slices, frame, coordinates, lanes
        # How many rows there are from the first lane's on, and so which lanes hold one.
        self.remaining = frame.size(slices.grid()[-1]) - coordinates[-1]
        self.mask = lang.first_lanes(self.remaining, lanes) if lanes > 1 else None
        self._lined = self._place(slices.nest, slices.outer)
        self._flat = self._place(slices.flat_nest, slices.flat_outer)

    def _place(self, nest: Nest, outer: Sequence[Axis]) -> Point:
        point = Point(self.frame, nest).at_each(outer[:-1], self.coordinates)
        if not outer and self.lanes > 1:  # the only row, in the first lane
            only = self.slices.task.scope.variable(1)
            outer = [Axis([only], only)]
        if outer:
            point = point.at(outer[-1], self.coordinates[-1], self.lanes, self.mask)
        return point.prepare(self.slices.inputs + self.slices.others)

    def shifted(self, offset: Operand, lanes: int = 1) -> Row:
        """The rows from `offset` further on. A single one must exist: see `remaining`."""
        *outer, last = self.coordinates
        return Row(self.slices, self.frame, [*outer, last + offset], lanes)

    def whole_or_masked(self) -> Iterator[Row]:
        """These rows once for each case that needs code, as `Point.whole_or_masked`."""
        for point in self._flat.whole_or_masked():
            case = copy.copy(self)
            case._flat = point
            yield case

    def _elements(self, point: Point) -> Elements:
        values, *present = map(point.value, self.slices.inputs)
        return Elements(values, present[0] if present else None)

    def load(self, position: Operand, lanes: int = 1, mask: Val | None = None) -> Elements:
        """One position of every row, or `lanes` positions of a single row."""
        return self._elements(self._flat.at(self.slices.flat, position, lanes, mask))

    def load_other(self, position: Operand, lanes: int = 1, mask: Val | None = None) -> Val:
        """As `load`, of the other input."""
        return self._flat.at(self.slices.flat, position, lanes, mask).value(*self.slices.others)

    def prefetch(self, position: Operand, count: int = 1) -> None:
        """Start to fetch what a load of `count` neighbouring elements reads. It need not exist.

        A mask is left to the hardware: asking for each of its lines many times holds up the rest.
        """
        point = self._flat.at(self.slices.flat, position)
        for expr in body.postorder(self.slices.inputs):
            is_mask = expr.dtype is bool_ and self.slices.dtype.itemsize > 1
            if isinstance(expr, Element) and not expr.lookups and not is_mask:
                point.address(expr).prefetch_all(count)

    def output_address(self, output: int, position: Operand) -> Pointer:
        element, axis = self.slices.outputs[output]
        return self._lined.at(axis, position).address(element)

    def prefetch_output(self, output: int, position: Operand) -> None:
        self.output_address(output, position).prefetch()

    def scan(
        self,
        step: Callable[[Val, Elements, Val | None], None],
        lanes: int = 1,
        span: tuple[Val, Val] | None = None,
        cycles: int = 0,
        brief: bool = False,
    ) -> None:
        """Call `step(position, elements, mask)` in order over the slice, or over range(*span).

        Unlike `load`, it neither divides nor gathers where a slice is made of separate lines.
        Any vector may then be masked, not only the last. `cycles` is the cost of a step.
        """
        frame, (*outer, line) = self.frame, self.slices.lines
        start, stop = span or (lang.const(0), frame.size(self.slices.length))

        def along(point: Point, first: Val, begin: Val, end: Val) -> None:
            def visit(offset: Val, mask: Val | None) -> None:
                step(first + offset, self._elements(point.at(line, offset, lanes, mask)), mask)

            sweep(begin, end, lanes, visit, cycles + self.slices.load_cycles, brief=brief)

        if not outer:
            return along(self._lined, lang.const(0), start, stop)
        extents, width = [axis.extent for axis in outer], frame.size(sizes.maximum(line.extent, 1))
        begin, end = lang.const(0), frame.size(sizes.product(extents))
        if span:
            begin, end = start // width, (stop + width - 1) // width
        with frame.walk(extents, begin, end) as positions:
            first = lang.const(0)
            for position, extent in zip(positions, [*extents[1:], line.extent]):
                first = (first + position) * frame.size(extent)
            point = self._lined.at_each(outer, positions).prepare(self.slices.inputs)
            if span:
                along(
                    point, first, lang.greater(start - first, 0), lang.lesser(stop - first, width)
                )
            else:
                along(point, first, lang.const(0), frame.size(line.extent))

    def store(
        self, output: int, value: Val, position: Operand = 0, mask: Val | None = None
    ) -> None:
        """Write one position of every row, or consecutive ones of a single row, under `mask`.

        An output that nothing reads is left out, and with it whatever only it needs.
        """
        if output in self.slices.outputs:
            element, axis = self.slices.outputs[output]
            lanes = value.lanes if self.lanes == 1 else 1
            point = self._lined.at(axis, position, lanes, mask)
            if lanes == 1 and mask is not None:
                point.mask = mask if point.mask is None else mask & point.mask
            point.store(element, value)
