"""One step of a gated recurrent layer: the product with the hidden state, and then the gates.

An item is a group of units, in every gate, for a block of rows. So its gates need only
its own sums, and a step is one launch. From step to step a thread keeps to the same rows, whose
states then never leave its cache, or if there are few to the same weights.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import RecurrentStep
from lanewise.ir.dtypes import DType, uint8
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div, identical
from lanewise.kernels.frame import kernel
from lanewise.kernels.math.exponential import softmax_weight
from lanewise.kernels.math.floats import by_width
from lanewise.kernels.math.hyperbolic import tanh
from lanewise.kernels.matmul.operands import Matrix, Stored, stored_along
from lanewise.kernels.matmul.tile import DEPTH, Ahead, Tile, Totals, choose_tile, multiply
from lanewise.kernels.task import Task

_MIN_ROWS, _MAX_ROWS = 12, 48  # of an item. With fewer, the weights cannot stream fast enough.
_CHAINS = 4  # vectors that go through a gate together. With fewer, its latency is the limit.
_CYCLES_PER_GATE = 25  # for a vector
_ROWS_PER_FETCH = 12  # that cost as much as streaming the weights does, in a core's own cache


def grouping(machine: Machine, dtype: DType, units: Size) -> tuple[Tile, int]:
    """The tile, and how many panels of each gate make a group. Only one is ever padded."""
    tile = choose_tile(machine, dtype, units)
    abreast = _CHAINS // tile.vectors
    return tile, abreast if ceil_div(units, tile.width) % abreast == 0 else 1


def _gate(x: Val) -> Val:
    """A sigmoid in half the instructions, which stops at about the least normal number."""
    return 1 / (1 + softmax_weight(lang.lesser(by_width(x, 87, 708), -x)))


def _lstm(given: Sequence[Val], own: Sequence[Val], cell: Val) -> list[Val]:
    admit, keep, new, show = map(Val.__add__, given, own)
    admit, keep, show = (_gate(x) for x in (admit, keep, show))
    cell = lang.fma(keep, cell, admit * tanh(new))
    return [show * tanh(cell), cell]


def _gru(given: Sequence[Val], own: Sequence[Val], hidden: Val) -> list[Val]:
    reset, update = (_gate(a + b) for a, b in zip(given[:2], own))
    new = tanh(lang.fma(reset, own[2], given[2]))
    return [lang.fma(update, hidden - new, new)]


def _one_row(row: Pointer, panels: list[Pointer], length: Val, sums: Pointer, tile: Tile) -> None:
    """Narrow panels go abreast, since one alone has too few sums to hide their latency."""
    with lang.loop(0, length, DEPTH) as first:
        totals, columns = (
            Totals(tile, 1, len(panels) * tile.vectors),
            range(0, tile.width, tile.lanes),
        )
        with lang.loop(first, lang.lesser(first + DEPTH, length), brief=True) as k:
            lines = [panel + k * tile.width for panel in panels]
            totals.add_step(
                [row[k]], [(line + x).load(tile.lanes) for line in lines for x in columns]
            )
        totals.store(sums, 0, first > 0)


def _by_tiles(
    a: Matrix, rows: Val, panel: Pointer, length: Val, sums: Matrix, tile: Tile, wanted: Matrix
) -> None:
    """Meanwhile the tiles fetch the next sliver, and the rows that are `wanted` for the gates."""
    tiles = (rows + tile.rows - 1) // tile.rows
    step = (tile.width * tile.dtype.itemsize + tiles - 1) // tiles
    with lang.loop(0, length, DEPTH) as k, lang.loop(0, tiles, brief=True) as number:
        top, depth = number * tile.rows, lang.lesser(length - k, DEPTH)
        height, sliver = lang.lesser(rows - top, tile.rows), panel + k * tile.width
        for start in wanted.corner(top, 0).rows(tile.rows, height):
            start.prefetch(level=2)
        ahead = Ahead((sliver + depth * tile.width).cast(uint8) + number * step * depth, step)
        starts, own = a.corner(top, k).rows(tile.rows, height), sums.at(top, 0)
        multiply(tile, starts, 1, height, sliver, depth, own, k > 0, ahead, pitch=sums.down)


def step(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    gates = task.algorithm_as(RecurrentStep).gates
    given, hidden, state, bias, weights = (
        stored_along(len(x.shape) - 1, x, task, launches) for x in task.inputs
    )
    (rows, units), (groups, *_, length, _) = task.inputs[2].shape, task.inputs[4].shape
    tile, abreast = grouping(task.machine, task.inputs[0].dtype, units)
    width, panels = abreast * tile.width, gates * abreast
    blocks = sizes.maximum(
        sizes.minimum(task.threads, rows // _MIN_ROWS), ceil_div(task.threads, groups)
    )
    block = ceil_div(rows, 2 * sizes.maximum(blocks, ceil_div(rows, _MAX_ROWS))) * 2
    blocks = ceil_div(rows, block)

    with kernel("recurrent step", task.machine) as frame:
        room = frame.scratch(tile.dtype, (_MAX_ROWS + tile.rows) * gates * width)
        sums = Matrix.dense(room, gates * width)
        all_rows, all_k, pitch, height, across = map(
            frame.passed, (rows, length, units, block, groups)
        )

        def panel_at(group: Val, n: Val) -> Pointer:
            return weights.start(frame, {0: group, 1: n // abreast, 2: n % abreast})

        with lang.loop(frame.begin, frame.end) as item:
            top, group = item // across * height, item % across
            count, left = lang.lesser(all_rows - top, height), group * width
            a, x = (
                hidden.matrix(frame, {}).corner(top, 0),
                given.matrix(frame, {}).corner(top, left),
            )
            if identical(rows, 1):
                together = 1 if tile.vectors >= _CHAINS else gates
                with lang.loop(0, panels, together) as n:
                    starts = [panel_at(group, n + k) for k in range(together)]
                    _one_row(a.start, starts, all_k, room + n * tile.width, tile)
            else:
                with lang.loop(0, panels) as n:
                    panel, own = (
                        panel_at(group, n),
                        sums.corner(0, n * tile.width),
                    )
                    wanted = x.corner(0, n // abreast * pitch + n % abreast * tile.width)
                    _by_tiles(a, count, panel, all_k, own, tile, wanted)
            biases = bias.start(frame, {}) + left
            with lang.loop(0, count, brief=True) as y:
                results = (_lstm if gates == 4 else _gru)(
                    [x.at(y, n * pitch).load(width) for n in range(gates)],
                    [
                        sums.at(y, n * width).load(width) + (biases + n * pitch).load(width)
                        for n in range(gates)
                    ],
                    state.matrix(frame, {}).at(top + y, left).load(width),
                )
                for output, result in zip(task.outputs, results):
                    if output is not None:
                        target = Stored(output, output.strides).matrix(frame, {})
                        target.at(top + y, left).store(result)

    each_row = panels * tile.vectors * (length // 2 + _CYCLES_PER_GATE)
    cycles = (sizes.minimum(rows, block) + _ROWS_PER_FETCH) * each_row
    return [*launches, frame.launch(groups * blocks, cycles)]
