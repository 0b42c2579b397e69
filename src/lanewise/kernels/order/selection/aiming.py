"""Finds a rank among the wide keys of each of several rows, by aiming at it before moving any.

Counting a row's keys below a pivot costs a fraction of sieving them. So a sample gives a first
pivot, and the secant method corrects it until its count is near the rank. One sieve then leaves
a few keys, which a network sorts. Passes run along a row, and all else across the rows.

Pivots are only guesses. A row whose sieve keeps too much, or misses, goes on to `quickselect`.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, float32, float64, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.order import keys, networks
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.batches import Batch

_SAMPLES = 16
_REACH = 3  # among the samples, to the neighbour that tells how dense the keys are
_INERTIA = 4  # how many ranks the density so far weighs against a step's own
_NEAR = 5  # ranks from the aim
_MOST_PASSES = 5
_KEPT = 32  # keys of a row that the network sorts


class _Line:
    """Distances between keys as those between their elements, among which data is smooth."""

    def __init__(self, dtype: DType) -> None:
        self._dtype, self.real = dtype, float32 if dtype.bits == 32 else float64

    def between(self, low: Val, high: Val) -> Val:
        if self._dtype.is_floating_point:
            return abs(keys.decode(high, self._dtype) - keys.decode(low, self._dtype))
        return abs((high - low).to(self.real))

    def moved(self, key: Val, distance: Val) -> Val:
        if self._dtype.is_floating_point:
            return keys.encode_numbers(keys.decode(key, self._dtype) + distance)
        return key + lang.copysign(lang.ceil(abs(distance)), distance).to(key.dtype)


class Aim:
    """The rows of one batch. Ranks and counts have a lane for each, and are as wide as keys."""

    def __init__(self, frame: Frame, batch: Batch, dtype: DType, length: Size) -> None:
        self._batch, self._dtype, self._line = batch, dtype, _Line(dtype)
        self._key, self._length = keys.key_dtype(dtype), frame.size(length)
        self._lanes = lanes = lang.machine().lanes(self._key)
        self._work = frame.scratch(self._key, quickselect.work_size(self._key, length))
        self._kept = frame.scratch(self._key, lanes * _KEPT + length + 2 * quickselect.SLACK)
        self._sorted = lang.local(self._key, lanes * _KEPT)
        self.valid = batch.valid.load(lanes).to(self._key)
        self._sample = lang.local(self._key, _SAMPLES * lanes)
        with lang.loop(0, batch.size, brief=True) as number:
            for k in range(_SAMPLES):
                self._sample[k * lanes + number] = batch.keys(number)[self._place(k)]
        places = [self._sample + k * lanes for k in range(_SAMPLES)]
        self._sampled = Var(self.valid.like(0))
        for place, key in zip(places, networks.sort([place.load(lanes) for place in places])):
            place.store(key)
            self._sampled.value += (key < keys.missing_key(dtype)).to(self._key)

    def _place(self, number: int) -> Val:
        """Within its stratum, and uneven, so that periodic data does not repeat one phase."""
        return (number * 16 + 4 + number * number * 5 % 9) * self._length >> 8

    def _sample_at(self, rank: Val) -> Val:
        rank = lang.greater(lang.lesser(rank, self._sampled.value - 1), 0)
        return self._sample.gather(rank * self._lanes + lang.iota(self._lanes, self._key))

    def _count_below(self, pivots: Val, wanted: Val, counts: Pointer) -> Val:
        limits = lang.spill(pivots)
        with lang.each_lane(self._lanes, wanted) as number:
            below, limit = Var(lang.const(0, self._key, 2 * self._lanes)), limits[number]
            row = self._batch.keys(number)
            with quickselect.vectors(row, self._length, 2 * self._lanes) as (_, vector):
                below.value = lang.select(vector < limit, below.value + 1, below.value)
            counts[number] = lang.fold_lanes(operator.add, below.value)
        return counts.load(self._lanes)

    def _brackets(self, aim: Val) -> tuple[Val, Val]:
        """Keys that probably enclose those of rank `aim` and the rank before, and few others."""
        line, real, zeros = self._line, self._line.real, self.valid.like(0)
        top = keys.missing_key(self._dtype) - self._dtype.is_floating_point  # of the valid keys
        stride = self.valid.to(real) / (self._sampled.value + 1).to(real)  # between samples
        middle = lang.greater(lang.lesser(aim.to(real) / stride - 0.5, _SAMPLES - 2), 1).to(
            aim.dtype
        )
        pivot, counts = Var(self._sample_at(middle)), lang.spill(zeros)
        last, count, spacing = Var(pivot.value), Var(zeros), Var(stride.like(0))
        low, high = Var(zeros.like(self._key.lowest)), Var(zeros.like(top))
        below_low, below_high = Var(zeros), Var(self.valid)
        is_open = Var(lang.first_lanes(self._batch.size, self._lanes) & (aim < self.valid))
        with lang.loop(0, _MOST_PASSES) as turn:
            was_open, here = is_open.value, pivot.value
            found = self._count_below(here, was_open, counts)
            passed = Var(abs(found - count.value).to(real))
            with lang.when(turn == 0):
                last.value = self._sample_at(
                    middle + lang.select(found <= aim, zeros + _REACH, -_REACH)
                )
                passed.value = stride * _REACH - _INERTIA
            covered = line.between(last.value, here) + _INERTIA * spacing.value
            spacing.value = lang.select(
                was_open, covered / (passed.value + _INERTIA), spacing.value
            )
            last.value, count.value = lang.select(was_open, here, last.value), found
            is_repeat = (found == below_low.value) | (found == below_high.value)
            for end, below, moves in (low, below_low, found < aim), (high, below_high, found > aim):
                end.value = lang.select(was_open & moves, here, end.value)
                below.value = lang.select(was_open & moves, found, below.value)
            is_closed = (low.value > self._key.lowest) & (high.value < top)
            between = below_high.value - below_low.value
            secant = line.moved(here, (aim - found).to(real) * spacing.value)
            share = (aim - below_low.value).to(real) / between.to(real)
            inside = line.moved(low.value, share * line.between(low.value, high.value))
            strays = (secant <= low.value) | (secant >= high.value)
            pivot.value = lang.select(is_closed & strays, inside, secant)
            is_done = (abs(aim - found) <= _NEAR) | (between <= _KEPT) | (is_closed & is_repeat)
            is_open.value = was_open & ~is_done & (pivot.value != here)
            lang.break_if(~lang.any_lane(is_open.value))

        error = aim - count.value
        distance = abs(error).to(real)
        reach = (10 + 2 * lang.sqrt(distance) + 0.5 * distance) * spacing.value
        is_closed = (low.value > self._key.lowest) & (high.value < top)
        is_known = (below_high.value - below_low.value <= _KEPT) | (is_closed & (distance > _NEAR))
        first = lang.greater(low.value, line.moved(last.value, -reach))
        final = lang.lesser(high.value, line.moved(last.value, reach))
        return lang.select(is_known, low.value, first), lang.select(is_known, high.value, final)

    def find(self, ranks: Sequence[Val]) -> list[Pointer]:
        """The keys at a rank, and perhaps at a second that is the same or the next, by row."""
        lanes, missing = self._lanes, keys.missing_key(self._dtype)
        low, high = self._brackets(ranks[-1])
        low = lang.select(ranks[0] < self.valid, low, missing)
        ends = lang.spill(low), lang.spill(lang.greater(low, high))
        places = [lang.spill(rank) for rank in ranks]
        with lang.loop(0, self._batch.size, brief=True) as number:
            self._sieve(number, ends[0][number], ends[1][number], [p + number for p in places])
        width = lang.BYTE_SHUFFLE // self._key.itemsize
        turned = [
            lang.load_transposed(self._kept + k, _KEPT, lanes) for k in range(0, _KEPT, width)
        ]
        for rank, key in enumerate(networks.sort([key for part in turned for key in part])):
            (self._sorted + rank * lanes).store(key)
        with lang.loop(0, self._batch.size, brief=True) as number:
            for place in places:
                place[number] = self._sorted[place[number].to(int64) * lanes + number]
        return places

    def _sieve(self, number: Val, low: Val, high: Val, ranks: Sequence[Pointer]) -> None:
        """Leave a row's part of `_kept` padded, and make its ranks count within that.

        What overflows the part falls on those of later rows.
        """
        row, kept = self._batch.keys(number), self._kept + number * _KEPT
        lanes, wanted = quickselect.step(self._key), [rank[0].to(int64) for rank in ranks]
        sieve = quickselect.Sieve(low, high, kept, lanes)
        with quickselect.vectors(row, self._length) as (position, vector):
            self._batch.prefetch_next(number, position, lanes)
            sieve.add(vector)
        skipped, count = Var(sieve.below.value), Var(sieve.kept.value)
        is_hit = (skipped.value <= wanted[0]) & (wanted[-1] < skipped.value + count.value)
        with lang.when(~is_hit | (count.value > _KEPT), rare=True):
            with lang.when(~is_hit | (low < high)):
                quickselect.pad(kept, count.value)
                source = lang.select(is_hit, kept.address(), row.address())
                rest = lang.pointer_to(source, self._key)
                size, start = (
                    lang.select(is_hit, count.value, self._length),
                    skipped.value * is_hit.to(int64),
                )
                first = quickselect.select(rest, size, wanted[0] - start, self._work)
                others = [quickselect.following(rest, size, first, r - start) for r in wanted[1:]]
                for place, found in enumerate([first, *others]):
                    kept[place] = found.key
            skipped.value, count.value = wanted[0], wanted[-1] - wanted[0] + 1
        (kept + count.value).store(lang.const(self._key.highest, self._key, _KEPT))
        for rank, own in zip(ranks, wanted):
            rank[0] = (own - skipped.value).to(self._key)
