"""The innermost loop of a kernel: whole vectors, and a masked one at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var
from lanewise.kernels.loops.body import Expr, cost, postorder

# Up to here a mask costs a noticeable part of the loop, and a second copy compiles quickly.
_CHEAP_CYCLES = 24
_CHEAP_CYCLES_WITHOUT_MASK_REGISTERS = 100
# A function this long is mostly one chain of dependent steps, such as a polynomial.
_CHAIN_COST = 16
# Instructions in an interleaved loop. Each takes about 50 microseconds to compile.
_INTERLEAVED_COST = 400
_UNROLLED_VECTORS, _UNROLLED_CYCLES = 8, 160  # of a whole row


def sweep(
    start: Val,
    stop: Val,
    lanes: int,
    step: Callable[[Val, Val | None], None],
    cycles: int = 0,
    *,
    brief: bool = False,
    may_overlap: bool = False,
) -> None:
    """Call `step(position, mask)` for each vector of range(start, stop). It costs `cycles`.

    With `may_overlap`, taking an element twice does no harm, and can spare the last vector a mask.
    """
    masks_are_cheap = lang.machine().has_mask_registers
    limit = _CHEAP_CYCLES if masks_are_cheap else _CHEAP_CYCLES_WITHOUT_MASK_REGISTERS
    if lanes == 1 or cycles > limit:
        with lang.loop(start, stop, lanes, brief=brief) as position:
            step(position, None if lanes == 1 else lang.first_lanes(stop - position, lanes))
        return
    if may_overlap and not masks_are_cheap:
        with lang.when(stop - start >= lanes):
            overlapping_sweep(start, stop, lanes, step, brief=brief)
        with lang.otherwise():
            step(start, lang.first_lanes(stop - start, lanes))
        return
    tail = stop - ((stop - start) & (lanes - 1))
    with lang.loop(start, tail, lanes, brief=brief) as position:
        step(position, None)
    with lang.when(tail < stop):
        step(tail, lang.first_lanes(stop - tail, lanes))


def overlapping_sweep(
    start: Val, stop: Val, lanes: int, step: Callable[[Val, Val | None], None], *, brief: bool
) -> None:
    """For at least `lanes` elements. The last vector is one more round, of the same code."""
    first, last = Var(start), Var(stop - ((stop - start) & (lanes - 1)))
    with lang.forever(brief=True):
        with lang.loop(first.value, last.value, lanes, brief=brief) as position:
            step(position, None)
        lang.break_if(last.value == stop)
        first.value, last.value = stop - lanes, stop


def unrolled_steps(
    length: int, lanes: int, cycles: int, *, may_overlap: bool
) -> list[tuple[Val, Val | None]]:
    """The positions and masks of a row that is short enough to need no loop, or else none."""
    starts, rest = range(0, length, lanes), length % lanes
    if len(starts) > min(_UNROLLED_VECTORS, _UNROLLED_CYCLES // cycles):
        return []
    if rest and lang.machine().has_mask_registers:
        whole = [(lang.const(start), None) for start in starts[:-1]]
        return [*whole, (lang.const(starts[-1]), lang.first_lanes(rest, lanes))]
    if rest and not (may_overlap and length > lanes):
        return []
    return [(lang.const(min(start, length - lanes)), None) for start in starts]


def interleaved_lanes(exprs: Iterable[Expr], lanes: int) -> int:
    """How many lanes to compute at once, where one register holds `lanes`.

    A processor cannot look past a long chain to the next vector, and so idles through each step's
    latency. With several registers to a value, each step has independent neighbours.
    """
    costs = [cost(expr) for expr in postorder(exprs, lambda expr: not expr.variables)]
    if lanes == 1 or max(costs, default=0) < _CHAIN_COST:
        return lanes
    ways = next(n for n in (4, 2, 1) if n == 1 or n * sum(costs) <= _INTERLEAVED_COST)
    return max(lanes, min(lanes * ways, lang.MAX_MASK_LANES))


def interleaved_sweep(
    start: Val, stop: Val, lanes: int, wide: int, step: Callable[[Val, Val | None, int], None]
) -> None:
    """Call `step(position, mask, lanes)` for `wide` lanes at a time, and then a register's."""
    tail = stop - ((stop - start) & (wide - 1))
    with lang.loop(start, tail, wide) as position:
        step(position, None, wide)
    with lang.loop(tail, stop, lanes) as position:
        step(position, lang.first_lanes(stop - position, lanes), lanes)
