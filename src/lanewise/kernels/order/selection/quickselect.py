"""Finds the key of a given rank among keys in scratch memory, in linear time.

Wide keys are narrowed down in rounds. A small sample brackets the rank, and one pass keeps what
lies in the bracket. A round that achieves little is followed by one that halves the range of keys
instead, so no input takes more than a few passes for each bit of a key.

Narrow keys are bisected: a vector holds many, counting moves nothing, and they have few bits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, float32, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size

SLACK = 128  # keys of room that a buffer needs after its last, for `pad` and whole vectors
_WIDEST_BISECTED = 16  # bits
_DEVIATIONS = 1.3  # a wider bracket misses less often, and keeps more
_GOLDEN = 0x9E37_79B9


def step(dtype: DType) -> int:
    """Two registers, except where their masks would be packed together only to be split again."""
    machine = lang.machine()
    registers = 2 if machine.has_mask_registers or dtype.bits <= _WIDEST_BISECTED else 1
    return min(registers * machine.lanes(dtype), lang.MAX_MASK_LANES)


def _sample_size(dtype: DType) -> int:
    """Ranking a sample compares all pairs, so it takes a few vectors at most."""
    return 32 if lang.machine().lanes(dtype) >= 8 else 16


def padded_lanes(dtype: DType) -> int:
    """The widest vector that may be loaded from among padded keys."""
    return max(step(dtype), _sample_size(dtype))


def pad(keys: Pointer, count: Val) -> None:
    """Follow the keys with the highest one. Every function here expects that, and needs no mask."""
    (keys + count).store(lang.const(keys.dtype.highest, keys.dtype, padded_lanes(keys.dtype)))


@contextmanager
def vectors(keys: Pointer, count: Val, lanes: int = 0) -> Iterator[tuple[Val, Val]]:
    """Loop over (position, vector)."""
    lanes = lanes or step(keys.dtype)
    with lang.loop(0, count, lanes) as position:
        yield position, (keys + position).load(lanes)


class Counter:
    """Counts the lanes that are on in masks over keys of a dtype."""

    def __init__(self, dtype: DType, lanes: int) -> None:
        self._total = Var(lang.const(0, dtype, lanes) if dtype.bits >= 32 else 0)

    def add(self, mask: Val) -> None:
        total = self._total.value
        if total.lanes == 1:  # a narrow lane would overflow
            self._total.value = total + lang.count_lanes(mask)
        else:  # cheaper than moving the mask out of the vector unit
            self._total.value = lang.select(mask, total + 1, total)

    @property
    def value(self) -> Val:
        return lang.fold_lanes(operator.add, self._total.value.to(int64))


def count_below(keys: Pointer, count: Val, bound: Val) -> Val:
    total = Counter(keys.dtype, step(keys.dtype))
    with vectors(keys, count) as (_, vector):
        total.add(vector < bound)
    return total.value


class FoundKey(NamedTuple):
    key: Val
    below: Val  # how many keys are lower


def following(keys: Pointer, count: Val, found: FoundKey, rank: Val) -> FoundKey:
    """The key at `rank`, given what was found at that rank or at the one before."""
    dtype, lanes = keys.dtype, step(keys.dtype)
    counter, above = Counter(dtype, lanes), Var(lang.const(dtype.highest, dtype, lanes))
    with vectors(keys, count) as (_, vector):
        is_reached = vector <= found.key
        counter.add(is_reached)
        above.value = lang.lesser(above.value, lang.select(is_reached, dtype.highest, vector))
    key, reached = lang.fold_lanes(lang.lesser, above.value), counter.value
    return FoundKey(*(lang.select(rank < reached, *pair) for pair in zip(found, (key, reached))))


class Sieve:
    """Counts the keys below `low`, and collects those from `low` up to `high` in `target`."""

    def __init__(self, low: Val, high: Val, target: Pointer, lanes: int) -> None:
        self.low, self.width, self.target = low, (high - low).unsigned_bits(), target
        self.below, self.kept = Counter(low.dtype, lanes), Var(0)

    def add(self, vector: Val, mask: Val | None = None) -> None:
        is_below, is_kept = vector < self.low, (vector - self.low).unsigned_bits() <= self.width
        if mask is not None:
            is_below, is_kept = is_below & mask, is_kept & mask
        self.below.add(is_below)
        self.kept.value += lang.append(self.target + self.kept.value, vector, is_kept)


def bisect(dtype: DType, rank: Val, below: Callable[[Val], Val]) -> FoundKey:
    """Settle the key bit by bit. `below(bound)` counts the keys under a bound."""
    key, lower = Var(lang.const(dtype.lowest, dtype)), Var(0)
    with lang.loop(0, dtype.bits) as bit:
        trial = key.value + (1 << (dtype.bits - 1 - bit)).to(dtype)
        count = below(trial)
        key.value = lang.select(count <= rank, trial, key.value)
        lower.value = lang.select(count <= rank, count, lower.value)
    return FoundKey(key.value, lower.value)


def scattered(number: Val) -> Val:
    """A fraction of 2**32 that follows no pattern which data is likely to have."""
    mixed = (number + 1) * _GOLDEN & 0xFFFF_FFFF
    return (mixed ^ mixed >> 15) * _GOLDEN & 0xFFFF_FFFF


def _ranked(sample: Pointer) -> Callable[[Val, Val], Val]:
    """A function from (rank, default) to the sample's key there, or the default before rank 0."""
    dtype, size = sample.dtype, _sample_size(sample.dtype)
    own, lower = sample.load(size), Var(lang.const(0, dtype, size))
    with lang.loop(0, size, 4) as first:
        for k in range(4):
            lower.value = lang.select(sample[first + k] < own, lower.value + 1, lower.value)

    def key_at(rank: Val, default: Val) -> Val:
        reached = lang.select(lower.value <= rank.to(dtype), own, default)
        return lang.fold_lanes(lang.greater, reached)

    return key_at


def _bracket(keys: Pointer, count: Val, rank: Val, floor: Val, ceiling: Val) -> tuple[Val, Val]:
    """Two keys that probably enclose the one at `rank`, and little else."""
    size = _sample_size(keys.dtype)
    sample = lang.local(keys.dtype, size)
    # In 1024ths of a stratum, and uneven, so that periodic data does not repeat one phase.
    offsets = lang.table([(k << 10) + (k * k * _GOLDEN >> 22) % 1024 for k in range(size)], int64)
    with lang.loop(0, size, 4) as first:
        for k in range(4):
            sample[first + k] = keys[offsets[first + k] * count >> 9 + size.bit_length()]
    share = (rank.to(float32) + 0.5) / count.to(float32)
    margin = _DEVIATIONS * lang.sqrt(share * abs(1 - share) * size) + 0.5
    low, high = (lang.floor(share * (size + 1) - 0.5 + m).to(int64) for m in (-margin, margin))
    key_at = _ranked(sample)
    return key_at(low, floor), lang.select(high < size, key_at(high, floor), ceiling)


def _extremes(keys: Pointer, count: Val, ceiling: Val) -> tuple[Val, Val]:
    """The lowest key and the highest, but for padding above `ceiling`."""
    low, high = (Var(lang.splat(keys[0], step(keys.dtype))) for _ in range(2))
    with vectors(keys, count) as (_, vector):
        low.value = lang.lesser(low.value, vector)
        unpadded = lang.select(vector > ceiling, keys.dtype.lowest, vector)
        high.value = lang.greater(high.value, unpadded)
    return lang.fold_lanes(lang.lesser, low.value), lang.fold_lanes(lang.greater, high.value)


def _narrow(keys: Pointer, total: Val, wanted: Val, work: Pointer, below: Pointer) -> None:
    """Return the key, and leave in `below` how many are lower."""
    dtype = keys.dtype
    floor, ceiling = (Var(lang.const(end, dtype)) for end in (dtype.lowest, dtype.highest))
    source, count, rank = Var(keys.address()), Var(total), Var(wanted)
    side, stalled = Var(0), Var(0)  # rounds write to the two halves of `work` by turns

    def finish(key: Val, lower: Val | int = 0) -> None:
        below[0] = wanted - rank.value + lower
        lang.return_(key)

    with lang.forever():
        current = lang.pointer_to(source.value, dtype)
        with lang.when(count.value <= _sample_size(dtype)):
            key = _ranked(current)(rank.value, floor.value)
            finish(key, lang.count_lanes(current.load(_sample_size(dtype)) < key))
        low, high = Var(floor.value), Var(ceiling.value)
        with lang.when(stalled.value == 0):
            low.value, high.value = _bracket(
                current, count.value, rank.value, low.value, high.value
            )
        with lang.otherwise():
            lowest, highest = _extremes(current, count.value, ceiling.value)
            with lang.when(lowest == highest):
                finish(lowest)
            floor.value, ceiling.value = lowest, highest
            low.value, high.value = lowest, (lowest & highest) + ((lowest ^ highest) >> 1)
        target, before = work + side.value, count.value
        with lang.forever():  # twice, if the bracket misses
            sieve = Sieve(low.value, high.value, target, step(dtype))
            with vectors(current, before) as (_, vector):
                sieve.add(vector)
            inner = rank.value - sieve.below.value
            is_hit = inner.unsigned_bits() < sieve.kept.value.unsigned_bits()
            with lang.when(is_hit):
                count.value, rank.value = sieve.kept.value, inner
            lang.break_if(is_hit)
            low.value, high.value = (
                lang.select(inner < 0, floor.value, high.value + 1),
                lang.select(inner < 0, low.value - 1, ceiling.value),
            )
        with lang.when(low.value == high.value):
            finish(low.value)
        floor.value, ceiling.value = low.value, high.value
        stalled.value = ((stalled.value == 0) & (8 * count.value > 7 * before)).to(int64)
        pad(target, count.value)
        source.value, side.value = target.address(), side.value ^ ((total & -64) + 64 + SLACK)


@functools.cache
def _narrowing(dtype: DType, machine: Machine) -> Function:
    with lang.function("quickselect", machine) as function:
        keys, count, rank = lang.pointer_argument(dtype), lang.argument(), lang.argument()
        _narrow(keys, count, rank, lang.pointer_argument(dtype), lang.pointer_argument(int64))
    return function


def work_size(dtype: DType, count: Size) -> Size:
    """How many keys of further memory `select` takes."""
    return 0 if dtype.bits <= _WIDEST_BISECTED else 2 * (count + 64 + SLACK)


def select(keys: Pointer, count: Val, rank: Val, work: Pointer) -> FoundKey:
    """The key at `rank`. The keys stay as they are."""
    dtype = keys.dtype
    if dtype.bits <= _WIDEST_BISECTED:
        return bisect(dtype, rank, functools.partial(count_below, keys, count))
    below = lang.local(int64, 1)
    key = lang.invoke(_narrowing(dtype, lang.machine()), keys, count, rank, work, below)
    return FoundKey(key.to(dtype), below[0])
