"""Sorts one sequence that fills several registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanewise.ir import lang
from lanewise.ir.lang import Val
from lanewise.kernels.order import networks


class _Registers:
    """A sequence in registers. Each bit of an element's number is a bit of its lane or register.

    Elements can be compared only across registers, so a bit that is in the lanes first trades
    places with one that is not. That takes one shuffle a register, and wastes no lane.
    """

    def __init__(self, vectors: Sequence[Val]) -> None:
        self.vectors, self.lanes = list(vectors), vectors[0].lanes
        count = len(vectors).bit_length() - 1
        self.register_bits = list(range(count))
        self.lane_bits = list(range(count, count + self.lanes.bit_length() - 1))

    def _pairs(self, bit: int) -> Iterator[tuple[int, int]]:
        step = 1 << self.register_bits.index(bit)
        return ((i, i + step) for i in range(len(self.vectors)) if not i & step)

    def trade(self, lane_bit: int, register_bit: int) -> None:
        place, lanes = self.lane_bits.index(lane_bit), self.lanes
        step = 1 << place
        clear = [lanes + lane - step if lane & step else lane for lane in range(lanes)]
        for i, j in self._pairs(register_bit):
            a, b = self.vectors[i], self.vectors[j]
            self.vectors[i] = lang.shuffle(a, clear, b)
            self.vectors[j] = lang.shuffle(a, [source + step for source in clear], b)
        self.lane_bits[place] = register_bit
        self.register_bits[self.register_bits.index(register_bit)] = lane_bit

    def reverse_upper_runs(self, bit: int) -> None:
        """Of each two runs of 2**bit elements, turn the second around."""
        registers, lanes = (
            sum(1 << place for place, own in enumerate(bits) if own < bit)
            for bits in (self.register_bits, self.lane_bits)
        )
        before = list(self.vectors)
        for _, j in self._pairs(bit):
            mirrored = [lane ^ lanes for lane in range(self.lanes)]
            self.vectors[j] = lang.shuffle(before[j ^ registers], mirrored)

    def compare(self, bit: int) -> None:
        for i, j in self._pairs(bit):
            self.vectors[i], self.vectors[j] = networks.min_max(self.vectors[i], self.vectors[j])

    def in_memory_order(self) -> list[Val]:
        low = len(self.lane_bits)
        while max(self.lane_bits) >= low:
            place = next(place for place, bit in enumerate(self.lane_bits) if bit >= low)
            wanted = place if place in self.register_bits else min(self.register_bits)
            self.trade(self.lane_bits[place], wanted)

        def place_of(number: int, bits: list[int]) -> int:
            return sum((number >> bit & 1) << place for place, bit in enumerate(bits))

        lanes = [place_of(lane, self.lane_bits) for lane in range(self.lanes)]
        order = [place_of(i << low, self.register_bits) for i in range(len(self.vectors))]
        return [lang.shuffle(self.vectors[i], lanes) for i in order]


def sort(vectors: Sequence[Val]) -> list[Val]:
    """All the lanes of 2, 4, 8, ... vectors, ascending from the first one's first lane."""
    registers = _Registers(networks.sort(vectors))  # every lane now holds a sorted run
    steps = [(top, bit) for top in registers.lane_bits for bit in range(top, -1, -1)]
    for done, (top, bit) in enumerate(steps):
        if bit in registers.lane_bits:
            # Give up the bit that is needed last. In the end, the lowest belong in the lanes.
            future = [bit for _, bit in steps[done:]] + list(range(top, -1, -1))
            registers.trade(bit, max(registers.register_bits, key=future.index))
        if bit == top:
            registers.reverse_upper_runs(top)
        registers.compare(bit)
    return registers.in_memory_order()
