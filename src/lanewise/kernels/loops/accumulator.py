"""The running state of one reduction in a kernel."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val, Var
from lanewise.ir.reducers import Reducer, State
from lanewise.kernels.math.floats import INF
from lanewise.kernels.math.pairs import exact_sum

STEPS_PER_BLOCK = 32  # added one after another; part of the documented error bound


def folded(reducer: Reducer, state: State, lanes: int) -> State:
    """A state with its halves combined until at most `lanes` are left."""
    while state[0].lanes > lanes:
        state = reducer.combine(*zip(*map(lang.halves, state)))
    return state


class Chain:
    """In each lane, elements combine in the order in which they are added."""

    def __init__(self, reducer: Reducer, lanes: int, initial: State = ()) -> None:
        self.reducer, self.lanes = reducer, lanes
        self._identity = tuple(lang.splat(part, lanes) for part in reducer.identity())
        self._state = [Var(part) for part in initial or self._identity]

    @property
    def state(self) -> State:
        return tuple(part.value for part in self._state)

    @state.setter
    def state(self, state: State) -> None:
        for part, value in zip(self._state, state):
            part.value = value

    def add(self, state: State, mask: Val | None = None) -> None:
        if mask is not None:
            state = tuple(lang.select(mask, a, b) for a, b in zip(state, self._identity))
        self.state = self.reducer.absorb(self.state, state)


def settled(earlier: Val, block: Val) -> tuple[Val, Val]:
    """The sum of two floats, and what it has lost to rounding."""
    total = exact_sum(earlier, block)
    return total.high, lang.select(abs(total.low) < INF, total.low, 0)


class Accumulator(Chain):
    """A chain for each block. A float sum loses nothing from one block to the next.

    Whatever is rounded off as a block joins those before it becomes the start of the next. So to
    first order, the error does not grow with the length.
    """

    def __init__(self, reducer: Reducer, lanes: int) -> None:
        super().__init__(reducer, lanes)
        self._earlier: Var | None = Var(self._identity[0]) if reducer.is_compensated else None

    def end_block(self) -> None:
        """The last block need not be ended."""
        if self._earlier:
            self._earlier.value, lost = settled(self._earlier.value, *self.state)
            self.state = (lost,)

    def total(self, lanes: int) -> State:
        """Everything added so far, with the lanes combined until `lanes` are left."""
        state = (self._earlier.value + self.state[0],) if self._earlier else self.state
        return folded(self.reducer, state, lanes)
