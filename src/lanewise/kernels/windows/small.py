"""Small windows: comparator networks, with neighbouring outputs of a row in the lanes.

A step computes several rows of outputs. What their windows have in common is sorted once, and
each half of them then merges in what that half shares, and so on down to single outputs. A rank
filter drops, before each merge, the elements that are already too low or too high for its rank.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import RankFilter
from lanewise.ir.dtypes import DType, int32
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order import keys, networks
from lanewise.kernels.task import Task
from lanewise.kernels.windows.statistics import OneRank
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
    windows: Sequence[Taps], load: Callable[[Tap], Val], ranks: range, known: _Partial
) -> Iterator[_Partial]:
    """Each window, merged down to the keys that have these ranks."""
    shared = frozenset.intersection(*windows)
    lines = itertools.groupby(sorted(shared - known.taps), key=lambda tap: tap[:2])
    runs = [networks.sort([load(tap) for tap in line]) for _, line in lines]
    tops = [run[-1] for run in runs] + ([] if known.top is None else [known.top])
    merged = networks.merge(known.ordered, _merge_all(runs))
    lowest = max(ranks.start - (len(windows[0]) - len(shared)), known.dropped)
    ordered = merged[lowest - known.dropped : ranks.stop - known.dropped]
    known = _Partial(
        shared, ordered, lowest, functools.reduce(lang.greater, tops) if tops else None
    )
    if len(windows) == 1:
        yield known
    else:
        yield from _merge_shared(windows[: len(windows) // 2], load, ranks, known)
        yield from _merge_shared(windows[len(windows) // 2 :], load, ranks, known)


def _only(window: _Partial, dtype: DType) -> Val:
    (key,) = window.ordered
    assert window.top is not None
    if not dtype.is_floating_point:
        return key
    return lang.select(window.top == keys.nan_key(dtype), window.top, key)


def _at_rank(ordered: list[Val], rank: Val) -> Val:
    """Each bit of a lane's rank halves its candidates."""
    rank = rank.to(ordered[0].dtype)
    for bit in range((len(ordered) - 1).bit_length()):
        is_set, pairs = rank & 1 << bit != 0, zip(ordered[::2], ordered[1::2])
        unpaired = ordered[len(ordered) & -2 :]
        ordered = [lang.select(is_set, high, low) for low, high in pairs] + unpaired
    return ordered[0]


def _mode(ordered: list[Val], count: Val | None) -> Val:
    """The first of the longest runs, among the first `count` keys."""
    best = ordered[0]
    run = longest = best.like(0)
    for rank, (previous, key) in enumerate(itertools.pairwise(ordered), 1):
        goes_on = key == previous
        goes_on = goes_on if count is None else goes_on & (rank < count.to(key.dtype))
        run = lang.select(goes_on, run + 1, 0)
        best, longest = lang.select(run > longest, key, best), lang.greater(run, longest)
    return best


def _filter(
    task: Task, pick: Callable[[Frame, _Partial, Val | None], Val], ranks: range
) -> list[Launch]:
    """`pick` gives an output's key from its window's keys at `ranks`, and perhaps their count."""
    tiling = Tiling(task, for_lanes=True)
    key = keys.key_dtype(tiling.dtype)
    lanes = task.machine.lanes(key)
    planes, height, width = map(int, (tiling.planes, tiling.across.extent, tiling.line.extent))
    taps = np.argwhere(mask_of(tiling.window, planes, height, width)).tolist()
    together = 1 if height == 1 else 4 if len(ranks) == 1 and len(taps) < 64 else 2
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

                    merged = _merge_shared(windows, load, ranks, _Partial(frozenset(), [], 0, None))
                    # Rows past the tile's last land on it, and it is written after them.
                    lines = [lang.lesser(row + k, tile.rows - 1) for k in range(together)]
                    found = []
                    for line, window in zip(lines, merged):
                        count = tile.counts(line, column, lanes, mask) if tiling.counts else None
                        found.append(keys.decode(pick(frame, window, count), tiling.dtype))
                    for line, value in reversed([*zip(lines, found)]):
                        tile.store(line, column, value, mask)

                cover(lang.const(0), tile.columns, lanes, step)

    cycles = rows * (40 + sizes.ceil_div(columns, lanes) * (6 + len(taps) * 2))
    return [frame.launch(tiling.items(rows, columns), cycles)]


def rank_by_network(task: Task) -> list[Launch]:
    algorithm = task.algorithm_as(RankFilter)
    highest = int(algorithm.rank)

    def pick(frame: Frame, window: _Partial, count: Val | None) -> Val:
        if count is None:
            return _only(window, task.inputs[0].dtype)
        return _at_rank(window.ordered, *OneRank(task, frame).ranks(count.to(int32)))

    return _filter(task, pick, range(0 if algorithm.is_counted else highest, highest + 1))


def mode_by_network(task: Task) -> list[Launch]:
    ranks = range(int(window_of(task).taps))
    return _filter(task, lambda _, window, count: _mode(window.ordered, count), ranks)
