"""Counts what a region stands for, and stops a reading that would take longer than it saves."""

from __future__ import annotations

from dataclasses import dataclass, replace

from lanewise.ir import sizes
from lanewise.ir.sizes import Size, Sym
from lanewise.python.executor import Frame
from lanewise.python.script import TooLong

# What unrolling may cost. Operators on tensors are exempt: their Python is never faster.
MAX_OPERATIONS = 300
_MAX_STEPS = 10_000
_STEPS_PER_TENSOR_OPERATION = 200
_MAX_TERMS = 16  # of the work, as a polynomial. Each addition takes as long as it has terms.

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

    def add_elements(self, count: Size) -> None:
        """The first few shapes tell the scale of a call. The rest count as they are in this one."""
        is_long = isinstance(self.work, Sym) and len(self.work.terms) >= _MAX_TERMS
        self.work += sizes.hint(count) if is_long or sizes.is_late(count) else count

    def since(self, before: Tally) -> int:
        return self.operations - before.operations


@dataclass(frozen=True)
class _Repetition:
    """A loop or a recursion that began at a step, and lasts while a frame is at some positions."""

    frame: Frame
    positions: frozenset[int]
    step: int
    tally: Tally
    is_open: bool  # whether a region can end at the start of each round

    def too_long(self, now: Tally) -> TooLong:
        has_arrays = now.arrays > self.tally.arrays  # or no round could pay for a region
        return TooLong(self.step, by_rounds=self.is_open and has_arrays)


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._outermost: _Repetition | None = None

    def repeat(
        self, frame: Frame, positions: frozenset[int], step: int, tally: Tally, *, is_open: bool
    ) -> None:
        if self._outermost is None:
            self._outermost = _Repetition(frame, positions, step, replace(tally), is_open)

    def foresee(self, frame: Frame, tally: Tally, share: float) -> None:
        """Stop at once if a loop is sure to be too long, of whose rounds this share is read."""
        loop, positions = self._outermost, frame.listing.cycles[frame.next].positions
        is_outermost = loop and loop.frame is frame and loop.positions is positions
        if loop and is_outermost and tally.since(loop.tally) > MAX_OPERATIONS * share:
            raise loop.too_long(tally)

    def spend(self, frame: Frame, step: int, tally: Tally) -> None:
        """For one instruction. Once all is spent, Python takes over where repeating began."""
        self._steps += 1
        is_spent = self._steps > _MAX_STEPS + _STEPS_PER_TENSOR_OPERATION * tally.tensors
        outermost = self._outermost
        if outermost and frame is outermost.frame and frame.next not in outermost.positions:
            outermost = self._outermost = None
        if outermost is None:
            if is_spent:
                raise TooLong(step, by_rounds=False)
        elif is_spent or tally.since(outermost.tally) > MAX_OPERATIONS:
            raise outermost.too_long(tally)
