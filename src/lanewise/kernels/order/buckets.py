"""Shares a long slice among threads: cut into pieces by position, and then into buckets by value.

One launch picks splitters from a sample. The next partitions each piece by them. In the last,
each bucket collects its share of every piece, and is then a range of the sorted slice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, int64, uint64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, temporary
from lanewise.kernels.order import quicksort
from lanewise.kernels.order.slices import Elements, Row, Slices

_SHORTEST_PIECE, _LONGEST_PIECE = 1 << 12, 1 << 16  # the longest stays in the second-level cache
_PIECES = 32

_LEVELS = 6  # even, so that a piece ends up where it started
COUNT = 1 << _LEVELS
_SAMPLES = 8 * COUNT
SAMPLE_CYCLES = 20 * _SAMPLES
_GOLDEN_RATIO = 0x9E37_79B9_7F4A_7C15


class RowPart(NamedTuple):
    """One of the parts into which a launch divides the work on a row."""

    row: Row
    row_number: Val
    number: Val


@contextmanager
def walk(frame: Frame, slices: Slices, parts: Size = 1) -> Iterator[RowPart]:
    """Loop over the kernel's items, of which each row has `parts`."""
    grid = slices.grid()
    with frame.walk([*grid, parts], frame.begin, frame.end) as (*coordinates, part):
        number = lang.const(0)
        for coordinate, extent in zip(coordinates, grid):
            number = number * frame.size(extent) + coordinate
        yield RowPart(slices.row(frame, coordinates), number, part)


class PerRow:
    """Temporary memory of which each row has its own."""

    def __init__(self, slices: Slices, dtype: DType, count: Size) -> None:
        self._count, self._buffer = count, temporary(dtype, slices.items() * count)

    def of(self, part: RowPart) -> Pointer:
        frame = part.row.frame
        return frame.pointer(self._buffer) + part.row_number * frame.size(self._count)


class Pieces:
    def __init__(self, slices: Slices) -> None:
        self._total = slices.length
        even = sizes.ceil_div(slices.length, _PIECES * _SHORTEST_PIECE) * _SHORTEST_PIECE
        self.length = sizes.maximum(sizes.minimum(even, _LONGEST_PIECE), _SHORTEST_PIECE)
        self.count = sizes.ceil_div(slices.length, self.length)

    def span(self, piece: RowPart) -> tuple[Val, Val]:
        size = piece.row.frame.size
        start = piece.number * size(self.length)
        return start, lang.lesser(start + size(self.length), size(self._total))


class Bucket(NamedTuple):
    start: Val  # where in the sorted slice
    size: Val
    highest: Val  # no word is above it
    is_constant: Val  # all words equal `highest`


class Buckets:
    def __init__(self, slices: Slices, dtype: DType) -> None:
        self.slices, self.dtype, self.pieces = slices, dtype, Pieces(slices)
        self._slack = quicksort.slack(dtype, slices.task.machine)
        self._pitch = self.pieces.length + self._slack
        self._words = PerRow(slices, dtype, self.pieces.count * self._pitch)
        self._bounds = PerRow(slices, int64, self.pieces.count * (COUNT + 1))
        self._splitters = PerRow(slices, dtype, COUNT)
        # Touched only by a bucket that is too large for a thread's scratch memory.
        self._overflow = PerRow(slices, dtype, 2 * (slices.length + COUNT * self._slack))

    def choose_splitters(
        self, part: RowPart, word_of: Callable[[Elements, Val], tuple[Val, Val | None]]
    ) -> tuple[Val, Val]:
        """Sample the row, and return the lowest and highest word that it met.

        `word_of(element, position)` gives a word, and whether it counts.
        """
        frame = part.row.frame
        sample, spare = (frame.scratch(self.dtype, _SAMPLES + self._slack) for _ in range(2))
        step, taken = frame.size(self.slices.length // _SAMPLES), Var(0)
        with lang.loop(0, _SAMPLES) as i:
            # Somewhere in the i-th stretch, so that periodic data cannot fall into step.
            fraction = ((i * _GOLDEN_RATIO).to(uint64) >> 48).to(int64)
            position = i * step + (fraction * step >> 16)
            sample[taken.value], counts = word_of(part.row.load(position), position)
            taken.value += 1 if counts is None else counts.to(int64)
        count = lang.greater(taken.value, 1)
        quicksort.sort(sample, spare, count, small=True)

        def quantile(i: Val) -> Val:
            return sample[lang.lesser((i + 1) * count >> _LEVELS, count - 1)]

        splitters, previous = self._splitters.of(part), Var(lang.const(0, self.dtype))
        previous.value = self.dtype.lowest
        with lang.loop(0, COUNT - 1) as i:
            word = quantile(i)  # one that repeats gets a bucket to itself
            repeats = (word == quantile(i + 1)) & (word > previous.value)
            splitters[i], previous.value = word - repeats.to(self.dtype), word
        splitters[COUNT - 1] = self.dtype.highest
        return sample[0], sample[count - 1]

    def staging(self, piece: RowPart) -> Pointer:
        """Where a piece's words must be for `split`. A vector's surplus lanes may follow them."""
        return self._words.of(piece) + piece.number * piece.row.frame.size(self._pitch)

    def split(self, piece: RowPart, count: Val, tied_bits: Val | None = None) -> None:
        """Order a piece's words by bucket. Those that differ only in `tied_bits` share one."""
        words, spare = self.staging(piece), piece.row.frame.scratch(self.dtype, self.pieces.length)
        bounds = self._bounds.of(piece) + piece.number * (COUNT + 1)
        bounds[0], bounds[COUNT] = 0, count
        with lang.loop(0, _LEVELS) as level:
            source, target = (_choose(level & 1 == side, words, spare) for side in (0, 1))
            half = COUNT // 2 >> level
            with lang.loop(0, COUNT, 2 * half) as first:
                start, stop = bounds[first], bounds[first + 2 * half]
                pivot = self._splitters.of(piece)[first + half - 1]
                pivot = pivot if tied_bits is None else pivot | tied_bits
                lows = quicksort.partition(source + start, target + start, stop - start, pivot)
                bounds[first + half] = start + lows

    @contextmanager
    def _shares(self, bucket: RowPart) -> Iterator[tuple[Val, Val, Val]]:
        """Loop over the pieces, yielding each one's number and the span of a bucket in it."""
        with lang.loop(0, bucket.row.frame.size(self.pieces.count)) as piece:
            bounds = self._bounds.of(bucket) + piece * (COUNT + 1) + bucket.number
            yield piece, bounds[0], bounds[1]

    def measure(self, bucket: RowPart) -> Bucket:
        before, through = Var(0), Var(0)
        with self._shares(bucket) as (_, start, stop):
            before.value += start
            through.value += stop
        splitters = self._splitters.of(bucket)
        below, highest = splitters[lang.greater(bucket.number - 1, 0)], splitters[bucket.number]
        lowest = lang.select(bucket.number == 0, self.dtype.lowest, below + 1)
        return Bucket(before.value, through.value - before.value, highest, lowest == highest)

    def collect(self, bucket: RowPart, measured: Bucket) -> tuple[Pointer, Pointer]:
        """A bucket's words, and spare memory to sort them with."""
        frame, lanes = bucket.row.frame, lang.machine().lanes(self.dtype)
        capacity = self.slices.length // (COUNT // 4)
        own = frame.scratch(self.dtype, 2 * (capacity + self._slack))
        shared = self._overflow.of(bucket) + 2 * (measured.start + bucket.number * self._slack)
        words = _choose(measured.size <= frame.size(capacity), own, shared)
        filled = Var(0)
        with self._shares(bucket) as (piece, start, stop):
            source = self.staging(bucket._replace(number=piece)) + start
            with lang.loop(0, stop - start, lanes) as i:
                (words + filled.value + i).store((source + i).load(lanes))
            filled.value += stop - start
        return words, words + measured.size + self._slack


def _choose(condition: Val, a: Pointer, b: Pointer) -> Pointer:
    return lang.pointer_to(lang.select(condition, a.address(), b.address()), a.dtype)
