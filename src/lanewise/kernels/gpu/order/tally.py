"""The modes of long rows, by counting in a hash table: three launches, and one read of the data.

An entry is a count and a last position. The element there tells whose entry it is, so one table
serves every dtype. Each group counts in shared memory first, where frequent keys are the likeliest
to find room, and only the other keys go to the row's table one by one.

Nothing searches the table. Whoever adds to a key last sees its whole count, so the highest count
that any thread has seen is the mode's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, int64, uint32, uint64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import Reducer, State
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order.rows import SHARED_BYTES, batches, cleared, counter_dtype, in_parts
from lanewise.kernels.gpu.teams import Running, Teams, TeamSeat
from lanewise.kernels.order import keys
from lanewise.kernels.order.mode.elements import counted
from lanewise.kernels.order.slices import Row, Slices

_END, _COUNT = range(2)  # of an entry. Its end is one past its last position, and 0 while unused.
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, whose multiples spread most evenly
_MOST_CACHED = 2048


@dataclass(frozen=True)
class _Fullest(Reducer):
    """Of (count, key, entry), the one with the highest count, and then the lowest key."""

    counter: DType

    def identity(self) -> State:
        return lang.const(0, self.counter), lang.const(0, self.dtype), lang.const(0)

    def combine(self, a: State, b: State) -> State:
        keeps = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] <= b[1]))
        return tuple(lang.select(keeps, *pair) for pair in zip(a, b))


def _spread(key: Val) -> Val:
    """A hash whose top bits keep neighbouring integers, such as class labels, apart."""
    bits = key.unsigned_bits().to(uint64)
    return (bits ^ bits >> 32) * _GOLDEN


def _scrambled(key: Val) -> Val:
    """A hash whose top bits follow no pattern of the keys."""
    return _spread(_spread(key))


class _Table:
    """A row's entries, with linear probing. At least a third stay unused."""

    def __init__(self, row: Row, entries: Pointer, size: Val, fullest: _Fullest) -> None:
        self._row, self._entries, self._size, self._fullest = row, entries, size, fullest
        self.best = Running(fullest.identity())

    def _home(self, key: Val) -> Val:
        size = self._size.unsigned_bits()
        bits = 64 - lang.leading_zeros(size)
        return ((_scrambled(key) >> bits) * size >> 64 - bits).to(int64)

    def add(self, key: Val, end: Val, count: Val) -> None:
        number = Var(self._home(key))
        with lang.loop(0, self._size):
            entry = self._entries + 2 * number.value
            owner = (entry + _END).atomic("compare_exchange", 0, end)
            lang.break_if(owner == 0)
            is_ours = keys.encode(self._row.load(owner.to(int64) - 1).values) == key
            with lang.when(is_ours & (owner < end)):
                (entry + _END).atomic("max", end)
            lang.break_if(is_ours)
            number.value = lang.select(number.value + 1 < self._size, number.value + 1, 0)
        total = (self._entries + 2 * number.value + _COUNT).atomic("add", count) + count
        self.best.state = self._fullest.combine(self.best.state, (total, key, number.value))


class _Cache:
    """A group's own entries. A key has two places to try, and keeps one for good."""

    def __init__(self, frame: GroupFrame, key: DType, counter: DType) -> None:
        room = min(lang.machine().shared_bytes, SHARED_BYTES)
        room -= frame.group_size * (counter.itemsize + key.itemsize + 8)  # for `Seat.total`
        self._frame = frame
        self._size = min(room // (key.itemsize + 2 * counter.itemsize), _MOST_CACHED)
        self._keys, self._ends, self._counts = (
            lang.shared(dtype, self._size) for dtype in (key, counter, counter)
        )
        with lang.loop(frame.thread, self._size, frame.group_size) as i:
            self._ends[i], self._counts[i] = 0, 0
        lang.barrier()

    def add(self, elements: list[tuple[Val, Val, Val]]) -> list[tuple[Val, Val, Val]]:
        """Count each (key, end, is pending) that finds room. All threads must come here."""
        for hashed in (_spread, _scrambled):
            places = [(hashed(key) >> 48).to(uint32) * self._size >> 16 for key, *_ in elements]
            for (key, end, is_pending), i in zip(elements, places):
                with lang.when(is_pending):
                    with lang.when((self._ends + i).atomic("compare_exchange", 0, end) == 0):
                        self._keys[i] = key
            lang.barrier()
            elements = [self._add_if_owner(i, *each) for i, each in zip(places, elements)]
        return elements

    def _add_if_owner(self, i: Val, key: Val, end: Val, is_pending: Val) -> tuple[Val, Val, Val]:
        remains = Var(is_pending)
        with lang.when(is_pending):
            remains.value = self._keys[i] != key
            with lang.when(~remains.value):
                (self._ends + i).atomic("max", end)
                (self._counts + i).atomic("add", 1)
        return key, end, remains.value

    def flush(self, table: _Table) -> None:
        lang.barrier()
        with lang.loop(self._frame.thread, self._size, self._frame.group_size) as i:
            with lang.when(self._counts[i] != 0):
                table.add(self._keys[i], self._ends[i], self._counts[i])


def find_modes(slices: Slices, report: Callable[[Row, Val, Val], None]) -> list[Launch]:
    """`report` gets a row's last position of its mode, and the count."""
    machine, teams = slices.task.machine, in_parts(slices)
    fullest = _Fullest(keys.key_dtype(slices.dtype), counter_dtype(slices.length))
    distinct: Size = slices.length
    if slices.dtype.bits <= 16:
        distinct = sizes.minimum(distinct, 1 << slices.dtype.bits)
    size = distinct + distinct // 2
    entries = temporary(fullest.counter, teams.row_count, size, 2)
    bests = [
        temporary(dtype, teams.row_count, teams.parts)
        for dtype in (fullest.counter, fullest.dtype, int64)
    ]

    def entries_of(frame: GroupFrame, seat: TeamSeat) -> Pointer:
        return frame.pointer(entries) + seat.row * frame.size(2 * size)

    def bests_of(frame: GroupFrame, seat: TeamSeat) -> list[Pointer]:
        return [frame.pointer(each) + seat.row * frame.size(teams.parts) for each in bests]

    with kernel("tally", machine) as counting:
        seat = TeamSeat(counting, teams)
        row = slices.row(counting, seat.coordinates[:-1])
        table = _Table(row, entries_of(counting, seat), counting.size(size), fullest)
        _count(counting, seat, row, table, _Cache(counting, fullest.dtype, fullest.counter))
        best = seat.total(fullest, table.best.state)
        with lang.when(seat.member == 0):
            for memory, value in zip(bests_of(counting, seat), best):
                memory[seat.part] = value

    judges = Teams(machine, slices.grid(), teams.parts, across=False, may_cut=False)
    with kernel("fullest", machine) as judging:
        seat, own = TeamSeat(judging, judges), Running(fullest.identity())
        parts = lang.select(seat.has_row, judging.size(teams.parts), 0)
        with lang.loop(seat.member, parts, seat.size) as part:
            own.state = fullest.combine(own.state, tuple(x[part] for x in bests_of(judging, seat)))
        count, _, number = seat.total(fullest, own.state)
        with lang.when(seat.has_row & (seat.member == 0)):
            end = entries_of(judging, seat)[2 * number + _END].to(int64)
            report(slices.row(judging, seat.coordinates), end - 1, count.to(int64))

    counts = counting.launch(teams.groups * teams.parts)
    return [cleared(machine, entries), counts, judging.launch(judges.groups)]


def _count(frame: GroupFrame, seat: TeamSeat, row: Row, table: _Table, cache: _Cache) -> None:
    counter = counter_dtype(row.slices.length)
    with batches(frame, row, seat.begin, seat.end) as batch:
        pending = []
        for position, elements, is_inside in batch:
            counts = counted(row.slices.task, elements, is_inside)
            assert counts is not None
            pending.append((keys.encode(elements.values), position.to(counter) + 1, counts))
        for key, end, is_pending in cache.add(pending):
            with lang.when(is_pending):
                table.add(key, end, end.like(1))
    cache.flush(table)
