"""Convolutions that come from planes and go to planes, and so are better not transposed twice."""

from __future__ import annotations

import operator
from collections import defaultdict

from lanewise.ir import algorithms, sizes
from lanewise.ir.graph import Composite, Graph, Node, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import MAX_FIELDS
from lanewise.ir.layout import dense_strides
from lanewise.ir.primitives import Algorithm, Reduce
from lanewise.ir.sizes import Shape, Size, all_identical, identical
from lanewise.ops.contractions import by_matmul
from lanewise.ops.nn.channels_last import MIN_CHANNELS
from lanewise.ops.nn.correlation import MAX_TERMS, has_even_phases, phases_of
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import add_node, reshape
from lanewise.ops.promotion import widened

_MIN_PIXELS = 32  # of a plane
_MIN_MATRIX = 160  # pixels of a plane that is a right operand as it lies
_MAX_PLANES = 512  # that the kernel copies for one item
_MANY_TAPS = 25
_WIDE = 8  # times its border
_TRANSPOSING = 64  # multiply-adds that take as long as transposing does, for each output


def wanted_as_planes(graph: Graph) -> set[Value]:
    """The values that only elementwise operators and views read, on their way to planes."""
    readers: defaultdict[Value, list[Node]] = defaultdict(list)
    wanted: set[Value] = set()

    def leads_to_planes(value: Value, reader: Node) -> bool:
        return all(
            result in wanted or (_are_planes(result) and all_identical(result.shape, value.shape))
            for result in reader.outputs
        ) and not _combines(reader)

    for node in reversed(graph.nodes):
        for value in node.outputs:
            is_read = value.ndim >= 3 and value in readers
            if is_read and all(leads_to_planes(value, reader) for reader in readers[value]):
                wanted.add(value)
        for value in node.inputs:
            readers[value].append(node)
    return wanted.difference(graph.outputs)


def _combines(node: Node) -> bool:
    if isinstance(node.op, Composite):
        return any(map(_combines, node.op.nodes))
    return isinstance(node.op, Reduce | Algorithm)


def _are_planes(x: Value) -> bool:
    return x.ndim >= 3 and identical(x.strides[-1], 1)


def _can_take(x: Value, weight: Value) -> bool:
    is_image = x.dtype.is_floating_point and x.ndim <= 4
    return is_image and x.numel() > 0 and weight.numel() > 0


def correlation(
    machine: Machine, x: Value, weight: Value, grid: Grid, counts: Shape, groups: Size
) -> Value | None:
    """So few outputs that they would leave lanes idle are worth transposing for."""
    if not (_can_take(x, weight) and (_are_planes(x) or weight.shape[0] < MIN_CHANNELS)):
        return None
    (batch, channels, *size), outputs, pixels = x.shape, weight.shape[0], sizes.product(counts)
    shape = groups, 1, outputs // groups, sizes.product(weight.shape[1:])
    terms, ones = reshape(widened(weight), shape), (1,) * grid.rank
    if grid[:3] == (ones, ones, (0,) * grid.rank) and counts == (*size,) and shape[3] > 1:
        if pixels < _MIN_MATRIX or not _are_planes(x):
            return None
        planes = reshape(widened(x), (batch, groups, channels // groups, pixels))
        return reshape(by_matmul(terms.transpose(0, 1), planes), (batch, outputs, *counts))
    return _by_planes(machine, x, terms, grid, counts, ones, (0,) * grid.rank)


def spread(
    machine: Machine, y: Value, weight: Value, grid: Grid, size: Shape, groups: Size
) -> Value | None:
    if not (_can_take(y, weight) and has_even_phases(grid)):
        return None
    if not _are_planes(y) and groups * weight.shape[1] > 2 * MIN_CHANNELS:
        return None
    if max(grid.stride) == 1 or max(grid.stride) > MAX_FIELDS:
        return None
    terms, own, crop = phases_of(widened(weight), grid, groups)
    flat = reshape(terms, (*terms.shape[:3], sizes.product(terms.shape[3:])))
    return _by_planes(machine, y, flat, own, size, tuple(map(operator.index, grid.stride)), crop)


def _by_planes(
    machine: Machine,
    x: Value,
    terms: Value,
    grid: Grid,
    size: Shape,
    factors: tuple[int, ...],
    crop: Shape,
) -> Value | None:
    groups, _, outputs, length = terms.shape
    kernel, stride, dilation, plane = ((1, *n)[-2:] for n in (*grid[:2], grid.dilation, size))
    padding, crop = ((0, *n)[-2:] for n in (grid.padding, crop))
    how = algorithms.PlanarConvolution(
        (1, 2, 3), kernel, stride, padding, dilation, plane, (1, *factors)[-2:], crop
    )
    (height, width), border = how.counts, how.borders[1]
    if height * width < _MIN_PIXELS or border > width or sizes.product(kernel) > MAX_TERMS:
        return None
    if x.shape[1] // groups * sizes.product(how.phases) > _MAX_PLANES:
        return None
    fills_lanes = outputs >= 2 * machine.lanes(terms.dtype)
    if fills_lanes and height > 1 and length * border > _TRANSPOSING * width:
        return None  # the sums between its rows would cost more than transposing
    is_depthwise = outputs == 1 and x.shape[1] == groups >= machine.lanes(terms.dtype)
    if is_depthwise and length >= _MANY_TAPS and border * _WIDE > width:
        return None  # likewise, and lanes along channels load a pixel once for several taps
    image = widened(x) if x.ndim == 4 else widened(x).unsqueeze(2)
    shape = x.shape[0], groups * outputs, sizes.product(size)
    (result,) = add_node(how, [image, terms], (terms.dtype, shape, dense_strides(shape)))
    return reshape(result, (*shape[:2], *size))
