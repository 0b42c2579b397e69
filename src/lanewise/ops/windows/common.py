"""What filters and moving windows share: their node, and the counting of what a window holds."""

from __future__ import annotations

from lanewise.errors import ArgumentError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import MAX_BOX, Filter, ReduceFilter, Window
from lanewise.ir.dtypes import DType, int8, int16, int32
from lanewise.ops import primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Operand, Value

window_operator = operator(Naming.KEEPS, public=False)

_LARGEST_JOINT_BOX = 1 << 17  # a tile of a larger one takes too much memory


def over_windows(
    algorithm: Filter, input: Value, *others: Value, dtype: DType | None = None
) -> Value:
    if sizes.product(algorithm.window.extents) > MAX_BOX:
        raise ArgumentError(f"a window may span at most {MAX_BOX} elements")
    result = dtype or input.dtype, input.shape, layout.dense_like(input.shape, input.strides)
    return primitives.add_node(algorithm, [input, *others], result)[0]


def _separated(window: Window, input: Value) -> list[Window]:
    """A box as one window for each dim. The fastest dim shares its pass with another."""
    if window.footprint is not None:
        return [window]
    order = layout.memory_order(input.ndim, input.strides)
    passes = [[window.dims.index(dim)] for dim in order if dim in window.dims]
    if len(passes) > 1 and order[-1] in window.dims:
        joint = passes[-2] + passes[-1]
        if sizes.product(window.extents[k] for k in joint) <= _LARGEST_JOINT_BOX:
            passes[-2:] = [joint]
    return [window.part(places) for places in passes]


def reduced(reduction: str, input: Value, window: Window, fill: Value) -> Value:
    """The result of a `ReduceFilter`."""
    for part in _separated(window, input):
        input = over_windows(ReduceFilter(part.dims, part, reduction), input, fill)
        fill = fill * as_value(part.taps, fill.dtype) if reduction == "sum" else fill
    return input


def counted(where: Value, window: Window, border_counts: Operand) -> Value:
    """How many of each window's elements are true. Those of a "constant" border may be."""
    dtype = int8 if window.taps < 1 << 7 else int16 if window.taps < 1 << 15 else int32
    return reduced("sum", primitives.cast(where, dtype), window, as_value(border_counts, dtype))


def highest(dtype: DType) -> Value:
    """What stands in for an element that does not count, in a filter that `is_counted`."""
    return as_value(float("nan") if dtype.is_floating_point else dtype.highest, dtype)
