"""Maxima and means over patches of a tensor's last dims."""

from __future__ import annotations

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.nn import channels_last
from lanewise.ops.nn.common import counting, layer
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import broadcast_to, cast, rearrange, reshape
from lanewise.ops.promotion import as_value, filled, widened
from lanewise.ops.value import Value

_NOWHERE = 2**62


def _grid(x: Value, rank: int, *parts: Shape) -> Grid:
    grid = Grid.of(rank, *parts)
    if any(2 * padding > size for padding, size in zip(grid.padding, grid.kernel)):
        raise ArgumentError("padding can be at most half of the kernel's size")
    _require_pixels(x, rank)
    return grid


def _require_pixels(x: Value, rank: int) -> None:
    if x.ndim - rank not in (1, 2) or sizes.product(x.shape[-rank:]) == 0:
        raise ShapeError(f"needs a batch or not, channels, and {rank} dims that are not empty")


@layer
def reduce_patches(
    x: Value,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    largest: bool,
) -> Value:
    """Each patch's maximum, or else its sum."""
    grid = Grid(kernel, stride, padding, dilation)
    patches = grid.patches(x, counts, x.dtype.lowest if largest else 0)
    result: Value = (patches.amax if largest else patches.sum)(
        tuple(range(x.ndim - grid.rank, x.ndim))
    )
    if channels_last.can_pool(x, grid):
        return primitives.copy(result, channels_last.strides(result.shape))
    return result


def _positions(size: Shape) -> Value:
    return reshape(primitives.iota(sizes.product(size)), size)


def _place_of(peak: Value, patches: Value, positions: Value, dims: tuple[int, ...]) -> Value:
    """As in PyTorch, the position is that of the last NaN, or else of the first maximum."""
    is_peak = patches.eq(reshape(peak, primitives.reduced_shape(patches, dims)))
    best = where(patches.isnan(), ~positions, where(is_peak, positions, _NOWHERE)).amin(dims)
    return where(best < 0, ~best, best)


@layer
def max_pool(
    input: Value,
    rank: int,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool,
) -> tuple[Value, Value]:
    """Each patch's maximum, and its position in C order among the last `rank` dims."""
    grid, size = _grid(input, rank, kernel, stride, padding, dilation), input.shape[-rank:]
    counts = grid.counts(size, ceil_mode)
    patches = grid.patches(input, counts, input.dtype.lowest)
    positions = grid.patches(_positions(size), counts, _NOWHERE)
    dims = tuple(range(input.ndim - rank, input.ndim))
    peak = reduce_patches(input, *grid, counts, True)
    return peak, _place_of(peak, patches, positions, dims)


@layer
def max_pool_gradient(grad: Value, indices: Value, rank: int, shape: Shape) -> Value:
    """Zeros of `shape`, with each gradient added at its position among the last `rank` dims."""
    outer = shape[:-rank]
    flat = (*outer, sizes.product(grad.shape[-rank:]))
    terms = reshape(widened(grad), flat)
    whole = (*outer, sizes.product(shape[-rank:]))
    zeros = primitives.copy(filled(whole, 0, terms.dtype), layout.dense_like(whole, terms.strides))
    return cast(reshape(zeros.scatter_add(-1, reshape(indices, flat), terms), shape), grad.dtype)


def _divisors(grid: Grid, size: Shape, counts: Shape, padded: bool, override: Size | None) -> Value:
    """How many elements each patch averages. What hangs over the padding never counts."""
    if override is not None:
        if override == 0:
            raise ArgumentError("the divisor cannot be zero")
        return as_value(override, int64)
    total = as_value(1, int64)
    for dim, (n, count, padding) in enumerate(zip(size, counts, grid.padding)):
        low, high = (-padding, n + padding) if padded else (0, n)
        start = counting(count, dim, grid.rank) * grid.stride[dim] - padding
        total = total * ((start + grid.kernel[dim]).minimum(high) - start.maximum(low))
    return total


@layer
def average_pool(
    input: Value,
    rank: int,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    ceil_mode: bool,
    count_padding: bool,
    divisor: Size | None,
) -> Value:
    """Each patch's mean. Integers round toward zero."""
    grid, size = _grid(input, rank, kernel, stride, padding, (1,)), input.shape[-rank:]
    counts = grid.counts(size, ceil_mode)
    sums = reduce_patches(widened(input), *grid, counts, False)
    rounding = None if input.dtype.is_floating_point else "trunc"
    divisors = _divisors(grid, size, counts, count_padding, divisor)
    return cast(sums.div(divisors, rounding_mode=rounding), input.dtype)


@layer
def average_pool_gradient(
    grad: Value,
    size: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    count_padding: bool,
    divisor: Size | None,
) -> Value:
    """The gradient of `average_pool` for an input whose last dims have `size`."""
    rank, lead = len(size), grad.ndim - len(size)
    grid, counts = Grid.of(rank, kernel, stride, padding, (1,)), grad.shape[lead:]
    shares = widened(grad) / _divisors(grid, size, counts, count_padding, divisor)
    shares = rearrange(shares, [*range(lead), *[None] * rank, *range(lead, grad.ndim)])
    patches = broadcast_to(shares, (*grad.shape[:lead], *grid.kernel, *counts))
    return cast(grid.overlap_add(patches, size), grad.dtype)


def _cells(size: Size, count: Size, dim: int, rank: int) -> tuple[Value, Value]:
    """The starts and ends of `count` cells that cover `size` elements as evenly as they can."""
    scaled = counting(count, dim, rank) * size
    return scaled // count, (scaled + (size + count - 1)) // count


def _cell_members(x: Value, dim: int, count: Size) -> tuple[Value, Value | None]:
    """A dim as `count` cells, with their elements along a new last dim, and which of those count.

    A cell that is shorter than the longest repeats its last element.
    """
    size, rank = x.shape[dim], x.ndim + 1
    if size % count == 0:
        return x.unfold(dim, size // count, size // count), None
    longest = size // count + 2
    shape = (*x.shape[:dim], count, *x.shape[dim + 1 :], longest)
    start, end = _cells(size, count, dim, rank)
    index = start + counting(longest, rank - 1, rank)
    source = broadcast_to(x.unsqueeze(-1), (*x.shape, longest))
    return primitives.gather(source, dim, broadcast_to(index.minimum(end - 1), shape)), index < end


def _cell_sums(x: Value, counts: Shape) -> Value:
    for dim, count in enumerate(counts, x.ndim - len(counts)):
        members, counted = _cell_members(x, dim, count)
        x = (members if counted is None else where(counted, members, 0)).sum(-1)
    return x


def _cell_volumes(size: Shape, counts: Shape) -> Value:
    total = as_value(1, int64)
    for dim, (n, count) in enumerate(zip(size, counts)):
        start, end = _cells(n, count, dim, len(size))
        total = total * (end - start)
    return total


@layer
def adaptive_average_pool(input: Value, counts: Shape) -> Value:
    """The means of as many cells as `counts` says, over the last dims."""
    _require_pixels(input, len(counts))
    size = input.shape[-len(counts) :]
    if sizes.product(counts) == 0:
        return filled((*input.shape[: -len(counts)], *counts), 0, input.dtype)
    return cast(_cell_sums(widened(input), counts) / _cell_volumes(size, counts), input.dtype)


@layer
def adaptive_average_pool_gradient(grad: Value, size: Shape) -> Value:
    """The cells that hold an element are the cell that it would be, if the two sizes swapped."""
    shares = widened(grad) / _cell_volumes(size, grad.shape[-len(size) :])
    return cast(_cell_sums(shares, size), grad.dtype)


@layer
def adaptive_max_pool(input: Value, counts: Shape) -> tuple[Value, Value]:
    """The maxima of the cells of `adaptive_average_pool`, and their positions."""
    rank = len(counts)
    _require_pixels(input, rank)
    if sizes.product(counts) == 0:
        nothing = adaptive_average_pool(input, counts)
        return nothing, cast(nothing, int64)
    patches, positions = input, _positions(input.shape[-rank:])
    for dim, count in enumerate(counts):
        patches = _cell_members(patches, input.ndim - rank + dim, count)[0]
        positions = _cell_members(positions, dim, count)[0]
    dims = tuple(range(input.ndim, patches.ndim))
    peak = patches.amax(dims)
    return peak, _place_of(peak, patches, positions, dims)
