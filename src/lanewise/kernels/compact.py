"""Packs the elements of a vector that a mask chooses, in their order."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import cycles_per_vector, lanes_for
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.task import Task


def in_one_pass(task: Task) -> list[Launch]:
    """The mask was counted earlier and may have changed since, so the output's end is checked."""
    (output,), (length,) = task.outputs, task.inputs[0].shape
    assert output is not None
    variable = task.scope.variable(length)
    exprs = [source.at((variable,)) for source in task.inputs]
    nest, cycles = Nest(exprs), cycles_per_vector(exprs)
    axis, lanes = nest.axis([variable]), lanes_for(exprs, task.machine)

    with kernel("compact", task.machine) as frame:
        origin = Point(frame, nest).prepare(exprs)
        target, room, filled = frame.pointer(output), frame.size(output.shape[0]), Var(0)

        def step(position: Val, inside: Val | None) -> None:
            values, chosen = map(origin.at(axis, position, lanes, inside).value, exprs)
            chosen = chosen if inside is None else chosen & inside
            with lang.when(filled.value + lanes <= room):
                filled.value += lang.append(target + filled.value, values, chosen)
            with lang.otherwise():
                staged = lang.spill(values)
                with lang.each_lane(lanes, chosen) as lane:
                    lang.break_if(filled.value == room)
                    target[filled.value] = staged[lane]
                    filled.value += 1

        sweep(lang.const(0), frame.size(length), lanes, step, cycles)

    return [frame.launch(1, (length // lanes + 1) * (cycles + 3))]
