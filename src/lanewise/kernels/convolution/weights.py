"""The right operand of a convolution's products, whether or not `freeze` has packed it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.matmul.operands import Matrix, Stored, stored
from lanewise.kernels.matmul.packing import pack
from lanewise.kernels.matmul.tile import DEPTH, Ahead, Tile, choose_tile, multiply
from lanewise.kernels.registry import Task
from lanewise.runtime.program import Launch


class Step(NamedTuple):
    """One tile's meeting with one sliver."""

    tile: Tile
    row: Val
    height: Val
    sliver: Pointer
    depth: Val
    ahead: Ahead | None

    def multiply(
        self, starts: Sequence[Pointer], across: lang.Operand | Pointer, sums: Pointer, adds: Val
    ) -> None:
        multiply(
            self.tile, starts, across, self.height, self.sliver, self.depth, sums, adds, self.ahead
        )


class Weights(NamedTuple):
    memory: Stored
    tile: Tile
    is_packed: bool

    @staticmethod
    def of(task: Task, columns: Size, launches: list[Launch]) -> Weights:
        is_packed = task.name.endswith(" by panels")
        dtype = task.inputs[0].dtype
        tile = task.parameters[-1] if is_packed else choose_tile(task.machine, dtype, columns)
        return Weights(stored(task.inputs[1], task, launches, narrow=True), tile, is_packed)

    def panel(self, frame: Frame, batch: Mapping[int, Val], number: Val) -> Matrix:
        if not self.is_packed:
            return self.memory.matrix(frame, batch).corner(0, number * self.tile.width)
        start = self.memory.start(frame, {**batch, -3: number})
        return Matrix(start, lang.const(self.tile.width), lang.const(1))

    @contextmanager
    def sweep(
        self, frame: Frame, run: Matrix, depth: Val, columns: Val, rows: Val
    ) -> Iterator[Step]:
        """Loop over the tiles of `rows` rows, for the first `depth` lines of `run`.

        The tiles share the fetching of the lines that follow.
        """
        tile, sliver, ahead = self.tile, run.start, None
        if not self.is_packed or sliver.dtype is not tile.dtype:
            sliver = frame.scratch(tile.dtype, DEPTH * tile.width)
            pack(sliver, run, depth, columns, tile)
        tiles = (rows + tile.rows - 1) // tile.rows
        share = (tile.width + tiles - 1) // tiles
        with lang.loop(0, tiles) as number:
            if self.is_packed:
                upcoming = run.at(depth, 0) + number * share * depth
                ahead = Ahead(upcoming, share * upcoming.dtype.itemsize)
            row = number * tile.rows
            yield Step(tile, row, lang.lesser(rows - row, tile.rows), sliver, depth, ahead)
