"""Convolution in any number of dims."""

from __future__ import annotations

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.sizes import Shape, Size, show
from lanewise.ops.nn.common import along, layer
from lanewise.ops.nn.correlation import correlate, spread, weight_gradient
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import cast, reshape
from lanewise.ops.promotion import widened
from lanewise.ops.value import Value


def _check(input: Value, weight: Value, bias: Value | None, transposed: bool, groups: Size) -> None:
    if any(x is not None and x.dtype is not input.dtype for x in (weight, bias)):
        raise DTypeError("the input, weight and bias must have one dtype")
    if groups <= 0:
        raise ArgumentError(f"groups must be positive, not {groups}")
    if input.ndim != weight.ndim or input.ndim < 3:
        raise ShapeError("the input and weight must have the same number of dims, at least 3")
    channels = (weight.shape[1] * groups, weight.shape[0])
    taken, given = channels[::-1] if transposed else channels
    if weight.shape[0] % groups != 0 or input.shape[1] != taken:
        raise ShapeError(f"weight {show(weight.shape)} in {groups} groups does not fit the input")
    if bias is not None and bias.shape != (given,):
        raise ShapeError(f"bias must have shape ({given},), not {show(bias.shape)}")


@layer
def convolution(
    input: Value,
    weight: Value,
    bias: Value | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: Size,
) -> Value:
    """Correlate (batch, channels, ...) with a weight, or with `transposed` do the adjoint."""
    _check(input, weight, bias, transposed, groups)
    grid = Grid.of(input.ndim - 2, weight.shape[2:], stride, padding, dilation)
    size = input.shape[2:]
    if transposed:
        extra = output_padding * grid.rank if len(output_padding) == 1 else output_padding
        if any(e < 0 or (e >= s and e >= d) for e, s, d in zip(extra, grid.stride, grid.dilation)):
            raise ArgumentError("output padding must be below the stride or the dilation")
        parts = zip(size, grid.stride, grid.padding, grid.reach, extra)
        size = tuple((n - 1) * s - 2 * p + reach + 1 + e for n, s, p, reach, e in parts)
        if any(n <= 0 for n in size):
            raise ShapeError(f"the padding leaves an output of size {show(size)}")
        result = spread(input, weight, grid, size, groups)
    else:
        result = correlate(input, weight, grid, grid.counts(size), groups)
    return cast(result if bias is None else result + along(bias, 1, input.ndim), input.dtype)


@layer
def convolution_gradients(
    grad: Value,
    input: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    groups: Size,
) -> tuple[Value, ...]:
    """The gradients of `convolution` for its input, its weight and its bias."""
    grid = Grid.of(input.ndim - 2, weight.shape[2:], stride, padding, dilation)
    y, x, w = grad, input, weight
    if transposed:
        pair = correlate(y, w, grid, x.shape[2:], groups), weight_gradient(y, x, grid, groups)
    else:
        pair = spread(y, w, grid, x.shape[2:], groups), weight_gradient(x, y, grid, groups)
    return tuple(cast(part, grad.dtype) for part in (*pair, widened(y).sum((0, *range(2, y.ndim)))))


@layer
def to_columns(
    input: Value, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Value:
    """The patches of (..., channels, height, width), as (..., channels * kernel, patches)."""
    grid = Grid.of(2, kernel, stride, padding, dilation)
    counts = grid.counts(input.shape[-2:])
    depth = input.shape[-3] * sizes.product(grid.kernel)
    return reshape(grid.patches(input, counts), (*input.shape[:-3], depth, sizes.product(counts)))


@layer
def from_columns(
    input: Value, size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Value:
    """The adjoint of `to_columns`: patches are added where they overlap."""
    grid = Grid.of(2, kernel, stride, padding, dilation)
    channels = input.shape[-2] // sizes.product(grid.kernel)
    patches = input.reshape((*input.shape[:-2], channels, *grid.kernel, *grid.counts(size)))
    return cast(grid.overlap_add(patches, size), input.dtype)
