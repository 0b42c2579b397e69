"""The running states of a reduction for more neighbouring rows than the registers hold."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val, Var
from lanewise.ir.reducers import Reducer, State
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.accumulator import LEVELS


class Strip:
    """An `Accumulator` in memory for `width` lanes, a multiple of `lanes`. It rounds alike.

    The block being added is the top of the stack.
    """

    def __init__(
        self, frame: Frame, reducer: Reducer, width: Size, lanes: int, blocks: Size
    ) -> None:
        self.reducer, self.lanes, self._width = reducer, lanes, frame.size(width)
        self._identity = tuple(lang.splat(part, lanes) for part in reducer.identity())
        levels = sizes.minimum(blocks, LEVELS) + 1 if reducer.is_pairwise else 1
        self._stack = [frame.scratch(part.dtype, levels * width) for part in self._identity]
        self._blocks, self._top = Var(0), Var(0)
        self._clear()

    def load(self, offset: Val, lanes: int) -> State:
        return tuple((stack + self._top.value + offset).load(lanes) for stack in self._stack)

    def store(self, offset: Val, state: State) -> None:
        for stack, part in zip(self._stack, state):
            (stack + self._top.value + offset).store(part)

    def end_block(self) -> None:
        if self.reducer.is_pairwise:
            self._merge(lang.trailing_zeros(~self._blocks.value))
            self._top.value += self._width
            self._blocks.value += 1
            self._clear()

    def finish(self) -> None:
        """Make `load` give the totals."""
        if self.reducer.is_pairwise:
            self._merge(lang.popcount(self._blocks.value))

    def _clear(self) -> None:
        with lang.loop(0, self._width, self.lanes, brief=True) as offset:
            self.store(offset, self._identity)

    def _merge(self, levels: Val) -> None:
        with lang.loop(0, levels):
            self._top.value -= self._width
            with lang.loop(0, self._width, self.lanes, brief=True) as offset:
                pair = (self.load(place, self.lanes) for place in (offset, offset + self._width))
                self.store(offset, self.reducer.combine(*pair))
