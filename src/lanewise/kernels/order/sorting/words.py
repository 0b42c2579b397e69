"""Turns elements into words whose plain order is the wanted one, and sorted words into outputs.

A word is a key, or a key above a position, which makes any sort stable. Where the two do not fit
64 bits, a word holds only the leading bits of the key, and the few ties are settled afterwards.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from lanewise.errors import UnsupportedError
from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Sort
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.ir.sizes import Size
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.order import keys, quicksort, ties
from lanewise.kernels.order.histograms import Bounds
from lanewise.kernels.order.slices import Elements, Row, Slices, slice_length
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

VALUES, INDICES = range(2)
Span = tuple[Val, Val]


def wanted_count(task: Task) -> Size:
    """How many elements of each slice the outputs hold."""
    output = next(buffer for buffer in task.outputs if buffer is not None)
    return sizes.product(output.shape[dim] for dim in task.dims)


def is_partial(task: Task) -> bool:
    return not sizes.identical(wanted_count(task), slice_length(task))


def key_of(task: Task, values: Val) -> Val:
    descending = task.algorithm_as(Sort).descending
    return ~keys.encode(values) if descending else keys.encode(values)


def value_of(task: Task, key: Val) -> Val:
    dtype, descending = task.inputs[0].dtype, task.algorithm_as(Sort).descending
    key = key.to(keys.key_dtype(dtype))
    return keys.decode(~key if descending else key, dtype)


def pack(key: Val, position: Val, dtype: DType) -> Val:
    """A whole key above a position."""
    return key.to(dtype) << dtype.bits - key.dtype.bits | position.to(dtype)


def unpack(word: Val, key_bits: int) -> tuple[Val, Val]:
    position_bits = word.dtype.bits - key_bits
    return word >> position_bits, (word & (1 << position_bits) - 1).to(int64)


def write(row: Row, key: Val, positions: Val, rank: Val, mask: Val | None) -> None:
    row.store(INDICES, positions, rank, mask)
    if VALUES in row.slices.outputs:
        values = ties.exact(row, value_of(row.slices.task, key), positions, mask)
        row.store(VALUES, values, rank, mask)


def is_in_order(row: Row, span: Span) -> Val:
    """Whether no element of a span is above the one after it. It stops at the first that is."""
    task, lanes = row.slices.task, lang.machine().lanes(row.slices.dtype)
    stop = lang.lesser(span[1], row.frame.size(row.slices.length) - 1)

    def falls(position: Val) -> Val:
        mask = lang.first_lanes(stop - position, lanes)
        here, after = (key_of(task, row.load(position + i, lanes, mask).values) for i in (0, 1))
        return (here > after) & mask

    return lang.find_first(span[0], stop, lanes, falls) >= stop


def copy_out(row: Row, span: Span) -> None:
    """Write the outputs for a span of a slice that is in order."""
    lanes = lang.machine().lanes(int64 if INDICES in row.slices.outputs else row.slices.dtype)

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        row.store(VALUES, elements.values, position, mask)
        row.store(INDICES, position + lang.iota(lanes), position, mask)

    stop = lang.lesser(span[1], row.frame.size(wanted_count(row.slices.task)))
    row.scan(step, lanes, (span[0], lang.greater(stop, span[0])))


def fill_out(row: Row, value: Val, start: Val, stop: Val) -> None:
    lanes = lang.machine().lanes(value.dtype)
    sweep(start, stop, lanes, lambda i, mask: row.store(VALUES, lang.splat(value, lanes), i, mask))


class Survey(NamedTuple):
    """What words that are not exact must know of their keys, as int64."""

    low: Val
    high: Val
    varying: Val  # a bit that is clear here is the same in all of them


def survey(row: Row, span: Span, memory: Pointer | None = None) -> Survey:
    """It can also store the keys."""
    dtype = keys.key_dtype(row.slices.dtype)
    lanes = lang.machine().lanes(dtype)
    bounds, varying = Bounds(dtype), Var(lang.const(0, dtype, lanes))

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        key = key_of(row.slices.task, elements.values)
        read_ahead(row, position, lanes)
        bounds.add(key, mask)
        varying.value |= keys.encode(elements.values)  # garbage can only make it cautious
        if memory is not None:
            (memory + (position - span[0])).store(key)

    row.scan(step, lanes, span)
    return Survey(*bounds.result(), lang.fold_lanes(operator.or_, varying.value).to(int64))


class Packing:
    """What the words of a task hold."""

    def __init__(self, slices: Slices) -> None:
        task, self.key_bits = slices.task, slices.dtype.bits
        self.has_positions = INDICES in slices.outputs or is_partial(task)
        self.dtype, self.is_exact = quicksort.word_dtype(self.key_bits, task.machine), True
        if self.has_positions:
            widths = (bits for bits in (32, 64) if bits > self.key_bits)
            bits = next((b for b in widths if slices.length <= 1 << b - self.key_bits), None)
            self.dtype, self.is_exact = quicksort.word_dtype(bits or 64, task.machine), bool(bits)
        if self.key_bits == 64 and self.has_positions and slices.length > 1 << 32:
            raise UnsupportedError(f"a slice of {slices.dtype} can have at most 2**32 elements")
        self.lanes = task.machine.lanes(self.dtype)
        self.slack = quicksort.slack(self.dtype, task.machine)


class Words:
    """The words of one row. Unless their packing is exact, that takes a survey of their keys."""

    def __init__(self, row: Row, packing: Packing, known: Survey | None) -> None:
        self.row, self.packing, self.task = row, packing, row.slices.task
        self.tied_bits: Val | None = None  # words that differ only here may be out of order
        if known is not None:
            self._low = known.low
            self._position_bits = quicksort.bit_length(row.frame.size(row.slices.length) - 1)
            key_bits = quicksort.bit_length(known.high - known.low)
            self._dropped = lang.greater(key_bits + self._position_bits - 64, 0)
            self._position_mask = (1 << self._position_bits) - 1
            # Whole numbers in float64, for example, end in zeros that nobody misses.
            self._loses_nothing = known.varying & (1 << self._dropped) - 1 == 0
            self.tied_bits = lang.select(self._loses_nothing, 0, self._position_mask)

    def _above(self, bits: Val, position: Val) -> Val:
        return (bits << self._position_bits | position) ^ int64.lowest

    def _held(self, word: Val) -> Val:
        """The bits of its key that an inexact word has."""
        return _shifted_down(word ^ int64.lowest, self._position_bits)

    def of(self, key: Val, first: Val) -> Val:
        """The words for the keys at consecutive positions."""
        dtype = self.packing.dtype
        if not self.packing.has_positions:
            return key.to(dtype)
        positions = first.to(dtype) + lang.iota(key.lanes, dtype)
        if self.packing.is_exact:
            return pack(key, positions, dtype)
        return self._above(_shifted_down(key.to(int64) - self._low, self._dropped), positions)

    def load(self, words: Pointer, span: Span) -> None:
        """Store the words of a span. Up to a vector of garbage follows them."""

        def step(position: Val, elements: Elements, _: Val | None) -> None:
            read_ahead(self.row, position, self.packing.lanes)
            word = self.of(key_of(self.task, elements.values), position)
            (words + (position - span[0])).store(word)

        self.row.scan(step, self.packing.lanes, span)

    def sort_out(self, words: Pointer, spare: Pointer, count: Val, start: Operand = 0) -> None:
        """Sort words, and write them to the outputs from `start` on, as far as those go."""
        row, packing, lanes = self.row, self.packing, self.packing.lanes
        wanted = lang.lesser(count, row.frame.size(wanted_count(self.task)) - start)
        quicksort.sort(words, spare, count, wanted if packing.is_exact else None)
        if not packing.is_exact:
            self._settle(words, spare, count)

        def step(i: Val, mask: Val | None) -> None:
            word = (words + i).load(lanes)
            if not packing.has_positions:
                return row.store(VALUES, value_of(self.task, word), start + i, mask)
            if packing.is_exact:
                key, positions = unpack(word, packing.key_bits)
            else:
                key, positions = (spare + i).load(lanes), word & self._position_mask
            write(row, key, positions, start + i, mask)

        sweep(lang.const(0), wanted, lanes, step)
        if not packing.has_positions and row.slices.dtype.is_floating_point:
            self._restore_ties(words, count, lang.as_value(start))

    def _settle(self, words: Pointer, ordered: Pointer, count: Val) -> None:
        """Put the whole keys of sorted words in `ordered`, and sort what then shows disorder."""
        lanes = self.packing.lanes
        with lang.when(self._loses_nothing):
            with lang.loop(0, count, lanes) as i:
                held = self._held((words + i).load(lanes))
                (ordered + i).store(self._low + (held << self._dropped))
        with lang.otherwise():
            with lang.loop(0, count) as i:
                element = self.row.load(words[i] & self._position_mask)
                ordered[i] = key_of(self.task, element.values).to(int64)

            def falls(i: Val) -> Val:
                return (ordered + i).load(lanes) > (ordered + i + 1).load(lanes)

            cursor = Var(0)
            with lang.forever():
                fall = lang.find_first(cursor.value, count - 1, lanes, falls)
                lang.break_if(fall >= count - 1)
                held, first = self._held(words[fall]), Var(fall)
                with lang.forever():
                    lang.break_if(first.value == cursor.value)
                    lang.break_if(self._held(words[first.value - 1]) != held)
                    first.value -= 1
                cursor.value = lang.find_first(
                    fall, count, lanes, lambda i: self._held((words + i).load(lanes)) != held
                )
                base = self._low + (held << self._dropped)
                start = first.value
                self._sort_tied(words + start, ordered + start, cursor.value - start, base)

    def _sort_tied(self, words: Pointer, ordered: Pointer, count: Val, base: Val) -> None:
        """The dropped bits, which are all that these keys differ in, fit beside a position."""
        with lang.loop(0, count) as i:
            words[i] = self._above(ordered[i] - base, words[i] & self._position_mask)
        quicksort.sort(words, ordered, count)
        with lang.loop(0, count) as i:
            ordered[i] = self._held(words[i]) + base

    def _restore_ties(self, words: Pointer, count: Val, start: Val) -> None:
        """Without positions, zeros and NaNs come out alike. Copy them again."""
        dtype, lanes = self.row.slices.dtype, self.packing.lanes
        zero, nan = (key_of(self.task, lang.const(x, dtype)) for x in (0.0, float("nan")))
        with lang.loop(0, 2) as turn:
            word = lang.select(turn == 0, zero, nan).to(words.dtype)
            with lang.when((words[0] <= word) & (word <= words[lang.greater(count - 1, 0)])):
                first = lang.find_first(0, count, lanes, lambda i: (words + i).load(lanes) >= word)
                with lang.when((first < count) & (words[first] == word)):
                    self._copy_equals(word, start + first)

    def _copy_equals(self, word: Val, start: Val) -> None:
        """Write the row's elements that have this key, in their order."""
        lanes, cursor = self.packing.lanes, Var(start)

        def step(_: Val, elements: Elements, mask: Val | None) -> None:
            hits = key_of(self.task, elements.values).to(word.dtype) == word
            hits = hits if mask is None else hits & mask
            found, values = lang.count_lanes(hits), lang.compress(elements.values, hits)
            with lang.when(found > 0):
                self.row.store(VALUES, values, cursor.value, lang.first_lanes(found, lanes))
                cursor.value += found

        self.row.scan(step, lanes)

    def repeat_out(self, word: Val, count: Val, start: Val) -> None:
        """What `sort_out` does with equal words, which are then without positions."""
        value = value_of(self.task, word)
        with lang.when(ties.shares_key(value) & (count > 0)):
            self._copy_equals(word, start)
        with lang.otherwise():
            fill_out(self.row, value, start, start + count)


def _shifted_down(x: Val, bits: Val) -> Val:
    return (x.unsigned_bits() >> bits.unsigned_bits()).signed_bits()
