"""The running state of one reduction in a kernel."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.reducers import Reducer, State

LEVELS = 48  # one for each bit of the number of blocks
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


class Accumulator(Chain):
    """Elements combine in order within a block. If the reducer rounds, blocks combine pairwise.

    Finished blocks wait on a stack that works like a binary counter: two totals of equally many
    blocks merge into one. So the error grows with the logarithm of the length.
    """

    def __init__(self, reducer: Reducer, lanes: int) -> None:
        super().__init__(reducer, lanes)
        self._stack: list[Pointer] = []
        if reducer.is_pairwise:
            self._stack = [lang.local(part.dtype, LEVELS * lanes) for part in self._identity]
            self._blocks, self._top = Var(0), Var(0)

    def end_block(self) -> None:
        if not self._stack:
            return
        with lang.loop(0, lang.trailing_zeros(~self._blocks.value)):
            self._absorb_top()
        for stack, part in zip(self._stack, self.state):
            (stack + self._top.value).store(part)
        self._top.value += self.lanes
        self._blocks.value += 1
        self.state = self._identity

    def _absorb_top(self) -> None:
        self._top.value -= self.lanes
        earlier = tuple((stack + self._top.value).load(self.lanes) for stack in self._stack)
        self.state = self.reducer.combine(earlier, self.state)

    def total(self, lanes: int) -> State:
        """Everything added so far, with the lanes combined until `lanes` are left."""
        if self._stack:
            with lang.loop(0, self._top.value, self.lanes, brief=True):
                self._absorb_top()
        return folded(self.reducer, self.state, lanes)
