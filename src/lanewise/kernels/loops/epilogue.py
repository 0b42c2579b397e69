"""An elementwise loop that runs inside another kernel, on each tile of its result."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from lanewise.ir import lang, layout, sizes
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Size, Sym, identical
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import (
    Body,
    Effect,
    Element,
    Indexed,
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

    def destination(self, frame: Frame, row: Val, column: Val) -> Pointer | None:
        """Where an element's first result goes. A kernel can fetch that while it computes."""
        target = self.body.first_direct_target
        with frame.passing_literals():
            point = Point(frame, self._nest).at(self._down, row).at(self._across, column)
            return None if target is None else point.address(target)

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
        pitch: Val | None = None,
    ) -> None:
        """Finish the (rows, columns) of `size` that start at the (row, column) of `corner`.

        They lie at `tile`, with rows `stride` apart: a multiple of the machine's lanes. Or they
        are `pitch` apart, which is a multiple of that.
        """
        (top, left), (height, width) = corner, size
        with lang.loop(0, height, brief=True) as y:
            finish, line = (
                self.at_row(frame, top + y),
                tile + y * (stride if pitch is None else pitch),
            )
            self._sweep(
                width, stride, lambda x, mask, n: finish(left + x, (line + x).load(n), mask)
            )

    def run_whole_rows(
        self, frame: Frame, rows: Pointer, top: Val, height: Val, width: Val, most: int
    ) -> None:
        """Finish short rows, of at `most` some columns, that lie end to end before a spare vector.

        If it can, it takes them for one long row, along which a bias, say, repeats.
        """
        exprs, inner = self.body.exprs, frozenset(self.parts[2])
        indexed = [e for e in postorder(exprs) if isinstance(e, Indexed) and e.variables]
        repeating = [e for e in indexed if e.variables <= inner]
        nest = Nest(e for e in indexed if e not in repeating)
        axes, lanes = nest.axes(self.body.variables), lanes_for(exprs, lang.machine())
        if len(axes) > 1 or self._down is None:
            return self.run(frame, rows, lanes, (top, lang.const(0)), (height, width), width)
        tables = {expr: lang.local(expr.dtype, most + lanes) for expr in repeating}
        with frame.passing_literals():
            if tables:
                with lang.loop(0, width + lanes, brief=True) as n:
                    column = Point(frame, self._nest).at(self._across, n % width)
                    for expr, table in tables.items():
                        table[n] = column.value(expr)
            origin, phase = Point(frame, nest).prepare_effects(self.body.effects), Var(0)
            turn = lanes % width

            def step(x: Val, mask: Val | None, lanes: int) -> None:
                point = origin.at(axes[0], top * width + x, lanes, mask)
                point.known[self._element] = (rows + x).load(lanes)
                point.known |= {e: (table + phase.value).load(lanes) for e, table in tables.items()}
                point.perform(self.body.effects)
                further = phase.value + turn
                phase.value = lang.select(further < width, further, further - width)

            self._sweep(height * width, lanes, step)

    def _sweep(self, width: Val, unit: int, step: Callable[[Val, Val | None, int], None]) -> None:
        """Call `step(position, mask, lanes)` along a row, with lanes that divide `unit`."""
        exprs, start = self.body.exprs, lang.const(0)
        lanes = min(lanes_for(exprs, lang.machine()), unit)
        wide = min(interleaved_lanes(exprs, lanes), unit & -unit)
        if wide > lanes:
            interleaved_sweep(start, width, lanes, wide, step)
        else:
            cycles = cycles_per_vector(exprs)
            sweep(start, width, lanes, lambda x, mask: step(x, mask, lanes), cycles, brief=True)
