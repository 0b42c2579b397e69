"""The CPU's algorithms for windows over an image. Their results have their channels last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import computed_in, float32
from lanewise.ir.primitives import Algorithm, is_symbolic
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.convolution.transforms import TAPS, Scheme
from lanewise.kernels.convolution.winograd import quickest_scheme
from lanewise.kernels.reducers import Reducer
from lanewise.ops import primitives
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import reshape
from lanewise.ops.promotion import widened
from lanewise.ops.value import Value
from lanewise.targets.cpu import isa

MIN_CHANNELS = 8  # fewer leave most lanes idle, and are better taken along the rows
_MAX_POOLED = 32


def strides(shape: Shape) -> Shape:
    return layout.dense_strides(shape, [0, *range(2, len(shape)), 1])


def _slid(
    name: str,
    inputs: Sequence[Value],
    shape: Shape,
    *parameters: Any,
    rereads: tuple[int, ...] = (0,),
) -> Value:
    op = Algorithm(name, tuple(range(1, len(shape))), parameters, rereads, row_length=shape[1])
    return primitives.add_node(op, inputs, (inputs[0].dtype, shape, strides(shape)))[0]


def direct(x: Value, weight: Value, grid: Grid, counts: Shape, groups: Size) -> Value:
    """Each patch is summed in the order in which the weight lies, so that it needs no copy."""
    order = tuple(dim for dim in layout.memory_order(weight.ndim, weight.strides) if dim)
    outputs, ordered = weight.shape[0], widened(weight).permute((0, *order))
    shape = 1, groups, outputs // groups, sizes.product(weight.shape[1:])
    is_copied = layout.reshaped_strides(ordered.shape, ordered.strides, shape) is None
    return _slid(
        "convolution",
        [grid.padded(widened(x), counts), reshape(ordered, shape).transpose(2, 3)],
        (x.shape[0], outputs, *counts),
        *(grid.kernel, grid.stride, grid.dilation, order),
        rereads=(0, 1) if is_copied else (0,),
    )


def groups_fit_lanes(x: Value, weight: Value) -> bool:
    """Whether each vector of outputs depends on just the same vector of channels."""
    lanes = isa.host().machine.lanes(computed_in(x.dtype))
    members, outputs = weight.shape[1], weight.shape[0]
    return members <= lanes and lanes % members == 0 and MIN_CHANNELS <= outputs == x.shape[1]


def depthwise(x: Value, weight: Value, grid: Grid, counts: Shape) -> Value:
    """See `groups_fit_lanes`."""
    taps = reshape(widened(weight), (x.shape[1], sizes.product(weight.shape[1:]))).transpose(0, 1)
    inputs = [widened(x), primitives.copy(taps, layout.dense_strides(taps.shape))]
    group = operator.index(weight.shape[1])
    return _slid("depthwise", inputs, (*x.shape[:2], *counts), *grid, group)


def can_pool(x: Value, grid: Grid) -> bool:
    """Pooling takes the layout as it finds it. Large windows are better summed pairwise."""
    is_batch = x.dtype.is_floating_point and x.ndim == grid.rank + 2
    if not (is_batch and sizes.identical(x.strides[1], 1)):
        return False
    return (
        x.shape[1] >= MIN_CHANNELS and sizes.product(grid.kernel) <= _MAX_POOLED and x.numel() > 0
    )


def pooled(x: Value, grid: Grid, counts: Shape, reducer: Reducer, fill: float) -> Value:
    shape = (*x.shape[:2], *counts)
    return _slid("pooling", [x], shape, *grid, reducer, fill)


def winograd_scheme(x: Value, weight: Value, grid: Grid, counts: Shape) -> Scheme | None:
    """The quickest scheme for an ungrouped convolution, if any beats the direct way.

    It records no guard. A size that varies is taken to be as in a typical image classifier.
    """
    if not weight.frozen or weight.dtype is not float32 or is_symbolic(grid):
        return None
    outputs, channels = map(int, weight.shape[:2])
    is_plain = (grid.kernel, grid.stride, grid.dilation) == ((TAPS, TAPS), (1, 1), (1, 1))
    if not is_plain or channels % 16 or min(channels, outputs) < 32:
        return None
    side = sizes.ceil_div(3584, channels)
    known = (
        n if isinstance(n, int) else usual
        for n, usual in zip((x.shape[0], *counts), (1, side, side))
    )
    return quickest_scheme(channels, *map(int, known))


def winograd(x: Value, weight: Value, grid: Grid, counts: Shape, scheme: Scheme) -> Value:
    outputs, channels = weight.shape[:2]
    shape = scheme.span**2 * channels, outputs
    op, result = Algorithm("winograd weights", (2, 3), (scheme,)), layout.dense_strides(shape)
    (transformed,) = primitives.add_node(op, [weight], (float32, shape, result))
    return _slid(
        "winograd", [x, transformed, weight], (x.shape[0], outputs, *counts), scheme, grid.padding
    )
