"""The CPU schedule of a body whose stores may meet in one element.

They can only meet along the body's `ordered` variables. One thread runs through those, in order,
so the result needs no atomics and is the same for any number of threads.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import computed_in
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Apply, Body, Element, Expr, cycles_per_vector, lanes_for
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.math.casts import cast

_VECTORS_PER_ITEM = 32  # long enough that two threads seldom write to one cache line


def apply_combine(a: Val, b: Val, combine: Callable[..., Val]) -> Val:
    working = computed_in(a.dtype)
    return cast(combine(cast(a, working), cast(b, working)), a.dtype)


def combined(combine: Callable[..., Val], target: Element, value: Expr, body: Body) -> Expr:
    """What `target` holds, with `value`. It is read at every step, even if it does not move."""
    current = replace(target, variables=frozenset(body.variables))
    return Apply(
        dtype=value.dtype, args=(current, value), function=apply_combine, parameters=(combine,)
    )


def uncombined(value: Expr) -> tuple[Expr, Callable[..., Val] | None]:
    """What a scatter stores: its patch, and what combines that with the target, if anything."""
    if isinstance(value, Apply) and value.function is apply_combine:
        return value.args[1], value.parameters[0]
    return value, None


def schedule(body: Body, machine: Machine) -> list[Launch]:
    """Lanes run along the fastest axis, unless that is one of the ordered."""
    nest = Nest(body.exprs)
    ordered = nest.axis(body.ordered)
    outer = nest.axes([v for v in body.variables if v not in frozenset(body.ordered)])
    inner = None if body.variables[-1] in frozenset(body.ordered) else outer.pop()
    length, lanes = (inner.extent, lanes_for(body.exprs, machine)) if inner else (1, 1)
    stretch, cycles = lanes * _VECTORS_PER_ITEM, cycles_per_vector(body.exprs)
    grid = [*(axis.extent for axis in outer), sizes.ceil_div(length, stretch)]

    with kernel("scatter", machine) as frame:
        with frame.walk(grid, frame.begin, frame.end) as (*positions, part):
            plane = Point(frame, nest).at_each(outer, positions).prepare(body.exprs)
            with lang.loop(0, frame.size(ordered.extent)) as turn:
                row = plane.at(ordered, turn)

                def step(position: Val, mask: Val | None) -> None:
                    row.at(inner, position, lanes, mask).perform(body.effects)

                if inner is None:
                    row.perform(body.effects)
                else:
                    row.prepare(body.exprs)
                    start = part * stretch
                    stop = lang.lesser(start + stretch, frame.size(length))
                    sweep(start, stop, lanes, step, cycles)

    vectors = sizes.ceil_div(sizes.minimum(length, stretch), lanes)
    return [frame.launch(sizes.product(grid), ordered.extent * vectors * cycles)]
