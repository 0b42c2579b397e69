"""How the work of a reduction is laid out in lanes, blocks, strips and parts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops import body as exprs
from lanewise.kernels.loops.accumulator import STEPS_PER_BLOCK
from lanewise.kernels.loops.blocks import lanes_along
from lanewise.kernels.loops.body import Body
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.passes import plan_passes
from lanewise.kernels.loops.subtotals import VECTORS_PER_BLOCK
from lanewise.kernels.loops.tile import crossing

MAX_PARTS = 64  # added one after another; part of the documented error bound
MAX_BATCH = 16
_ENOUGH_WHOLE_ROWS = 32  # for threads to share
_BATCH_BYTES = 8 << 10  # of each operand, which stay in the first-level cache from pass to pass
_MIN_VECTORS_PER_PART = 1024
_CYCLES_PER_ROW = 20
_CHEAP_CYCLES = 40
_VECTORS_ACROSS_ROWS = 4  # several cache lines from each place that the kernel visits
_VECTORS_PER_STRIP = 256  # its totals stay in the first-level cache
# Vectors in a narrow row and in the cache, as measured on Ice Lake and on Zen 3.
_AVX512_LIMITS, _OTHER_LIMITS = (128, 1 << 17), (64, 1 << 20)


class RowGrid:
    """An item is a part of one row, or of as many rows as lanes or a strip hold."""

    def __init__(self, body: Body, machine: Machine) -> None:
        self.body, self.nest = body, Nest(body.exprs)
        self.outer = self.nest.axes([v for v in body.variables if v not in body.reduced])
        self.inner = self.nest.axes([v for v in body.variables if v in body.reduced])
        self.passes = plan_passes(body)
        self.narrow, self.cached = _AVX512_LIMITS if machine.name == "avx512" else _OTHER_LIMITS

        lanes, length = exprs.lanes_for(body.exprs, machine), self.inner[-1].extent
        across = bool(self.outer) and (
            body.variables[-1] not in body.reduced
            or (isinstance(length, int) and 2 * length <= lanes)  # a window, say
            or self.is_mixed()
            or self.pairs_points()
        )
        if not across:
            lanes = lanes_along(self.passes, self.nest, self.inner, machine)
        is_cheap = across and max(each.cycles for each in self.passes) < _CHEAP_CYCLES
        self.vectors = min(_VECTORS_ACROSS_ROWS, lang.MAX_MASK_LANES // lanes) if is_cheap else 1
        self.row_lanes, self.inner_lanes = (lanes * self.vectors, 1) if across else (1, lanes)

        self.rows = [axis.extent for axis in self.outer]
        self.has_strips = is_cheap and self.suits_strips()
        self.places: Size = 1  # in a strip, each of `row_lanes`
        if across:
            self.rows[-1] = ceil_div(self.rows[-1], self.row_lanes)
        if self.has_strips:
            places = sizes.maximum(self.rows[-1], 1)
            self.rows[-1] = ceil_div(self.rows[-1], _VECTORS_PER_STRIP // self.vectors)
            self.places = ceil_div(places, sizes.maximum(self.rows[-1], 1))
        steps = STEPS_PER_BLOCK if across else VECTORS_PER_BLOCK
        self.block = steps * self.inner_lanes
        self.blocks = [*(axis.extent for axis in self.inner[:-1]), ceil_div(length, self.block)]
        self.row_count, self.block_count = sizes.product(self.rows), sizes.product(self.blocks)
        busy = [each for each in self.passes if each.values]
        wanted = MAX_PARTS // sizes.maximum(self.row_count, 1)
        if len(busy) > 1:  # a row that is cut leaves the cache between its passes
            wanted *= 1 - sizes.minimum(self.row_count // _ENOUGH_WHOLE_ROWS, 1)
        least = sizes.maximum(_MIN_VECTORS_PER_PART // steps // (self.vectors * self.places), 2)
        affordable = self.block_count // least
        most = sizes.maximum(sizes.minimum(wanted, affordable), 1)
        self.blocks_per_part = sizes.maximum(ceil_div(self.block_count, most), 1)
        needed = sizes.maximum(ceil_div(self.block_count, self.blocks_per_part), 1)  # none is empty
        self.parts = most if sizes.identical(most, 1) else needed
        self.is_cut = sizes.minimum(self.parts - 1, 1)

        self.has_batches = bool(self.outer) and not across and len(busy) > 1
        streams = dict.fromkeys(x for each in busy for x in each.streams)
        self.streams = [x for x in streams if x.variables - body.reduced]  # weights stay cached
        vectors = sizes.product(self.blocks[:-1]) * ceil_div(length, lanes)
        fitting = _BATCH_BYTES // machine.vector_bytes // sizes.maximum(vectors, 1)
        self.batch = sizes.maximum(sizes.minimum(fitting, MAX_BATCH), 1)

    def is_mixed(self) -> bool:
        """Whether a plain reduction reads something that lies across the rows.

        Lanes then run that way, and what lies along the rows is transposed in tiles.
        """
        is_plain = not any(each.effects for each in self.passes)
        return is_plain and bool(
            crossing(self.body.exprs, self.nest, self.inner[-1], self.outer[-1])
        )

    def pairs_points(self) -> bool:
        """Whether each row meets the same records, whose fields lie side by side.

        Across the rows such a field is one number for all lanes, where along them it is strided.
        """
        down, along = self.outer[-1].variable, self.inner[-1].variable
        loads = (x for x in exprs.postorder(self.body.exprs) if isinstance(x, exprs.Element))
        indices = [self.nest.spell(load.index) for load in loads]
        moving = [index for index in indices if along in sizes.variables_of(index)]
        steps = [sizes.coefficient(index, along) for index in moving]
        is_strided = bool(steps) and all(isinstance(step, int) and step > 1 for step in steps)
        return is_strided and not any(down in sizes.variables_of(index) for index in moving)

    def suits_strips(self) -> bool:
        first, *later = self.passes
        is_long = sizes.bounds(self.inner[-1].extent)[1] >= STEPS_PER_BLOCK
        is_tiled = crossing(first.values, self.nest, self.outer[-1], self.inner[-1])
        return is_long and not is_tiled and not any(each.values for each in later)

    def steps_per_visit(self) -> Size:
        """How many elements a strip adds to each total between loading and storing it.

        More is quicker, unless narrow rows come from main memory: hopping between the rows of one
        page defeats the prefetcher.
        """
        vectors = self.places * self.vectors
        is_narrow = sizes.minimum(self.places - 1, 1) * sizes.minimum(self.narrow // vectors, 1)
        total = vectors * self.row_count * self.block_count * STEPS_PER_BLOCK
        in_order = is_narrow * sizes.minimum(total // self.cached, 1)
        return in_order + (1 - in_order) * sizes.maximum(STEPS_PER_BLOCK // self.places, 8)

    @contextmanager
    def walk(
        self, frame: Frame, begin: Val, end: Val, *, brief: bool = False
    ) -> Iterator[tuple[list[Val], Val, Val]]:
        """Loop over items, yielding the row's coordinates, its number, and the part of it."""
        with frame.walk([self.parts, *self.rows], begin, end, brief=brief) as (part, *positions):
            number = lang.const(0)
            for position, extent in zip(positions, self.rows):
                number = number * frame.size(extent) + position
            yield positions, number, part

    def blocks_of(self, frame: Frame, part: Val) -> tuple[Val, Val]:
        count = frame.size(self.blocks_per_part)
        return part * count, lang.lesser((part + 1) * count, frame.size(self.block_count))

    def launches(self, frame: Frame) -> list[Launch]:
        block_steps = ceil_div(sizes.minimum(self.inner[-1].extent, self.block), self.inner_lanes)
        steps = self.blocks_per_part * block_steps * self.vectors * self.places
        costs: list[Size] = [_CYCLES_PER_ROW + steps * work.cycles for work in self.passes]
        items = [self.row_count * (self.parts if work.values else 1) for work in self.passes]
        whole = costs[0] + (1 - self.is_cut) * sum(costs[1:])
        later = range(1, len(self.passes))
        return [
            frame.launch(items[0], whole, level=0),
            *(frame.launch(items[k] * self.is_cut, costs[k], level=k) for k in later),
        ]
