"""Windows that keep channels apart, or in groups that fit a vector: convolution and pooling.

A tile is a few neighbouring pixels by a few vectors of channels. It first lists where each pixel
that it reads lies, and one in the padding gets a line of the fill value. So the image is never
padded, and the loop over channels has no edges. The epilogue then takes the pixels whole.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Channelwise, Depthwise, Pooling
from lanewise.ir.dtypes import bool_, int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import Reducer, Sum
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.matmul.operands import Matrix, Stored, stored_along, walk_batches
from lanewise.kernels.matmul.tile import Tile
from lanewise.kernels.task import Task

_MAX_RUN = 7  # taps whose weights can all be in registers
_TILES_PER_ITEM = 16
_SKEW = 16  # elements, so that the rows of a tile do not share the cache's sets
_FETCH = 10  # cycles to read or write a vector that is not in the nearest caches


def weighted(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    weights = stored_along(1, task.inputs[1], task, launches)
    group = task.algorithm_as(Depthwise).group
    return launches + _slide(task, Sum(task.inputs[0].dtype), 0.0, weights, group)


def pooled(task: Task) -> list[Launch]:
    pooling = task.algorithm_as(Pooling)
    return _slide(task, pooling.reducer, pooling.fill)


class _ImageDim(NamedTuple):
    size: Val
    step: Val  # in bytes
    runs: Val
    stride: Val
    padding: Val
    dilation: Val


@dataclass(frozen=True)
class _Stencil:
    """A tile, and a run of taps along the last dim. What they both read is loaded only once."""

    tile: Tile
    run: int
    stride: int
    readers: dict[int, list[tuple[int, int]]]  # of each position: the tile's pixels, and the taps

    @staticmethod
    def of(task: Task, channels: Size, length: Size) -> _Stencil:
        """A tile is no wider than the channels: the last overlaps, and so needs no mask."""
        dtype, machine = task.inputs[0].dtype, task.machine
        patches = task.algorithm_as(Channelwise)
        window, stride, dilation = patches.kernel[-1], patches.stride[-1], patches.dilation[-1]
        run, lanes = operator.index(window) if window <= _MAX_RUN else 1, machine.lanes(dtype)
        while channels < lanes:
            lanes //= 2
        pixels = min((8, 7), key=lambda n: -sizes.hint(length) % n)  # no result depends on the tile
        fitting = range((machine.registers - run - 2) // pixels or 1, 0, -1)
        vectors = min(
            (n for n in fitting if channels >= n * lanes),
            key=lambda n: ceil_div(sizes.hint(channels), n * lanes) * (2 * n + 1),
        )
        readers: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(pixels):
            for tap in range(run):
                position = operator.index(pixel * stride + tap * dilation)
                readers.setdefault(position, []).append((pixel, tap))
        return _Stencil(
            Tile(dtype, pixels, vectors, lanes),
            run,
            operator.index(stride),
            dict(sorted(readers.items())),
        )

    @property
    def room(self) -> int:
        """For one run's addresses."""
        return 1 << (len(self.readers) - 1).bit_length()

    def list_addresses(
        self,
        table: Pointer,
        sample: Pointer,
        blank: Pointer,
        axes: list[_ImageDim],
        at: Sequence[Val],
    ) -> None:
        """For each run of the window, where the tile whose first pixel is `at` reads."""
        along = lang.vector([*self.readers, *[0] * self.room][: self.room], int64)
        address, is_inside, end = sample.address(), lang.const(True, bool_), Var(0)
        with ExitStack() as loops:
            for axis, position in zip(axes, at):
                first = position * axis.stride - axis.padding
                spread = along if axis is axes[-1] else 0
                first += loops.enter_context(lang.loop(0, axis.runs, brief=True)) * axis.dilation
                address = spread * axis.step + (address + first * axis.step)
                is_inside &= inside(first + spread, axis.size)
            (table + end.value).store(lang.select(is_inside, address, blank.address()))
            end.value += self.room

    def prefetch(self, table: Pointer, run: Val, channel: Val) -> None:
        """The share of some channels in what the next tile reads for a run, if pixels are dense."""
        tile, advance = self.tile, self.tile.rows * self.stride
        start = lang.pointer_to(table[run * self.room + len(self.readers) - 1], tile.dtype)
        (start + channel * advance).prefetch_all(advance * tile.width)

    def reduce(
        self,
        results: Matrix,
        table: Pointer,
        runs: Val,
        left: Val,
        how: Reducer,
        weights: Matrix | None,
        group: int,
    ) -> None:
        """The tile whose channels start at `left`."""
        tile, lanes, (identity,) = self.tile, self.tile.lanes, how.identity()
        columns = range(0, tile.width, lanes)
        totals = {
            (k, v): Var(lang.splat(identity, lanes)) for k in range(tile.rows) for v in columns
        }
        with lang.loop(0, group, brief=True) as member, lang.loop(0, runs, brief=True) as run:
            addresses = (table[run * self.room + k] for k in range(len(self.readers)))
            pixels = [lang.pointer_to(address, tile.dtype) + left for address in addresses]
            first_tap = (member * runs + run) * self.run
            for v in columns:
                taps = range(self.run if weights else 0)
                factors = [
                    (weights.at(first_tap + t, left) + v).load(lanes) for t in taps if weights
                ]
                for pixel, readers in zip(pixels, self.readers.values()):
                    x = (pixel + v + member).load() if group == lanes else (pixel + v).load(lanes)
                    if 1 < group < lanes:
                        x = lang.permute(x, (lang.iota(lanes, int32) & -group) + member.to(int32))
                    for k, tap in readers:
                        total = totals[k, v]
                        if factors:
                            total.value = lang.in_order(lang.fma(x, factors[tap], total.value))
                        else:
                            (total.value,) = how.combine((total.value,), how.enter(x))
        for (k, v), total in totals.items():
            (results.at(k, left) + v).store(*how.leave((total.value,)))


def _slide(
    task: Task, how: Reducer, fill: float, weights: Stored | None = None, group: int = 1
) -> list[Launch]:
    assert task.epilogue is not None
    launches: list[Launch] = []
    image = stored_along(1, task.inputs[0], task, launches)
    (batch, channels, *counts), patches = task.epilogue.shape, task.algorithm_as(Channelwise)
    window, spacing = patches.kernel, (patches.stride, patches.padding, patches.dilation)
    stencil = _Stencil.of(task, channels, counts[-1])
    tile, runs = stencil.tile, (*window[:-1], window[-1] // stencil.run)
    steps = [stride * tile.dtype.itemsize for stride in image.strides[2:]]
    unit = lang.MAX_MASK_LANES
    pitch = ceil_div(channels, unit) * unit + _SKEW
    stretch = _TILES_PER_ITEM * tile.rows
    grid = (batch, *counts[:-1], ceil_div(counts[-1], stretch))

    with kernel(str(patches), task.machine) as frame, frame.passing_literals():
        described = zip(task.inputs[0].shape[2:], steps, runs, *spacing)
        axes = [_ImageDim(*map(frame.passed, axis)) for axis in described]
        depth, length, all_runs = map(frame.passed, (channels, counts[-1], sizes.product(runs)))
        fresh = sizes.product(patches.stride[:-1])  # runs that the line before did not read
        first_fresh = lang.greater(all_runs - frame.passed(fresh), 0)
        table = frame.scratch(int64, sizes.product(runs) * stencil.room)
        blank = frame.scratch(tile.dtype, channels + tile.lanes)
        results = Matrix.dense(frame.scratch(tile.dtype, tile.rows * pitch), frame.passed(pitch))
        factors = weights.matrix(frame, {}) if weights else None
        with lang.loop(0, depth, tile.lanes) as channel:
            (blank + channel).store(lang.const(fill, tile.dtype, tile.lanes))

        with lang.loop(frame.begin, frame.end) as item:
            index = walk_batches(frame, grid, item)
            sample, *line, part = (index.get(dim, lang.const(0)) for dim in range(len(grid)))
            start, first_row = (
                image.start(frame, {0: sample}),
                item // frame.passed(grid[-1]) * length,
            )
            with lang.loop(
                part * stretch, lang.lesser((part + 1) * stretch, length), tile.rows
            ) as x:
                stencil.list_addresses(table, start, blank, axes, [*line, x])
                target = task.epilogue.destination(frame, first_row + x, lang.const(0))
                with lang.loop(0, depth, tile.width) as channel:
                    if target is not None:
                        (target + channel * tile.rows).prefetch_all(tile.rows * tile.width, 2)
                    left = lang.lesser(channel, depth - tile.width)
                    with lang.loop(first_fresh, all_runs, brief=True) as run:
                        stencil.prefetch(table, run, channel)
                    stencil.reduce(results, table, all_runs, left, how, factors, group)
                size = lang.lesser(length - x, tile.rows), depth
                task.epilogue.run(
                    frame, results.start, unit, (first_row + x, lang.const(0)), size, results.down
                )

    vectors = sizes.minimum(counts[-1], stretch) * ceil_div(channels, tile.lanes)
    cycles = sizes.product(window) * group + _FETCH * (sizes.product(patches.stride) + 1)
    return [*launches, frame.launch(sizes.product(grid), vectors * cycles)]
