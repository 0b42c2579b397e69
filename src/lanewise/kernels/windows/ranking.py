"""Puts the keys of a tile in order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64, uint8
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.vector import in_bunches, visit
from lanewise.kernels.order import quicksort
from lanewise.kernels.order.histograms import Bounds


def sort_positions(frame: Frame, keys: Pointer, count: Size, total: Val | None = None) -> Pointer:
    """The positions in range(count), or the first `total`, by ascending key: int32, in scratch."""
    total = frame.size(count) if total is None else total
    return (_by_bytes if keys.dtype.bits <= 16 else _by_words)(frame, keys, count, total)


def _by_bytes(frame: Frame, keys: Pointer, count: Size, used: Val) -> Pointer:
    """A counting sort for each byte of the keys, from the lowest."""
    digits = range(keys.dtype.itemsize)
    starts = lang.local(int32, 256 * len(digits))

    def slot(key: Val, digit: int) -> Pointer:
        return starts + 256 * digit + ((key ^ keys.dtype.lowest) >> 8 * digit).to(uint8)

    def tally(_: Val, key: Val) -> None:
        for digit in digits:
            slot(key, digit)[0] += 1

    def move(digit: int, first: Val, size: int) -> None:
        positions = [
            (orders[digit - 1] + first)[k] if digit else (first + k).to(int32) for k in range(size)
        ]
        places = []
        for start in [slot(keys[position], digit) for position in positions]:
            places.append(start[0])
            start[0] = places[-1] + 1
        for place, position in zip(places, positions):
            orders[digit][place] = position

    orders = [frame.scratch(int32, count) for _ in digits]
    quicksort.fill(starts, lang.const(256 * len(digits)), lang.const(0, int32))
    visit(used, tally, keys, brief=False)
    for digit in digits:
        total = Var(lang.const(0, int32))
        with lang.loop(256 * digit, 256 * (digit + 1)) as byte:
            starts[byte], total.value = total.value, total.value + starts[byte]
        in_bunches(used, partial(move, digit), brief=False)
    return orders[-1]


def _by_words(frame: Frame, keys: Pointer, count: Size, total: Val) -> Pointer:
    """A sort of words that hold as many leading bits of a key as fit above its position."""
    machine = lang.machine()
    words, spare = (frame.scratch(int64, count + quicksort.slack(int64, machine)) for _ in range(2))
    lanes, bits = machine.lanes(int64), quicksort.bit_length(total)
    position_mask, (low, high) = (1 << bits) - 1, _bounds(keys, total)
    unused = lang.leading_zeros(high - low | 1)

    def leading(key: Val) -> Val:
        return (key.to(int64) - low) << unused ^ int64.lowest

    dropped = Var(lang.const(0, int64, lanes))
    with lang.loop(0, total, lanes) as i:
        key = leading((keys + i).load(lanes))
        (words + i).store(key & ~position_mask | i + lang.iota(lanes))
        dropped.value |= lang.select(lang.first_lanes(total - i, lanes), key & position_mask, 0)
    quicksort.sort(words, spare, total)

    def sort_by_dropped_bits(start: Val, stop: Val) -> None:
        with lang.loop(start, stop) as i:
            position = words[i] & position_mask
            words[i] = (leading(keys[position]) & position_mask) << bits | position
        quicksort.sort(words + start, spare, stop - start)

    if keys.dtype is int64:
        with lang.when(lang.any_lane(dropped.value != 0)):
            _each_tie(words, total, ~position_mask, sort_by_dropped_bits)
    order = spare.cast(int32)
    with lang.loop(0, total, lanes) as i:
        (order + i).store(((words + i).load(lanes) & position_mask).to(int32))
    return order


def _bounds(keys: Pointer, count: Val) -> tuple[Val, Val]:
    """The lowest and the highest key, as int64."""
    lanes, bounds = lang.machine().lanes(keys.dtype), Bounds(keys.dtype)
    sweep(lang.const(0), count, lanes, lambda i, mask: bounds.add((keys + i).load(lanes), mask))
    return bounds.result()


def _each_tie(words: Pointer, count: Val, mask: Val, step: Callable[[Val, Val], None]) -> None:
    """Call `step(start, stop)` for each stretch of words that agree in the bits of `mask`."""
    lanes, stop = lang.machine().lanes(int64), Var(0)

    def ties_with_next(i: Val) -> Val:
        return ((words + i).load(lanes) ^ (words + i + 1).load(lanes)) & mask == 0

    with lang.forever():
        start = lang.find_first(stop.value, count - 1, lanes, ties_with_next)
        lang.break_if(start >= count - 1)
        last = lang.find_first(start, count - 1, lanes, lambda i: ~ties_with_next(i))
        stop.value = last + 1
        step(start, stop.value)
