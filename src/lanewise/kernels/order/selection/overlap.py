"""Recognises slices that are overlapping windows of one array, such as `unfold` makes."""

from __future__ import annotations

from lanewise.ir.algorithms import MAX_BOX, Select
from lanewise.ir.ranks import Median, Nans
from lanewise.ir.sizes import Shape, identical
from lanewise.kernels.loops import body
from lanewise.kernels.order.selection.request import RESULT
from lanewise.kernels.order.slices import has_mask, slice_length
from lanewise.kernels.quantiles import MeanOfMiddles
from lanewise.kernels.task import Source, Task


def _reads(source: Source, index: Shape) -> list[body.Expr]:
    """All of an element's expression that depends on its index. Equal parts are one object."""
    return [expr for expr in body.postorder([source.at(index)]) if isinstance(expr, body.Indexed)]


def partners_of(task: Task) -> dict[int, int] | None:
    """For each dim that windows move along, the reduced dim that steps through a window.

    Strides suggest the pairs. They hold if only the sum of a pair's indices matters.
    """
    source, partners = task.inputs[0], {}
    for inner in (dim for dim in task.dims if not identical(source.shape[dim], 1)):
        stride = source.strides[inner]
        free = (d for d in range(len(source.shape)) if d not in task.dims and d not in partners)
        outer = next((d for d in free if identical(source.strides[d], stride)), None)
        if outer is None or identical(stride, 0):
            return None
        partners[outer] = inner
    index = tuple(task.scope.variable(size) for size in source.shape)
    summed = tuple(
        0 if dim in task.dims else i + index[partners[dim]] if dim in partners else i
        for dim, i in enumerate(index)
    )
    reads = _reads(source, index)
    varies = any(expr.variables for expr in reads)
    return partners if partners and varies and reads == _reads(source, summed) else None


def is_median_filter(task: Task) -> bool:
    rule, source = task.algorithm_as(Select).rule, task.inputs[0]
    is_median = type(rule) is Median or (type(rule) is MeanOfMiddles and rule.dtype is source.dtype)
    wanted = [number for number, buffer in enumerate(task.outputs) if buffer is not None]
    if not is_median or rule.nans is not Nans.PROPAGATE or has_mask(task) or wanted != [RESULT]:
        return False
    partners, taps = partners_of(task), slice_length(task)
    if partners is None or taps % 2 == 0 or taps > MAX_BOX:
        return False
    return all(source.shape[outer] >= source.shape[inner] for outer, inner in partners.items())
