"""Gives sorted elements their ranks, and writes each where its element came from."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Rank
from lanewise.ir.dtypes import float64, int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import buckets
from lanewise.kernels.order.buckets import Pieces
from lanewise.kernels.order.slices import Row, Slices, has_mask
from lanewise.kernels.task import Task

_AHEAD = 24  # the writes go anywhere, so no prefetcher foresees them
_CYCLES = 10


def _rank(method: str, before: Val, through: Val, runs: Val) -> Val:
    """Of a run of equal elements, given how many elements end it, and how many come before."""
    if method == "average":
        return (before + through + 1).to(float64) * 0.5
    return {"min": before + 1, "max": through, "dense": runs}[method]


def _rank_runs(row: Row, start: Val, stop: Val) -> None:
    """Those that begin in a span. Unless that is the whole slice, all must be present."""
    method, length = row.slices.task.algorithm_as(Rank).method, row.frame.size(row.slices.length)
    first, seen, runs = Var(start), Var(start), Var(0)

    def is_present(position: Val) -> Val:
        present = row.load(position).present
        return lang.const(1) if present is None else present.to(int64)

    def end_of_run(position: Val) -> Val:
        value, end = row.load(position).values, Var(position + 1)
        with lang.forever():
            lang.break_if(end.value >= length)
            lang.break_if(row.load(end.value).values != value)
            end.value += 1
        return end.value

    def write(position: Val, rank: Val) -> None:
        row.prefetch_output(0, row.load_other(lang.lesser(position + _AHEAD, length - 1)))
        row.store(0, rank, row.load_other(position))

    if method == "ordinal":
        with lang.loop(start, stop) as position:
            seen.value += is_present(position)
            write(position, seen.value)
        return
    with lang.when(start > 0):
        value = row.load(start - 1).values
        with lang.forever():
            lang.break_if(first.value >= stop)
            lang.break_if(row.load(first.value).values != value)
            first.value += 1
        seen.value = first.value
    with lang.forever():
        lang.break_if(first.value >= stop)
        before, end = seen.value, end_of_run(first.value)
        if has_mask(row.slices.task):
            with lang.loop(first.value, end) as position:
                seen.value += is_present(position)
        else:
            seen.value = end
        runs.value += 1
        rank = _rank(method, before, seen.value, runs.value)
        with lang.loop(first.value, end) as position:
            write(position, rank)
        first.value = end


def by_runs(task: Task) -> list[Launch]:
    """Threads share a slice, unless a rank depends on a count of all that comes before it."""
    slices = Slices(task, with_other=True)
    if has_mask(task) or task.algorithm_as(Rank).method == "dense":
        with kernel("rank", task.machine) as frame, slices.walk(frame) as row:
            _rank_runs(row, lang.const(0), frame.size(slices.length))
        return [frame.launch(slices.items(), _CYCLES * slices.length)]
    pieces = Pieces(slices)
    with kernel("rank", task.machine) as frame, buckets.walk(frame, slices, pieces.count) as piece:
        _rank_runs(piece.row, *pieces.span(piece))
    cycles = _CYCLES * sizes.minimum(pieces.length, slices.length)
    return [frame.launch(slices.items() * pieces.count, cycles)]
