"""Selection from a few long slices, with all threads on each, after Floyd and Rivest.

1. A sample brackets each wanted rank between two keys.
2. Threads read the parts of a slice. They count what lies below the bracket and on its two ends,
   and pool the few keys strictly inside, so that repeated values take no room.
3. The counts say where the rank falls: on an end, or at a known rank of the pool.

A bracket misses less than once in 10**4 slices. Bisection over the slice then finds the key, with
one pass for each of its bits. Neither the sample nor the order of the pool can change a result.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float64, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.order import keys
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.quickselect import SLACK, Counter, Sieve
from lanewise.kernels.order.selection.request import RARE, FoundElement, Request, point_count
from lanewise.kernels.order.slices import Elements, Row
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

_PART_BYTES = 1 << 16  # stays in the cache from one point to the next
_DEVIATIONS = 4

# The words of a bracket, which has a cache line to itself, and of what one part holds of it.
_LOW, _HIGH, _POOLED, _BRACKET_WORDS = 0, 1, 2, 8
_VALID, _BELOW, _ON_LOW, _INSIDE, _ON_HIGH, _OFFSET, _TALLY_WORDS = range(7)


class _LongSelection:
    def __init__(self, task: Task) -> None:
        self.request = request = Request(task, any_order=True)
        self.slices, self.dtype, length = request.slices, request.key_dtype, request.slices.length
        self.points, self.part = point_count(task), _PART_BYTES // self.dtype.itemsize
        self.parts = sizes.ceil_div(length, self.part)
        self.samples = sizes.maximum(sizes.minimum(length // 128, 4096), 512 + length // 1024)
        self.capacity = length // 8 + 16384  # a bracket holds 4 / sqrt(samples) of a slice
        self.jobs = self.slices.items() * self.points
        self._brackets = temporary(int64, self.jobs, _BRACKET_WORDS)
        self._tallies = temporary(int64, self.jobs, self.parts, _TALLY_WORDS)
        self._pools = temporary(self.dtype, self.jobs, self.capacity + SLACK)

    @contextmanager
    def _walk(self, frame: Frame, outermost: Size = 1) -> Iterator[tuple[Val, Row, Val]]:
        """Loop over (outermost coordinate, row, the number of the row's first job)."""
        grid = self.slices.grid()
        with frame.walk([outermost, *grid], frame.begin, frame.end) as (coordinate, *positions):
            number = lang.const(0)
            for position, extent in zip(positions, grid):
                number = number * frame.size(extent) + position
            yield coordinate, self.slices.row(frame, positions), number * frame.size(self.points)

    def _bracket(self, frame: Frame, job: Val) -> Pointer:
        return frame.pointer(self._brackets) + job * _BRACKET_WORDS

    def _tally(self, frame: Frame, job: Val, part: Val) -> Pointer:
        return frame.pointer(self._tallies) + (job * frame.size(self.parts) + part) * _TALLY_WORDS

    def _pool(self, frame: Frame, job: Val) -> Pointer:
        return frame.pointer(self._pools) + job * frame.size(self.capacity + SLACK)

    def _span(self, frame: Frame, part: Val) -> tuple[Val, Val]:
        return part * self.part, lang.lesser((part + 1) * self.part, frame.size(self.slices.length))

    def sample(self, frame: Frame) -> None:
        request, dtype = self.request, self.dtype
        size, length = frame.size(self.samples), frame.size(self.slices.length)
        sample = frame.scratch(dtype, self.samples + SLACK)
        work = frame.scratch(dtype, quickselect.work_size(dtype, self.samples))
        spacing = length.to(float64) / size.to(float64)
        with self._walk(frame) as (_, row, first_job):
            valid = Var(0)
            with lang.loop(0, size) as number:
                place = number.to(float64) + quickselect.scattered(number).to(float64) * 2.0**-32
                elements = row.load(lang.lesser((place * spacing).to(int64), length - 1))
                sample[number] = request.key_of(elements)
                valid.value += request.is_valid(elements).to(int64)
            quickselect.pad(sample, size)
            ranked = valid.value if request.skips else size
            count = request.count(frame, (valid.value.to(float64) * spacing).to(int64))
            with request.each_point(frame) as (slot, point):
                centre = request.ranks(count, point)[0].to(float64) / spacing
                variance = centre * abs(1 - centre / lang.greater(ranked, 1).to(float64))
                margin = _DEVIATIONS * (lang.sqrt(variance) + 1)
                bracket = self._bracket(frame, first_job + slot)
                bracket[_LOW], bracket[_HIGH], bracket[_POOLED] = dtype.lowest, dtype.highest, 0
                with lang.loop(_LOW, _HIGH + 1) as end:
                    rank = lang.floor(centre + lang.select(end == _LOW, -margin, margin)).to(int64)
                    with lang.when((rank >= 0) & (rank < ranked)):
                        bracket[end] = quickselect.select(sample, size, rank, work).key.to(int64)

    def sift(self, frame: Frame) -> None:
        request, dtype, lanes = self.request, self.dtype, self.request.lanes
        kept = frame.scratch(dtype, self.part + SLACK)
        with self._walk(frame, self.parts) as (part, row, first_job):
            with lang.loop(first_job, first_job + frame.size(self.points)) as job:
                bracket, tally = self._bracket(frame, job), self._tally(frame, job, part)
                low, high = bracket[_LOW].to(dtype), bracket[_HIGH].to(dtype)
                closed, valid = Sieve(low, high, kept, lanes), Counter(dtype, lanes)

                def step(position: Val, elements: Elements, mask: Val | None) -> None:
                    read_ahead(row, position, lanes)
                    is_valid = request.is_valid(elements, mask)
                    closed.add(keys.encode_numbers(elements.values), is_valid)
                    valid.add(is_valid)

                row.scan(step, lanes, self._span(frame, part))
                total = closed.kept.value
                tally[_VALID], tally[_BELOW] = valid.value, closed.below.value
                tally[_ON_LOW], tally[_INSIDE], tally[_ON_HIGH] = total, 0, 0
                with lang.when(low < high):
                    self._pool_inside(frame, job, tally, kept, total)

    def _pool_inside(
        self, frame: Frame, job: Val, tally: Pointer, kept: Pointer, total: Val
    ) -> None:
        """Take the keys on the bracket's ends out of those kept, and add the rest to the pool."""
        lanes, start = self.request.lanes, lang.const(0)
        low, high = (self._bracket(frame, job)[end].to(self.dtype) for end in (_LOW, _HIGH))
        lows, others = Counter(self.dtype, lanes), Var(0)

        def step(position: Val, mask: Val | None) -> None:
            vector = (kept + position).load(lanes)
            is_low, is_inside = vector == low, (vector != low) & (vector != high)
            if mask is not None:
                is_low, is_inside = is_low & mask, is_inside & mask
            lows.add(is_low)
            others.value += lang.append(kept + others.value, vector, is_inside)

        sweep(start, total, lanes, step)
        on_low, inside = lows.value, others.value
        offset = (self._bracket(frame, job) + _POOLED).atomic("add", inside)
        tally[_ON_LOW], tally[_INSIDE], tally[_ON_HIGH] = on_low, inside, total - on_low - inside
        tally[_OFFSET] = offset
        pool = self._pool(frame, job) + offset
        with lang.when(offset + inside <= frame.size(self.capacity)):
            sweep(start, inside, lanes, lambda at, m: (pool + at).store((kept + at).load(lanes), m))

    def finish(self, frame: Frame) -> None:
        request = self.request
        work = frame.scratch(self.dtype, quickselect.work_size(self.dtype, self.capacity))
        with self._walk(frame, self.points) as (slot, row, first_job):
            job, point = first_job + slot, request.point(frame, slot)
            sums = [Var(0) for _ in range(_OFFSET)]
            with lang.loop(0, frame.size(self.parts)) as part:
                for word, total in enumerate(sums):
                    total.value += self._tally(frame, job, part)[word]
            totals = [total.value for total in sums]
            ranks = request.ranks_in_row(frame, totals[_VALID], point)
            picks = [self._pick(row, job, totals, rank, work) for rank in ranks]
            count = request.count(frame, totals[_VALID])
            request.store(row, slot, point, count, picks, partial(request.element_at, row))

    def _pick(
        self, row: Row, job: Val, totals: list[Val], rank: Val, work: Pointer
    ) -> FoundElement:
        request, frame, dtype = self.request, row.frame, self.dtype
        bracket, pool = self._bracket(frame, job), self._pool(frame, job)
        # `word` is the tally that counts the key, or _VALID if none does.
        word, start = Var(_VALID), totals[_BELOW]
        key, skip = Var(lang.const(request.missing_key, dtype)), Var(rank - totals[_VALID])
        for group in (_ON_LOW, _INSIDE, _ON_HIGH):
            is_there = (start <= rank) & (rank < start + totals[group])
            if group == _INSIDE:
                is_there &= totals[group] <= frame.size(self.capacity)
            with lang.when(is_there):
                word.value, skip.value = group, rank - start
                if group == _INSIDE:
                    quickselect.pad(pool, totals[group])
                    key.value, below = quickselect.select(pool, totals[group], rank - start, work)
                    skip.value -= below
                else:
                    key.value = bracket[_LOW if group == _ON_LOW else _HIGH].to(dtype)
            start += totals[group]
        with lang.when((word.value == _VALID) & (rank < totals[_VALID]), rare=True):
            key.value, below = quickselect.bisect(dtype, rank, partial(self._count_below, row))
            skip.value = rank - below
        return FoundElement(
            key.value, partial(self._locate, row, job, key.value, word.value, skip.value)
        )

    def _count_below(self, row: Row, bound: Val) -> Val:
        total = Var(0)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            is_below = self.request.key_of(elements) < bound
            total.value += lang.count_lanes(is_below if mask is None else is_below & mask)

        row.scan(step, self.request.lanes, cycles=RARE)
        return total.value

    def _locate(self, row: Row, job: Val, key: Val, word: Val, skipped: Val) -> Val:
        """Use the tallies to tell which part holds the element, and read only that again."""
        frame, lanes, pool = row.frame, self.request.lanes, self._pool(row.frame, job)
        skip, start, stop = Var(skipped), Var(0), Var(frame.size(self.slices.length))
        if self.request.is_reordered:
            return self.request.locate(row, key, skip.value)
        with lang.loop(0, lang.select(word == _VALID, 0, frame.size(self.parts))) as part:
            tally = self._tally(frame, job, part)
            equal = Var(tally[word])
            with lang.when(word == _INSIDE):
                own, size, equal.value = pool + tally[_OFFSET], equal.value, 0
                with lang.loop(0, size, lanes) as at:
                    matches = ((own + at).load(lanes) == key) & lang.first_lanes(size - at, lanes)
                    equal.value += lang.count_lanes(matches)
            start.value, stop.value = self._span(frame, part)
            lang.break_if(skip.value < equal.value)
            skip.value -= equal.value
        return self.request.locate(row, key, skip.value, (start.value, stop.value))


def select_long(task: Task) -> list[Launch]:
    plan = _LongSelection(task)
    slices, lanes = plan.slices, plan.request.lanes
    with kernel("select_sample", task.machine) as sampling:
        plan.sample(sampling)
    with kernel("select_sift", task.machine) as sifting:
        plan.sift(sifting)
    with kernel("select_finish", task.machine) as finishing:
        plan.finish(finishing)
    per_part = plan.points * (plan.part // lanes) * (slices.load_cycles + 2)
    return [
        sampling.launch(slices.items(), plan.samples * (10 + plan.points)),
        sifting.launch(slices.items() * plan.parts, per_part),
        finishing.launch(plan.jobs, 4 * plan.capacity // lanes),
    ]
