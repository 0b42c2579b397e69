"""Quantised rows by quantised panels.

An item is a run of rows by one panel, which stays in the first-level cache while a tile slides
down the rows. A finished tile goes to the epilogue. With one row, this streams the weights once.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import QuantisedMatmul
from lanewise.ir.dtypes import float32
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import ceil_div, identical
from lanewise.kernels.frame import kernel
from lanewise.kernels.matmul.operands import stored
from lanewise.kernels.quantised import tile
from lanewise.kernels.quantised.scheme import Scheme
from lanewise.kernels.task import Task

_MAX_ROWS = 96  # of an item. They stay in the second-level cache from one panel to the next.


def by_panels(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    scheme, epilogue = Scheme(task.machine, task.algorithm_as(QuantisedMatmul).bits), task.epilogue
    assert epilogue is not None
    left, right = (stored(x, task, launches) for x in task.inputs)
    (rows, blocks, _), panels = task.inputs[0].shape, task.inputs[1].shape[0]
    most, width = 1 if identical(rows, 1) else tile.most_rows(scheme), scheme.width
    run = ceil_div(ceil_div(rows, ceil_div(rows, _MAX_ROWS)), most) * most
    items = ceil_div(rows, run) * panels

    with kernel("quantised_matmul", task.machine) as frame:
        sums = lang.local(float32, most * width)
        m, n, depth, height, across = map(
            frame.passed, (rows, epilogue.shape[-1], blocks, run, panels)
        )
        with lang.loop(frame.begin, frame.end) as item:
            top, number = (
                (lang.const(0), item) if most == 1 else (item // across * height, item % across)
            )
            panel, column = right.start(frame, {0: number}), number * width
            with lang.loop(top, bottom := lang.lesser(top + height, m), most) as row:
                count, first = lang.lesser(bottom - row, most), left.start(frame, {0: row})
                pitch = depth * scheme.row_words
                starts = [first + lang.lesser(k, count - 1) * pitch for k in range(most)]
                tile.multiply(scheme, starts, count, panel, depth, sums, (row - top) // most)
                size = count, lang.lesser(n - column, width)
                epilogue.run(frame, sums, width, (row, column), size)

    # Memory delivers about four bytes in a cycle, and a row takes 32 or so for each block.
    cycles = blocks * (scheme.block_words + 32 * sizes.minimum(rows, run))
    return [*launches, frame.launch(items, cycles)]
