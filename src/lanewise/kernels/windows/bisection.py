"""Ranks of narrow integers in footprints too large for a network: found by counting, bit by bit.

Each lane holds an output of a row, and each pass over the window settles two bits of it.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int32, uint16
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.statistics import OneRank
from lanewise.kernels.windows.tiles import Runs, Tiling, cover, even_part

_TILE_ROWS = 16
_TILE_BYTES = 512  # of a row


def _count_below(corner: Pointer, runs: Runs, spacing: Val, limits: list[Val]) -> list[Val]:
    """For each limit, how many of the window's keys are lower."""
    lanes = limits[0].lanes
    totals = [Var(lang.const(0, uint16, lanes)) for _ in limits]

    def count(start: Val, stop: Val) -> None:
        parts = [Var(limit.unsigned_bits().like(0)) for limit in limits]
        with lang.loop(start, stop, spacing) as tap:
            key = (corner + tap).load(lanes)
            for part, limit in zip(parts, limits):
                part.value = lang.select(key < limit, part.value + 1, part.value)
        for total, part in zip(totals, parts):
            total.value += part.value.to(uint16)

    runs.each(count)
    return [total.value for total in totals]


def rank_by_counting(task: Task) -> list[Launch]:
    tiling = Tiling(task, for_lanes=True)
    key, height, taps = keys.key_dtype(tiling.dtype), tiling.across.extent, tiling.window.taps
    lanes = task.machine.lanes(key)
    rows = even_part(tiling.rows, _TILE_ROWS)
    columns = even_part(tiling.columns, _TILE_BYTES // key.itemsize, lanes)
    pitch = columns + tiling.margin
    plane_pitch = (rows + height - 1) * pitch

    with kernel(str(task.algorithm), task.machine) as frame:
        size, runs = frame.size, Runs(tiling, frame, pitch, plane_pitch)
        scratch, statistic = frame.scratch(key, tiling.planes * plane_pitch), OneRank(task, frame)
        with tiling.walk(frame, rows, columns) as tile:
            tile.stage(scratch, tile.rows + size(height - 1), size(pitch), size(plane_pitch))
            with lang.loop(0, tile.rows) as row:

                def step(column: Val, mask: Val) -> None:
                    corner = scratch + row * size(pitch) + column
                    present = tile.counts(row, column, lanes, mask) if tiling.counts else size(taps)
                    rank = statistic.ranks(present.to(int32))[0].to(uint16)
                    found = Var(lang.const(key.lowest, key, lanes))
                    with lang.loop(0, key.bits, 2) as settled:
                        unit = 1 << key.bits - 2 - settled
                        limits = [found.value + (unit * k).to(key) for k in (1, 2, 3)]
                        below = _count_below(corner, runs, size(tiling.channels), limits)
                        for limit, count in zip(limits, below):
                            found.value = lang.select(count <= rank, limit, found.value)
                    tile.store(row, column, keys.decode(found.value, tiling.dtype), mask)

                cover(lang.const(0), tile.columns, lanes, step)

    cycles = rows * sizes.ceil_div(columns, lanes) * taps * key.bits
    return [frame.launch(tiling.items(rows, columns), cycles)]
