"""Windows that keep channels apart: depthwise convolution, and pooling.

A tile is a few neighbouring pixels by a few vectors of channels. It first lists where each of its
taps lies, and a tap in the padding gets a line of the fill value. So the image is never padded,
and the loop over channels has no edges.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import bool_, float32, float64, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.matmul.operands import Matrix, Stored, stored_along, walk_batches
from lanewise.kernels.matmul.tile import Tile
from lanewise.kernels.reducers import Reducer, Sum
from lanewise.kernels.registry import Task, register
from lanewise.runtime.program import Launch

_PIXELS = 4  # of a tile
_STRETCH = 64  # pixels of an item


class _Axis(NamedTuple):
    size: Val
    step: Val  # in bytes
    window: Val
    stride: Val
    padding: Val
    dilation: Val


@register("depthwise", dtypes=(float32, float64))
def weighted(task: Task) -> list[Launch]:
    """(batch, channels, ...) by (taps, channels)."""
    launches: list[Launch] = []
    weights = stored_along(1, task.inputs[1], task, launches)
    return launches + _slide(task, Sum(task.inputs[0].dtype), 0.0, weights)


@register("pooling", dtypes=(float32, float64))
def pooled(task: Task) -> list[Launch]:
    reducer, fill = task.parameters[4:]
    return _slide(task, reducer, fill, None)


def _choose_tile(task: Task, channels: Size) -> Tile:
    """No wider than the channels: the last tile overlaps the one before, and needs no mask."""
    dtype = task.inputs[0].dtype
    lanes, usual = task.machine.lanes(dtype), sizes.hint(channels)
    while channels < lanes:
        lanes //= 2
    choices = range(min(task.machine.registers // 8, usual // lanes), 0, -1)
    vectors = min(choices, key=lambda n: ceil_div(usual, n * lanes) * (n + 1))
    return Tile(dtype, _PIXELS, vectors if channels >= vectors * lanes else 1, lanes)


def _list_taps(
    table: Pointer, sample: Pointer, blank: Pointer, axes: Sequence[_Axis], place: Sequence[Val]
) -> None:
    """For each tap, its address in each of the pixels from `place` on."""
    end = Var(0)
    address, is_inside = sample.address(), lang.const(True, bool_)
    with ExitStack() as loops:
        for axis, position in zip(axes, [*place[:-1], place[-1] + lang.iota(_PIXELS)]):
            first = position * axis.stride - axis.padding
            tap = loops.enter_context(lang.loop(0, axis.window)) * axis.dilation
            address = first * axis.step + (address + tap * axis.step)
            is_inside &= inside(first + tap, axis.size)
        (table + end.value).store(lang.select(is_inside, address, blank.address()))
        end.value += _PIXELS


def _reduce_tile(
    tile: Tile, table: Pointer, taps: Val, channel: Val, reducer: Reducer, weights: Matrix | None
) -> Pointer:
    """The tile that starts at `channel`, in local memory."""
    lanes, columns = tile.lanes, range(0, tile.width, tile.lanes)
    (identity,) = reducer.identity()
    totals = {(k, v): Var(lang.splat(identity, lanes)) for v in columns for k in range(tile.rows)}
    with lang.loop(0, taps) as tap:
        addresses = (table[tap * tile.rows + k] for k in range(tile.rows))
        pixels = [lang.pointer_to(address, tile.dtype) + channel for address in addresses]
        if weights is not None:
            factors = {v: (weights.at(tap, channel) + v).load(lanes) for v in columns}
        for (k, v), total in totals.items():
            x = (pixels[k] + v).load(lanes)
            if weights is None:
                (total.value,) = reducer.combine((total.value,), reducer.enter(x))
            else:
                total.value = lang.fma(x, factors[v], total.value)
    results = lang.local(tile.dtype, (tile.rows + 1) * tile.width)  # the epilogue may read on
    for (k, v), total in totals.items():
        (results + (k * tile.width + v)).store(*reducer.leave((total.value,)))
    return results


def _slide(task: Task, reducer: Reducer, fill: float, weights: Stored | None) -> list[Launch]:
    assert task.epilogue is not None
    launches: list[Launch] = []
    image = stored_along(1, task.inputs[0], task, launches)
    batch, channels, *counts = task.epilogue.shape
    tile, taps = _choose_tile(task, channels), sizes.product(task.parameters[0])
    steps = [stride * tile.dtype.itemsize for stride in image.strides[2:]]
    grid = (batch, *counts[:-1], ceil_div(counts[-1], _STRETCH))

    with kernel(task.name, task.machine) as frame:
        described = zip(task.inputs[0].shape[2:], steps, *task.parameters[:4])
        axes = [_Axis(*map(frame.passed, axis)) for axis in described]
        depth, length, tap_count = map(frame.passed, (channels, counts[-1], taps))
        table = frame.scratch(int64, taps * _PIXELS)
        blank = frame.scratch(tile.dtype, channels + tile.lanes)
        factors = weights.matrix(frame, {}) if weights else None
        with lang.loop(0, depth, tile.lanes) as channel:
            (blank + channel).store(lang.const(fill, tile.dtype, tile.lanes))

        with lang.loop(frame.begin, frame.end) as item:
            index = walk_batches(frame, grid, item)
            sample, *line, part = (index.get(dim, lang.const(0)) for dim in range(len(grid)))
            first_row = item // frame.passed(grid[-1]) * length
            with lang.loop(
                part * _STRETCH, lang.lesser((part + 1) * _STRETCH, length), _PIXELS
            ) as x:
                _list_taps(table, image.start(frame, {0: sample}), blank, axes, [*line, x])
                with lang.loop(0, depth, tile.width) as left:
                    start = lang.lesser(left, depth - tile.width)
                    results = _reduce_tile(tile, table, tap_count, start, reducer, factors)
                    size = lang.lesser(length - x, _PIXELS), lang.lesser(depth - left, tile.width)
                    fresh = results + (left - start)
                    task.epilogue.run(frame, fresh, tile.width, (first_row + x, left), size)

    cycles = sizes.minimum(counts[-1], _STRETCH) * ceil_div(channels, tile.lanes) * (taps + 6)
    return [*launches, frame.launch(sizes.product(grid), cycles)]
