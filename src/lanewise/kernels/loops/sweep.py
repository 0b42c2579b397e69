"""The innermost loop of a kernel: whole vectors, and a masked one at the end."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.lang import Val

# Up to here a mask costs a noticeable part of the loop, and a second copy compiles quickly.
_CHEAP_CYCLES = 24


def sweep(
    start: Val,
    stop: Val,
    lanes: int,
    step: Callable[[Val, Val | None], None],
    cycles: int = 0,
) -> None:
    """Call `step(position, mask)` for each vector of range(start, stop). It costs `cycles`."""
    if lanes == 1 or cycles > _CHEAP_CYCLES:
        with lang.loop(start, stop, lanes) as position:
            step(position, None if lanes == 1 else lang.first_lanes(stop - position, lanes))
        return
    tail = stop - ((stop - start) & (lanes - 1))
    with lang.loop(start, tail, lanes) as position:
        step(position, None)
    with lang.when(tail < stop):
        step(tail, lang.first_lanes(stop - tail, lanes))
