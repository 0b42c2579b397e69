"""Gives each label its place among the distinct ones, its code."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.errors import UnsupportedError
from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Enumerate
from lanewise.ir.dtypes import bool_, int32, int64, uint8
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
_CACHED_BITS = 17  # up to here a table is kept sparse, so that nearly every first probe hits
_GOLDEN = 0x9E37_79B9_7F4A_7C15
_CYCLES_PER_LOOKUP = 12


def _outputs(task: Task) -> list[Buffer]:
    """Codes, distinct labels and their count. All are needed, whichever are read afterwards."""
    (length,), dtype = task.inputs[0].shape, task.inputs[0].dtype
    types = (int32, length), (dtype, length), (int64, 1)
    return [output or temporary(*own) for output, own in zip(task.outputs, types)]


def _recode(task: Task, codes: Buffer, places: Buffer, is_needed: Callable[[Frame], Val]) -> Launch:
    """Replace each code by `places[code + 1]`."""
    (length,) = codes.shape
    with kernel("recode", task.machine) as frame, lang.when(is_needed(frame)):
        own, table = frame.pointer(codes), frame.pointer(places) + 1
        with lang.loop(
            frame.begin * BLOCK, lang.lesser(frame.end * BLOCK, frame.size(length))
        ) as k:
            own[k] = table[own[k]]
    return frame.launch(block_count(length), 2 * BLOCK)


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

            visit(stop - start, mark, frame.pointer(codes) + start)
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

    def has_gaps(frame: Frame) -> Val:
        return frame.pointer(count)[0] != frame.size(span)

    return [clearing, marking, counting, _recode(task, codes, places, has_gaps)]


class _HashTable:
    """Numbers keys as they first appear. A slot holds one more than such a number, or 0."""

    def __init__(self, slots: Pointer, found: Pointer, most_slots: Val) -> None:
        self._slots, self._most_slots, self.found = slots, most_slots, found
        self.bits, self.count = Var(_FIRST_BITS), Var(0)
        self._clear()

    def _clear(self) -> None:
        quicksort.fill(self._slots, 1 << self.bits.value, lang.const(0, int32))

    def _home(self, key: Val) -> Val:
        mixed = key.to(int64).unsigned_bits()
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * _GOLDEN
        return (mixed >> (64 - self.bits.value).unsigned_bits()).signed_bits()

    def prefetch(self, key: Val) -> None:
        (self._slots + self._home(key)).prefetch()

    def slot(self, key: Val) -> Pointer:
        """The one that has this key, or else where it belongs."""
        place = Var(self._home(key))
        with lang.forever(brief=True):
            entry = self._slots[place.value]
            lang.break_if(entry == 0)
            lang.break_if(self.found[entry - 1] == key)
            place.value = place.value + 1 & (1 << self.bits.value) - 1
        return self._slots + place.value

    def number(self, key: Val) -> Val:
        slot = self.slot(key)
        with lang.when(slot[0] == 0, rare=True):
            self.found[self.count.value] = key
            self.count.value += 1
            slot[0] = self.count.value.to(int32)
        return slot[0] - 1

    def make_room(self) -> None:
        """For one more block of keys."""
        bits, wanted = self.bits.value, self.count.value + BLOCK
        is_crowded = wanted << lang.select(bits < _CACHED_BITS, 3, 1) > 1 << bits
        with lang.when(is_crowded & (2 << bits <= self._most_slots), rare=True):
            self.bits.value = bits + 1
            self._clear()
            with lang.loop(0, self.count.value) as number:
                self.slot(self.found[number])[0] = (number + 1).to(int32)


def by_hashing(task: Task) -> list[Launch]:
    """Only the distinct labels are sorted."""
    (codes, distinct, count), (length,) = _outputs(task), task.inputs[0].shape
    dtype, machine = task.inputs[0].dtype, task.machine
    word = quicksort.word_dtype(max(dtype.bits, 32), machine)
    most_slots = sizes.maximum(3 * length, 1 << _FIRST_BITS)  # so at most 2 in 3 are taken
    slots, found = temporary(int32, most_slots), temporary(word, length)
    words, spare = (temporary(word, length + quicksort.slack(word, machine)) for _ in range(2))
    places = temporary(int32, length + 1)

    with kernel("hash_labels", machine) as frame:
        labels, present = Vector(task, frame, 0), Vector(task, frame, 1)
        table = _HashTable(frame.pointer(slots), frame.pointer(found), frame.size(most_slots))
        staged, counts, lanes = lang.local(word, BLOCK), lang.local(bool_, BLOCK), labels.lanes
        with blocks(0, frame.size(block_count(length)), frame.size(length)) as (start, stop):

            def step(position: Val, mask: Val | None) -> None:
                key = keys.encode_numbers(labels.load(position, lanes, mask))
                (staged + (position - start)).store(key.to(word))
                (counts + (position - start)).store(present.load(position, lanes, mask))

            sweep(start, stop, lanes, step, labels.cycles + present.cycles, brief=True)
            frame.fail_if(table.count.value > MOST_GROUPS - BLOCK, _TOO_MANY)
            table.make_room()
            with lang.when(table.bits.value >= _CACHED_BITS):
                with lang.loop(0, stop - start, brief=True) as k:
                    table.prefetch(staged[k])
            with lang.loop(0, stop - start, brief=True) as k:
                with lang.when(counts[k]):
                    frame.pointer(codes)[start + k] = table.number(staged[k])
                with lang.otherwise():
                    frame.pointer(codes)[start + k] = -1

        total, ordered = table.count.value, frame.pointer(words)
        with lang.loop(0, total) as number:
            ordered[number] = table.found[number]
        quicksort.sort(ordered, frame.pointer(spare), total, small=True)
        frame.pointer(places)[0], frame.pointer(count)[0] = -1, total
        with lang.loop(0, total) as place:
            key = ordered[place]
            frame.pointer(places)[table.slot(key)[0]] = place.to(int32)
            frame.pointer(distinct)[place] = keys.decode(key.to(keys.key_dtype(dtype)), dtype)
    hashing = frame.launch(1, _CYCLES_PER_LOOKUP * length)
    return [hashing, _recode(task, codes, places, lambda _: lang.const(True, bool_))]
