"""A convolution's sums of products, and their two adjoints. Half types give float32."""

from __future__ import annotations

import operator

from lanewise.ir import layout, sizes
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.nn import channels_last
from lanewise.ops.nn.channels_last import MIN_CHANNELS
from lanewise.ops.nn.common import last_dims, layer
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import reshape
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Value

MAX_TERMS = 512  # of a sum in the depthwise kernel, which adds them in order


def _split(x: Value, dim: int, groups: Size) -> Value:
    return reshape(x, (*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :]))


def _merged(x: Value, dim: int) -> Value:
    return reshape(x, (*x.shape[:dim], x.shape[dim] * x.shape[dim + 1], *x.shape[dim + 2 :]))


def is_channelwise(weight: Value, groups: Size) -> bool:
    """Whether each output reads one channel, and too few share it to keep it in a register."""
    is_narrow = weight.shape[1] == 1 and weight.shape[0] < MIN_CHANNELS * groups
    return is_narrow and sizes.product(weight.shape[2:]) <= MAX_TERMS


def for_each_output(x: Value, outputs: Size) -> Value:
    if outputs == x.shape[1]:
        return x
    copies = (*x.shape[:2], outputs // x.shape[1], *x.shape[2:])
    return _merged(primitives.broadcast_to(x.unsqueeze(2), copies), 1)


def correlate(x: Value, weight: Value, grid: Grid, counts: Shape, groups: Size) -> Value:
    return correlation(x, weight, grid.stride, grid.padding, grid.dilation, counts, groups)


@layer
def correlation(
    x: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    groups: Size,
) -> Value:
    """(batch, channels, ...) by (outputs, a group's channels, *kernel), at `counts` places.

    The result has its channels last in memory. Elementwise operators keep their operands' layout,
    so that spreads through a model by itself, and only the graph's edges are ever transposed.
    """
    x, weight, grid = widened(x), widened(weight), Grid(weight.shape[2:], stride, padding, dilation)
    batch, outputs, depth = x.shape[0], weight.shape[0], sizes.product(weight.shape[1:])
    if is_channelwise(weight, groups):
        taps = reshape(weight, (outputs, *grid.kernel, *(1,) * grid.rank))
        terms = grid.patches(for_each_output(x, outputs), counts) * taps
        result: Value = terms.sum(tuple(range(2, 2 + grid.rank)), dtype=x.dtype)
        if outputs < MIN_CHANNELS:
            return result
    else:
        columns = reshape(grid.patches(x, counts), (batch, groups, depth, sizes.product(counts)))
        product = reshape(weight, (groups, outputs // groups, depth)).matmul(columns)
        result = reshape(product, (batch, outputs, *counts))
    return primitives.copy(result, channels_last.strides(result.shape))


def spread(y: Value, weight: Value, grid: Grid, size: Shape, groups: Size) -> Value:
    """The adjoint of `correlate` in its input, whose last dims have `size`."""
    return spreading(y, weight, grid.stride, grid.padding, grid.dilation, size, groups)


@layer
def spreading(
    y: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    size: Shape,
    groups: Size,
) -> Value:
    """Each element of (batch, channels, ...) adds its multiple of the weight to a patch."""
    grid = Grid(weight.shape[2:], stride, padding, dilation)
    ones, by_group = (1,) * grid.rank, _split(weight, 0, groups).transpose(1, 2)
    if grid.stride == ones or weight.shape[0] == groups:
        if grid.stride != ones:
            room = [(n - 1) * step + 1 for n, step in zip(y.shape[2:], stride)]
            zeros = filled((*y.shape[:2], *room), 0, y.dtype)
            y = primitives.embed(zeros, y, (0,) * y.ndim, (1, 1, *grid.stride))
        padding = tuple(reach - p for reach, p in zip(grid.reach, grid.padding))
        mirrored = _merged(by_group, 0).flip(last_dims(grid.rank))
        return correlate(y, mirrored, Grid(grid.kernel, ones, padding, grid.dilation), size, groups)
    if has_even_phases(grid):
        return _by_phases(y, weight, grid, size, groups)
    # Spacing `y` out would multiply mostly zeros, so each of its pixels is made into a patch.
    taps = by_group.movedim((1, 2), (-2, -1))
    pointwise = reshape(taps, (sizes.product(taps.shape[:-1]), taps.shape[-1], *ones))
    terms = correlate(y, pointwise, Grid(ones, ones, (0,) * grid.rank, ones), y.shape[2:], groups)
    patches = reshape(terms, (y.shape[0], *taps.shape[:-1], *y.shape[2:]))
    patches = patches.movedim(2 + grid.rank, 2)
    if grid.dilation != ones:
        return _merged(grid.overlap_add(patches, size), 1)
    return _add_by_phases(patches, grid, size)


def has_even_phases(grid: Grid) -> bool:
    """Whether each element within a stride of an adjoint's result gets as many taps."""
    are_multiples = all(n % stride == 0 for n, stride in zip(grid.kernel, grid.stride))
    return are_multiples and all(apart == 1 for apart in grid.dilation)


def phases_of(weight: Value, grid: Grid, groups: Size) -> tuple[Value, Grid, Shape]:
    """An adjoint as a correlation for each phase of the stride, with every stride-th tap.

    It gives their weights, as (groups, phases, outputs, channels, *taps), and their grid. Last is
    how many phases of the first patch lie before the result.
    """
    ones, taps = (1,) * grid.rank, tuple(map(operator.floordiv, grid.kernel, grid.stride))
    channels, outputs = weight.shape[0] // groups, weight.shape[1]
    split = groups, channels, outputs, *(n for pair in zip(taps, grid.stride) for n in pair)
    tap_dims, phase_dims = ((*range(first, len(split), 2),) for first in (3, 4))
    ordered = reshape(weight, split).flip(tap_dims).permute((0, *phase_dims, 2, 1, *tap_dims))
    terms = reshape(ordered, (groups, sizes.product(grid.stride), outputs, channels, *taps))
    padding = tuple(n - 1 - p // stride for n, p, stride in zip(taps, grid.padding, grid.stride))
    return (
        terms,
        Grid(taps, ones, padding, ones),
        tuple(map(operator.mod, grid.padding, grid.stride)),
    )


def _by_phases(y: Value, weight: Value, grid: Grid, size: Shape, groups: Size) -> Value:
    (terms, own, crop), rank = phases_of(weight, grid, groups), grid.rank
    cells = tuple(sizes.ceil_div(n + c, stride) for n, c, stride in zip(size, crop, grid.stride))
    together = reshape(terms, (sizes.product(terms.shape[:3]), *terms.shape[3:]))
    apart = y.shape[0], groups, *grid.stride, weight.shape[1], *cells
    phases = reshape(correlate(y, together, own, cells, groups), apart)
    pixel_dims = (dim for d in range(rank) for dim in (3 + rank + d, 2 + d))
    whole = y.shape[0], *map(operator.mul, cells, grid.stride), groups * weight.shape[1]
    image = reshape(phases.permute((0, *pixel_dims, 1, 2 + rank)), whole).movedim(-1, 1)
    result = primitives.window(image, {2 + d: (crop[d], size[d], 1) for d in range(rank)})
    return primitives.copy(result, channels_last.strides(result.shape))


def _add_by_phases(patches: Value, grid: Grid, size: Shape) -> Value:
    """`overlap_add` of (batch, groups, channels, *kernel, *counts), without dilation.

    Element `i * stride + phase` has a term only for every stride-th tap, from `phase` on.
    """
    rank, outer = grid.rank, patches.shape[:3]
    terms = [sizes.ceil_div(k, stride) for k, stride in zip(grid.kernel, grid.stride)]
    cells = [n + t - 1 for n, t in zip(patches.shape[-rank:], terms)]
    room = *map(operator.mul, terms, grid.stride), *(n + t - 1 for n, t in zip(cells, terms))
    starts = (0,) * (3 + rank) + tuple(t - 1 for t in terms)
    padded = primitives.embed(filled((*outer, *room), 0, patches.dtype), patches, starts)

    # The view's dims are the outer ones, a cell and a phase for each dim, and then the terms.
    shape = (*outer, *(n for pair in zip(cells, grid.stride) for n in pair), *terms)
    term = range(3 + 2 * rank, len(shape))
    steps: list[list[tuple[int, Size]]] = [[(dim, 1)] for dim in range(3)]
    steps += [[(4 + 2 * d, 1), (term[d], grid.stride[d])] for d in range(rank)]
    steps += [[(3 + 2 * d, 1), (term[d], -1)] for d in range(rank)]
    view = primitives.view(padded, shape, starts, steps, [None] * len(shape))
    view = primitives.copy(view, layout.dense_strides(shape, [0, *range(3, len(shape)), 1, 2]))
    whole = outer[0], outer[1] * outer[2], *map(operator.mul, cells, grid.stride)
    total = reshape(view.sum(tuple(term), dtype=patches.dtype), whole)
    if all(p + n <= length for p, n, length in zip(grid.padding, size, whole[2:])):
        return primitives.window(total, {2 + d: (grid.padding[d], size[d], 1) for d in range(rank)})
    zeros = filled((*whole[:2], *size), 0, total.dtype)
    return primitives.embed(zeros, total, (0, 0, *(-p for p in grid.padding)))


def weight_gradient(x: Value, y: Value, grid: Grid, groups: Size) -> Value:
    """The adjoint of `correlate` in its weight: `y` is the weight, and samples are channels."""
    if x.shape[1] == groups and y.shape[1] < MIN_CHANNELS * groups:
        patches = grid.patches(widened(x), y.shape[2:]).unsqueeze(2)
        shape = (y.shape[0], groups, y.shape[1] // groups, *(1,) * grid.rank, *y.shape[2:])
        total = (patches * reshape(widened(y), shape)).sum((0, *last_dims(grid.rank)))
        return _merged(total, 0).unsqueeze(1)
    samples = _merged(_split(x, 1, groups).transpose(0, 2), 1)
    swapped = Grid(y.shape[2:], grid.dilation, grid.padding, grid.stride)
    result = correlate(samples, y.transpose(0, 1), swapped, grid.kernel, groups)
    return primitives.rearrange(result, [1, 0, *range(2, x.ndim)])
