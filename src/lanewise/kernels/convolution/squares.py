"""Winograd's transforms along both dims: of squares of an image, of weights and of products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lanewise.ir import lang
from lanewise.ir.algorithms import WinogradWeights
from lanewise.ir.dtypes import float32, float64, int32, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.kernels.convolution.transforms import TAPS, WinogradScheme
from lanewise.kernels.frame import kernel
from lanewise.kernels.matmul.operands import Matrix, stored
from lanewise.kernels.matmul.tile import Tile
from lanewise.kernels.task import Task

_CHANNELS = 64  # that are transformed together, so that the half-way values stay in cache
# Powers of two by which the pixels of a square may differ. In ResNet-50 they stay within 5.
_LEVEL = 6
_INFINITY = 0x7F800000


def _along_both_dims(
    transform: Callable[[Sequence[Val]], list[Val]],
    side: int,
    channels: lang.Operand,
    read: Callable[[int, Val], Callable[[Val], Val]],
    write: Callable[[Val, int, Val, Val], None],
    staging: Pointer,
) -> None:
    """Transform the columns of a square, and then the rows, for up to `_CHANNELS` channels.

    It calls `read(row, column)(channel)` and `write(row, column, channel, vector)`.
    """
    lanes = lang.machine().lanes(staging.dtype)
    with lang.loop(0, side) as column:
        readers = [read(row, column) for row in range(side)]
        with lang.loop(0, channels, lanes) as channel:
            halfway = transform([reader(channel) for reader in readers])
            for row, vector in enumerate(halfway):
                (staging + (column * _CHANNELS + channel) + row * side * _CHANNELS).store(vector)
    with lang.loop(0, len(halfway)) as line, lang.loop(0, channels, lanes) as channel:
        start = staging + (line * (side * _CHANNELS) + channel)
        vectors = [(start + k * _CHANNELS).load(lanes) for k in range(side)]
        for k, vector in enumerate(transform(vectors)):
            write(line, k, channel, vector)


def transformed_weights(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    scheme, (output,) = WinogradScheme(task.algorithm_as(WinogradWeights).points), task.outputs
    assert output is not None
    weights = stored(task.inputs[0], task, launches)
    outputs, channels = task.inputs[0].shape[:2]
    lanes = task.machine.lanes(float64)
    with kernel("winograd_weights", task.machine) as frame:
        width, plane, spacing = map(frame.passed, (outputs, channels * outputs, weights.strides[0]))
        staging = lang.local(float64, scheme.span * TAPS * _CHANNELS)
        with lang.loop(frame.begin, frame.end) as channel, lang.loop(0, width, lanes) as left:
            start = weights.start(frame, {0: left, 1: channel})
            taps = Matrix(start, *map(frame.passed, weights.strides[2:]))
            target = frame.pointer(output) + channel * width + left
            mask = lang.first_lanes(width - left, lanes)

            def read(y: int, x: Val) -> Callable[[Val], Val]:
                return lambda _: taps.at(y, x).load(lanes, mask, spacing).to(float64)

            def write(y: Val, x: int, _: Val, vector: Val) -> None:
                (target + (y * scheme.span + x) * plane).store(vector.to(float32), mask)

            _along_both_dims(scheme.of_weights, TAPS, lanes, read, write, staging)
    return [*launches, frame.launch(channels, outputs * 40)]


def transform_inputs(
    points: Pointer, pixels: Pointer, channels: Val, scheme: WinogradScheme
) -> None:
    """`pixels` has the addresses of a square. Each of its points gets `channels` floats."""
    lang.invoke(_input_routine(lang.machine(), scheme), points, pixels, channels)


@functools.cache
def _input_routine(machine: Machine, scheme: WinogradScheme) -> Function:
    lanes, span = machine.lanes(float32), scheme.span
    with lang.function("transform_inputs", machine) as function:
        points, pixels = lang.pointer_argument(float32), lang.pointer_argument(int64)
        channels, staging = lang.argument(), lang.local(float32, span * span * _CHANNELS)
        with lang.loop(0, channels, _CHANNELS) as first:

            def read(y: int, x: Val) -> Callable[[Val], Val]:
                pixel = lang.pointer_to(pixels[x + y * span], float32) + first
                return lambda channel: (pixel + channel).load(lanes)

            def write(y: Val, x: int, channel: Val, vector: Val) -> None:
                (points + first + (y * span + x) * channels + channel).store(vector)

            count = lang.lesser(channels - first, _CHANNELS)
            _along_both_dims(scheme.of_inputs, span, count, read, write, staging)
    return function


def transform_products(
    results: Pointer,
    products: Pointer,
    plane: Val,
    size: tuple[Val, Val, Val],
    scheme: WinogradScheme,
    tile: Tile,
) -> Val:
    """Give each row of outputs a tile in `results`, and return whether they can be trusted.

    The products of the points are `plane` apart. `size` is the rows and columns that lie in the
    image, and the channels. Vectors past those channels may hold anything.
    """
    routine = _output_routine(lang.machine(), scheme, tile)
    return lang.invoke(routine, results, products, plane, *size) != 0


@functools.cache
def _output_routine(machine: Machine, scheme: WinogradScheme, tile: Tile) -> Function:
    assert tile.width <= _CHANNELS
    side, lanes = scheme.outputs, tile.lanes
    with lang.function("transform_products", machine) as function:
        results, products = (lang.pointer_argument(float32) for _ in range(2))
        plane, rows, columns, width = (lang.argument() for _ in range(4))
        staging = lang.local(float32, scheme.span * side * _CHANNELS)
        peaks = lang.local(int32, side * side * lanes)
        for pixel in range(side * side):
            (peaks + pixel * lanes).store(lang.const(0, int32, lanes))

        def read(y: int, x: Val) -> Callable[[Val], Val]:
            point = products + (x + y * scheme.span) * plane
            return lambda channel: (point + channel).load(lanes)

        def write(y: Val, x: int, channel: Val, vector: Val) -> None:
            (results + (y * (tile.rows * tile.width) + channel) + x * tile.width).store(vector)
            peak = peaks + y * (side * lanes) + x * lanes
            peak.store(lang.greater(peak.load(lanes), abs(vector).signed_bits()))

        _along_both_dims(scheme.to_outputs, scheme.span, width, read, write, staging)
        vectors = [(peaks + pixel * lanes).load(lanes) for pixel in range(side * side)]
        lang.return_(_are_level(vectors, side, rows, columns))
    return function


def _are_level(peaks: Sequence[Val], side: int, rows: Val, columns: Val) -> Val:
    """Whether a square's outputs are finite, and no pixel in the image is dwarfed by another.

    `peaks` has the bits of each pixel's largest sizes, which order as the sizes do, with NaN last.
    """
    highest = lang.fold_lanes(lang.greater, functools.reduce(lang.greater, peaks))
    enough = highest - (_LEVEL << 23)
    are_level = highest < _INFINITY
    for pixel, peak in enumerate(peaks):
        is_outside = (rows <= pixel // side) | (columns <= pixel % side)
        are_level &= is_outside | lang.any_lane(peak >= enough)
    return are_level
