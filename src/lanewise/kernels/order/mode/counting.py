"""One slice's keys in memory, and the most frequent of them once they are sorted."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int8, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.order.histograms import Bounds, Keys
from lanewise.kernels.order.mode.elements import counted, may_skip
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.order.tiles import read_ahead


def stored_dtype(slices: Slices) -> DType:
    """The type of keys in memory. Bytes are always counted, so they need not be sortable."""
    bits = slices.dtype.bits
    return int8 if bits == 8 else quicksort.word_dtype(bits, slices.task.machine)


def load_keys(row: Row, memory: Pointer, span: tuple[Val, Val] | None = None) -> Keys:
    """Store the keys of the elements that count. Up to a vector of garbage follows them."""
    task, dtype = row.slices.task, memory.dtype
    lanes = lang.machine().lanes(dtype)
    bounds, size = Bounds(dtype), Var(0)

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        read_ahead(row, position, lanes)
        key, counts = keys.encode(elements.values).to(dtype), counted(task, elements, mask)
        bounds.add(key, counts)
        if counts is not None and may_skip(task):
            size.value += lang.append(memory + size.value, key, counts)
        else:
            (memory + size.value).store(key)
            size.value += lanes if counts is None else lang.count_lanes(counts)

    row.scan(step, lanes, span)
    return Keys(memory, size.value, *bounds.result())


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
