"""The CPU schedule of a small body that is one statement of a larger kernel, on one thread.

Such a kernel has loops and branches of its own, so it gives late symbols their values itself.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.kernel import Function
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.primitives import Check
from lanewise.ir.reducers import State
from lanewise.ir.sizes import Atom, Size, Sym
from lanewise.kernels.frame import Frame, temporary
from lanewise.kernels.loops.accumulator import STEPS_PER_BLOCK, Accumulator
from lanewise.kernels.loops.blocks import Blocks, lanes_along
from lanewise.kernels.loops.body import Body, cycles_per_vector, lanes_for
from lanewise.kernels.loops.indexing import Indexer, inside
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.passes import Pass, emit_step, plan_passes
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep

_FEW = 4  # elements, which take less time one by one than a masked vector does
_CYCLES = 500  # as far as the runner knows. It gives up the GIL once a kernel proves to be long.


class SerialFrame(Frame):
    """The buffers in `held` have one element, which stays in a register."""

    def __init__(self, function: Function, held: Collection[Buffer]) -> None:
        super().__init__(function)
        function.is_serial = True
        self._held = {buffer: lang.local(buffer.dtype, 1) for buffer in held}
        self._notes = temporary(int64, 0)

    def define(self, symbol: Sym, value: Val) -> None:
        self.symbols[symbol] = value
        self.atoms = {atom: x for atom, x in self.atoms.items() if symbol not in atom.late}

    @contextmanager
    def assuming(self, settled: Collection[Check | Atom]) -> Iterator[None]:
        """`settled` hold only if the loop has a round, so what is made of them stays in here."""
        before, self.settled = self.atoms.copy(), settled
        yield
        self.atoms, self.settled = before, ()

    def size(self, size: Size) -> Val:
        """It is computed here from its atoms, so that LLVM sees how indices are related."""
        if self.computes(size):
            return Indexer(self, {})(size)
        if isinstance(size, Sym) and size.atom is None:
            syms, word = size.scope.syms, super().size
            return lang.as_value(size.fold(lambda atom: word(syms[atom.number])))
        return super().size(size)

    def pointer(self, buffer: Buffer) -> Pointer:
        whole = buffer.whole
        start = self._held[whole] if whole in self._held else super().pointer(whole)
        return start + self.size(buffer.offset)

    def fetch(self, held: Buffer) -> None:
        self._held[held][0] = super().pointer(held)[0]

    def put_back(self, held: Buffer) -> None:
        super().pointer(held)[0] = self._held[held][0]

    def fail_if(self, mask: Val, fault: Check) -> None:
        """An index that counts from the front takes one test, both to check and to use it."""
        if fault in self.settled:
            return
        if len(fault.margins) != 2:
            super().fail_if(mask, fault)
            return
        index, size = fault.margins[0], sum(fault.margins) + 1
        position = Var(self.size(index))
        with lang.when(~inside(position.value, self.size(size)), rare=True):
            super().fail_if(mask, fault)
            position.value += self.size(size)
        assert isinstance(index, Sym)
        self.atoms[sizes.from_either_end(index, size).atoms()[0]] = position.value

    def _fail(self, fault: Check) -> None:
        """Only the kernel knows what its own symbols were."""
        self._notes.shape = (max(self._notes.shape[0], len(fault.numbers)),)
        for position, number in enumerate(fault.numbers):
            super().pointer(self._notes)[position] = self.size(number)
        super()._fail(fault)

    def finish(self) -> Launch:
        return replace(self.launch(1, _CYCLES), notes=self._notes if self._notes.shape[0] else None)


def emit(body: Body, frame: SerialFrame) -> None:
    """Nothing stops it half way, and without loops it takes its effects strictly in order."""
    nest = Nest(body.exprs)
    origin = Point(frame, nest)
    if not body.variables:
        for effect in body.effects:
            origin.perform([effect])
    elif body.reduced:
        _reduce(body, origin)
    elif body.effects:
        ordered = frozenset(body.ordered)
        axes = nest.axes([v for v in body.variables if v not in ordered])
        inner = [] if body.variables[-1] in ordered else [axes.pop()]
        axes += [nest.axis([v]) for v in body.ordered]
        _over(origin, axes, inner, body, lambda point: point.perform(body.effects))


def _is_few(axis: Axis) -> bool:
    length = axis.extent
    return sizes.bounds(length)[1] <= _FEW if sizes.is_late(length) else length <= _FEW


def _lanes(axis: Axis, body: Body) -> int:
    return 1 if _is_few(axis) else lanes_for(body.exprs, lang.machine())


@contextmanager
def _loops(origin: Point, axes: Sequence[Axis]) -> Iterator[Point]:
    with ExitStack() as loops:
        for axis in axes:
            loop = lang.loop(0, origin.frame.size(axis.extent), brief=True)
            origin = origin.at(axis, loops.enter_context(loop))
        yield origin


def _over(
    origin: Point, outer: list[Axis], inner: list[Axis], body: Body, visit: Callable[[Point], None]
) -> None:
    """Visit each position of some axes. Lanes run along the one in `inner`, if there is one."""
    with _loops(origin, outer) as row:
        if not inner:
            visit(row)
            return
        (axis,) = inner
        length, lanes = row.frame.size(axis.extent), _lanes(axis, body)

        def step(position: Val, mask: Val | None) -> None:
            visit(row.at(axis, position, lanes, mask))

        with lang.when(length > 0):  # or what a row shares may not exist
            row.prepare_effects(body.effects)
            sweep(lang.const(0), length, lanes, step, cycles_per_vector(body.exprs), brief=True)


def _reduce(body: Body, origin: Point) -> None:
    outer = origin.nest.axes([v for v in body.variables if v not in body.reduced])
    inner = origin.nest.axes([v for v in body.variables if v in body.reduced])
    across = [] if body.variables[-1] in body.reduced else [outer.pop()]
    passes, lanes = plan_passes(body), 1
    if not across and not _is_few(inner[-1]):
        lanes = lanes_along(passes, origin.nest, inner, lang.machine())

    def emit_row(row: Point) -> None:
        for work in passes:
            row.perform(work.row_effects)
            for reduction, total in zip(work.reductions, _totals(row, work, inner, lanes)):
                outputs = reduction.reducer.leave(total)
                row.known.update(
                    (r, outputs[r.position]) for r in work.results if r.args[0] is reduction
                )

    _over(origin, outer, across, body, emit_row)


def _totals(row: Point, work: Pass, axes: list[Axis], lanes: int) -> list[State]:
    """One pass over a row. Sums go by blocks, as in `reduction`, and so have its error bound."""
    if not work.values:
        return []
    *outer, along = axes
    length = row.frame.size(along.extent)
    if lanes > 1:
        blocks = Blocks(work, row.nest, axes, lanes, brief=True)
        with _loops(row.at(None, 0), outer) as line:
            blocks.add(line, lang.const(0), length)
            for accumulator in blocks.accumulators if outer else ():
                accumulator.end_block()
        return [accumulator.total(1) for accumulator in blocks.accumulators]
    accumulators = [Accumulator(each.reducer, row.lanes) for each in work.reductions]
    is_one_block = not outer and (
        sizes.bounds(along.extent)[1] <= STEPS_PER_BLOCK or _is_few(along)
    )
    with _loops(row.at(None, 0), outer) as line:

        def add(start: Val, stop: Val) -> None:
            with lang.loop(start, stop, brief=True) as position:
                emit_step(line.at(along, position), work, accumulators)

        if is_one_block or not any(each.reducer.is_compensated for each in work.reductions):
            add(lang.const(0), length)
        else:
            with lang.loop(0, length, STEPS_PER_BLOCK, brief=True) as start:
                add(start, lang.lesser(start + STEPS_PER_BLOCK, length))
                for accumulator in accumulators:
                    accumulator.end_block()
    return [accumulator.total(row.lanes) for accumulator in accumulators]
