"""Brings the members of each group together, by a counting sort."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Distribute
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.vector import BLOCK, Vector, block_count, blocks, visit
from lanewise.kernels.order import quicksort
from lanewise.kernels.task import Task

_LEAST_PART = 1 << 14
_ELEMENTS_PER_GROUP = 2  # of a part, which repays clearing and adding up its own counts
_CACHE_LINE = 16  # counts, which keep those of the parts apart
_LINE_BYTES = 64
_CACHED_GROUPS = 1 << 10


def by_counting(task: Task) -> list[Launch]:
    """Each part of the vector has its own stretch of every group, so that members keep their order.

    What is in no group counts as one more, the last.
    """
    (length,), count = task.inputs[0].shape, task.algorithm_as(Distribute).count
    (arranged, starts), machine = task.outputs, task.machine
    counter = int32 if length < 1 << 31 else int64
    affordable = length // (_LEAST_PART + _ELEMENTS_PER_GROUP * count)
    parts = sizes.maximum(sizes.minimum(affordable, task.threads), 1)
    share, pitch = sizes.ceil_div(block_count(length), parts), count + _CACHE_LINE
    cursors = temporary(counter, parts * pitch)

    def cursors_of(frame: Frame, part: Val) -> Pointer:
        return frame.pointer(cursors) + part * frame.size(pitch)

    @contextmanager
    def each_block(frame: Frame, part: Val) -> Iterator[tuple[Val, Val]]:
        first = part * frame.size(share)
        with blocks(first, first + frame.size(share), frame.size(length)) as block:
            yield block

    def groups_in(frame: Frame, codes: Vector, start: Val, stop: Val, part: Val) -> Pointer:
        spare = frame.size(count).to(codes.dtype).unsigned_bits()
        staged = codes.block(start, stop, lambda code: lang.lesser(code.unsigned_bits(), spare))
        with lang.when(frame.size(count) > _CACHED_GROUPS):
            visit(stop - start, lambda _, code: (cursors_of(frame, part) + code).prefetch(), staged)
        return staged

    with kernel("count_members", machine) as frame:
        codes = Vector(task, frame, 1)
        with lang.loop(frame.begin, frame.end) as part:
            own = cursors_of(frame, part)
            quicksort.fill(own, frame.size(count + 1), lang.const(0, counter))
            with each_block(frame, part) as (start, stop):

                def add(_: Val, group: Val) -> None:
                    own[group] += 1

                groups = groups_in(frame, codes, start, stop, part)
                visit(stop - start, add, groups, meanwhile=lambda k: codes.prefetch(stop + k))
    launches = [frame.launch(parts, count + 3 * BLOCK * share)]

    with kernel("place_groups", machine) as frame:
        total = Var(lang.const(0, counter))
        with lang.loop(0, frame.size(count + 1)) as group:
            if starts is not None:
                frame.pointer(starts)[group] = total.value.to(int64)
            with lang.loop(0, frame.size(parts), brief=True) as part:
                cursor = cursors_of(frame, part) + group
                cursor[0], total.value = total.value, total.value + cursor[0]
    launches.append(frame.launch(1, 3 * parts * count))
    if arranged is None:
        return launches

    with kernel("move_members", machine) as frame:
        values, codes = Vector(task, frame, 0), Vector(task, frame, 1)
        target, places = frame.pointer(arranged), lang.local(counter, BLOCK)
        last, is_scattered = frame.size(length - 1).to(counter), frame.size(count) > _CACHED_GROUPS
        # With few groups, each has a line in cache, and will need the next.
        ahead = lang.select(is_scattered, 0, _LINE_BYTES // arranged.dtype.itemsize)
        with lang.loop(frame.begin, frame.end) as part, each_block(frame, part) as (start, stop):
            own, staged = cursors_of(frame, part), groups_in(frame, codes, start, stop, part)

            def claim(k: Val, group: Val) -> None:
                place = places[k] = own[group]
                own[group] = place + 1
                (target + ahead + place).prefetch()

            def move(_: Val, place: Val, member: Val) -> None:
                # Another thread may have changed the codes since they were counted.
                target[lang.lesser(place, last)] = member

            visit(stop - start, claim, staged, meanwhile=lambda k: values.prefetch(stop + k))
            members = values.block(start, stop)
            visit(stop - start, move, places, members, meanwhile=lambda k: codes.prefetch(stop + k))
    return [*launches, frame.launch(parts, 6 * BLOCK * share)]
