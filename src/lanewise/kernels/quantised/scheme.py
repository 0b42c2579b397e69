"""How a machine multiplies blocks of weights and of activations, and how both lie in memory.

All is counted in int32 words. A word of activations is four elements of a row. It is broadcast, and
meets a vector that has the same four elements of one weight row, or column of the result, in each
lane. So no sum ever crosses lanes.

| A block of    | Its words                                                                    |
| activations   | 8 of int8, the float32 scale, what its sums start from, and any multipliers  |
| a panel       | for each word of codes a vector from each half, then one of bfloat16 scales  |
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.kernel import Machine
from lanewise.ir.quantised import BLOCK, NIBBLE_ZERO

STEPS = BLOCK // 4  # words of int8 in a block
SCALE, START, MULTIPLIERS = STEPS, STEPS + 1, STEPS + 2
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
        return 0 if self.machine.byte_dot == "signed" else 128

    @property
    def has_multipliers(self) -> bool:
        """Whether each four activations have a scale of their own: an int16 times the block's.

        Without a dot product, sums start as int16, and four products by a code must fit one.
        That leaves them 6 to 8 bits each. But widening a sum is a multiplication anyway, and
        takes their multiplier for nothing. So an outlier costs only three other elements.
        The four are elements 2j and 2j + 1 of each half of the block.
        """
        return self.bits == 8 and not self.has_dot

    @property
    def row_words(self) -> int:
        """Those of a row of activations in one block."""
        return MULTIPLIERS + STEPS // 2 * self.has_multipliers
