"""Gives each label its place among the distinct ones, its code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.errors import UnsupportedError
from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Enumerate
from lanewise.ir.dtypes import int32, int64, uint8
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.primitives import Check
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.vector import BLOCK, Vector, block_count, blocks, visit
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.task import Task

MOST_GROUPS = int(int32.highest) - 1
_TOO_MANY = Check(UnsupportedError, f"there are more than {MOST_GROUPS} groups")
_FIRST_BITS = 11  # of a hash table's size
_SPARSE_BITS = 20  # up to here a table is kept sparse, so that nearly every first probe hits
_GOLDEN = 0x9E37_79B9_7F4A_7C15
_CYCLES_PER_LOOKUP = 12
_AHEAD = 16  # lookups
_LEAST_PART = 1 << 15
_MOST_PARTS = 8  # one thread sorts the distinct labels of them all


def _outputs(task: Task) -> list[Buffer]:
    """Codes, distinct labels and their count. All are needed, whichever are read afterwards."""
    (length,), dtype = task.inputs[0].shape, task.inputs[0].dtype
    types = (int32, length), (dtype, length), (int64, 1)
    return [output or temporary(*own) for output, own in zip(task.outputs, types)]


def _recode(codes: Pointer, places: Pointer, start: Val, stop: Val) -> None:
    def replace(k: Val, code: Val) -> None:
        (codes + start)[k] = places[code]

    visit(stop - start, replace, codes + start)


def by_table(task: Task) -> list[Launch]:
    """Integers of a narrow range mark their own entries. If none is unused, those are the codes."""
    (codes, distinct, count), (length,) = _outputs(task), task.inputs[0].shape
    span, machine = task.algorithm_as(Enumerate).span, task.machine
    seen, places = temporary(uint8, span + 1), temporary(int32, span + 1)  # from a code of -1 on

    with kernel("clear_labels", machine) as frame:
        zero = lang.const(0, uint8)
        quicksort.fill(frame.pointer(seen) + frame.begin, frame.end - frame.begin, zero)
    clearing = frame.launch(span + 1, 1)

    with kernel("mark_labels", machine) as frame:
        labels, present, lowest = (Vector(task, frame, k) for k in range(3))
        low, lanes, marks = lowest.load(0).to(int64), labels.lanes, frame.pointer(seen) + 1
        with blocks(frame.begin, frame.end, frame.size(length)) as (start, stop):

            def step(position: Val, mask: Val | None) -> None:
                offset = labels.load(position, lanes, mask).to(int64) - low
                is_inside = offset.unsigned_bits() < frame.size(span).unsigned_bits()
                code = lang.select(is_inside & present.load(position, lanes, mask), offset, -1)
                (frame.pointer(codes) + position).store(code.to(int32), mask)

            sweep(start, stop, lanes, step, labels.cycles + present.cycles, brief=True)

            def mark(_: Val, code: Val) -> None:
                with lang.when(marks[code] == 0, rare=True):  # threads would fight over each store
                    marks[code] = 1

            own = frame.pointer(codes) + start
            visit(stop - start, mark, own, meanwhile=lambda k: labels.prefetch(stop + k))
    marking = frame.launch(block_count(length), 4 * BLOCK)

    with kernel("count_labels", machine) as frame:
        low, total = Vector(task, frame, 2).load(0).to(int64), Var(0)
        frame.pointer(places)[0] = -1
        with lang.loop(0, frame.size(span)) as offset:
            with lang.when(frame.pointer(seen)[offset + 1] != 0):
                frame.pointer(places)[offset + 1] = total.value.to(int32)
                frame.pointer(distinct)[total.value] = (low + offset).to(distinct.dtype)
                total.value += 1
        frame.pointer(count)[0] = total.value
    counting = frame.launch(1, 4 * span)

    with kernel("recode", machine) as frame:
        own, table = frame.pointer(codes), frame.pointer(places) + 1
        with lang.when(frame.pointer(count)[0] != frame.size(span)):
            with blocks(frame.begin, frame.end, frame.size(length)) as block:
                _recode(own, table, *block)
    return [clearing, marking, counting, frame.launch(block_count(length), 2 * BLOCK)]


class _HashTable:
    """Numbers keys as they first appear. A slot holds one more than such a number, or 0."""

    def __init__(self, slots: Pointer, found: Pointer, bits: Val) -> None:
        self._slots, self.found, self.bits, self.count = slots, found, Var(bits), Var(0)

    def clear(self) -> None:
        quicksort.fill(self._slots, 1 << self.bits.value, lang.const(0, int32))

    def home(self, key: Val) -> Val:
        mixed = key.to(int64).unsigned_bits()
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * _GOLDEN
        return (mixed >> (64 - self.bits.value).unsigned_bits()).signed_bits()

    def number_at(self, place: Val) -> Val:
        return self._slots[place] - 1

    def prefetch(self, key: Val) -> None:
        (self._slots + self.home(key)).prefetch()

    def slot(self, key: Val) -> Pointer:
        """The one that has this key, or else where it belongs."""
        place = Var(self.home(key))
        with lang.forever(brief=True):
            entry = self._slots[place.value]
            lang.break_if(entry == 0)
            lang.break_if(self.found[entry - 1] == key)
            place.value = place.value + 1 & (1 << self.bits.value) - 1
        return self._slots + place.value

    def number(self, key: Val) -> Val:
        slot = self.slot(key)
        with lang.when(slot[0] == 0):
            self.found[self.count.value] = key
            self.count.value += 1
            slot[0] = self.count.value.to(int32)
        return slot[0] - 1

    def make_room(self, most_slots: Val) -> None:
        """For one more block of keys."""
        bits, wanted = self.bits.value, self.count.value + BLOCK
        is_crowded = wanted << lang.select(bits < _SPARSE_BITS, 3, 1) > 1 << bits
        with lang.when(is_crowded & (2 << bits <= most_slots), rare=True):
            self.bits.value = bits + 1
            self.clear()
            with lang.loop(0, self.count.value) as number:
                self.slot(self.found[number])[0] = (number + 1).to(int32)


class _Hashing:
    """Each part of the labels has its own table, and at first its own numbers for codes."""

    def __init__(self, task: Task) -> None:
        self._task, (self._length,) = task, task.inputs[0].shape
        self._codes, self._distinct, self._count = _outputs(task)
        affordable = sizes.minimum(self._length // _LEAST_PART, _MOST_PARTS)
        self.parts = sizes.maximum(sizes.minimum(affordable, task.threads), 1)
        self._blocks = sizes.ceil_div(block_count(self._length), self.parts)
        self.share = self._blocks * BLOCK
        self._most_slots = sizes.maximum(3 * self.share, 1 << _FIRST_BITS)  # 2 in 3 may be taken
        word = quicksort.word_dtype(max(task.inputs[0].dtype.bits, 32), task.machine)
        self._slots = temporary(int32, self.parts, self._most_slots)
        # These have an entry for the number -1.
        self._found, self._places = (
            temporary(x, self.parts, self.share + 1) for x in (word, int32)
        )
        self._bits, self._counts = (temporary(int64, self.parts) for _ in range(2))
        room = self._length + quicksort.slack(word, task.machine)
        self._words, self._spare = (temporary(word, room) for _ in range(2))

    def _by_number(self, frame: Frame, buffer: Buffer, part: Val) -> Pointer:
        return frame.pointer(buffer) + (part * frame.size(self.share + 1) + 1)

    def _table(self, frame: Frame, part: Val, bits: Val) -> _HashTable:
        slots = frame.pointer(self._slots) + part * frame.size(self._most_slots)
        return _HashTable(slots, self._by_number(frame, self._found, part), bits)

    @contextmanager
    def _each_block(self, frame: Frame, part: Val) -> Iterator[tuple[Val, Val]]:
        first = part * frame.size(self._blocks)
        with blocks(first, first + frame.size(self._blocks), frame.size(self._length)) as block:
            yield block

    def _number_block(self, frame: Frame, table: _HashTable, start: Val, stop: Val) -> None:
        """Most keys are in their first slot. Loops that take no branch overlap their misses."""
        labels, present = Vector(self._task, frame, 0), Vector(self._task, frame, 1)
        word, lanes, codes = self._words.dtype, labels.lanes, frame.pointer(self._codes) + start
        staged, found, homes = (lang.local(x, BLOCK) for x in (word, word, int64))
        missed, misses = lang.local(int32, BLOCK + lanes), Var(0)

        def stage(k: Val, mask: Val | None) -> None:
            key = keys.encode_numbers(labels.load(start + k, lanes, mask)).to(word)
            (staged + k).store(key)
            (homes + k).store(table.home(key))

        def guess(k: Val, home: Val) -> None:
            number = codes[k] = table.number_at(home)
            found[k] = table.found[number]

        def check(k: Val, mask: Val | None) -> None:
            is_label, number = present.load(start + k, lanes, mask), (codes + k).load(lanes, mask)
            is_label = is_label if mask is None else is_label & mask
            is_wrong = (number < 0) | ((found + k).load(lanes) != (staged + k).load(lanes))
            (codes + k).store(lang.select(is_label, number, -1), mask)
            positions = k.to(int32) + lang.iota(lanes, int32)
            misses.value += lang.append(missed + misses.value, positions, is_label & is_wrong)

        sweep(lang.const(0), stop - start, lanes, stage, labels.cycles + 8, brief=True)
        visit(stop - start, guess, homes, meanwhile=lambda k: labels.prefetch(stop + k))
        sweep(lang.const(0), stop - start, lanes, check, present.cycles + 8, brief=True)
        with lang.loop(0, misses.value, brief=True) as miss:
            codes[missed[miss]] = table.number(staged[missed[miss]])

    def number_parts(self, frame: Frame) -> None:
        with lang.loop(frame.begin, frame.end) as part:
            table = self._table(frame, part, lang.const(_FIRST_BITS))
            table.clear()
            table.found[-1] = 0
            with self._each_block(frame, part) as (start, stop):
                frame.fail_if(table.count.value > MOST_GROUPS - BLOCK, _TOO_MANY)
                table.make_room(frame.size(self._most_slots))
                self._number_block(frame, table, start, stop)
            frame.pointer(self._bits)[part] = table.bits.value
            frame.pointer(self._counts)[part] = table.count.value

    def order_keys(self, frame: Frame) -> None:
        words, dtype = frame.pointer(self._words), self._distinct.dtype
        total, count = Var(0), Var(0)
        with lang.loop(0, frame.size(self.parts)) as part:
            found = self._by_number(frame, self._found, part)
            with lang.loop(0, frame.pointer(self._counts)[part]) as number:
                words[total.value] = found[number]
                total.value += 1
        quicksort.sort(words, frame.pointer(self._spare), total.value, small=True)
        with lang.loop(0, total.value) as place:
            key, following = words[place], words[place + 1]
            words[count.value] = key
            label = keys.decode(key.to(keys.key_dtype(dtype)), dtype)
            frame.pointer(self._distinct)[count.value] = label
            count.value += ((key != following) | (place + 1 == total.value)).to(int64)
        frame.fail_if(count.value > MOST_GROUPS, _TOO_MANY)
        frame.pointer(self._count)[0] = count.value

    def recode_parts(self, frame: Frame) -> None:
        with lang.loop(frame.begin, frame.end) as part:
            table = self._table(frame, part, frame.pointer(self._bits)[part])
            places, codes = self._by_number(frame, self._places, part), frame.pointer(self._codes)
            words, count = frame.pointer(self._words), frame.pointer(self._count)[0]
            with lang.loop(0, count) as place:
                table.prefetch(words[lang.lesser(place + _AHEAD, count - 1)])
                places[table.slot(words[place])[0] - 1] = place.to(int32)
            places[-1] = -1
            with self._each_block(frame, part) as block:
                _recode(codes, places, *block)


def by_hashing(task: Task) -> list[Launch]:
    """Only the distinct labels are sorted."""
    hashing, launches = _Hashing(task), []
    for build, items in (
        (hashing.number_parts, hashing.parts),
        (hashing.order_keys, 1),
        (hashing.recode_parts, hashing.parts),
    ):
        with kernel(build.__name__, task.machine) as frame:
            build(frame)
        launches.append(frame.launch(items, _CYCLES_PER_LOOKUP * hashing.share))
    return launches
