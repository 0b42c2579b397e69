"""Convolutions and pooling."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from lanewise.compiler.passes import planes
from lanewise.ir import algorithms, layout, sizes
from lanewise.ir.dtypes import computed_in, float32
from lanewise.ir.graph import Composite, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.layout import dense_strides
from lanewise.ir.primitives import Algorithm, is_symbolic
from lanewise.ir.reducers import Extreme, Sum
from lanewise.ir.sizes import Shape, Size
from lanewise.ops.nn import channels_last
from lanewise.ops.nn.channels_last import MIN_CHANNELS
from lanewise.ops.nn.correlation import MAX_TERMS, for_each_output, is_channelwise
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import add_node, cast, copy, reshape
from lanewise.ops.promotion import widened


def reduce_patches(
    machine: Machine,
    x: Value,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    largest: bool,
) -> Value | None:
    grid = Grid(kernel, stride, padding, dilation)
    if not channels_last.can_pool(x, grid):
        return None
    wide = widened(x)
    reducer, fill = (Extreme(wide.dtype, True), -math.inf) if largest else (Sum(wide.dtype), 0.0)
    pooling = algorithms.Pooling(_past_batch(x), *grid, reducer, fill)
    return cast(_image(pooling, [wide], x.shape[1], counts), x.dtype)


def correlation(
    machine: Machine,
    x: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    groups: Size,
    *,
    to_planes: bool = False,
) -> Value | None:
    x, grid = _unpadded(x, Grid(weight.shape[2:], stride, padding, dilation))
    if not x.dtype.is_floating_point or x.numel() == 0 or weight.numel() == 0:
        return None
    if groups == 1 and (points := _winograd_points(machine, x, weight, grid, counts)):
        return by_winograd(x, weight, grid, counts, points)
    outputs = weight.shape[0]
    if to_planes or outputs < MIN_CHANNELS:
        found = planes.correlation(machine, x, weight, grid, counts, groups)
        if found is not None:
            return found
    if is_channelwise(weight, groups):
        if outputs < MIN_CHANNELS:
            return None
        return _depthwise(for_each_output(x, outputs), weight, grid, counts)
    is_short = groups > 1 and sizes.product(weight.shape[1:]) <= MAX_TERMS
    if is_short and _groups_fit_lanes(machine, x, weight):
        return _depthwise(x, weight, grid, counts)
    return _direct(x, weight, grid, counts, groups)


def spreading_to_planes(
    machine: Machine,
    y: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    size: Shape,
    groups: Size,
) -> Value | None:
    grid = Grid(weight.shape[2:], stride, padding, dilation)
    return planes.spread(machine, y, weight, grid, size, groups)


def _unpadded(x: Value, grid: Grid) -> tuple[Value, Grid]:
    """Zeros that a model adds with `pad`, as for TensorFlow's "same", join the grid's padding."""
    call = x.node.op
    if not isinstance(call, Composite) or call.name != "pad":
        return x, grid
    widths, mode, value, dim = map(call.arguments.get, ("pad", "mode", "value", "dim"))
    assert widths is not None
    if is_symbolic((widths, value)) or mode not in (None, "constant") or value or dim is not None:
        return x, grid
    if len(widths) > 2 * grid.rank or min(widths, default=0) < 0:
        return x, grid
    before = ((0,) * grid.rank + tuple(widths[::2])[::-1])[-grid.rank :]
    padding = tuple(map(operator.add, before, grid.padding))
    return call.arguments["input"], grid._replace(padding=padding)


def _past_batch(x: Value) -> tuple[int, ...]:
    return tuple(range(1, x.ndim))


def _image(algorithm: Algorithm, inputs: Sequence[Value], channels: Size, counts: Shape) -> Value:
    shape = (inputs[0].shape[0], channels, *counts)
    return add_node(algorithm, inputs, (inputs[0].dtype, shape, channels_last.strides(shape)))[0]


def _direct(x: Value, weight: Value, grid: Grid, counts: Shape, groups: Size) -> Value:
    """Each patch is summed in the order in which the weight lies, so that it needs no copy."""
    order = tuple(dim for dim in layout.memory_order(weight.ndim, weight.strides) if dim)
    outputs, ordered = weight.shape[0], widened(weight).permute((0, *order))
    shape = 1, groups, outputs // groups, sizes.product(weight.shape[1:])
    is_copied = layout.reshaped_strides(ordered.shape, ordered.strides, shape) is None
    rereads = (0, 1) if is_copied else (0,)
    algorithm = algorithms.Convolution(
        _past_batch(x), grid.kernel, grid.stride, grid.dilation, order, rereads=rereads
    )
    inputs = [grid.padded(widened(x), counts), reshape(ordered, shape).transpose(2, 3)]
    return _image(algorithm, inputs, outputs, counts)


def _groups_fit_lanes(machine: Machine, x: Value, weight: Value) -> bool:
    """Whether each vector of outputs depends on just the same vector of channels."""
    lanes = machine.lanes(computed_in(x.dtype))
    members, outputs = weight.shape[1], weight.shape[0]
    return members <= lanes and lanes % members == 0 and MIN_CHANNELS <= outputs == x.shape[1]


def _depthwise(x: Value, weight: Value, grid: Grid, counts: Shape) -> Value:
    taps = reshape(widened(weight), (x.shape[1], sizes.product(weight.shape[1:]))).transpose(0, 1)
    inputs = [widened(x), copy(taps, dense_strides(taps.shape))]
    algorithm = algorithms.Depthwise(_past_batch(x), *grid, operator.index(weight.shape[1]))
    return _image(algorithm, inputs, x.shape[1], counts)


def _winograd_points(
    machine: Machine, x: Value, weight: Value, grid: Grid, counts: Shape
) -> tuple[float, ...]:
    """Those of the quickest scheme for an ungrouped convolution, if any beats the direct way.

    It records no guard. A size that varies is taken to be as in a typical image classifier.
    """
    if not weight.frozen or weight.dtype is not float32 or is_symbolic(grid):
        return ()
    outputs, channels = map(int, weight.shape[:2])
    is_plain = (grid.kernel, grid.stride, grid.dilation) == ((3, 3), (1, 1), (1, 1))
    if not is_plain or channels % 16 or min(channels, outputs) < 32:
        return ()
    from lanewise.kernels.convolution.winograd import quickest_scheme

    side = sizes.ceil_div(3584, channels)
    known = (
        n if isinstance(n, int) else usual
        for n, usual in zip((x.shape[0], *counts), (1, side, side))
    )
    scheme = quickest_scheme(machine.lanes(float32), channels, *map(int, known))
    return scheme.points if scheme else ()


def by_winograd(
    x: Value, weight: Value, grid: Grid, counts: Shape, points: tuple[float, ...]
) -> Value:
    from lanewise.kernels.convolution.transforms import WinogradScheme

    outputs, channels = weight.shape[:2]
    shape = WinogradScheme(points).span ** 2 * channels, outputs
    result = float32, shape, dense_strides(shape)
    (transformed,) = add_node(algorithms.WinogradWeights((2, 3), points), [weight], result)
    algorithm = algorithms.Winograd(_past_batch(x), points, grid.padding)
    return _image(algorithm, [x, transformed, weight], outputs, counts)
