"""The GPU schedule of a body without reductions. Neighbouring threads follow the fastest axis."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Launch
from lanewise.ir.scope import compute_size
from lanewise.kernels.gpu.frame import bits_for, kernel
from lanewise.kernels.loops.body import Body, Element, cost, postorder
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.tile import crossing

_INSTRUCTIONS_PER_THREAD = 256  # a longer body has arithmetic enough to hide a load's latency
_BYTES_PER_THREAD = 16  # of the widest operand; with fewer on their way, the memory idles
_TILE_BITS = 10  # a tile has 1,024 elements
_TILE_ROOM = 3 << _TILE_BITS - 1  # with its padding, which is largest for a width of 2


def schedule(body: Body, machine: Machine) -> list[Launch]:
    nest = Nest(body.exprs)
    axes = nest.axes(body.variables)
    values = [effect.value for effect in body.effects]
    for axis in reversed(axes[:-1]):
        elements = crossing(values, nest, axes[-1], axis)
        while sum(each.dtype.itemsize for each in elements) * _TILE_ROOM > machine.shared_bytes:
            elements.pop()
        if elements:
            return [_by_tiles(body, machine, nest, axes, axis, elements)]
    return [_in_order(body, machine, nest, axes)]


def _repeats(body: Body) -> int:
    nodes = list(postorder(body.exprs))
    widths = [node.dtype.itemsize for node in nodes if isinstance(node, Element) and node.variables]
    affordable = _INSTRUCTIONS_PER_THREAD // max(sum(map(cost, nodes)), 1)
    return 1 << max(min(_BYTES_PER_THREAD // max([2, *widths]), affordable), 1).bit_length() - 1


def _in_order(body: Body, machine: Machine, nest: Nest, axes: list[Axis]) -> Launch:
    """A thread takes several elements and loads them all first, to keep the memory busy."""
    extents = [axis.extent for axis in axes]
    count, repeats = sizes.product(extents), _repeats(body) if axes else 1
    values = [effect.value for effect in body.effects]
    loads = [each for each in postorder(values, guarded=False) if isinstance(each, Element)]
    span = repeats * machine.group_size

    with kernel("elementwise", machine) as frame:
        first = frame.group * span + frame.thread
        with lang.when(first < frame.size(count)):
            origin = Point(frame, nest).prepare(values)
            points = []
            for offset in range(0, span, machine.group_size):
                point = origin.at_each(axes, frame.unravel(first + offset, extents))
                points.append(point.where(first + offset < frame.size(count)) if offset else point)
                for element in loads:
                    points[-1].value(element)
            for point in points:
                point.perform(body.effects)

    return frame.launch(sizes.ceil_div(count, span))


def _width_bits(height: int, width: int) -> int:
    """A tile is square, unless that would leave most of it empty."""
    square = _TILE_BITS // 2
    return max(min(bits_for(width), max(square, _TILE_BITS - bits_for(height))), 1)


def _tiles_down(height: int, bits: int) -> int:
    return -(-height >> _TILE_BITS - bits)


def _tiles_across(width: int, bits: int) -> int:
    return -(-width >> bits)


def _by_tiles(
    body: Body, machine: Machine, nest: Nest, axes: list[Axis], down: Axis, elements: list[Element]
) -> Launch:
    """What lies along `down` is read that way into shared memory, and so is transposed there."""
    outer, across = [axis for axis in axes[:-1] if axis is not down], axes[-1]
    bits = compute_size(_width_bits, down.extent, across.extent)
    tiles = (
        compute_size(_tiles_down, down.extent, bits),
        compute_size(_tiles_across, across.extent, bits),
    )
    grid = [*(axis.extent for axis in outer), *tiles]

    with kernel("tiled", machine) as frame:
        x_bits = frame.size(bits)
        y_bits, pitch = _TILE_BITS - x_bits, (1 << x_bits) + 1  # odd, to spread over the banks
        *positions, tile_row, tile_column = frame.unravel(frame.group, grid)
        plane = Point(frame, nest).at_each(outer, positions)
        top, left = tile_row << y_bits, tile_column << x_bits
        height, width = frame.size(down.extent) - top, frame.size(across.extent) - left
        stages = {element: lang.shared(element.dtype, _TILE_ROOM) for element in elements}

        with lang.loop(0, 1 << _TILE_BITS, machine.group_size) as start:
            x, y = start + frame.thread >> y_bits, start + frame.thread & (1 << y_bits) - 1
            point = plane.at(down, top + y).at(across, left + x).where((y < height) & (x < width))
            for element, stage in stages.items():
                stage[y * pitch + x] = point.value(element)
        lang.barrier()
        with lang.loop(0, 1 << _TILE_BITS, machine.group_size) as start:
            y, x = start + frame.thread >> x_bits, start + frame.thread & (1 << x_bits) - 1
            with lang.when((y < height) & (x < width)):
                point = plane.at(down, top + y).at(across, left + x)
                point.known |= {element: stage[y * pitch + x] for element, stage in stages.items()}
                point.perform(body.effects)

    return frame.launch(sizes.product(grid))
