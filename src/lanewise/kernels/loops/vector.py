"""Reads an algorithm's input that has one dim, through whatever is fused into it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Operand, Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import Element, cycles_per_vector, lanes_for, postorder
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.task import Task

BLOCK = 256  # elements that are computed in vectors, and then visited one by one
_AHEAD = 4


class Vector:
    def __init__(self, task: Task, frame: Frame, number: int) -> None:
        source = task.inputs[number]
        variable = task.scope.variable(source.shape[0])
        self._expr = source.at((variable,))
        nest = Nest([self._expr])
        self._axis, self._origin = nest.axis([variable]), Point(frame, nest).prepare([self._expr])
        self.dtype, self.lanes = source.dtype, lanes_for([self._expr], task.machine)
        self.cycles = cycles_per_vector([self._expr])

    def load(self, position: Operand, lanes: int = 1, mask: Val | None = None) -> Val:
        return self._origin.at(self._axis, position, lanes, mask).value(self._expr)

    def prefetch(self, position: Val) -> None:
        """Start to fetch what a load reads. It need not exist."""
        elements = [x for x in postorder([self._expr]) if isinstance(x, Element)]
        self._origin.at(self._axis, position, 2).prefetch(elements)

    def block(self, start: Val, stop: Val, change: Callable[[Val], Val] = lambda x: x) -> Pointer:
        """A copy of up to `BLOCK` elements, in local memory. A `change` keeps their width."""
        staged = lang.local(self.dtype, BLOCK)

        def step(position: Val, mask: Val | None) -> None:
            changed = change(self.load(position, self.lanes, mask))
            (staged + (position - start)).store(changed.bitcast(self.dtype))

        sweep(start, stop, self.lanes, step, self.cycles, brief=True)
        return staged


def block_count(length: Size) -> Size:
    return sizes.ceil_div(length, BLOCK)


@contextmanager
def blocks(first: Operand, last: Operand, length: Val) -> Iterator[tuple[Val, Val]]:
    """Loop over (start, stop) of the blocks in range(first, last)."""
    with lang.loop(first * BLOCK, lang.lesser(last * BLOCK, length), BLOCK) as start:
        yield start, lang.lesser(start + BLOCK, length)


def in_bunches(count: Val, step: Callable[[Val, int], None], *, brief: bool = True) -> None:
    """Call `step(first, size)` on a few of range(count) at a time, for it to load before it stores.

    A load may have to wait until the addresses of all earlier stores are known.
    """
    whole = count & -_AHEAD
    for start, stop, size in (0, whole, _AHEAD), (whole, count, 1):
        with lang.loop(start, stop, size, brief=brief or size == 1) as first:
            step(first, size)


def visit(
    count: Val,
    step: Callable[..., None],
    *staged: Pointer,
    meanwhile: Callable[[Val], None] = lambda _: None,
    brief: bool = True,
) -> None:
    """Call `step(position, *elements)` over a block, whose elements are loaded `in_bunches`.

    `meanwhile` gets the first position of each bunch, to prefetch while memory is idle.
    """

    def bunch(first: Val, size: int) -> None:
        meanwhile(first)
        loaded = [[(memory + first)[k] for memory in staged] for k in range(size)]
        for k, elements in enumerate(loaded):
            step(first + k, *elements)

    in_bunches(count, bunch, brief=brief)
