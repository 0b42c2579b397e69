"""Sorts signed integers, called words, in memory: vector quicksort down to a bitonic network."""

from __future__ import annotations

import functools

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, float64, int16, int32, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.kernels.order import bitonic, networks

_TABLE_LANES = 8  # up to here, one permutation from a table partitions a vector
_PIVOT_SAMPLES = 9
_SAMPLED_PIVOTS_PER_BIT = 2  # of the count, which is twice what even splits need
_MAX_DEPTH = 64 * _SAMPLED_PIVOTS_PER_BIT + 64
_LEAST_NORMAL, _NORMAL_FLOATS = 1 << 52, 2046 << 52  # as the bits of positive float64


def word_dtype(bits: int, machine: Machine) -> DType:
    """The fastest type to sort that has this many bits."""
    if bits <= 16 and machine.compress_bytes in (None, 1):  # not where only int32 has a compress
        return int16
    return int32 if bits <= 32 else int64


def _network_vectors(dtype: DType) -> int:
    """Shuffles of 16-bit lanes take LLVM long, and half as many hold as much."""
    return 8 if dtype is int16 else 16


def slack(dtype: DType, machine: Machine) -> int:
    """How many words past its end a sort may read, and write back unchanged."""
    return _network_vectors(dtype) // 2 * machine.lanes(dtype)


def bit_length(x: Val) -> Val:
    return 64 - lang.leading_zeros(x.to(int64))


def partition(source: Pointer, target: Pointer, count: Val, pivot: Val) -> Val:
    """Copy words to `target`, first those up to `pivot`, and return how many those are."""
    machine = lang.machine()
    lanes = machine.lanes(source.dtype)
    lanes = lanes if machine.compress_bytes else min(lanes, _TABLE_LANES)
    left = Var(0)
    # Each step writes at both ends of the gap. With the odd words done first, the gap is always
    # whole vectors, so the surplus lanes of a store fall on nothing that is finished.
    odd = count & (lanes - 1)
    with lang.loop(0, odd) as i:
        word = target[left.value] = target[left.value + (count - 1 - i)] = source[i]
        left.value += (word <= pivot).to(int64)
    with lang.loop(odd, count, lanes) as i:
        words = (source + i).load(lanes)
        low, start = words <= pivot, left.value
        left.value = start + lang.count_lanes(low)
        unread = count - lanes - i
        if lanes <= _TABLE_LANES:
            both = lang.partition(words, low)
            (target + start).store(both)
            (target + start + unread).store(both)
        else:
            (target + start).store(lang.compress(words, low))
            highs = lang.first_lanes(lanes - lang.count_lanes(low), lanes)
            (target + left.value + unread).store(lang.compress(words, ~low), highs)
    return left.value


def _pivot(words: Pointer, count: Val) -> Val:
    step = (count.unsigned_bits() // _PIVOT_SAMPLES).signed_bits()
    sample = [words[(step >> 1) + step * i] for i in range(_PIVOT_SAMPLES)]
    return networks.sort(sample)[_PIVOT_SAMPLES // 2]


def _in_floats(dtype: DType, machine: Machine) -> bool:
    """Only AVX-512 has a minimum of int64. Elsewhere a network takes words as positive floats."""
    return dtype is int64 and not machine.has_mask_registers


def _sort_by_network(source: Pointer, target: Pointer, count: Val, low: Val, vectors: int) -> None:
    """At most `vectors` vectors of words, by the smallest network that holds them."""
    machine = lang.machine()
    lanes, full = machine.lanes(source.dtype), vectors // 2 if vectors > 2 else 0
    in_floats, shift = _in_floats(source.dtype, machine), _LEAST_NORMAL - low

    def run() -> None:
        limit = count.to(source.dtype)
        masks = [lang.iota(lanes, source.dtype) + i * lanes < limit for i in range(vectors)]
        loaded = [(source + i * lanes).load(lanes) for i in range(vectors)]
        if in_floats:
            loaded = [(words + shift).bitcast(float64) for words in loaded]
        for i in range(full, vectors):
            loaded[i] = lang.select(masks[i], loaded[i], loaded[i].dtype.highest)
        for i, ordered in enumerate(bitonic.sort(loaded)):
            words = ordered.signed_bits() - shift if in_floats else ordered
            place = target + i * lanes
            if i < full or machine.has_mask_registers:
                place.store(words, None if i < full else masks[i])
            else:
                place.store(lang.select(masks[i], words, place.load(lanes)))

    if not full:
        return run()
    with lang.when(count > full * lanes):
        run()
    with lang.otherwise():
        _sort_by_network(source, target, count, low, full)


@functools.cache
def _sorter(dtype: DType, machine: Machine, vectors: int) -> Function:
    """Parts move back and forth between the two buffers, so a partition has no branch.

    A part knows bounds on its words. Equal bounds end it, which makes duplicates cheap. Once
    pivots have been poor for too long they halve the bounds instead, so no input is quadratic.
    """
    lanes = machine.lanes(dtype)
    with lang.function("quicksort", machine) as function:
        words, spare = lang.pointer_argument(dtype), lang.pointer_argument(dtype)
        total, limit = lang.argument(), lang.argument()
        to_spare = spare.address() - words.address() >> dtype.itemsize.bit_length() - 1
        tries = _SAMPLED_PIVOTS_PER_BIT * bit_length(total)
        part = [Var(x) for x in (0, total, 0, tries, dtype.lowest, dtype.highest)]
        start, count, side, patience, low, high = part
        stack, top = lang.local(int64, _MAX_DEPTH * len(part)), Var(0)
        with lang.forever():
            with lang.forever():
                is_small = fits = count.value <= vectors * lanes
                if _in_floats(dtype, machine):
                    is_narrow = (high.value - low.value).unsigned_bits() < _NORMAL_FLOATS
                    fits &= is_narrow | (count.value == 0)
                lang.break_if(fits | (low.value == high.value))
                source = words + side.value + start.value
                middle = (low.value >> 1) + (high.value - 1 >> 1) + (low.value & 1)
                sampled = lang.lesser(_pivot(source, count.value).to(int64), high.value - 1)
                pivot = lang.select((patience.value > 0) & ~is_small, sampled, middle)
                side.value, patience.value = side.value ^ to_spare, patience.value - 1
                target = words + side.value + start.value
                lows = partition(source, target, count.value, pivot.to(dtype))
                upper = start.value + lows, count.value - lows, side.value, patience.value
                for field, value in enumerate((*upper, pivot + 1, high.value)):
                    stack[top.value + field] = value
                top.value += lang.select((upper[0] < limit) & (upper[1] > 0), len(part), 0)
                count.value, high.value = lows, pivot
            target = words + start.value
            with lang.when(low.value == high.value):
                fill(target, count.value, low.value.to(dtype))
            with lang.otherwise():
                _sort_by_network(target + side.value, target, count.value, low.value, vectors)
            lang.break_if(top.value == 0)
            top.value -= len(part)
            for field, variable in enumerate(part):
                variable.value = stack[top.value + field]
    return function


def fill(target: Pointer, count: Val, word: Val) -> None:
    lanes = lang.machine().lanes(target.dtype)
    with lang.loop(0, count, lanes) as i:
        (target + i).store(lang.splat(word, lanes), lang.first_lanes(count - i, lanes))


def sort(
    words: Pointer, spare: Pointer, count: Operand, limit: Val | None = None, *, small: bool = False
) -> None:
    """Sort words in place, or only so far that the first `limit` are right.

    `spare` is as long as they are, and both need `slack`. A `small` sort compiles much faster.
    """
    sorter = _sorter(words.dtype, lang.machine(), 2 if small else _network_vectors(words.dtype))
    count = lang.as_value(count)
    lang.invoke(sorter, words, spare, count, count if limit is None else limit)
