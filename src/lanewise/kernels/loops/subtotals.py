"""What a reduction keeps within one block of a row, while lanes run along that row.

A block is short, so integers can add in a narrow type, and a position can be a vector's number.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import SIGNED, UNSIGNED, DType, bool_, int16, int32
from lanewise.ir.lang import Val
from lanewise.ir.reducers import Extreme, IndexedExtreme, Product, Reducer, State, Sum
from lanewise.ir.sizes import Size
from lanewise.kernels.loops.accumulator import STEPS_PER_BLOCK, Chain, folded
from lanewise.kernels.loops.body import Apply, Expr, Position, Reduction
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math.casts import cast

CHAINS = 4  # an addition takes up to 4 cycles, and a vector can be loaded in each
VECTORS_PER_BLOCK = CHAINS * STEPS_PER_BLOCK  # at most 128, so that a byte can count them


class Subtotal:
    """This one suits any reduction whose order does not matter."""

    itemsize = 1  # of the type that it needs, besides those of its sources

    def __init__(self, reduction: Reduction) -> None:
        self.reducer, self.sources = reduction.reducer, reduction.args  # which each step computes

    def begin(self, lanes: int, vectors: int) -> None:
        """Each step will take this many vectors."""
        self._lanes, self._chain = lanes, Chain(self._inner_reducer(lanes), lanes * vectors)

    def add(self, point: Point, number: Val) -> None:
        """`number` counts the vectors of the block that come before this point."""
        self._chain.add(self.reducer.enter(*map(point.value, self.sources)))

    def end(self, lanes: int, first: Point) -> State:
        """The state of the reduction's own reducer. `first` is the block's first element."""
        return folded(self.reducer, self._chain.state, lanes)

    def decides(self, total: State) -> Val | None:
        """Whether the rest of the row can be left unread, if that may ever be so."""
        return None

    def _inner_reducer(self, lanes: int) -> Reducer:
        return self.reducer


class Rounding(Subtotal):
    """Vector k joins chain k % CHAINS, however many a step takes, so fusing changes no bit."""

    def begin(self, lanes: int, vectors: int) -> None:
        self._lanes, self._queue = lanes, [Chain(self.reducer, lanes) for _ in range(CHAINS)]

    def add(self, point: Point, number: Val) -> None:
        (value,), count = map(point.value, self.sources), point.lanes // self._lanes
        for k, chain in enumerate(self._queue[:count]):
            chain.add((lang.shuffle(value, range(k * self._lanes, (k + 1) * self._lanes)),))
        states = [chain.state for chain in self._queue]
        for chain, state in zip(self._queue, states[count:] + states[:count]):
            chain.state = state

    def end(self, lanes: int, first: Point) -> State:
        combine, (a, b, c, d) = self.reducer.combine, (chain.state for chain in self._queue)
        return folded(self.reducer, combine(combine(a, c), combine(b, d)), lanes)


def _filling(lanes: int, kinds: dict[int, DType]) -> DType:
    """The type of which `lanes` fill a register."""
    return kinds[8 * lang.machine().vector_bytes // lanes]


class _Converted(Subtotal):
    """Its inner reducer takes the one source in another type."""

    def add(self, point: Point, number: Val) -> None:
        self._chain.add((point.value(self.sources[0]).to(self._chain.reducer.dtype),))


class _SmallIntegers(_Converted):
    """Adds bools as bytes, and other small integers at twice their width."""

    def __init__(self, reduction: Reduction, source: Expr) -> None:
        self.reducer, self.sources = reduction.reducer, (source,)
        self.itemsize = source.dtype.itemsize * (1 if source.dtype is bool_ else 2)

    def _inner_reducer(self, lanes: int) -> Reducer:
        return Sum(_filling(lanes, SIGNED if self.sources[0].dtype.kind == "int" else UNSIGNED))

    def end(self, lanes: int, first: Point) -> State:
        (sums,) = folded(self._chain.reducer, self._chain.state, self._lanes)
        if sums.dtype.bits < 32:
            (sums,) = folded(Sum(int32), (sums.to(int32),), lanes)
        return folded(self.reducer, (cast(sums, self.reducer.dtype),), lanes)


class _Truth(_Converted):
    """`any` or `all`. Machines without mask registers are slow at keeping bools as they are."""

    @property
    def _is_any(self) -> bool:
        return self.reducer in (Sum(bool_), Extreme(bool_, largest=True))

    def _inner_reducer(self, lanes: int) -> Reducer:
        return Extreme(_filling(lanes, UNSIGNED), largest=self._is_any)

    def end(self, lanes: int, first: Point) -> State:
        return (folded(self._chain.reducer, self._chain.state, lanes)[0] != 0,)

    def decides(self, total: State) -> Val:
        return lang.any_lane(total[0] if self._is_any else ~total[0])


class _Located(Subtotal):
    """Each lane keeps its best element, and the number of the vector that this came in."""

    reducer: IndexedExtreme

    def __init__(self, reduction: Reduction, step: Size) -> None:
        super().__init__(reduction)
        self.sources, self._position, self._step = reduction.args[:1], reduction.args[1], step

    def _inner_reducer(self, lanes: int) -> IndexedExtreme:
        dtype = _filling(lanes, UNSIGNED) if self.reducer.dtype is bool_ else self.reducer.dtype
        return IndexedExtreme(dtype, self.reducer.largest, False, _filling(lanes, SIGNED), True)

    def add(self, point: Point, number: Val) -> None:
        inner = self._inner_reducer(self._lanes)
        numbers = lang.splat(number.to(inner.position_type), point.lanes)
        self._chain.add((point.value(self.sources[0]).to(inner.dtype), numbers))

    def end(self, lanes: int, first: Point) -> State:
        inner, (values, numbers) = self._chain.reducer, self._chain.state
        numbers += lang.vector([k // self._lanes for k in range(numbers.lanes)], numbers.dtype)
        values, numbers = folded(inner, (values, numbers), self._lanes)
        numbers = numbers.to(int16) if numbers.dtype.itemsize == 1 else numbers
        offsets = numbers * self._lanes + lang.iota(self._lanes, numbers.dtype)
        values, offsets = folded(inner, (values, offsets), lanes)
        start = first.value(self._position)
        step = first.frame.size(self._step).to(start.dtype)
        return values.to(self.reducer.dtype), start + offsets.to(start.dtype) * step

    def decides(self, total: State) -> Val | None:
        is_truth = self.reducer.dtype is bool_ and self.reducer.is_ordered
        return lang.any_lane(total[0] == self.reducer.largest) if is_truth else None


def subtotal_of(reduction: Reduction, nest: Nest, along: Axis) -> Subtotal:
    reducer, operand = reduction.reducer, reduction.args[-1]
    if isinstance(reducer, IndexedExtreme):
        if isinstance(operand, Position) and not reducer.last:
            step = sizes.coefficient(nest.spell(operand.index), along.variable)
            if step is not None and not sizes.variables_of(step) and sizes.bounds(step)[0] >= 0:
                return _Located(reduction, step)
        return Subtotal(reduction)
    if reducer.dtype is bool_:
        return _Truth(reduction)
    adds_exactly = isinstance(reducer, Sum) and reducer.dtype.bits == 64
    if adds_exactly and isinstance(operand, Apply) and operand.function is cast:
        (source,) = operand.args
        if source.dtype.itemsize <= 2 and not source.dtype.is_floating_point:
            return _SmallIntegers(reduction, source)
    rounds = isinstance(reducer, Sum | Product) and reducer.dtype.is_floating_point
    return (Rounding if rounds else Subtotal)(reduction)
