"""What a reduction keeps within one block of a row, while lanes run along that row.

A block is short, so integers can add in a narrow type, and a position can be a vector's number.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import SIGNED, UNSIGNED, DType, bool_, int16
from lanewise.ir.lang import Val
from lanewise.ir.reducers import Extreme, IndexedExtreme, Product, Reducer, State, Sum
from lanewise.ir.sizes import Size
from lanewise.kernels.loops.accumulator import STEPS_PER_BLOCK, Accumulator, Chain, folded
from lanewise.kernels.loops.body import Apply, Expr, Position, Reduction
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math.casts import cast

CHAINS = 4  # an addition takes up to 4 cycles, and a vector can be loaded in each
VECTORS_PER_BLOCK = CHAINS * STEPS_PER_BLOCK  # at most 128, so that a byte can count them


class Subtotal:
    """This one suits any reduction whose order does not matter.

    A block starts with steps of several vectors, and may go on with single ones.
    """

    def __init__(self, reduction: Reduction) -> None:
        self.reducer, self.sources = reduction.reducer, reduction.args  # which each step computes
        self.itemsize = 1  # of the type that it needs, besides theirs

    def accumulator(self, lanes: int) -> Accumulator:
        """For the totals of the blocks."""
        return Accumulator(self.reducer, lanes)

    def begin(self, lanes: int) -> None:
        self._lanes, self._chain = lanes, Chain(self._inner_reducer(lanes), lanes)

    @contextmanager
    def widened(self, vectors: int) -> Iterator[None]:
        """For the steps that take this many vectors."""
        narrow, self._chain = self._chain, Chain(self._chain.reducer, self._lanes * vectors)
        yield
        narrow.state = folded(narrow.reducer, self._chain.state, self._lanes)
        self._chain = narrow

    def add(self, point: Point, number: Val, mask: Val | None) -> None:
        """`number` counts the vectors of the block that come before this point."""
        self._chain.add(self._entered(point, number), mask)

    def end(self, total: Accumulator, first: Point) -> None:
        """`first` is the block's first element."""
        total.add(self._chain.state)

    def decides(self, total: Accumulator) -> Val | None:
        """Whether the rest of the row can be left unread, if that may ever be so."""
        return None

    def _inner_reducer(self, lanes: int) -> Reducer:
        return self.reducer

    def _entered(self, point: Point, number: Val) -> State:
        return self._chain.reducer.enter(*map(point.value, self.sources))


class _Rounding(Subtotal):
    """Vector k joins chain k % CHAINS, however many a step takes, so fusing changes no bit.

    The chains move up in a queue. Their total does not depend on which has ended in front.
    """

    def begin(self, lanes: int) -> None:
        self._lanes, self._chains = lanes, [Chain(self.reducer, lanes) for _ in range(CHAINS)]

    def add(self, point: Point, number: Val, mask: Val | None) -> None:
        (value,), count = map(point.value, self.sources), point.lanes // self._lanes
        for k, chain in enumerate(self._chains[:count]):
            chain.add((lang.shuffle(value, range(k * self._lanes, (k + 1) * self._lanes)),), mask)
        states = [chain.state for chain in self._chains]
        for chain, state in zip(self._chains, states[count:] + states[:count]):
            chain.state = state

    @contextmanager
    def widened(self, vectors: int) -> Iterator[None]:
        yield

    def end(self, total: Accumulator, first: Point) -> None:
        a, b, c, d = (chain.state for chain in self._chains)
        state = self.reducer.combine(self.reducer.combine(a, c), self.reducer.combine(b, d))
        if self.reducer.is_pairwise:
            total.state = state
        else:
            total.add(state)


def _filling(lanes: int, kinds: dict[int, DType]) -> DType:
    """The type of which `lanes` fill a register."""
    return kinds[8 * lang.machine().vector_bytes // lanes]


class _SmallIntegers(Subtotal):
    """Adds bools as bytes, and other small integers at twice their width."""

    def __init__(self, reduction: Reduction, source: Expr) -> None:
        self.reducer, self.sources = reduction.reducer, (source,)
        self.itemsize = source.dtype.itemsize * (1 if source.dtype is bool_ else 2)

    def accumulator(self, lanes: int) -> Accumulator:
        return Accumulator(self.reducer, 1)

    def _inner_reducer(self, lanes: int) -> Reducer:
        return Sum(_filling(lanes, SIGNED if self.sources[0].dtype.kind == "int" else UNSIGNED))

    def _entered(self, point: Point, number: Val) -> State:
        return (point.value(self.sources[0]).to(self._chain.reducer.dtype),)

    def end(self, total: Accumulator, first: Point) -> None:
        (sums,) = self._chain.state
        kinds = SIGNED if sums.dtype.kind == "int" else UNSIGNED
        wide = sums.to(kinds[min(2 * sums.dtype.bits, 64)] if self.itemsize < 4 else kinds[64])
        total.add((cast(lang.fold_lanes(Val.__add__, wide), self.reducer.dtype),))


class _Truth(Subtotal):
    """`any` or `all`. Machines without mask registers are slow at keeping bools as they are."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction)
        is_all = isinstance(self.reducer, Product) or self.reducer == Extreme(bool_, largest=False)
        self._deciding = not is_all

    def accumulator(self, lanes: int) -> Accumulator:
        return Accumulator(self.reducer, 1)

    def _inner_reducer(self, lanes: int) -> Reducer:
        return Extreme(_filling(lanes, UNSIGNED), largest=self._deciding)

    def _entered(self, point: Point, number: Val) -> State:
        return (point.value(self.sources[0]).to(self._chain.reducer.dtype),)

    def end(self, total: Accumulator, first: Point) -> None:
        total.add(
            ((lang.any_lane if self._deciding else lang.all_lanes)(self._chain.state[0] != 0),)
        )

    def decides(self, total: Accumulator) -> Val:
        return total.state[0] == self._deciding


class _Located(Subtotal):
    """Each lane keeps its best element, and the number of the vector that this came in."""

    def __init__(self, reduction: Reduction, reducer: IndexedExtreme, step: Size) -> None:
        self.reducer, self.sources, self.itemsize = reducer, reduction.args[:1], 1
        self._own, self._position, self._step = reducer, reduction.args[1], step

    def accumulator(self, lanes: int) -> Accumulator:
        fitting = lang.machine().lanes(self._own.position_type)
        return Accumulator(self.reducer, 1 if self._own.dtype is bool_ else min(lanes, fitting))

    def _inner_reducer(self, lanes: int) -> IndexedExtreme:
        dtype = _filling(lanes, UNSIGNED) if self._own.dtype is bool_ else self._own.dtype
        return IndexedExtreme(dtype, self._own.largest, False, _filling(lanes, SIGNED), True)

    def _entered(self, point: Point, number: Val) -> State:
        inner = self._inner_reducer(self._lanes)
        numbers = lang.splat(number.to(inner.position_type), point.lanes)
        return point.value(self.sources[0]).to(inner.dtype), numbers

    @contextmanager
    def widened(self, vectors: int) -> Iterator[None]:
        with super().widened(vectors):
            yield
            values, numbers = self._chain.state
            within_step = [lane // self._lanes for lane in range(numbers.lanes)]
            self._chain.state = values, numbers + lang.vector(within_step, numbers.dtype)

    def end(self, total: Accumulator, first: Point) -> None:
        values, numbers = self._chain.state
        dtype = int16 if numbers.dtype.itemsize == 1 else numbers.dtype
        offsets = numbers.to(dtype) * self._lanes + lang.iota(self._lanes, dtype)
        reducer = replace(self._inner_reducer(self._lanes), position_type=dtype)
        values, offsets = folded(reducer, (values, offsets), total.lanes)
        dtype = self._own.position_type
        step = first.frame.size(self._step).to(dtype)
        total.add(
            (values.to(self._own.dtype), first.value(self._position) + offsets.to(dtype) * step)
        )

    def decides(self, total: Accumulator) -> Val | None:
        is_truth = self._own.dtype is bool_ and self._own.is_ordered
        return total.state[0] == self._own.largest if is_truth else None


def subtotal_of(reduction: Reduction, nest: Nest, along: Axis) -> Subtotal:
    reducer, operand = reduction.reducer, reduction.args[-1]
    if isinstance(reducer, IndexedExtreme):
        if isinstance(operand, Position) and not reducer.last:
            step = sizes.coefficient(nest.spell(operand.index), along.variable)
            if step is not None and not sizes.variables_of(step) and sizes.bounds(step)[0] >= 0:
                return _Located(reduction, reducer, step)
        return Subtotal(reduction)
    if reducer.dtype is bool_:
        return _Truth(reduction)
    adds_exactly = isinstance(reducer, Sum) and reducer.dtype.bits == 64
    if adds_exactly and isinstance(operand, Apply) and operand.function is cast:
        (source,) = operand.args
        if source.dtype.itemsize <= 2 and not source.dtype.is_floating_point:
            return _SmallIntegers(reduction, source)
    rounds = isinstance(reducer, Sum | Product) and reducer.dtype.is_floating_point
    return (_Rounding if rounds else Subtotal)(reduction)
