"""The CPU schedule of a body without reductions. Lanes run along the fastest axis."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import CACHE_LINE, Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Body, Element, cycles_per_vector, lanes_for, postorder
from lanewise.kernels.loops.components import are_few
from lanewise.kernels.loops.edges import Band, sweep_row
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.streaming import stream_if_large
from lanewise.kernels.loops.sweep import interleaved_lanes, interleaved_sweep, sweep
from lanewise.kernels.loops.tile import TransposedTile, crossing

_VECTORS_PER_ITEM = 128
_CHEAP_CYCLES = 16  # a loop of such vectors would spend a tenth of its time starting and ending
_CYCLES_PER_ROW = 8
_TILE_HEIGHT, _TILE_WIDTH = 64, 64


def schedule(body: Body, machine: Machine) -> list[Launch]:
    nest = Nest(body.exprs)
    axes = nest.axes(body.variables)
    values = [effect.value for effect in body.effects]
    for axis in reversed(axes[:-1]):
        if elements := crossing(values, nest, axes[-1], axis):
            return [_by_tiles(body, machine, nest, axes, axis, elements)]
    return [_by_stretches(body, machine, nest, axes)]


def _lanes(body: Body, machine: Machine, along: Axis) -> int:
    """No more than a row is known to fill, if masks are slow."""
    lanes, length = lanes_for(body.exprs, machine, frozenset(along.members)), along.extent
    is_short = isinstance(length, int) and lang.MAX_FIELDS <= length < lanes
    return (
        1 << int(length).bit_length() - 1 if is_short and not machine.has_mask_registers else lanes
    )


def _cycles(body: Body, nest: Nest, along: Axis | None) -> int:
    """For one vector. A field takes about as many shuffles as its record is long."""
    indices = (nest.spell(x.index) for x in postorder(body.exprs) if isinstance(x, Element))
    steps = [sizes.coefficient(index, along.variable) for index in indices] if along else []
    lengths = (abs(step) for step in steps if isinstance(step, int))
    return cycles_per_vector(body.exprs) + sum(n for n in lengths if 1 < n <= lang.MAX_FIELDS)


def _may_overlap(body: Body) -> bool:
    written = {target.buffer.whole for target in body.targets}
    read = (expr for expr in postorder(body.values) if isinstance(expr, Element))
    return all(element.buffer.whole not in written for element in read)


def _by_stretches(body: Body, machine: Machine, nest: Nest, axes: list[Axis]) -> Launch:
    """An item is a stretch of a long row, or a band of short ones."""
    outer, inner = axes[:-1], axes[-1] if axes else None
    is_low = len(outer) > 1 and are_few([outer[-1].extent])  # too low for a band
    within = [outer.pop()] if is_low else []
    down = outer.pop() if outer else None
    height, length = (axis.extent if axis else 1 for axis in (down, inner))
    lanes = _lanes(body, machine, inner) if inner else 1
    cycles = _cycles(body, nest, inner)
    least = lanes * _VECTORS_PER_ITEM
    stretch = 4 * least if cycles <= _CHEAP_CYCLES else least
    rows = sizes.maximum(least // sizes.maximum(length, lanes), 1) if down else 1
    heads = sizes.minimum(length // (2 * least), 1)
    parts = heads + sizes.ceil_div(length, stretch)
    grid = [*(axis.extent for axis in outer), sizes.ceil_div(height, rows)]
    grid += [*(axis.extent for axis in within), parts]
    wide = interleaved_lanes(body.exprs, lanes)

    def step(row: Point, position: Val, mask: Val | None, lanes: int = lanes) -> None:
        row.at(inner, position, lanes, mask).perform(body.effects)

    single = partial(step, lanes=1) if down and _may_overlap(body) else None
    with kernel("elementwise", machine) as frame:
        stream_if_large(frame, body.targets, body.values, length, body.joined)
        origin, size = Point(frame, nest).prepare_effects(body.effects), frame.size
        with frame.walk(grid, frame.begin, frame.end) as (*positions, part):
            band = positions.pop(len(outer))
            plane = origin.at_each([*outer, *within], positions).prepare_effects(body.effects)
            top = band * size(rows)
            bottom = lang.lesser(top + size(rows), size(height))
            head = _head(plane.at(down, top).at(inner, 0), body)
            first = part * stretch + size(heads) * (head - stretch)
            stop = lang.lesser(first + stretch, size(length))
            start = lang.lesser(lang.greater(first, 0), stop)

            @contextmanager
            def each(point: Point) -> Iterator[Point]:
                with lang.loop(top, bottom, brief=True) if down else nullcontext(top) as y:
                    yield point.at(down, y).prepare_effects(body.effects)

            if wide > lanes:
                with each(plane) as row:
                    interleaved_sweep(start, stop, lanes, wide, partial(step, row))
            else:
                span, own = (start, stop), Band(down, each)
                sweep_row(plane, inner, span, lanes, body.exprs, step, cycles, single, own)

    each_row = _CYCLES_PER_ROW + sizes.ceil_div(sizes.minimum(length, stretch), lanes) * cycles
    return frame.launch(sizes.product(grid), sizes.minimum(rows, height) * each_row)


def _head(start: Point, body: Body) -> Val:
    """How many elements of a long row go first, so that the other stores start on a cache line."""
    target = body.first_direct_target
    if target is None:
        return lang.const(0)
    return (-start.address(target).address() & CACHE_LINE - 1) // target.dtype.itemsize


def _by_tiles(
    body: Body, machine: Machine, nest: Nest, axes: list[Axis], down: Axis, elements: list[Element]
) -> Launch:
    outer, inner = [axis for axis in axes[:-1] if axis is not down], axes[-1]
    lanes, cycles = _lanes(body, machine, inner), cycles_per_vector(body.exprs)
    tiles = sizes.ceil_div(down.extent, _TILE_HEIGHT), sizes.ceil_div(inner.extent, _TILE_WIDTH)
    grid = [*(axis.extent for axis in outer), *tiles]
    streams = [expr for expr in postorder(body.exprs) if isinstance(expr, Element)]

    with kernel("tiled", machine) as frame:
        origin = Point(frame, nest).prepare_effects(body.effects)
        tile = TransposedTile(elements, down, _TILE_HEIGHT, inner, _TILE_WIDTH)
        with frame.walk(grid, frame.begin, frame.end) as (*positions, tile_row, tile_column):
            plane = origin.at_each(outer, positions).prepare_effects(body.effects)
            top, left = tile_row * _TILE_HEIGHT, tile_column * _TILE_WIDTH
            right = lang.lesser(left + _TILE_WIDTH, width := frame.size(inner.extent))
            bottom = lang.lesser(top + _TILE_HEIGHT, frame.size(down.extent))
            tile.fill(plane, top, left, lang.select(right < width, right, 0))
            with lang.loop(top, bottom, brief=True) as y:
                row = plane.at(down, y).prepare_effects(body.effects)

                def step(x: Val, mask: Val | None) -> None:
                    row.at(inner, x + _TILE_WIDTH, lanes).prefetch(streams, level=2)
                    point = row.at(inner, x, lanes, mask)
                    tile.supply(point, y - top, x - left).perform(body.effects)

                sweep(left, right, lanes, step, cycles, brief=True, may_overlap=_may_overlap(body))

    vectors = sizes.ceil_div(sizes.minimum(inner.extent, _TILE_WIDTH), lanes)
    rows = sizes.minimum(down.extent, _TILE_HEIGHT)
    return frame.launch(sizes.product(grid), 100 + rows * vectors * (cycles + 4 * len(elements)))
