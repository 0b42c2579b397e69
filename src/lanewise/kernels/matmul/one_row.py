"""One row by packed weights of a half type, as when a model generates a token.

Each weight is used once, so it is widened in a register and not into a sliver. The sums have the
order of the micro-kernel's, and an item is a few panels.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import ceil_div
from lanewise.kernels.frame import kernel
from lanewise.kernels.math import casts
from lanewise.kernels.matmul.operands import stored_along
from lanewise.kernels.matmul.slivers import Right
from lanewise.kernels.matmul.tile import DEPTH, LONGEST
from lanewise.kernels.task import Task

_CHAINS = 4  # of multiply-adds, which between them keep up with memory
_BYTES_AHEAD = 1024


def widening(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    length, columns = task.inputs[0].shape[-1], task.epilogue.shape[-1]
    left, right = stored_along(1, task.inputs[0], task, launches), Right.of(task, columns, launches)
    tile, lanes = right.tile, right.tile.lanes
    abreast, panels = max(_CHAINS // tile.vectors, 1), ceil_div(columns, tile.width)
    width, items = abreast * tile.width, ceil_div(panels, abreast)

    with kernel("matmul", task.machine) as frame:
        sums, zero = lang.local(tile.dtype, width), lang.const(0, tile.dtype, lanes)
        all_k, n, count = map(frame.passed, (length, columns, panels))
        row = left.start(frame, {})
        run = lang.select(all_k > LONGEST, DEPTH, LONGEST)
        with lang.loop(frame.begin, frame.end) as item:
            numbers = (lang.lesser(item * abreast + k, count - 1) for k in range(abreast))
            lines = [right.lines(frame, {}, number) for number in numbers]
            places = [(b, column) for b in lines for column in range(0, tile.width, lanes)]
            with lang.loop(0, all_k, run) as first:
                totals = [Var(zero) for _ in places]
                with lang.loop(first, lang.lesser(first + run, all_k), brief=True) as k:
                    factor = row[k]
                    for total, (b, column) in zip(totals, places):
                        weights = casts.cast(b.at(k, column).load(lanes), tile.dtype)
                        total.value = lang.fma(factor, weights, total.value)
                    for b, column in places[:: min(tile.vectors, 32 // lanes)]:
                        b.at(k, column + _BYTES_AHEAD // 2).prefetch()
                for number, total in enumerate(totals):
                    place = sums + number * lanes
                    place.store(
                        lang.select(first > 0, total.value + place.load(lanes), total.value)
                    )
            size = lang.const(1), lang.lesser(n - item * width, width)
            task.epilogue.run(frame, sums, width, (lang.const(0), item * width), size)
    return [*launches, frame.launch(items, length * width // 2)]
