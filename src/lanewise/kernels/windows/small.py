"""Small windows: comparator networks, with neighbouring outputs of a row in the lanes.

A step computes several rows of outputs. What their windows have in common is sorted once, and
each half of them then merges in what that half shares, and so on down to single outputs. A median
drops, before each merge, the elements that are already too low or too high to be it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys, networks
from lanewise.kernels.task import Task
from lanewise.kernels.windows.tiles import MAX_CHANNELS, Tiling, cover, even_part
from lanewise.kernels.windows.window import mask_of, window_of

_TILE_ROWS = 16
_TILE_BYTES = 8192  # of a row; shorter pieces of a large image defeat the prefetchers

Tap: TypeAlias = tuple[int, int, int]  # plane, row, column
Taps: TypeAlias = frozenset[Tap]


class _Partial(NamedTuple):
    """Some taps of a window, merged."""

    taps: Taps
    ordered: list[Val]  # their keys in ascending order, less those that were dropped
    dropped: int  # from the low end
    top: Val | None  # the highest key of all


def _merge_all(runs: Sequence[list[Val]]) -> list[Val]:
    if len(runs) <= 1:
        return runs[0] if runs else []
    return networks.merge(_merge_all(runs[: len(runs) // 2]), _merge_all(runs[len(runs) // 2 :]))


def _merge_shared(
    windows: Sequence[Taps], load: Callable[[Tap], Val], rank: int | None, known: _Partial
) -> Iterator[_Partial]:
    """Each window merged in full, or with a `rank`, down to the key that has it."""
    shared = frozenset.intersection(*windows)
    lines = itertools.groupby(sorted(shared - known.taps), key=lambda tap: tap[:2])
    runs = [networks.sort([load(tap) for tap in line]) for _, line in lines]
    tops = [run[-1] for run in runs] + ([] if known.top is None else [known.top])
    ordered, dropped = networks.merge(known.ordered, _merge_all(runs)), known.dropped
    if rank is not None:
        lowest = max(rank - (len(windows[0]) - len(shared)), dropped)
        ordered, dropped = ordered[lowest - dropped : rank + 1 - dropped], lowest
    known = _Partial(
        shared, ordered, dropped, functools.reduce(lang.greater, tops) if tops else None
    )
    if len(windows) == 1:
        yield known
    else:
        yield from _merge_shared(windows[: len(windows) // 2], load, rank, known)
        yield from _merge_shared(windows[len(windows) // 2 :], load, rank, known)


def _median(window: _Partial, dtype: DType) -> Val:
    (key,) = window.ordered
    assert window.top is not None
    if not dtype.is_floating_point:
        return key
    return lang.select(window.top == keys.nan_key(dtype), window.top, key)


def _mode(window: _Partial, dtype: DType) -> Val:
    """The first of the longest runs."""
    best = window.ordered[0]
    run = longest = best.like(0)
    for previous, key in itertools.pairwise(window.ordered):
        run = lang.select(key == previous, run + 1, 0)
        best, longest = lang.select(run > longest, key, best), lang.greater(run, longest)
    return best


def _filter(
    task: Task, statistic: Callable[[_Partial, DType], Val], rank: int | None
) -> list[Launch]:
    tiling = Tiling(task, for_lanes=True)
    key = keys.key_dtype(tiling.dtype)
    lanes = task.machine.lanes(key)
    planes, height, width = map(int, (tiling.planes, tiling.across.extent, tiling.line.extent))
    taps = np.argwhere(mask_of(tiling.window, planes, height, width)).tolist()
    together = 1 if height == 1 else 4 if rank is not None and len(taps) < 64 else 2
    windows = [frozenset((p, r + k, c) for p, r, c in taps) for k in range(together)]

    most_rows, most_columns = (_TILE_ROWS if height > 1 else 1), _TILE_BYTES // key.itemsize
    rows = even_part(tiling.rows, most_rows, together)
    columns = even_part(tiling.columns, most_columns, lanes)
    margin = (width - 1) * (MAX_CHANNELS if tiling.is_interleaved else 1)
    pitch = most_columns + (margin // lanes + 1) * lanes  # a constant, to be part of addresses
    plane_pitch = (most_rows + height - 1) * pitch

    with kernel(str(task.algorithm), task.machine) as frame:
        scratch, spacing = frame.scratch(key, planes * plane_pitch), frame.size(tiling.channels)
        with tiling.walk(frame, rows, columns) as tile:
            whole_steps = (tile.rows + (together - 1)) & -together
            tile.stage(scratch, whole_steps + (height - 1), *map(lang.const, (pitch, plane_pitch)))
            with lang.loop(0, tile.rows, together) as row:

                def step(column: Val, mask: Val) -> None:
                    @functools.cache
                    def load(tap: Tap) -> Val:
                        start = scratch + row * pitch + column + tap[2] * spacing
                        return (start + (tap[0] * plane_pitch + tap[1] * pitch)).load(lanes)

                    merged = _merge_shared(windows, load, rank, _Partial(frozenset(), [], 0, None))
                    results = [
                        keys.decode(statistic(m, tiling.dtype), tiling.dtype) for m in merged
                    ]
                    # Rows past the tile's last land on it, and it is written after them.
                    for k in reversed(range(together)):
                        tile.store(lang.lesser(row + k, tile.rows - 1), column, results[k], mask)

                cover(lang.const(0), tile.columns, lanes, step)

    cycles = rows * (40 + sizes.ceil_div(columns, lanes) * (6 + len(taps) * 2))
    return [frame.launch(tiling.items(rows, columns), cycles)]


def median_by_network(task: Task) -> list[Launch]:
    return _filter(task, _median, int(window_of(task).taps) // 2)


def mode_by_network(task: Task) -> list[Launch]:
    return _filter(task, _mode, None)
