"""Elements of given ranks, and the mode, of each group. Both classes are a `GroupStatistic`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lanewise.ir import lang
from lanewise.ir.algorithms import Grouped, GroupedMode, GroupedSelect
from lanewise.ir.dtypes import float64, int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.ranks import Nans
from lanewise.kernels.choice import FEW_POINTS
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.groups.members import Group, GroupStatistic, Members, group_count
from lanewise.kernels.loops.vector import Vector
from lanewise.kernels.math.casts import cast
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.order.mode.counting import longest_run
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.task import Task

COUNT, RESULT = range(2)


def _sorted(task: Task, frame: Frame, members: Pointer, size: Val) -> Pointer:
    """A copy of the keys, in order and perhaps wider."""
    word = quicksort.word_dtype(members.dtype.bits, task.machine)
    room = task.algorithm_as(Grouped).longest + quicksort.slack(word, task.machine)
    words, spare = (frame.scratch(word, room + quickselect.SLACK) for _ in range(2))
    with quickselect.vectors(members, size) as (position, vector):
        (words + position).store(vector.to(word))
    quicksort.sort(words, spare, size)
    return words


class _Ranks:
    def __init__(self, task: Task, frame: Frame) -> None:
        self._task, self._frame = task, frame
        self._algorithm, self._dtype = task.algorithm_as(GroupedSelect), task.inputs[0].dtype
        self._points, self._point_count = Vector(task, frame, -1), task.inputs[-1].shape[0]

    def _store(self, group: Group, find: Callable[[list[Val]], Sequence[Val]]) -> None:
        """`find` gives the keys at some ranks."""
        rule, count = self._algorithm.rule, lang.greater(group.numbers, 1)
        counted = group.numbers if rule.nans is Nans.SKIP else group.present
        group.store(COUNT, counted.to(int64))
        with lang.loop(0, self._frame.size(self._point_count)) as slot:
            point = self._points.load(slot)
            ranks = [lang.greater(lang.lesser(x, count - 1), 0) for x in rule.ranks(count, point)]
            result = rule.result([keys.decode(k, self._dtype) for k in find(ranks)], count, point)
            is_lost = lang.splat(group.numbers < lang.greater(counted, 1), result.lanes)
            if result.dtype.is_floating_point:
                nan = cast(lang.const(math.nan, float64), result.dtype)
                result = lang.select(is_lost, nan, result)
            elif self._algorithm.is_time:
                result = lang.select(is_lost, int64.lowest, result)
            group.store(RESULT, result, slot * self._frame.size(group_count(self._task)))

    def of_row(self, group: Group, members: Pointer) -> None:
        if self._point_count > FEW_POINTS:
            words = _sorted(self._task, self._frame, members, group.size)
            return self._store(group, lambda ranks: [words[k].to(members.dtype) for k in ranks])
        room = quickselect.work_size(members.dtype, self._algorithm.longest)
        work, size = self._frame.scratch(members.dtype, room), lang.greater(group.size, 1)
        quickselect.pad(members, group.size)

        def find(ranks: list[Val]) -> list[Val]:
            first = quickselect.select(members, size, ranks[0], work)
            rest = [quickselect.following(members, size, first, rank) for rank in ranks[1:]]
            return [found.key for found in (first, *rest)]

        self._store(group, find)

    def of_lanes(self, group: Group, ordered: Pointer) -> None:
        lanes = self._task.machine.lanes(ordered.dtype)

        def key_at(rank: Val) -> Val:
            first = lang.lane(rank, 0)
            key = Var((ordered + first * lanes).load(lanes))
            if rank.lanes > 1:
                with lang.when(lang.any_lane(rank != first)):
                    key.value = ordered.gather(rank * lanes + lang.iota(lanes, int32))
            return key.value

        self._store(group, lambda ranks: [*map(key_at, ranks)])


class _Mode:
    def __init__(self, task: Task, frame: Frame) -> None:
        self._task, self._frame = task, frame

    def _counted(self, group: Group) -> Val:
        return group.numbers if self._task.algorithm_as(GroupedMode).skips_nans else group.present

    def _store(self, group: Group, key: Val, count: Val) -> None:
        dtype = self._task.inputs[0].dtype
        group.store(COUNT, count.to(int64))
        group.store(RESULT, keys.decode(key.to(keys.key_dtype(dtype)), dtype))

    def of_row(self, group: Group, members: Pointer) -> None:
        words = _sorted(self._task, self._frame, members, group.size)
        self._store(group, *longest_run(words, self._counted(group)))

    def of_lanes(self, group: Group, ordered: Pointer) -> None:
        lanes, counted = self._task.machine.lanes(ordered.dtype), self._counted(group)
        winner, previous = Var(ordered.load(lanes)), Var(ordered.load(lanes))
        run, record = (Var(lang.const(0, int32, lanes)) for _ in range(2))
        with lang.loop(0, group.size, brief=True) as rank:
            key = (ordered + rank * lanes).load(lanes)
            run.value, previous.value = lang.select(key == previous.value, run.value + 1, 1), key
            wins = (run.value > record.value) & (rank.to(int32) < counted)
            winner.value = lang.select(wins, key, winner.value)
            record.value = lang.select(wins, run.value, record.value)
        self._store(group, winner.value, record.value)


def _of_groups(task: Task, statistic: Callable[[Task, Frame], GroupStatistic]) -> list[Launch]:
    with kernel(str(task.algorithm), task.machine) as frame:
        members = Members(task, frame)
        members.each(statistic(task, frame))
    return [members.launch()]


def select(task: Task) -> list[Launch]:
    return _of_groups(task, _Ranks)


def mode(task: Task) -> list[Launch]:
    return _of_groups(task, _Mode)
