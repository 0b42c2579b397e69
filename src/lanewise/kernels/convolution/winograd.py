"""Winograd's 3 by 3 convolution, for frozen weights: up to four times fewer products.

The image is cut into squares. An item transforms a block of them, multiplies each of the
transformed points by its own matrix of weights, and transforms back, all within one core's cache.

A transform mixes all inputs of a square, so an infinity, a NaN or the rounding error of a huge
input would spoil outputs that do not depend on it. A square is therefore computed again, directly,
if an output is not finite or one pixel's outputs dwarf another's.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Winograd
from lanewise.ir.dtypes import float32, int64
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.convolution.squares import transform_inputs, transform_products
from lanewise.kernels.convolution.transforms import LARGE, SMALL, TAPS, WinogradScheme
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.indexing import inside
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along
from lanewise.kernels.matmul.packing import pack
from lanewise.kernels.matmul.slivers import Right
from lanewise.kernels.matmul.tile import DEPTH, Tile, multiply
from lanewise.kernels.task import Task

_BLOCK_BYTES = 1100 * 1024  # of transformed inputs and products
_MAX_BLOCK = 54
_FETCH = 2  # vectors of multiply-adds that take as long as fetching a weight from memory does
_LINE = 16  # floats in a cache line. An odd number of them between planes spreads the cache's sets.


def _fitting(channels: Size, scheme: WinogradScheme) -> Size:
    return _BLOCK_BYTES // (scheme.span**2 * (channels + 64) * float32.itemsize)


def quickest_scheme(
    lanes: int, channels: int, batch: int, height: int, width: int
) -> WinogradScheme | None:
    """None is the direct way. Fewer products take more weights, which few pixels cannot repay."""

    def cost(scheme: WinogradScheme | None) -> float:
        side, points = (scheme.outputs, scheme.span**2) if scheme else (1, TAPS**2)
        rows = batch * int(ceil_div(height, side) * ceil_div(width, side))
        together = min(rows, int(_fitting(channels, scheme))) if scheme else rows
        return rows * points * max(1, _FETCH * lanes / max(together, 1))

    return min((None, SMALL, LARGE), key=cost)


def _divide(
    squares: Size, panels: Size, fitting: Size, tile: Tile, workers: Size
) -> tuple[Size, Size]:
    """The squares and the panels of an item.

    A smaller block reads the weights more often, and a smaller share repeats the transforms. So
    there are only enough items to keep the threads level. No result depends on them.
    """
    most = sizes.minimum(sizes.maximum(fitting // tile.rows, 2) * tile.rows, _MAX_BLOCK)
    blocks = ceil_div(squares, most)
    shares = sizes.minimum(ceil_div(workers, blocks), panels)
    turn = ceil_div(workers, shares)
    return ceil_div(squares, ceil_div(blocks, turn) * turn), ceil_div(panels, shares)


class _Squares:
    """The squares of a batch of images, numbered in C order."""

    def __init__(self, frame: Frame, task: Task, image: Stored, plain: Stored, tile: Tile) -> None:
        assert task.epilogue is not None
        self._frame, self._image, self._plain, self._tile = frame, image, plain, tile
        algorithm = task.algorithm_as(Winograd)
        self._scheme, self._epilogue = WinogradScheme(algorithm.points), task.epilogue
        counts = task.epilogue.shape[2:]
        self._channels, *self._size = map(frame.passed, task.inputs[0].shape[1:])
        self._padding = [*map(frame.passed, algorithm.padding)]
        self._height, self._width = map(frame.passed, counts)
        self._down, self._across = (frame.passed(ceil_div(n, self._scheme.outputs)) for n in counts)
        self._blank = frame.scratch(float32, task.inputs[0].shape[1])
        with lang.loop(0, self._channels, tile.lanes) as channel:
            (self._blank + channel).store(lang.const(0, float32, tile.lanes))

    def _corner(self, number: Val) -> tuple[Val, Val, Val]:
        """A square's sample, and the position of its first output."""
        line, side = number // self._across, self._scheme.outputs
        return line // self._down, line % self._down * side, number % self._across * side

    def pixels(self, number: Val) -> Pointer:
        """The addresses of a square's inputs. Those in the padding lead to zeros."""
        (sample, top, left), span = self._corner(number), self._scheme.span
        x = left - self._padding[1] + lang.iota(1 << (span - 1).bit_length())
        across = x * self._frame.passed(self._image.strides[3] * float32.itemsize)
        table = lang.local(int64, span * x.lanes)
        with lang.loop(0, span) as row:
            y = top - self._padding[0] + row
            addresses = self._image.start(self._frame, {0: sample, 2: y}).address() + across
            is_inside = inside(y, self._size[0]) & inside(x, self._size[1])
            (table + row * span).store(lang.select(is_inside, addresses, self._blank.address()))
        return table

    def finish(self, number: Val, products: Pointer, plane: Val, left: Val, width: Val) -> None:
        """Give the epilogue `width` channels of a square's outputs, from `left` on."""
        side, tile = self._scheme.outputs, self._tile
        results = lang.local(float32, side * tile.rows * tile.width)
        sample, top, x = self._corner(number)
        within = self._height - top, self._width - x, width
        is_sound = transform_products(results, products, plane, within, self._scheme, tile)
        with lang.when(~is_sound, rare=True):
            self._recompute(results, self.pixels(number), left, width)
        with lang.loop(0, lang.lesser(self._height - top, side)) as y:
            row = (sample * self._height + top + y) * self._width + x
            size = lang.lesser(self._width - x, side), width
            own = results + y * (tile.rows * tile.width)
            self._epilogue.run(self._frame, own, tile.width, (row, left), size)

    def _recompute(self, results: Pointer, pixels: Pointer, left: Val, width: Val) -> None:
        frame, plain, tile, side = self._frame, self._plain, self._tile, self._scheme.outputs
        sliver = frame.scratch(float32, DEPTH * tile.width)
        with lang.loop(0, TAPS * TAPS) as tap, lang.loop(0, self._channels, DEPTH) as k:
            start = plain.start(frame, {0: left, 1: k, 2: tap // TAPS, 3: tap % TAPS})
            depth = lang.lesser(self._channels - k, DEPTH)
            pack(
                sliver, Matrix(start, *map(frame.passed, plain.strides[1::-1])), depth, width, tile
            )
            with lang.loop(0, side) as y:
                line = pixels + (y + tap // TAPS) * self._scheme.span + tap % TAPS
                places = (line[min(x, side - 1)] for x in range(tile.rows))
                starts = [lang.pointer_to(place, float32) + k for place in places]
                sums = results + y * (tile.rows * tile.width)
                multiply(tile, starts, 1, lang.const(side), sliver, depth, sums, tap + k > 0)


def by_squares(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    scheme = WinogradScheme(task.algorithm_as(Winograd).points)
    batch, outputs, *counts = task.epilogue.shape
    channels, points = task.inputs[0].shape[1], scheme.span**2
    image = stored_along(1, task.inputs[0], task, launches)
    weights, plain = Right.of(task, outputs, launches), stored(task.inputs[2], task, launches)
    tile = weights.tile
    total = batch * sizes.product(ceil_div(n, scheme.outputs) for n in counts)
    panels = ceil_div(outputs, tile.width)
    block, share = _divide(total, panels, _fitting(channels, scheme), tile, task.threads)
    blocks, shares = ceil_div(total, block), ceil_div(panels, share)
    pitch, plane = points * channels + _LINE, (block + tile.rows) * tile.width + _LINE

    with kernel("winograd", task.machine) as frame, frame.passing_literals():
        squares, size = _Squares(frame, task, image, plain, tile), frame.passed
        inputs = Matrix(frame.scratch(float32, block * pitch), size(pitch), lang.const(1))
        products = Matrix(
            frame.scratch(float32, points * plane), size(plane), lang.const(tile.width)
        )
        length, across = size(channels), size(shares)
        with lang.loop(frame.begin, frame.end) as item:
            first, first_panel = item // across * size(block), item % across * size(share)
            count = lang.lesser(size(total) - first, size(block))
            with lang.loop(0, count) as k:
                transform_inputs(inputs.at(k, 0), squares.pixels(first + k), length, scheme)
            with lang.loop(
                first_panel, lang.lesser(first_panel + size(share), size(panels))
            ) as panel:
                left = panel * tile.width
                width = lang.lesser(size(outputs) - left, tile.width)
                own, following = (weights.lines(frame, {}, panel + k) for k in (0, 1))
                b = weights.span(frame, own, length * points, width, following)
                with lang.loop(0, points) as point, lang.loop(0, length, DEPTH) as k:
                    depth, line = lang.lesser(length - k, DEPTH), point * length + k
                    with b.sweep(frame, line, depth, count) as step:
                        starts = inputs.corner(step.row, line).rows(tile.rows, step.height)
                        sums = Matrix.dense(products.at(point, step.row), tile.width)
                        step.multiply(starts, 1, sums, k > 0)
                with lang.loop(0, count) as k:
                    squares.finish(first + k, products.at(0, k), products.down, left, width)

    cycles = block * share * points * (channels + 16) * tile.vectors // 2
    return [
        *launches,
        frame.launch(blocks * shares, cycles),
    ]
