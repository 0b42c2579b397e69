"""The CPU schedule of a body without reductions. Lanes run along the fastest axis."""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Body, Element, cycles_per_vector, lanes_for, postorder
from lanewise.kernels.loops.edges import sweep_row
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.streaming import stream_if_large
from lanewise.kernels.loops.sweep import interleaved_lanes, interleaved_sweep, sweep
from lanewise.kernels.loops.tile import TransposedTile, crossing

_VECTORS_PER_ITEM = 128
_CYCLES_PER_ITEM = 8
_TILE_HEIGHT, _TILE_WIDTH = 32, 128
_ROWS_AHEAD = 4


def schedule(body: Body, machine: Machine) -> list[Launch]:
    nest = Nest(body.exprs)
    axes = nest.axes(body.variables)
    values = [effect.value for effect in body.effects]
    for axis in reversed(axes[:-1]):
        if elements := crossing(values, nest, axes[-1], axis):
            return [_by_tiles(body, machine, nest, axes, axis, elements)]
    return [_by_stretches(body, machine, nest, axes)]


def _by_stretches(body: Body, machine: Machine, nest: Nest, axes: list[Axis]) -> Launch:
    lanes = lanes_for(body.exprs, machine) if axes else 1
    outer, inner = axes[:-1], axes[-1] if axes else None
    length = inner.extent if inner else 1
    stretch, cycles = lanes * _VECTORS_PER_ITEM, cycles_per_vector(body.exprs)
    grid = [*(axis.extent for axis in outer), sizes.ceil_div(length, stretch)]

    with kernel("elementwise", machine) as frame:
        stream_if_large(frame, body.targets, body.values, length)
        origin = Point(frame, nest).prepare_effects(body.effects)
        with frame.walk(grid, frame.begin, frame.end) as (*positions, part):
            row = origin.at_each(outer, positions).prepare_effects(body.effects)

            def step(row: Point, position: Val, mask: Val | None, lanes: int = lanes) -> None:
                row.at(inner, position, lanes, mask).perform(body.effects)

            start = part * stretch
            stop = lang.lesser(start + stretch, frame.size(length))
            if (wide := interleaved_lanes(body.exprs, lanes)) > lanes:
                interleaved_sweep(start, stop, lanes, wide, partial(step, row))
            else:
                sweep_row(row, inner, (start, stop), lanes, body.exprs, step, cycles)

    vectors = sizes.ceil_div(sizes.minimum(length, stretch), lanes)
    return frame.launch(sizes.product(grid), _CYCLES_PER_ITEM + vectors * cycles)


def _by_tiles(
    body: Body, machine: Machine, nest: Nest, axes: list[Axis], down: Axis, elements: list[Element]
) -> Launch:
    outer, inner = [axis for axis in axes[:-1] if axis is not down], axes[-1]
    lanes, cycles = lanes_for(body.exprs, machine), cycles_per_vector(body.exprs)
    tiles = sizes.ceil_div(down.extent, _TILE_HEIGHT), sizes.ceil_div(inner.extent, _TILE_WIDTH)
    grid = [*(axis.extent for axis in outer), *tiles]
    streams = [expr for expr in postorder(body.exprs) if isinstance(expr, Element)]

    with kernel("tiled", machine) as frame:
        origin = Point(frame, nest).prepare_effects(body.effects)
        tile = TransposedTile(elements, down, _TILE_HEIGHT, inner, _TILE_WIDTH)
        with frame.walk(grid, frame.begin, frame.end) as (*positions, tile_row, tile_column):
            plane = origin.at_each(outer, positions).prepare_effects(body.effects)
            top, left = tile_row * _TILE_HEIGHT, tile_column * _TILE_WIDTH
            tile.fill(plane, top, left)
            right = lang.lesser(left + _TILE_WIDTH, frame.size(inner.extent))
            with lang.loop(top, lang.lesser(top + _TILE_HEIGHT, frame.size(down.extent))) as y:
                row = plane.at(down, y).prepare_effects(body.effects)

                def step(x: Val, mask: Val | None) -> None:
                    plane.at(down, y + _ROWS_AHEAD).at(inner, x, lanes).prefetch(streams, level=2)
                    point = row.at(inner, x, lanes, mask)
                    tile.supply(point, y - top, x - left).perform(body.effects)

                sweep(left, right, lanes, step, cycles)

    vectors = sizes.ceil_div(sizes.minimum(inner.extent, _TILE_WIDTH), lanes)
    rows = sizes.minimum(down.extent, _TILE_HEIGHT)
    return frame.launch(sizes.product(grid), 100 + rows * vectors * (cycles + 4 * len(elements)))
