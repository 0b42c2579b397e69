"""Sorts a few long slices, each shared among the threads by buckets."""

from __future__ import annotations

import operator

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import buckets
from lanewise.kernels.order.buckets import Buckets, PerRow, RowPart
from lanewise.kernels.order.slices import Elements, Slices
from lanewise.kernels.order.sorting import words
from lanewise.kernels.order.sorting.words import Packing, Survey, Words
from lanewise.kernels.task import Task

# What is known of a piece, and then of the row: whether it is in order, and its `Survey`.
_IN_ORDER, _LOW, _HIGH, _VARYING, _FACTS = range(5)
_COMBINE = (lang.lesser, lang.lesser, lang.greater, operator.or_)


class _LongSort:
    def __init__(self, task: Task) -> None:
        self.task, self.slices = task, Slices(task)
        self.packing = Packing(self.slices)
        self.buckets = Buckets(self.slices, self.packing.dtype)
        self.pieces = self.buckets.pieces
        self.facts = PerRow(self.slices, int64, self.pieces.count * _FACTS)

    def _is_in_order(self, part: RowPart) -> Val:
        return self.facts.of(part)[_IN_ORDER] != 0

    def _words(self, part: RowPart) -> Words:
        facts = self.facts.of(part)
        known = (
            None if self.packing.is_exact else Survey(facts[_LOW], facts[_HIGH], facts[_VARYING])
        )
        return Words(part.row, self.packing, known)

    def survey(self) -> Launch:
        with kernel("sort_survey", self.task.machine) as frame:
            with buckets.walk(frame, self.slices, self.pieces.count) as piece:
                facts, span = self.facts.of(piece) + piece.number * _FACTS, self.pieces.span(piece)
                facts[_IN_ORDER] = words.is_in_order(piece.row, span).to(int64)
                if not self.packing.is_exact:
                    facts[_LOW], facts[_HIGH], facts[_VARYING] = words.survey(piece.row, span)
        return frame.launch(self.slices.items() * self.pieces.count, self.pieces.length // 4)

    def sample(self) -> Launch:
        with kernel("sort_sample", self.task.machine) as frame:
            with buckets.walk(frame, self.slices) as part:
                facts = self.facts.of(part)
                for fact in [_IN_ORDER] if self.packing.is_exact else range(_FACTS):
                    overall = Var(facts[fact])
                    with lang.loop(1, frame.size(self.pieces.count)) as piece:
                        overall.value = _COMBINE[fact](overall.value, facts[piece * _FACTS + fact])
                    facts[fact] = overall.value
                with lang.when(~self._is_in_order(part)):
                    own = self._words(part)

                    def word_of(element: Elements, position: Val) -> tuple[Val, None]:
                        return own.of(words.key_of(self.task, element.values), position), None

                    self.buckets.choose_splitters(part, word_of)
        return frame.launch(self.slices.items(), buckets.SAMPLE_CYCLES)

    def split(self) -> Launch:
        with kernel("sort_split", self.task.machine) as frame:
            with buckets.walk(frame, self.slices, self.pieces.count) as piece:
                start, stop = span = self.pieces.span(piece)
                with lang.when(self._is_in_order(piece)):
                    words.copy_out(piece.row, span)
                with lang.otherwise():
                    own = self._words(piece)
                    own.load(self.buckets.staging(piece), span)
                    self.buckets.split(piece, stop - start, own.tied_bits)
        return frame.launch(self.slices.items() * self.pieces.count, 3 * self.pieces.length)

    def _sort_bucket(self, part: RowPart) -> None:
        bucket, own = self.buckets.measure(part), self._words(part)
        needs_sort = bucket.start < part.row.frame.size(words.wanted_count(self.task))
        if not self.packing.has_positions:
            needs_sort = ~bucket.is_constant
            with lang.when(bucket.is_constant):
                own.repeat_out(bucket.highest, bucket.size, bucket.start)
        with lang.when(needs_sort):
            own.sort_out(*self.buckets.collect(part, bucket), bucket.size, bucket.start)

    def sort_buckets(self) -> Launch:
        with kernel("sort_buckets", self.task.machine) as frame:
            with buckets.walk(frame, self.slices, buckets.COUNT) as part:
                with lang.when(~self._is_in_order(part)):
                    self._sort_bucket(part)
        cycles = self.packing.dtype.itemsize * self.slices.length // buckets.COUNT
        return frame.launch(self.slices.items() * buckets.COUNT, cycles)


def sort_long_rows(task: Task) -> list[Launch]:
    sort = _LongSort(task)
    return [sort.survey(), sort.sample(), sort.split(), sort.sort_buckets()]
