"""An elementwise loop that runs inside another kernel, on each tile of its result."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from lanewise.ir import lang, layout, sizes
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Size, Sym, identical
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import (
    Body,
    Effect,
    Element,
    cycles_per_vector,
    extent,
    lanes_for,
    postorder,
)
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import interleaved_lanes, interleaved_sweep, sweep

Finish = Callable[[Val, Val, Val | None], None]


class Epilogue:
    """What becomes of a result, which counts as a matrix of whole rows in the order of its memory.

    The body reads the result as `element`, which is stored only if the body says so.
    """

    def __init__(self, body: Body, element: Element, inner: Sequence[Sym]) -> None:
        self.body, self.shape, self._element = body, element.buffer.shape, element
        self.parts = body, element, tuple(inner)  # all that it is made from
        self._nest = Nest(body.exprs)
        outer = body.variables[: len(body.variables) - len(inner)]
        self._down, self._across = (self._nest.axis(run) if run else None for run in (outer, inner))

    @classmethod
    def storing(cls, result: Buffer, row_length: Size, scope: Scope) -> Epilogue:
        """The epilogue that only stores."""
        shape = sizes.product(result.shape) // row_length, row_length
        row, column = map(scope.variable, shape)
        offset = row * row_length + column
        own = Element(
            dtype=result.dtype, buffer=result, index=offset, variables=frozenset((row, column))
        )
        return cls(Body([row, column], effects=[Effect(own, own)]), own, [column])

    @classmethod
    def of(cls, body: Body, result: Buffer, row_length: Size, *, stores: bool) -> Epilogue | None:
        """A body as an epilogue, if it reads each element of the result once, and in order."""
        reads = [e for e in postorder(body.exprs) if isinstance(e, Element) and e.buffer is result]
        extents = tuple(map(extent, body.variables))
        if len(reads) != 1 or reads[0].conditions or body.reduced or body.ordered:
            return None
        covers = identical(sizes.product(extents), sizes.product(result.shape))
        in_order = layout.flatten_index(tuple(body.variables), extents)
        if not covers or not identical(reads[0].index, in_order):
            return None
        for first in range(len(extents)):
            inner = body.variables[first:]
            if identical(sizes.product(extents[first:]), row_length):
                if len(Nest(body.exprs).axes(inner)) > 1:
                    return None  # the lanes would have to divide their index
                effects = body.effects + [Effect(reads[0], reads[0])] * stores
                return cls(Body(body.variables, effects=effects), reads[0], inner)
        return None

    def at_row(self, frame: Frame, row: Val) -> Finish:
        """A function that finishes a vector of this row: `finish(column, vector, mask)`."""
        effects = self.body.effects
        with frame.passing_literals():
            line = Point(frame, self._nest).at(self._down, row).prepare_effects(effects)

        def finish(column: Val, vector: Val, mask: Val | None) -> None:
            point = line.at(self._across, column, vector.lanes, mask)
            point.known[self._element] = vector
            with frame.passing_literals():
                point.perform(effects)

        return finish

    def in_place(self) -> dict[Buffer, Buffer]:
        """A result that may replace an operand, such as a residual, if each tile is run once."""
        values = postorder(effect.value for effect in self.body.effects)
        operands = [e for e in values if isinstance(e, Element) and e is not self._element]
        reads = Counter(operand.buffer for operand in operands)
        targets = [e.target for e in self.body.effects if isinstance(e.target, Element)]
        for target, operand in itertools.product(targets, operands):
            is_alike = target.dtype is operand.dtype and identical(target.index, operand.index)
            if is_alike and reads[operand.buffer] == 1 and not operand.conditions:
                return {target.buffer: operand.buffer}
        return {}

    def run(
        self,
        frame: Frame,
        tile: Pointer,
        stride: int,
        corner: tuple[Val, Val],
        size: tuple[Val, Val],
    ) -> None:
        """Finish the (rows, columns) of `size` that start at the (row, column) of `corner`.

        They lie at `tile`, with rows `stride` apart: a multiple of the machine's lanes.
        """
        (top, left), (height, width), exprs = corner, size, self.body.exprs
        lanes = min(lanes_for(exprs, lang.machine()), stride)
        wide = min(interleaved_lanes(exprs, lanes), stride & -stride)
        with lang.loop(0, height, brief=True) as y:
            finish = self.at_row(frame, top + y)

            def step(x: Val, mask: Val | None, lanes: int = lanes) -> None:
                finish(left + x, (tile + y * stride + x).load(lanes), mask)

            if wide > lanes:
                interleaved_sweep(lang.const(0), width, lanes, wide, step)
            else:
                sweep(lang.const(0), width, lanes, step, cycles_per_vector(exprs))
