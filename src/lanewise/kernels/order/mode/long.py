"""The mode of a few long slices, each shared among the threads.

A sample suggests a window of keys, and each piece makes a histogram of it. If the window is too
wide, or a key falls outside it, the slice is sorted by buckets instead.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int8, int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import buckets, histograms, keys, quicksort
from lanewise.kernels.order.buckets import Buckets, PerRow, Pieces, RowPart
from lanewise.kernels.order.mode import counting
from lanewise.kernels.order.mode.elements import counted, report
from lanewise.kernels.order.slices import Elements, Slices
from lanewise.kernels.task import Task

_ORIGIN, _WIDTH, _FAILED = range(3)


class _LongMode:
    def __init__(self, task: Task) -> None:
        self.task, self.slices = task, Slices(task)
        self.dtype, self.pieces = counting.stored_dtype(self.slices), Pieces(self.slices)
        self.are_bytes = self.dtype is int8  # their window is always all 256
        self.most_bins = histograms.BYTE_BINS if self.are_bytes else self.pieces.length
        self.bins = PerRow(self.slices, int32, self.pieces.count * self.most_bins)
        self.state = PerRow(self.slices, int64, 3)
        self.buckets = Buckets(self.slices, self.dtype)
        self.winners = PerRow(self.slices, int64, 2 * buckets.COUNT)  # keys, and then counts

    def window(self, part: RowPart) -> tuple[Val, Val]:
        """Its first key and its width, which is whole vectors of bins."""
        if self.are_bytes:
            return lang.const(int8.lowest), lang.const(histograms.BYTE_BINS)
        return self.state.of(part)[_ORIGIN], self.state.of(part)[_WIDTH]

    def failed(self, part: RowPart) -> Val:
        if self.are_bytes:
            return lang.const(0) != 0
        return (self.state.of(part) + _FAILED).atomic("load") != 0

    def sample(self) -> Launch:
        def word_of(element: Elements, _: Val) -> tuple[Val, Val | None]:
            return keys.encode(element.values).to(self.dtype), counted(self.task, element)

        with kernel("mode_sample", self.task.machine) as frame:
            with buckets.walk(frame, self.slices) as part:
                low, high = (x.to(int64) for x in self.buckets.choose_splitters(part, word_of))
                most, spread = frame.size(self.most_bins), (high - low).unsigned_bits()
                width = lang.lesser(3 * spread.signed_bits() + 512 & -64, most)
                margin = width - spread.signed_bits() >> 1
                state = self.state.of(part)
                state[_ORIGIN] = lang.greater(low, int64.lowest + margin) - margin
                state[_WIDTH], state[_FAILED] = width, (spread >= most.unsigned_bits()).to(int64)
        return frame.launch(self.slices.items(), buckets.SAMPLE_CYCLES)

    def tally(self) -> Launch:
        machine, pieces = self.task.machine, self.pieces
        with kernel("mode_tally", machine) as frame:
            memory = frame.scratch(self.dtype, pieces.length + machine.lanes(self.dtype))
            with buckets.walk(frame, self.slices, pieces.count) as piece:
                with lang.when(~self.failed(piece)):
                    origin, width = self.window(piece)
                    bins = self.bins.of(piece) + piece.number * width
                    histograms.clear(bins, width)
                    loaded = counting.load_keys(piece.row, memory, pieces.span(piece))
                    below_end = (loaded.high - origin).unsigned_bits() < width.unsigned_bits()
                    fits = (loaded.low >= origin) & below_end
                    with lang.when(fits & (loaded.size > 0)):
                        histograms.tally(loaded, bins + (loaded.low - origin))
                    if not self.are_bytes:
                        with lang.when(~fits & (loaded.size > 0)):
                            (self.state.of(piece) + _FAILED).atomic("exchange", 1)
        return frame.launch(self.slices.items() * pieces.count, pieces.length)

    def split(self) -> Launch:
        pieces = self.pieces
        with kernel("mode_split", self.task.machine) as frame:
            with buckets.walk(frame, self.slices, pieces.count) as piece:
                with lang.when(self.failed(piece)):
                    memory = self.buckets.staging(piece)
                    loaded = counting.load_keys(piece.row, memory, pieces.span(piece))
                    self.buckets.split(piece, loaded.size)
        return frame.launch(self.slices.items() * pieces.count, 2 * pieces.length)

    def search_buckets(self) -> Launch:
        with kernel("mode_of_buckets", self.task.machine) as frame:
            with buckets.walk(frame, self.slices, buckets.COUNT) as part:
                with lang.when(self.failed(part)):
                    bucket, winner = self.buckets.measure(part), self.winners.of(part) + part.number
                    winner[0], winner[buckets.COUNT] = bucket.highest.to(int64), bucket.size
                    with lang.when(~bucket.is_constant):
                        words, spare = self.buckets.collect(part, bucket)
                        quicksort.sort(words, spare, bucket.size)
                        winner[0], winner[buckets.COUNT] = counting.longest_run(words, bucket.size)
        cycles = 3 * self.slices.length // buckets.COUNT
        return frame.launch(self.slices.items() * buckets.COUNT, cycles)

    def _add_histograms(self, part: RowPart, totals: Pointer, width: Val) -> None:
        lanes = self.task.machine.lanes(int64)
        histograms.clear(totals, width)
        with lang.loop(0, part.row.frame.size(self.pieces.count)) as piece:
            with lang.loop(0, width, lanes) as i:
                own = (self.bins.of(part) + piece * width + i).load(lanes).to(int64)
                (totals + i).store((totals + i).load(lanes) + own)

    def conclude(self) -> Launch:
        with kernel("mode_conclude", self.task.machine) as frame:
            totals = frame.scratch(int64, self.most_bins)
            with buckets.walk(frame, self.slices) as part:
                key, count = Var(0), Var(0)
                with lang.when(~self.failed(part)):
                    origin, width = self.window(part)
                    self._add_histograms(part, totals, width)
                    first, count.value = histograms.fullest(totals, width)
                    key.value = origin + first
                if not self.are_bytes:
                    with lang.otherwise():
                        winners = self.winners.of(part)
                        counts = winners + buckets.COUNT
                        first, count.value = histograms.fullest(counts, lang.const(buckets.COUNT))
                        key.value = winners[first]
                report(part.row, key.value, count.value)
        return frame.launch(self.slices.items(), self.slices.length // 16)


def mode_of_long_rows(task: Task) -> list[Launch]:
    mode = _LongMode(task)
    if mode.are_bytes:
        return [mode.tally(), mode.conclude()]
    return [mode.sample(), mode.tally(), mode.split(), mode.search_buckets(), mode.conclude()]
