"""The running states of a reduction for more neighbouring rows than the registers hold."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Val
from lanewise.ir.reducers import Reducer, State
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.accumulator import settled


class Strip:
    """An `Accumulator` in memory for `room` lanes, of which it uses `width`. It rounds alike."""

    def __init__(self, frame: Frame, reducer: Reducer, room: Size, width: Val, lanes: int) -> None:
        self.reducer, self._width, self._lanes = reducer, width, lanes
        identity = reducer.identity() * (1 + reducer.is_compensated)
        planes = [frame.scratch(part.dtype, room) for part in identity]
        self._state, self._earlier = planes[: len(reducer.identity())], planes[-1]
        with lang.loop(0, width, lanes, brief=True) as offset:
            for plane, part in zip(planes, identity):
                (plane + offset).store(lang.splat(part, lanes))

    def load(self, offset: Val, lanes: int) -> State:
        return tuple((plane + offset).load(lanes) for plane in self._state)

    def store(self, offset: Val, state: State) -> None:
        for plane, part in zip(self._state, state):
            (plane + offset).store(part)

    def end_block(self) -> None:
        if self.reducer.is_compensated:
            with lang.loop(0, self._width, self._lanes, brief=True) as offset:
                earlier = self._earlier + offset
                total, lost = settled(earlier.load(self._lanes), *self.load(offset, self._lanes))
                earlier.store(total)
                self.store(offset, (lost,))

    def total(self, offset: Val) -> State:
        state = self.load(offset, self._lanes)
        if not self.reducer.is_compensated:
            return state
        return ((self._earlier + offset).load(self._lanes) + state[0],)
