"""Counts elements, or sums their weights, by bin."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel, temporary
from lanewise.kernels.loops.body import cycles_per_vector, lanes_for
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.vector import BLOCK, visit
from lanewise.kernels.task import Task

_MOST_PARTS = 16
_LEAST_PART = 1 << 14
_ELEMENTS_PER_BIN = 8  # of a part, which repays clearing and merging its own bins
_CACHE_LINE = 8  # totals, which keep the parts' bins apart


def by_parts(task: Task) -> list[Launch]:
    """Each part has bins of its own. The cut depends only on sizes, and so do the roundings."""
    (output,), (length,) = task.outputs, task.inputs[0].shape
    assert output is not None
    (count,), variable = output.shape, task.scope.variable(length)
    exprs = [source.at((variable,)) for source in task.inputs]
    nest, lanes, cycles = Nest(exprs), lanes_for(exprs, task.machine), cycles_per_vector(exprs)
    affordable = length // (_LEAST_PART + _ELEMENTS_PER_BIN * count)
    parts = sizes.maximum(sizes.minimum(affordable, _MOST_PARTS), 1)
    share, pitch = sizes.ceil_div(length, parts), count + _CACHE_LINE
    totals = temporary(output.dtype, parts * pitch)

    with kernel("tally", task.machine) as frame:
        origin = Point(frame, nest).prepare(exprs)
        staged = [lang.local(expr.dtype, BLOCK) for expr in exprs]
        with lang.loop(frame.begin, frame.end) as part:
            own, spare = frame.pointer(totals) + part * frame.size(pitch), frame.size(count)
            with lang.loop(0, spare + 1) as place:
                own[place] = 0
            end = lang.lesser((part + 1) * frame.size(share), frame.size(length))
            with lang.loop(part * frame.size(share), end, BLOCK) as start:
                stop = lang.lesser(start + BLOCK, end)

                def stage(position: Val, mask: Val | None) -> None:
                    point = origin.at(nest.axis([variable]), position, lanes, mask)
                    for expr, memory in zip(exprs, staged):
                        (memory + (position - start)).store(point.value(expr))

                sweep(start, stop, lanes, stage, cycles, brief=True)

                def add(_: Val, found: Val, weight: lang.Operand = 1) -> None:
                    own[lang.lesser(found.to(int64).unsigned_bits(), spare.unsigned_bits())] += (
                        weight
                    )

                visit(stop - start, add, *staged)
    counting = frame.launch(parts, count + share * (2 + cycles // lanes))

    with kernel("merge_tallies", task.machine) as frame, lang.loop(frame.begin, frame.end) as place:
        total = lang.Var(lang.const(0, output.dtype))
        with lang.loop(0, frame.size(parts), brief=True) as part:
            total.value += frame.pointer(totals)[part * frame.size(pitch) + place]
        frame.pointer(output)[place] = total.value
    return [counting, frame.launch(count, 2 * parts)]
