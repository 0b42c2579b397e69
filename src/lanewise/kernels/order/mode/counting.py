"""Finds the most frequent of one slice's keys in memory: by histogram, or by sorting."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int8, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.order.mode.elements import counted, may_skip
from lanewise.kernels.order.slices import Elements, Row, Slices

MAX_BINS = 1 << 16  # they stay in the second-level cache
BYTE_BINS = 256
_KEYS_PER_PASS = 4  # counted by comparison
_UNROLL = 4


def stored_dtype(slices: Slices) -> DType:
    """The type of keys in memory. Bytes are always counted, so they need not be sortable."""
    bits = slices.dtype.bits
    return int8 if bits == 8 else quicksort.word_dtype(bits, slices.task.machine)


class Keys(NamedTuple):
    """Keys in memory, and their bounds as int64. Without any, `low` is above `high`."""

    memory: Pointer
    size: Val
    low: Val
    high: Val

    @property
    def spread(self) -> Val:
        """Unsigned, since it may take all 64 bits."""
        return (lang.greater(self.high, self.low) - self.low).unsigned_bits()


def load_keys(row: Row, memory: Pointer, span: tuple[Val, Val] | None = None) -> Keys:
    """Store the keys of the elements that count. Up to a vector of garbage follows them."""
    task, dtype = row.slices.task, memory.dtype
    lanes = lang.machine().lanes(dtype)
    low, high = (Var(lang.const(bound, dtype, lanes)) for bound in (dtype.highest, dtype.lowest))
    size = Var(0)

    def step(_: Val, elements: Elements, mask: Val | None) -> None:
        key, counts = keys.encode(elements.values).to(dtype), counted(task, elements, mask)
        for bound, pick in (low, lang.lesser), (high, lang.greater):
            picked = pick(bound.value, key)
            bound.value = picked if counts is None else lang.select(counts, picked, bound.value)
        if counts is not None and may_skip(task):
            size.value += lang.append(memory + size.value, key, counts)
        else:
            (memory + size.value).store(key)
            size.value += lanes if counts is None else lang.count_lanes(counts)

    row.scan(step, lanes, span)
    bounds = lang.fold_lanes(lang.lesser, low.value), lang.fold_lanes(lang.greater, high.value)
    return Keys(memory, size.value, *(bound.to(int64) for bound in bounds))


def clear(bins: Pointer, count: Val) -> None:
    """Zero some bins, and the rest of the last vector."""
    lanes = lang.machine().lanes(bins.dtype)
    with lang.loop(0, count, lanes) as i:
        (bins + i).store(lang.const(0, bins.dtype, lanes))


def tally(loaded: Keys, bins: Pointer) -> None:
    """Count each key in the cleared bin `key - loaded.low`."""
    lanes = lang.machine().lanes(loaded.memory.dtype)
    # A comparison counts a whole vector in about the time that an increment takes.
    with lang.when(loaded.spread < lanes):
        _tally_by_comparing(loaded, bins, lanes)
    with lang.otherwise():

        def add(position: Val) -> None:
            (bins + -loaded.low)[loaded.memory[position]] += 1

        whole = loaded.size & -_UNROLL
        with lang.loop(0, whole, _UNROLL) as position:
            for i in range(_UNROLL):
                add(position + i)
        with lang.loop(whole, loaded.size) as position:
            add(position)


def _tally_by_comparing(loaded: Keys, bins: Pointer, lanes: int) -> None:
    """The last vector is filled with the lowest key, whose count is then what the others leave."""
    dtype, others = loaded.memory.dtype, Var(0)
    (loaded.memory + loaded.size).store(lang.splat(loaded.low.to(dtype), lanes))
    spread = loaded.spread.signed_bits()
    with lang.loop(1, spread + 1, _KEYS_PER_PASS) as first:
        totals = [Var(0) for _ in range(_KEYS_PER_PASS)]
        with lang.loop(0, loaded.size, lanes) as position:
            vector = (loaded.memory + position).load(lanes)
            for i, total in enumerate(totals):
                total.value += lang.count_lanes(vector == (loaded.low + first + i).to(dtype))
        for i, total in enumerate(totals):
            with lang.when(first + i <= spread):
                bins[first + i] = total.value.to(bins.dtype)
                others.value += total.value
    bins[0] = (loaded.size - others.value).to(bins.dtype)


def fullest(bins: Pointer, count: Val) -> tuple[Val, Val]:
    """The first of the fullest bins, and its count. Those that end the last vector are zero."""
    lanes = lang.machine().lanes(bins.dtype)
    most = Var(bins.load(lanes))
    with lang.loop(lanes, count, lanes) as i:
        most.value = lang.greater(most.value, (bins + i).load(lanes))
    top = lang.fold_lanes(lang.greater, most.value)
    first = lang.find_first(0, count, lanes, lambda i: (bins + i).load(lanes) == top)
    return first, top.to(int64)


def longest_run(words: Pointer, size: Val) -> tuple[Val, Val]:
    """The first of the most frequent among sorted words, and its count, both as int64.

    A run beats the record where a word equals the one that far ahead, which is rare.
    """
    lanes = lang.machine().lanes(words.dtype)
    winner, record, cursor = Var(words[0]), Var(lang.lesser(size, 1)), Var(0)

    def at(position: Val) -> Val:
        return (words + position).load(lanes)

    with lang.forever():
        ahead = record.value
        start = lang.find_first(cursor.value, size - ahead, lanes, lambda i: at(i) == at(i + ahead))
        lang.break_if(start >= size - ahead)
        word = winner.value = words[start]
        cursor.value = lang.find_first(start + ahead, size, lanes, lambda i: at(i) != word)
        record.value = cursor.value - start
    return winner.value.to(int64), record.value
