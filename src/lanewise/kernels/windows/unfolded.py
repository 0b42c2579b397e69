"""Serves the median of overlapping windows, such as `unfold` makes, with the filter kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Anchor, RankFilter, Select, Window
from lanewise.ir.dtypes import bool_, int32
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.ranks import Median
from lanewise.ir.reducers import Extreme
from lanewise.ir.sizes import Shape
from lanewise.kernels.frame import kernel, temporary
from lanewise.kernels.loops import body, reduction
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import keys
from lanewise.kernels.order.selection.overlap import partners_of
from lanewise.kernels.order.selection.request import RESULT
from lanewise.kernels.order.slices import slice_length
from lanewise.kernels.task import Task
from lanewise.kernels.windows.tiles import cover
from lanewise.kernels.windows.window import dims_in_order


def median_of_windows(task: Task, build_filter: Callable[[Task], list[Launch]]) -> list[Launch]:
    source, partners = task.inputs[0], partners_of(task)
    assert partners is not None
    extents = {outer: source.shape[inner] for outer, inner in partners.items()}
    shape = tuple(
        1 if dim in task.dims else size + extents.get(dim, 1) - 1
        for dim, size in enumerate(source.shape)
    )

    def at(index: Shape) -> body.Expr:
        return source.at(tuple(0 if dim in task.dims else i for dim, i in enumerate(index)))

    window = Window(tuple(extents), tuple(extents.values()), (0,) * len(extents), "replicate")
    filtering = replace(
        task,
        algorithm=RankFilter(window.dims, window, window.taps // 2, Anchor.MIDDLE),
        inputs=[replace(source, shape=shape, at=at)],
        outputs=[task.outputs[RESULT]],
    )
    launches = build_filter(filtering)
    if source.dtype.is_floating_point and type(task.algorithm_as(Select).rule) is Median:
        flag = temporary(bool_)
        launches += [*_find_negative_zero(filtering, flag), _sign_zeros(task, flag)]
    return launches


def _is_negative_zero(x: Val) -> Val:
    return x.signed_bits() == keys.first_key(x.dtype)


def _find_negative_zero(task: Task, flag: Buffer) -> list[Launch]:
    index = tuple(task.scope.variable(size) for size in task.inputs[0].shape)
    each = body.Apply(dtype=bool_, args=(task.inputs[0].at(index),), function=_is_negative_zero)
    variables = [index[dim] for dim in dims_in_order(task) if index[dim] in each.variables]
    total = body.Reduction(
        dtype=bool_, args=(each,), reducer=Extreme(bool_, True), over=each.variables
    )
    found = body.Result(dtype=bool_, args=(total,), position=0)
    effect = body.Effect(body.element(flag, ()), found, once_per_row=True)
    return reduction.schedule(body.Body(variables, each.variables, [effect]), task.machine)


def _sign_zeros(task: Task, is_needed: Buffer) -> Launch:
    """Filters give every zero as +0. Where the median is one, find the one that a sort picks."""
    source, output = task.inputs[0], task.outputs[RESULT]
    assert output is not None
    index = tuple(task.scope.variable(size) for size in source.shape)
    element = source.at(index)
    target = body.element(output, tuple(0 if d in task.dims else i for d, i in enumerate(index)))
    nest, lanes, taps = (
        Nest([element, target]),
        task.machine.lanes(source.dtype),
        slice_length(task),
    )
    *outer, line = nest.axes([index[d] for d in dims_in_order(task) if d not in task.dims])
    window = [nest.axis([index[dim]]) for dim in task.dims]
    grid = [axis.extent for axis in outer]

    with kernel("sign_zeros", task.machine) as frame:
        with lang.when(~frame.pointer(is_needed)[0]):
            lang.return_()
        with frame.walk(grid, frame.begin, frame.end) as positions:
            row = Point(frame, nest).at_each(outer, positions)

            def step(position: Val, mask: Val) -> None:
                point = row.at(line, position, lanes, mask)

                def each_tap(visit: Callable[[Val], None]) -> None:
                    extents = [axis.extent for axis in window]
                    with frame.walk(extents, lang.const(0), frame.size(taps)) as offsets:
                        visit(point.at_each(window, offsets).value(element))

                def pass_negative(x: Val) -> None:
                    ahead.value -= (keys.encode(x) < 0).to(int32)

                def pass_zero(x: Val) -> None:
                    is_zero = keys.encode(x) == 0
                    chosen = is_zero & (ahead.value == 0) & needs_sign
                    median.value = lang.select(chosen, x, median.value)
                    ahead.value -= is_zero.to(int32)

                median = Var(point.value(target))
                needs_sign = (median.value.signed_bits() == 0) & mask
                with lang.when(lang.any_lane(needs_sign), rare=True):
                    ahead = Var(lang.splat(frame.size(taps // 2).to(int32), lanes))
                    each_tap(pass_negative)
                    each_tap(pass_zero)
                    point.store(target, median.value)

            cover(lang.const(0), frame.size(line.extent), lanes, step)

    return frame.launch(sizes.product(grid), sizes.ceil_div(line.extent, lanes))
