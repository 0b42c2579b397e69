"""How a machine multiplies blocks of weights and of activations, and how both lie in memory.

All is counted in int32 words. A word of activations is four elements of a row. It is broadcast, and
meets a vector that has the same four elements of one weight row, or column of the result, in each
lane. So no sum ever crosses lanes.

| A block of    | Its words                                                                    |
| activations   | 8 of int8, the scale as float32, and what its sums start from                |
| a panel       | for each word of codes a vector from each half, then one of bfloat16 scales  |
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.kernel import Machine
from lanewise.ir.quantised import BLOCK, NIBBLE_ZERO

STEPS = BLOCK // 4  # words of int8 in a block
SCALE, START, ROW_WORDS = STEPS, STEPS + 1, STEPS + 2
VECTORS = 2  # across a panel, whose scales then fill one


class Scheme(NamedTuple):
    machine: Machine
    bits: int  # of a weight

    @property
    def lanes(self) -> int:
        return self.machine.vector_bytes // 4

    @property
    def width(self) -> int:
        """A panel's columns."""
        return VECTORS * self.lanes

    @property
    def code_words(self) -> int:
        """Those of one column in one block."""
        return STEPS * self.bits // 8

    @property
    def block_words(self) -> int:
        """Those of a panel in one block."""
        return self.code_words * self.width + self.lanes

    @property
    def has_dot(self) -> bool:
        return self.machine.byte_dot in ("mixed", "signed")

    @property
    def zero(self) -> int:
        """The code of a weight of 0 in a panel. A sum starts from minus what this adds to it."""
        if self.bits == 4:
            return NIBBLE_ZERO
        return 128 if self.machine.byte_dot == "mixed" else 0

    @property
    def bounds_fours(self) -> bool:
        """Whether activations are scaled so that four products by int8 fit an int16.

        Widening a sum takes a multiplication too, so this spares a quarter of them. It costs
        little precision, since four elements are seldom much more than twice the largest.
        """
        return self.bits == 8 and not self.has_dot
