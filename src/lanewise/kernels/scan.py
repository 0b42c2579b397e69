"""Running reductions along one dim.

However a row is divided, each piece starts from the very value that the one before it ended with.
So a running sum of numbers that are not negative never falls.
"""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang, layout, sizes
from lanewise.ir.algorithms import Cumulative
from lanewise.ir.dtypes import bool_
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import IndexedExtreme, Product, Reducer, State
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops import body
from lanewise.kernels.loops.accumulator import Chain, folded
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.streaming import stream_if_large
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.math.casts import cast
from lanewise.kernels.task import Task

PART = 1 << 15  # elements, at least
_MAX_PARTS = 64
_VECTORS_PER_STEP = 4  # across rows
_LINE = 64  # elements, which make whole cache lines of any type
_ROWS_PER_VISIT = 8  # between loading a strip's states and storing them
_VECTORS_PER_STRIP = 256  # its states stay in the first-level cache


def _prefixes(reducer: Reducer, state: State) -> State:
    """Each lane combined with those before it. Ever longer runs take in the run before."""
    lanes, half = range(state[0].lanes), 1
    while half < len(lanes):
        ends = [lane & -2 * half | half - 1 for lane in lanes]
        merged = reducer.absorb(tuple(lang.shuffle(part, ends) for part in state), state)
        is_later = lang.vector([lane & half for lane in lanes], bool_)
        state = tuple(lang.select(is_later, new, old) for old, new in zip(state, merged))
        half *= 2
    return state


def _last_prefix(reducer: Reducer, state: State) -> State:
    """It rounds as the last lane of `_prefixes` does."""
    while (lanes := state[0].lanes) > 1:
        pairs = (tuple(lang.shuffle(x, range(k, lanes, 2)) for x in state) for k in (0, 1))
        state = reducer.absorb(*pairs)
    return state


def _spread_last(state: State) -> State:
    return tuple(lang.shuffle(x, [x.lanes - 1] * x.lanes) for x in state)


class ScanLoops:
    """A task's loops. Its rows are the slices along the dim."""

    def __init__(self, task: Task) -> None:
        (dim,), shape, algorithm = task.dims, task.inputs[0].shape, task.algorithm_as(Cumulative)
        self.task, self.reducer = task, algorithm.reducer
        index = tuple(task.scope.variable(size) for size in shape)
        self.elements = [source.at(index) for source in task.inputs]
        self.targets = {k: body.element(x, index) for k, x in enumerate(task.outputs) if x}
        exprs = [*self.elements, *self.targets.values()]
        order = layout.memory_order(len(shape), task.inputs[0].strides)
        order = [d for d in order if d == dim or not sizes.identical(shape[d], 1)]
        self.nest, self.is_fastest = Nest(exprs), order[-1] == dim
        self.outer = self.nest.axes([index[d] for d in order if d != dim])
        self.along = self.nest.axis([index[dim]])
        self.rows = [axis.extent for axis in self.outer]
        self.lanes = body.lanes_for(exprs, task.machine)
        self.cycles = body.cycles_per_vector(exprs) + 4

    @property
    def may_be_cut(self) -> bool:
        """A product of many later elements can overflow where no running product does."""
        return not (isinstance(self.reducer, Product) and self.reducer.dtype.is_floating_point)

    def enter(self, point: Point) -> State:
        return self.reducer.enter(*map(point.value, self.elements))

    def deliver(self, point: Point, state: State) -> None:
        outputs = self.reducer.leave(state)
        for position, target in self.targets.items():
            point.store(target, cast(outputs[position], target.dtype))

    def run_along(
        self, row: Point, span: tuple[Val, Val], lanes: int, earlier: State = ()
    ) -> State:
        """Store the results for a stretch of a row, and return its last if its vectors are whole.

        If the reducer rounds, what came `earlier` stays apart from the stretch's own total.
        """
        reducer, before = self.reducer, tuple(lang.splat(x, lanes) for x in earlier)
        carry = Chain(reducer, lanes, () if reducer.is_compensated else before)

        def in_all(state: State) -> State:
            return reducer.absorb(before, state) if before and reducer.is_compensated else state

        def advance(position: Val, mask: Val | None) -> None:
            point = row.at(self.along, position, lanes, mask)
            own = self.enter(point)
            if isinstance(reducer, IndexedExtreme) and lanes > 1:
                running = Chain(reducer, lanes, carry.state)
                with lang.when(lang.any_lane(reducer.is_displaced(carry.state, own))):
                    running.add(_prefixes(reducer, own))
                    carry.state = _spread_last(running.state)
                state = running.state
            else:
                own = _prefixes(reducer, own)
                state = reducer.absorb(carry.state, own)
                carry.add(_spread_last(own))
            self.deliver(point, in_all(state))

        sweep(*span, lanes, advance, self.cycles)
        return tuple(lang.lane(x, 0) for x in in_all(carry.state))

    def stream(self, frame: Frame) -> None:
        stream_if_large(frame, [*self.targets.values()], self.elements, self.along.extent)


def along_rows(scan: ScanLoops, lanes: int) -> list[Launch]:
    with kernel("scan", scan.task.machine) as frame:
        scan.stream(frame)
        with frame.walk(scan.rows, frame.begin, frame.end) as positions:
            row = Point(frame, scan.nest).at_each(scan.outer, positions).prepare(scan.elements)
            scan.run_along(row, (lang.const(0), frame.size(scan.along.extent)), lanes)
    cycles = 10 + ceil_div(scan.along.extent, lanes) * scan.cycles
    return [frame.launch(sizes.product(scan.rows), cycles)]


def by_parts(scan: ScanLoops) -> list[Launch]:
    """For few, long rows. Threads find the parts' totals first. A lone one has them as it goes."""
    length, reducer, machine = scan.along.extent, scan.reducer, scan.task.machine
    lanes, row_count = 2 * scan.lanes, sizes.product(scan.rows)
    size = PART * ceil_div(length, PART * _MAX_PARTS)
    parts, is_alone = ceil_div(length, size), temporary(bool_, 1)

    def row_at(frame: Frame, positions: list[Val]) -> tuple[Point, Val]:
        """And the place of its first total."""
        number = lang.const(0)
        for position, extent in zip(positions, scan.rows):
            number = number * frame.size(extent) + position
        row = Point(frame, scan.nest).at_each(scan.outer, positions)
        return row.prepare(scan.elements), number * _MAX_PARTS

    with kernel("scan", machine) as adding:
        totals = [temporary(x.dtype, row_count * _MAX_PARTS) for x in reducer.identity()]
        has_all = adding.end - adding.begin == adding.size(row_count * (parts - 1))
        with lang.when(adding.begin == 0):
            adding.pointer(is_alone)[0] = has_all
        items = adding.begin, lang.select(has_all, 0, adding.end)
        with adding.walk([*scan.rows, parts - 1], *items) as (*positions, part):
            (row, place), start = row_at(adding, positions), part * adding.size(size)
            total = Chain(reducer, 1 if reducer.is_compensated else lanes)
            with lang.loop(start, start + adding.size(size), lanes) as position:
                own = scan.enter(row.at(scan.along, position, lanes))
                total.add(_last_prefix(reducer, own) if reducer.is_compensated else own)
            for buffer, value in zip(totals, folded(reducer, total.state, 1)):
                adding.pointer(buffer)[place + part] = value

    with kernel("scan", machine) as frame:
        scan.stream(frame)
        alone = frame.pointer(is_alone)[0]
        with frame.walk([*scan.rows, parts], frame.begin, frame.end) as (*positions, first):
            (row, place), earlier = row_at(frame, positions), Chain(reducer, 1)
            with lang.loop(0, lang.select(alone, 0, first), brief=True) as part:
                earlier.add(tuple(frame.pointer(buffer)[place + part] for buffer in totals))
            last = lang.select(alone, lang.select(first == 0, frame.size(parts), 0), first + 1)
            with lang.loop(first, last) as part:
                start = part * frame.size(size)
                span = start, lang.lesser(start + frame.size(size), frame.size(length))
                earlier.state = scan.run_along(row, span, lanes, earlier.state)

    cycles = size // scan.lanes * scan.cycles
    return [adding.launch(row_count * (parts - 1), cycles), frame.launch(row_count * parts, cycles)]


def across_rows(scan: ScanLoops, lanes: int) -> list[Launch]:
    """A strip of neighbouring rows keeps its states in memory, so that whole pages are read."""
    reducer, down, wide = scan.reducer, scan.outer[-1], min(_VECTORS_PER_STEP * lanes, _LINE)
    planes = sizes.product(scan.rows[:-1])
    for_threads = ceil_div(scan.task.threads, sizes.maximum(planes, 1))
    wanted = sizes.maximum(ceil_div(down.extent, _VECTORS_PER_STRIP * lanes), for_threads)
    room: Size = _LINE * ceil_div(down.extent, _LINE * wanted)
    grid = [*scan.rows[:-1], ceil_div(down.extent, room)]

    with kernel("scan", scan.task.machine) as frame:
        states = [frame.scratch(x.dtype, room) for x in reducer.identity()]
        length = frame.size(scan.along.extent)
        with frame.walk(grid, frame.begin, frame.end) as (*positions, strip):
            plane = Point(frame, scan.nest).at_each(scan.outer[:-1], positions)
            left = strip * frame.size(room)
            width = lang.lesser(frame.size(room), frame.size(down.extent) - left)
            with lang.loop(0, width, lanes, brief=True) as column:
                for memory, value in zip(states, reducer.identity()):
                    (memory + column).store(lang.splat(value, lanes))

            def visit(start: Val, lanes: int, column: Val, mask: Val | None) -> None:
                row = plane.at(down, left + column, lanes, mask).prepare(scan.elements)
                carry = Chain(reducer, lanes, tuple((x + column).load(lanes) for x in states))
                with lang.loop(start, lang.lesser(start + _ROWS_PER_VISIT, length)) as position:
                    point = row.at(scan.along, position)
                    carry.add(scan.enter(point))
                    scan.deliver(point, carry.state)
                for memory, value in zip(states, carry.state):
                    (memory + column).store(value)

            with lang.loop(0, length, _ROWS_PER_VISIT) as start:
                tail = width & -wide if lanes > 1 else lang.const(0)
                if lanes > 1:
                    with lang.loop(0, tail, wide, brief=True) as column:
                        visit(start, wide, column, None)
                sweep(tail, width, lanes, partial(visit, start, lanes), scan.cycles, brief=True)

    vectors = ceil_div(sizes.minimum(room, down.extent), lanes) * scan.along.extent
    return [frame.launch(sizes.product(grid), 10 + vectors * scan.cycles)]
