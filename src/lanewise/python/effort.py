"""Counts what a region stands for, and stops a reading that would take longer than it saves."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.ir.sizes import Size
from lanewise.python.machine import Frame
from lanewise.python.script import TooLong

# What unrolling may cost. Operators on tensors are exempt: their Python is never faster.
MAX_OPERATIONS = 300
_MAX_STEPS = 10_000
_STEPS_PER_TENSOR_OPERATION = 200

# What Python would take, roughly, in nanoseconds. An element takes one.
NUMBER_COST, SCALAR_COST, ARRAY_COST, TENSOR_COST = 40, 80, 700, 5000


@dataclass
class Tally:
    """The operations that have been recorded, and the nanoseconds of Python's that they save."""

    scalars: int = 0
    arrays: int = 0
    tensors: int = 0
    work: Size = 0

    @property
    def operations(self) -> int:
        return self.scalars + self.arrays


@dataclass(frozen=True)
class _Repetition:
    """A loop or a recursion that began at a step, and lasts while a frame is at some positions."""

    frame: Frame
    positions: frozenset[int]
    step: int
    operations: int


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._outermost: _Repetition | None = None

    def repeat(self, frame: Frame, positions: frozenset[int], step: int, tally: Tally) -> None:
        if self._outermost is None:
            self._outermost = _Repetition(frame, positions, step, tally.operations)

    def spend(self, frame: Frame, step: int, tally: Tally) -> None:
        """For one instruction. Once all is spent, Python takes over where repeating began."""
        self._steps += 1
        is_spent = self._steps > _MAX_STEPS + _STEPS_PER_TENSOR_OPERATION * tally.tensors
        if (outermost := self._outermost) is not None:
            if frame is outermost.frame and frame.next not in outermost.positions:
                self._outermost = None
            else:
                step = outermost.step
                is_spent |= tally.operations - outermost.operations > MAX_OPERATIONS
        if is_spent:
            raise TooLong(step)
