"""Running reductions along one dim."""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang, layout, sizes
from lanewise.ir.algorithms import Cumulative
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import Reducer, State
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops import body
from lanewise.kernels.loops.accumulator import Accumulator
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.math.casts import cast
from lanewise.kernels.task import Task

_VECTORS_ACROSS_ROWS = 4


def _prefixes(reducer: Reducer, state: State) -> State:
    """Each lane combined with all the lanes before it, in log2(lanes) steps."""
    lanes, distance = state[0].lanes, 1
    while distance < lanes:
        # Shifting the identity in would compile to `vexpand`, which has a false dependency on AMD.
        rotation = [(lane - distance) % lanes for lane in range(lanes)]
        merged = reducer.combine(tuple(lang.shuffle(part, rotation) for part in state), state)
        has_none = lang.first_lanes(distance, lanes)
        state = tuple(lang.select(has_none, old, new) for old, new in zip(state, merged))
        distance *= 2
    return state


def scan(task: Task) -> list[Launch]:
    """Lanes run across rows, or along the row if that is the fastest dim in memory.

    The parameters are the reducer, and whether it must meet the elements strictly in order.
    """
    (dim,), shape, algorithm = task.dims, task.inputs[0].shape, task.algorithm_as(Cumulative)
    reducer, in_order = algorithm.reducer, algorithm.in_order
    index = tuple(task.scope.variable(size) for size in shape)
    elements = [source.at(index) for source in task.inputs]
    targets = [None if buffer is None else body.element(buffer, index) for buffer in task.outputs]
    exprs = [*elements, *filter(None, targets)]
    order = layout.memory_order(len(shape), task.inputs[0].strides)
    order = [d for d in order if d == dim or not sizes.identical(shape[d], 1)]
    nest = Nest(exprs)
    outer, along = nest.axes([index[d] for d in order if d != dim]), nest.axis([index[dim]])
    lanes = body.lanes_for(exprs, task.machine)
    across = min(lanes * _VECTORS_ACROSS_ROWS, lang.MAX_MASK_LANES) if order[-1] != dim else 1
    step = 1 if across > 1 or in_order else lanes
    rows = [axis.extent for axis in outer]
    if across > 1:
        rows[-1] = sizes.ceil_div(rows[-1], across)
    cycles = (body.cycles_per_vector(exprs) + 4) * max(across // lanes, 1)

    with kernel("scan", task.machine) as frame:
        length = frame.size(along.extent)
        with frame.walk(rows, frame.begin, frame.end) as positions:
            row = Point(frame, nest).at_tile(outer, positions, across).prepare(elements)
            carry = Accumulator(reducer, across * step)

            def advance(row: Point, position: Val, mask: Val | None) -> None:
                point = row.at(along, position, step, mask)
                own = reducer.enter(*map(point.value, elements))
                own = _prefixes(reducer, own) if step > 1 else own
                running = reducer.absorb(carry.state, own)
                carry.add(tuple(map(_last_lane, own)) if step > 1 else own)
                for target, value in zip(targets, reducer.leave(running)):
                    if target is not None:
                        point.store(target, cast(value, target.dtype))

            for case in row.whole_or_masked():
                sweep(lang.const(0), length, step, partial(advance, case), cycles)

    return [frame.launch(sizes.product(rows), 10 + sizes.ceil_div(along.extent, step) * cycles)]


def _last_lane(x: Val) -> Val:
    return lang.shuffle(x, [x.lanes - 1] * x.lanes)
