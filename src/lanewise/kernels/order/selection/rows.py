"""Selection from slices of any length, one at a time, from a copy of their keys."""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.aiming import Aim
from lanewise.kernels.order.selection.batches import KeyedRows
from lanewise.kernels.order.selection.request import FoundElement, MatchFinder, Request, point_count
from lanewise.kernels.order.slices import Row
from lanewise.kernels.task import Task

_CYCLES_PER_POINT = 500
_CYCLES_PER_VECTOR = 8
_BATCH_BYTES = 24 << 10  # it stays in the first-level cache


def _locate(request: Request, row: Row, keys: Pointer, key: Val, skip: Val) -> Val:
    if request.is_reordered:
        return request.locate(row, key, skip)
    length = row.frame.size(request.slices.length)
    search, lanes = MatchFinder(skip), quickselect.padded_lanes(keys.dtype)
    with quickselect.vectors(keys, length, lanes) as (position, vector):
        search.step(position, vector == key)
        lang.break_if(search.skip.value < 0)
    if request.is_ambiguous:
        with lang.when(key == request.missing_key, rare=True):
            search.position.value = request.locate(row, key, skip)
    return search.position.value


def select_rows(task: Task) -> list[Launch]:
    request = Request(task, any_order=True)
    keyed, dtype = KeyedRows(request), request.key_dtype
    with kernel("select_rows", task.machine) as frame:
        length = frame.size(request.slices.length)
        work = frame.scratch(dtype, quickselect.work_size(dtype, request.slices.length))
        with keyed.walk(frame) as (row, keys, valid), request.each_point(frame) as (slot, point):
            first, *second = ranks = request.ranks_in_row(frame, valid, point)
            found = [quickselect.select(keys, length, first, work)]
            found += [quickselect.following(keys, length, found[0], rank) for rank in second]
            picks = [
                FoundElement(key, partial(_locate, request, row, keys, key, rank - below))
                for (key, below), rank in zip(found, ranks)
            ]
            count = request.count(frame, valid)
            request.store(row, slot, point, count, picks, partial(request.element_at, row))
    points = point_count(task)
    return [keyed.launch(frame, points * _CYCLES_PER_VECTOR, points * _CYCLES_PER_POINT)]


def _locate_rank(request: Request, row: Row, keys: Pointer, key: Val, rank: Val) -> Val:
    below = quickselect.count_below(keys, row.frame.size(request.slices.length), key)
    return _locate(request, row, keys, key, rank - below)


def select_by_aiming(task: Task) -> list[Launch]:
    request = Request(task, any_order=True)
    fitting = _BATCH_BYTES // (sizes.maximum(request.slices.length, 1) * request.dtype.itemsize)
    keyed = KeyedRows(request, sizes.maximum(sizes.minimum(fitting, request.lanes), 1))
    with kernel("select_by_aiming", task.machine) as frame, keyed.batches(frame) as batch:
        aim = Aim(frame, batch, request.dtype, request.slices.length)
        with request.each_point(frame) as (slot, point):
            ranks = request.ranks_in_row(frame, aim.valid.to(int32), point)
            ranks = [lang.splat(rank.to(request.key_dtype), request.lanes) for rank in ranks]
            found, wanted = aim.find(ranks), [lang.spill(rank) for rank in ranks]
            with lang.loop(0, batch.size, brief=True) as number:
                row, picks = batch.first.shifted(number), []
                for keys, rank in zip(found, wanted):
                    own = batch.keys(number), keys[number], rank[number].to(int64)
                    picks.append(FoundElement(own[1], partial(_locate_rank, request, row, *own)))
                count = request.count(frame, batch.valid[number])
                request.store(row, slot, point, count, picks, partial(request.element_at, row))
    points = point_count(task)
    return [keyed.launch(frame, points * _CYCLES_PER_VECTOR, points * _CYCLES_PER_POINT // 4)]
