"""NumPy's median of short slices, a lane each, with the middles always in the same place.

What is missing becomes the highest and the lowest number by turns, so it never moves the middle.
Each half of the slice is then sorted, and of their merge only the first step is needed. The mean
of the middles has no signed zero and no NaN of its own, so floats are compared as they are.
It alone takes a mask together with `Nans.PROPAGATE`.
"""

from __future__ import annotations

from functools import reduce

from lanewise.ir import lang
from lanewise.ir.algorithms import Select
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.ranks import Nans
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys, networks
from lanewise.kernels.order.selection.request import HAS_ANY, POSITION, RESULT
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.order.tiles import SliceTile
from lanewise.kernels.quantiles import MeanOfMiddles
from lanewise.kernels.task import Task

_HALVES = (2, 3, 5, 8, 10, 13, 16, 20, 24)  # size classes


def suits(task: Task) -> bool:
    is_median = isinstance(task.algorithm_as(Select).rule, MeanOfMiddles)
    return is_median and not task.inputs[0].dtype.is_half and task.outputs[POSITION] is None


class _Filler:
    """Turns elements into what is compared. Its flags are integers with all bits alike."""

    def __init__(self, slices: Slices, lanes: int) -> None:
        self._dtype = slices.dtype
        self._skips = slices.task.algorithm_as(Select).rule.nans is Nans.SKIP
        self._zero = zero = lang.const(0, keys.key_dtype(self._dtype), lanes)
        self.is_odd, self.has_nan, self.is_empty = Var(zero), Var(zero), Var(~zero)

    def _flag(self, mask: Val) -> Val:
        return lang.select(mask, ~self._zero, self._zero)

    def fill(self, elements: Elements, is_inside: Val | None) -> Val:
        values, counts = elements
        if self._dtype.is_floating_point and self._skips:
            counts = ~lang.is_nan(values) if counts is None else counts & ~lang.is_nan(values)
        if is_inside is not None:
            inside = lang.splat(is_inside, values.lanes)
            counts = inside if counts is None else counts & inside
        if self._dtype.is_floating_point and not self._skips:
            is_nan = lang.is_nan(values)
            self.has_nan.value |= self._flag(is_nan if counts is None else is_nan & counts)
        own = values if self._dtype.is_floating_point else keys.encode(values)
        if counts is None:
            self.is_empty.value = self._zero
            return own
        highest, lowest = (own.like(x).signed_bits() for x in (own.dtype.highest, own.dtype.lowest))
        filler = (self.is_odd.value & (highest ^ lowest) ^ highest).bitcast(own.dtype)
        is_missing = self._flag(~counts)
        self.is_odd.value ^= is_missing
        self.is_empty.value &= is_missing
        return lang.select(counts, own, filler)


def _median(rows: Row, tile: SliceTile, half: int, shortest: int) -> None:
    slices, lanes = rows.slices, tile.lanes
    filler, length = _Filler(slices, lanes), rows.frame.size(slices.length)

    def sorted_half(start: int) -> list[Val]:
        places = range(start, start + half)
        return networks.sort(
            [filler.fill(tile[k], None if k < shortest else k < length) for k in places]
        )

    pairs = [networks.min_max(a, b) for a, b in zip(sorted_half(0), reversed(sorted_half(half)))]
    low = reduce(lang.greater, (pair[0] for pair in pairs))
    high = lang.select(
        filler.is_odd.value < 0, low, reduce(lang.lesser, (pair[1] for pair in pairs))
    )
    is_empty, count = filler.is_empty.value < 0, 2 + filler.is_odd.value  # only its parity matters
    if slices.dtype.is_floating_point:
        middles = [lang.select(is_empty | (filler.has_nan.value < 0), float("nan"), low), high]
    else:
        middles = [keys.decode(key, slices.dtype) for key in (low, high)]
    rows.store(RESULT, slices.task.algorithm_as(Select).rule.result(middles, count, lang.const(0)))
    rows.store(HAS_ANY, ~is_empty)


def median_across(task: Task) -> list[Launch]:
    slices = Slices(task)
    half = next(size for size in _HALVES if slices.length <= 2 * size)
    shortest = 2 * max((size for size in _HALVES if size < half), default=0) + 1
    tile = SliceTile(slices, 2 * half)
    with kernel("median_across", task.machine) as frame, tile.walk(frame) as rows:
        _median(rows, tile, half, shortest)
    cycles = 2 * half * (slices.load_cycles + 4) + 2 * networks.cost(half)
    return [frame.launch(tile.items, cycles * tile.per_item)]
