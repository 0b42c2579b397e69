"""The CPU schedule of a body without reductions."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Body, cycles_per_vector, lanes_for
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.runtime.program import Launch

_VECTORS_PER_ITEM = 128
_CYCLES_PER_ITEM = 8


def schedule(body: Body, machine: Machine) -> list[Launch]:
    """Lanes run along the fastest axis. An item is one stretch of it."""
    nest = Nest(body.exprs)
    axes = nest.axes(body.variables)
    outer, inner = axes[:-1], axes[-1] if axes else None
    length = inner.extent if inner else 1
    lanes = lanes_for(body.exprs, machine) if inner else 1
    stretch, cycles = lanes * _VECTORS_PER_ITEM, cycles_per_vector(body.exprs)
    grid = [*(axis.extent for axis in outer), sizes.ceil_div(length, stretch)]

    with kernel("elementwise", machine) as frame:
        origin = Point(frame, nest).prepare_effects(body.effects)
        with frame.walk(grid, frame.begin, frame.end) as (*positions, part):
            row = origin.at_each(outer, positions).prepare_effects(body.effects)

            def step(position: Val, mask: Val | None) -> None:
                row.at(inner, position, lanes, mask).perform(body.effects)

            start = part * stretch
            sweep(start, lang.lesser(start + stretch, frame.size(length)), lanes, step, cycles)

    vectors = sizes.ceil_div(sizes.minimum(length, stretch), lanes)
    return [frame.launch(sizes.product(grid), _CYCLES_PER_ITEM + vectors * cycles)]
