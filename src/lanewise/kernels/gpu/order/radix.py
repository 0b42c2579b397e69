"""Finds where the element of a given rank is in a long row, and moves no data.

Each pass counts the candidates by their next digit, and keeps those with the digit that holds the
rank. After the key's digits come the position's, which settle ties. One group makes the passes
until one candidate is left. If rows are too few to fill the device, the passes that read a whole
row are launches of their own, in which many groups add to the row's counts.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order.rows import Fetched, batches, cleared, counter_dtype, in_parts
from lanewise.kernels.gpu.teams import Running, TeamSeat
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Elements, Row, Slices

_DIGIT_BITS = 8
_LAUNCHED_DIGIT_BITS = 11  # where a pass costs a launch, and far more than its counts do
_WORTH_CUTTING = 4  # parts


@dataclass(frozen=True)
class Query:
    """What is wanted of each row: `picks` elements for each of `slots` results."""

    slices: Slices
    key_of: Callable[[Elements], Val]
    ranks: Callable[[GroupFrame, Val, Val], list[Val]]  # of a slot, given how many are valid
    slots: Size = 1
    picks: int = 1
    is_valid: Callable[[Elements], Val] | None = None  # the others must have the highest key
    ranks_invalid: bool = True  # if not, a valid element may have that key too


class FoundPositions(NamedTuple):
    row: Row
    number: Val  # counts through rows and slots
    slot: Val
    valid: Val
    positions: list[Val]  # 0, if nothing ranks


Deliver: TypeAlias = Callable[[FoundPositions], None]


class _Candidates(NamedTuple):
    """Those whose key is under 2**key_bits above `low`, and whose position likewise. All int64."""

    low: Val
    key_bits: Val
    start: Val
    position_bits: Val
    size: Val
    rank: Val  # of the wanted one among them
    valid: Val  # of the row's elements; -1 until the first pass has counted them, and given a rank


_FIELDS = len(_Candidates._fields)


class _RadixSearch:
    """All of the group's threads must come to each method. An extra bin counts the invalid."""

    def __init__(self, frame: GroupFrame, query: Query, row: Row, slot: Val, bits: int) -> None:
        self._frame, self._query, self._row, self._slot, self._bits = frame, query, row, slot, bits
        self._length, counter = frame.size(query.slices.length), counter_dtype(query.slices.length)
        self._key = int64 if query.slices.dtype.bits == 64 else int32
        self._fine = 1 << bits // 2  # bins in a coarse one
        self.bins = lang.shared(counter, (1 << bits) + 1)
        self._coarse = lang.shared(counter, (1 << bits) // self._fine)
        self._posted, self._position = lang.shared(int64, _FIELDS), lang.shared(int64, 1)
        dtype, span = query.slices.dtype, 64 - lang.leading_zeros(self._length - 1)
        low, bits_left, zero, unknown = map(lang.const, (keys.first_key(dtype), dtype.bits, 0, -1))
        self.state = Running(_Candidates(low, bits_left, zero, span, self._length, zero, unknown))

    @property
    def candidates(self) -> _Candidates:
        return _Candidates(*self.state.state)

    def each_bin(self) -> AbstractContextManager[Val]:
        return lang.loop(self._frame.thread, (1 << self._bits) + 1, self._frame.group_size)

    def _next_digit(self, now: _Candidates) -> tuple[Val, Val]:
        """Whether it is of the key, and how many bits follow it."""
        of_key = (now.key_bits > 0) & (now.size > 1)
        left = lang.select(of_key, now.key_bits, now.position_bits)
        return of_key, lang.greater(left - self._bits, 0)

    def _visit(self, begin: Val, end: Val, visit: Callable[[Fetched, Val, Val], None]) -> None:
        """Pass on each element, its key's distance from `low`, and whether it is a candidate."""
        query, now = self._query, self.candidates
        ones = lang.select(now.key_bits < 64, (1 << (now.key_bits & 63)) - 1, -1)
        low, reach = now.low.to(self._key), ones.to(self._key).unsigned_bits()
        stop = lang.lesser(end, now.start + (1 << now.position_bits))
        with batches(self._frame, self._row, lang.greater(begin, now.start), stop) as batch:
            for loaded in batch:
                above = (query.key_of(loaded.elements).to(self._key) - low).unsigned_bits()
                is_candidate = loaded.is_inside & (above <= reach)
                if query.is_valid and not query.ranks_invalid:
                    is_candidate &= query.is_valid(loaded.elements)
                visit(loaded, above, is_candidate)

    def count(self, begin: Val, end: Val) -> None:
        """Fill the bins with the candidates in range(begin, end)."""
        now, is_valid = self.candidates, self._query.is_valid
        of_key, shift = self._next_digit(now)
        key_shift, invalid = lang.select(of_key, shift, 0), Var(lang.const(0, self.bins.dtype))

        def visit(loaded: Fetched, above: Val, is_candidate: Val) -> None:
            if is_valid:
                invalid.value += (loaded.is_inside & ~is_valid(loaded.elements)).to(self.bins.dtype)
            with lang.when(is_candidate):
                digits = above >> key_shift.to(above.dtype), loaded.position - now.start >> shift
                (self.bins + lang.select(of_key, *(x.to(int32) for x in digits))).atomic("add", 1)

        with self.each_bin() as i:
            self.bins[i] = 0
        lang.barrier()
        self._visit(begin, end, visit)
        if is_valid:
            with lang.when(invalid.value != 0):
                (self.bins + (1 << self._bits)).atomic("add", invalid.value)
        lang.barrier()

    def narrow(self, pick: Val) -> None:
        """Keep the candidates of the bin that holds the rank."""
        frame, fine, now = self._frame, self._fine, self.candidates
        with lang.loop(frame.thread, (1 << self._bits) // fine, frame.group_size) as coarse:
            total = Var(lang.const(0, self.bins.dtype))
            with lang.loop(0, fine) as i:  # each thread starts in another bank
                total.value += self.bins[coarse * fine + (coarse + i & fine - 1)]
            self._coarse[coarse] = total.value
        lang.barrier()
        with lang.when(frame.thread == 0):
            _store(self._posted, self._narrowed(now, pick))
            self._position[0] = 0
        lang.barrier()
        self.state.state = _load(self._posted)

    def _narrowed(self, now: _Candidates, pick: Val) -> _Candidates:
        is_first, fine = now.valid < 0, self._fine
        valid = lang.select(
            is_first, self._length - self.bins[1 << self._bits].to(int64), now.valid
        )
        ranks = self._query.ranks(self._frame, self._slot, valid)
        rank = lang.select(is_first, lang.select(pick == 0, ranks[0], ranks[-1]), now.rank)
        coarse, rank = _holding(self._coarse, (1 << self._bits) // fine, rank.to(self.bins.dtype))
        within, rank = _holding(self.bins + coarse * fine, fine, rank)
        digit, (of_key, shift) = coarse * fine + within, self._next_digit(now)
        return _Candidates(
            lang.select(of_key, now.low + (digit << shift), now.low),
            lang.select(of_key, shift, now.key_bits),
            lang.select(of_key, now.start, now.start + (digit << shift)),
            lang.select(of_key, now.position_bits, shift),
            self.bins[digit].to(int64),
            rank.to(int64),
            valid,
        )

    def finish(self, pick: Val) -> Val:
        """Narrow the candidates down to one, and return its position."""
        whole = lang.const(0), self._length
        with lang.forever():
            self.count(*whole)
            self.narrow(pick)
            lang.break_if(self.candidates.size <= 1)

        def visit(loaded: Fetched, _: Val, is_candidate: Val) -> None:
            with lang.when(is_candidate):
                self._position[0] = loaded.position

        self._visit(*whole, visit)
        lang.barrier()
        return self._position[0]


def _holding(counts: Pointer, size: int, rank: Val) -> tuple[Val, Val]:
    """The bin that holds a rank, and the rank in it. If the bins are empty, the first."""
    number, left, total = Var(rank.like(0)), Var(rank), Var(rank.like(0))
    with lang.loop(0, size) as i:
        holds = (total.value <= rank) & (counts[i] > 0)
        number.value = lang.select(holds, i.to(rank.dtype), number.value)
        left.value = lang.select(holds, rank - total.value, left.value)
        total.value += counts[i]
    return number.value.to(int64), left.value


def _store(memory: Pointer, candidates: _Candidates) -> None:
    for k, field in enumerate(candidates):
        memory[k] = field


def _load(memory: Pointer) -> _Candidates:
    return _Candidates(*(memory[k] for k in range(_FIELDS)))


class _HeadStart:
    """The launched passes: over all the digits of the key, and the first of the position."""

    def __init__(self, query: Query) -> None:
        self._query, slices = query, query.slices
        self.teams = in_parts(slices, query.slots * query.picks)
        self.passes = -(-slices.dtype.bits // _LAUNCHED_DIGIT_BITS) + 1
        shape = self.teams.row_count, self.passes
        self._bin_count = (1 << _LAUNCHED_DIGIT_BITS) + 1
        self._bins = temporary(counter_dtype(slices.length), *shape, self._bin_count)
        self._candidates = temporary(int64, *shape, _FIELDS)

    def _record(
        self, frame: GroupFrame, number: Val, level: lang.Operand
    ) -> tuple[Pointer, Pointer]:
        """The candidates that a pass of a search began with, and its counts of them."""
        at = number * self.passes + level
        candidates, bins = map(frame.pointer, (self._candidates, self._bins))
        return candidates + at * _FIELDS, bins + at * self._bin_count

    def resume(
        self, frame: GroupFrame, search: _RadixSearch, number: Val, level: lang.Operand
    ) -> None:
        """Go on from the end of a pass."""
        candidates, bins = self._record(frame, number, level)
        search.state.state = _load(candidates)
        with search.each_bin() as i:
            search.bins[i] = bins[i]
        lang.barrier()
        search.narrow(number % self._query.picks)

    def launches(self) -> list[Launch]:
        query, machine = self._query, self._query.slices.task.machine
        with kernel("count_digits", machine) as frame:
            seat, level = TeamSeat(frame, self.teams), frame.setting("level")
            *coordinates, copy = seat.coordinates
            row = query.slices.row(frame, coordinates)
            search = _RadixSearch(frame, query, row, copy // query.picks, _LAUNCHED_DIGIT_BITS)
            with lang.when(level > 0):
                self.resume(frame, search, seat.row, level - 1)
            search.count(seat.begin, seat.end)
            candidates, bins = self._record(frame, seat.row, level)
            with lang.when((seat.part == 0) & (frame.thread == 0)):
                _store(candidates, search.candidates)
            with search.each_bin() as i, lang.when(search.bins[i] != 0):
                (bins + i).atomic("add", search.bins[i])
        groups = self.teams.groups * self.teams.parts
        passes = [frame.launch(groups, level=level) for level in range(self.passes)]
        return [cleared(machine, self._bins), *passes]


def find(query: Query, deliver: Deliver) -> list[Launch]:
    """Rows have more elements than two for each thread. One thread delivers each slot."""
    slices, head_start = query.slices, _HeadStart(query)
    is_cut = head_start.teams.parts >= _WORTH_CUTTING
    with kernel("radix_select", slices.task.machine) as frame:
        *coordinates, slot = frame.unravel(frame.group, [*slices.grid(), query.slots])
        row = slices.row(frame, coordinates)
        valid, positions = Var(0), [Var(0) for _ in range(query.picks)]
        with lang.loop(0, query.picks) if query.picks > 1 else nullcontext(lang.const(0)) as pick:
            search = _RadixSearch(
                frame, query, row, slot, _LAUNCHED_DIGIT_BITS if is_cut else _DIGIT_BITS
            )
            if is_cut:
                number = frame.group * query.picks + pick
                head_start.resume(frame, search, number, head_start.passes - 1)
            position = search.finish(pick)
            valid.value = search.candidates.valid
            for k, each in enumerate(positions):
                each.value = lang.select(pick == k, position, each.value)
        with lang.when(frame.thread == 0):
            deliver(
                FoundPositions(row, frame.group, slot, valid.value, [x.value for x in positions])
            )
    return [*(head_start.launches() if is_cut else []), frame.launch(slices.items() * query.slots)]
