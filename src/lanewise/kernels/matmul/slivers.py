"""Walks down a product's right operand, whether or not `freeze` has packed it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.algorithms import Contraction, Matmul
from lanewise.ir.dtypes import uint8
from lanewise.ir.lang import CACHE_LINE, Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.matmul.operands import Matrix, Stored, stored
from lanewise.kernels.matmul.packing import pack, sliver_pitch
from lanewise.kernels.matmul.tile import Ahead, Tile, choose_tile, multiply
from lanewise.kernels.task import Task


class Span(NamedTuple):
    """Some neighbouring panels, which have `width` columns in all."""

    tile: Tile
    lines: Matrix  # of the first
    pitch: Val  # from each to the next
    length: Val
    width: Val
    following: Pointer  # the start of those that will probably be next
    is_packed: bool

    @contextmanager
    def sweep(
        self, frame: Frame, k: Val, depth: Val, rows: Val, most: Size = 1
    ) -> Iterator[Meeting]:
        """Loop over the tiles of `rows` rows, with the slivers of `depth` lines from `k` on.

        There are at `most` so many panels.
        """
        tile, slivers, pitch = self.tile, self.lines.at(k, 0), self.pitch
        if not self.is_packed or slivers.dtype is not tile.dtype:
            pitch = lang.const(sliver_pitch(tile))
            slivers = frame.scratch(tile.dtype, most * sliver_pitch(tile))
            self._pack(slivers, self.lines.corner(k, 0), depth)
        tiles = (rows + tile.rows - 1) // tile.rows
        step = (tile.width * self.lines.start.dtype.itemsize + tiles - 1) // tiles
        with lang.loop(0, tiles, brief=True) as number:
            row, ahead = number * tile.rows, self._ahead(k, depth, number * step, step)
            height = lang.lesser(rows - row, tile.rows)
            yield Meeting(self, row, height, slivers, pitch, depth, ahead)

    def _pack(self, slivers: Pointer, b: Matrix, depth: Val) -> None:
        """Panels of a half type are widened one by one, since a row does not run through them."""
        tile = self.tile
        if not self.is_packed:
            pack(slivers, b, depth, self.width, tile)
            return
        with lang.loop(0, (self.width + tile.width - 1) // tile.width, brief=True) as n:
            panel, own = b._replace(start=b.start + n * self.pitch), n * sliver_pitch(tile)
            pack(slivers + own, panel, depth, lang.const(tile.width), tile)

    def _ahead(self, k: Val, depth: Val, done: Val, step: Val) -> Ahead:
        """A tile's share in fetching what comes next: `step` bytes a line, after `done`."""
        b, width, size = self.lines, self.tile.width, self.lines.start.dtype.itemsize
        if b.down.constant == 1:  # a panel's columns lie end to end, and all are read in every run
            return Ahead((self.following + k * width).cast(uint8) + done * depth, step)
        is_last = k + depth >= self.length
        # Never past the operand: prefetching from an unmapped page takes hundreds of cycles.
        onward = b.at(lang.lesser(k + depth, self.length - depth), 0)
        address = lang.select(is_last, self.following.address(), onward.address())
        start = lang.pointer_to(address, uint8)
        if b.down.constant == width:
            return Ahead(start + done * depth, step)
        # Each row's cache lines go to the first tiles that meet them.
        is_new = (done < width * size) & ((done & CACHE_LINE - 1) < step)
        return Ahead(start + done, lang.select(is_new, b.down * size, 0), is_dense=False)


class Meeting(NamedTuple):
    """One row of tiles' meeting with a sliver of each panel."""

    span: Span
    row: Val
    height: Val
    slivers: Pointer
    pitch: Val
    depth: Val
    ahead: Ahead

    def multiply(
        self,
        starts: Sequence[Pointer],
        across: lang.Operand | Pointer,
        sums: Matrix,
        adds: Val,
        skipped: lang.Operand = 0,
    ) -> None:
        """Multiply by each sliver but the first `skipped`."""
        span, _, height, slivers, pitch, depth, ahead = self
        tile, apart = span.tile, span.pitch * span.lines.start.dtype.itemsize
        with lang.loop(skipped, (span.width + tile.width - 1) // tile.width, brief=True) as n:
            own, width = sums.at(0, n * tile.width), span.width - n * tile.width
            sliver, fetched = slivers + n * pitch, ahead._replace(start=ahead.start + n * apart)
            width = lang.lesser(width, tile.width)
            multiply(
                tile, starts, across, height, sliver, depth, own, adds, fetched, width, sums.down
            )


class Right(NamedTuple):
    """A task's second input, (..., K, N). See `compiler.passes.weights`."""

    memory: Stored
    tile: Tile
    is_packed: bool

    @staticmethod
    def of(task: Task, columns: Size, launches: list[Launch]) -> Right:
        algorithm = task.algorithm_as(Contraction)
        tile = choose_tile(task.machine, task.inputs[0].dtype, columns)
        tile = tile._replace(in_pairs=isinstance(algorithm, Matmul) and algorithm.in_pairs)
        return Right(stored(task.inputs[1], task, launches, narrow=True), tile, algorithm.is_packed)

    def lines(self, frame: Frame, batch: Mapping[int, Val], number: Val) -> Matrix:
        """Those of panel `number`."""
        if not self.is_packed:
            return self.memory.matrix(frame, batch).corner(0, number * self.tile.width)
        start = self.memory.start(frame, {**batch, -3: number})
        return Matrix(start, lang.const(self.tile.width), lang.const(1))

    def span(self, frame: Frame, lines: Matrix, length: Val, width: Val, following: Matrix) -> Span:
        pitch = lines.across * self.tile.width
        pitch = frame.passed(self.memory.strides[-3]) if self.is_packed else pitch
        return Span(self.tile, lines, pitch, length, width, following.start, self.is_packed)
