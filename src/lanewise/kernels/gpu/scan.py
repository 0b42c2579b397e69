"""Running reductions on a GPU, and packing what a mask chooses, which is a running count.

Each member of a team totals a short run of its row. The team combines those totals, and then each
member goes over its run again from what precedes it. If rows are cut, an earlier launch totals
their parts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.ir import lang, layout, sizes
from lanewise.ir.algorithms import Cumulative
from lanewise.ir.dtypes import int64
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import Product, Reducer, State, Sum
from lanewise.kernels.gpu.frame import kernel
from lanewise.kernels.gpu.reduction import Partials
from lanewise.kernels.gpu.teams import Running, Teams, TeamSeat
from lanewise.kernels.loops import body
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math.casts import cast
from lanewise.kernels.task import Task

_RUN = 8


def running(
    name: str,
    machine: Machine,
    nest: Nest,
    axes: Sequence[Axis],
    teams: Teams,
    reducer: Reducer,
    enter: Callable[[Point], State],
    deliver: Callable[[Point, State], None],
) -> list[Launch]:
    """Scan along the last of `axes`. `deliver` gets each element's state with all before it."""
    *outer, along = axes
    with kernel(name, machine) as frame:
        seat, is_final = TeamSeat(frame, teams), frame.setting("is_final") != 0
        row, partials = (
            Point(frame, nest).at_each(outer, seat.coordinates),
            Partials(frame, teams, seat, reducer),
        )

        def fold(total: Running, start: lang.Val, stop: lang.Val, step: lang.Operand = 1) -> None:
            with lang.loop(start, lang.select(seat.has_row, stop, start), step) as position:
                total.state = reducer.absorb(total.state, enter(row.at(along, position)))

        carry = Running(reducer.identity())
        fold(carry, seat.begin + seat.member, lang.select(is_final, 0, seat.end), seat.size)
        partials.add_to(carry, lang.select(is_final & seat.has_row, seat.part, 0))
        carry.state = seat.total(reducer, carry.state)
        with lang.when(~is_final):
            partials.save(carry.state)

        is_alone = seat.size == 1  # then the part is one run, and nothing has to be totalled
        run = lang.select(is_alone, frame.size(sizes.maximum(teams.part_length, 1)), _RUN)
        with lang.loop(seat.begin, lang.select(is_final, seat.end, 0), run * seat.size) as chunk:
            start = chunk + seat.member * run
            stop = lang.lesser(start + run, seat.end)
            own = Running(reducer.identity())
            fold(own, start, lang.select(is_alone, start, stop))
            before, whole = seat.prefix(reducer, own.state)
            own.state = reducer.combine(carry.state, before)
            carry.state = reducer.combine(carry.state, whole)
            with lang.loop(start, lang.select(seat.has_row, stop, start)) as position:
                point = row.at(along, position)
                own.state = reducer.absorb(own.state, enter(point))
                deliver(point, own.state)

    groups = teams.groups * teams.parts
    return [frame.launch(groups * teams.is_cut, is_final=0), frame.launch(groups, is_final=1)]


def scan(task: Task) -> list[Launch]:
    (dim,), shape, algorithm = task.dims, task.inputs[0].shape, task.algorithm_as(Cumulative)
    reducer, in_order = algorithm.reducer, algorithm.in_order
    # A product of many later elements can overflow where no running product does.
    in_order |= isinstance(reducer, Product) and reducer.dtype.is_floating_point
    index = tuple(task.scope.variable(size) for size in shape)
    elements = [source.at(index) for source in task.inputs]
    targets = [None if buffer is None else body.element(buffer, index) for buffer in task.outputs]
    nest = Nest([*elements, *filter(None, targets)])
    order = layout.memory_order(len(shape), task.inputs[0].strides)
    order = [d for d in order if d == dim or not sizes.identical(shape[d], 1)]
    outer, along = nest.axes([index[d] for d in order if d != dim]), nest.axis([index[dim]])
    teams = Teams(
        task.machine,
        [axis.extent for axis in outer],
        along.extent,
        across=order[-1] != dim,
        widest=1 if in_order else None,
        may_cut=not in_order,
    )

    def enter(point: Point) -> State:
        state: State = reducer.enter(*map(point.value, elements))
        return state

    def deliver(point: Point, state: State) -> None:
        for target, value in zip(targets, reducer.leave(state)):
            if target is not None:
                point.store(target, cast(value, target.dtype))

    return running("scan", task.machine, nest, [*outer, along], teams, reducer, enter, deliver)


def compact(task: Task) -> list[Launch]:
    """The mask was counted earlier and may have changed since, so the output's end is checked."""
    (output,), (length,) = task.outputs, task.inputs[0].shape
    assert output is not None
    variable = task.scope.variable(length)
    value, chosen = (source.at((variable,)) for source in task.inputs)
    nest, teams = Nest([value, chosen]), Teams(task.machine, [], length, across=False)

    def enter(point: Point) -> State:
        return (point.value(chosen).to(int64),)

    def deliver(point: Point, count: State) -> None:
        with lang.when(point.value(chosen) & (count[0] <= point.frame.size(output.shape[0]))):
            point.frame.pointer(output)[count[0] - 1] = point.value(value)

    axes = [nest.axis([variable])]
    return running("compact", task.machine, nest, axes, teams, Sum(int64), enter, deliver)
