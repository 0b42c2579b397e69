"""Packs the elements of a vector that a mask chooses, in their order."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.body import cycles_per_vector, lanes_for
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.task import Task

_LEAST_PART = 1 << 15
_PARTS_PER_HELPER = 7
_BLOCK_LANES, _BLOCK_CYCLES = 32, 100


def by_parts(task: Task) -> list[Launch]:
    """Each part counts what it keeps, which tells the later ones where to start.

    The mask may change between the counts and the packing, so no part passes its own end.
    """
    (output,), (length,) = task.outputs, task.inputs[0].shape
    assert output is not None
    variable = task.scope.variable(length)
    elements, mask = exprs = [source.at((variable,)) for source in task.inputs]
    nest, lanes, cycles = Nest(exprs), lanes_for(exprs, task.machine), cycles_per_vector(exprs)
    axis, mask_lanes = nest.axis([variable]), lanes_for([mask], task.machine)
    earlier = sizes.minimum(length // _LEAST_PART, (task.threads - 1) * _PARTS_PER_HELPER)
    share, counts = sizes.ceil_div(length, earlier + 1), temporary(int64, earlier)

    def span(frame: Frame, part: Val) -> tuple[Val, Val]:
        start = part * frame.size(share)
        return start, lang.lesser(start + frame.size(share), frame.size(length))

    def chosen_at(point: Point, inside: Val | None) -> Val:
        return point.value(mask) if inside is None else point.value(mask) & inside

    with kernel("count_parts", task.machine) as frame, lang.loop(frame.begin, frame.end) as part:
        origin, count = Point(frame, nest).prepare([mask]), Var(0)

        def add(position: Val, inside: Val | None) -> None:
            point = origin.at(axis, position, mask_lanes, inside)
            count.value += lang.count_lanes(chosen_at(point, inside))

        sweep(*span(frame, part), mask_lanes, add, cycles)
        frame.pointer(counts)[part] = count.value
    counting = frame.launch(earlier, share // mask_lanes * cycles_per_vector([mask]))

    # A CPU may hold loads back until it knows where earlier stores go, which waits for their
    # masks. So a block loads several vectors' masks at once.
    block = lanes
    while 2 * block <= _BLOCK_LANES and 2 * block // lanes * cycles <= _BLOCK_CYCLES:
        block *= 2

    with kernel("compact", task.machine) as frame, lang.loop(frame.begin, frame.end) as part:
        origin, filled = Point(frame, nest).prepare(exprs), Var(0)
        target, end = frame.pointer(output), Var(frame.size(output.shape[0]))
        with lang.loop(0, part, brief=True) as other:
            filled.value += frame.pointer(counts)[other]
        with lang.when(part < frame.size(earlier)):
            end.value = lang.lesser(end.value, filled.value + frame.pointer(counts)[part])

        def pack(position: Val, inside: Val | None) -> None:
            point = origin.at(axis, position, block, inside)
            with lang.when(lang.any_lane(chosen := chosen_at(point, inside))):
                values = point.value(elements)
                with lang.when(filled.value + block <= end.value):
                    filled.value += lang.append(target + filled.value, values, chosen)
                with lang.otherwise():
                    staged = lang.spill(values)
                    with lang.each_lane(block, chosen) as lane:
                        lang.break_if(filled.value >= end.value)
                        target[filled.value] = staged[lane]
                        filled.value += 1

        sweep(*span(frame, part), block, pack, cycles)
    return [counting, frame.launch(earlier + 1, (share // lanes + 1) * (cycles + 3))]
