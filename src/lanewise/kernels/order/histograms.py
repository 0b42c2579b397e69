"""Counts keys whose range is small."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.lang import Pointer, Val, Var

BYTE_BINS = 256
_KEYS_PER_PASS = 4  # counted by comparison
_UNROLL = 4


class Bounds:
    """The lowest and highest of the keys that it is shown."""

    def __init__(self, dtype: DType) -> None:
        lanes = lang.machine().lanes(dtype)
        self._low = Var(lang.const(dtype.highest, dtype, lanes))
        self._high = Var(lang.const(dtype.lowest, dtype, lanes))

    def add(self, keys: Val, mask: Val | None) -> None:
        for bound, pick in (self._low, lang.lesser), (self._high, lang.greater):
            picked = pick(bound.value, keys)
            bound.value = picked if mask is None else lang.select(mask, picked, bound.value)

    def result(self) -> tuple[Val, Val]:
        """As int64. Without any key, the first is above the second."""
        low = lang.fold_lanes(lang.lesser, self._low.value)
        return low.to(int64), lang.fold_lanes(lang.greater, self._high.value).to(int64)


class Keys(NamedTuple):
    """Keys in memory, with room for a vector after them, and their `Bounds`."""

    memory: Pointer
    size: Val
    low: Val
    high: Val

    @property
    def spread(self) -> Val:
        """Unsigned, since it may take all 64 bits."""
        return (lang.greater(self.high, self.low) - self.low).unsigned_bits()


def clear(bins: Pointer, count: Val) -> None:
    """Zero some bins, and the rest of the last vector."""
    lanes = lang.machine().lanes(bins.dtype)
    with lang.loop(0, count, lanes) as i:
        (bins + i).store(lang.const(0, bins.dtype, lanes))


def tally(loaded: Keys, bins: Pointer) -> None:
    """Count each key in the cleared bin `key - loaded.low`."""
    lanes = lang.machine().lanes(loaded.memory.dtype)
    # A comparison counts a whole vector in about the time that an increment takes.
    with lang.when(loaded.spread < lanes):
        _tally_by_comparing(loaded, bins, lanes)
    with lang.otherwise():

        def add(position: Val) -> None:
            (bins + -loaded.low)[loaded.memory[position]] += 1

        whole = loaded.size & -_UNROLL
        with lang.loop(0, whole, _UNROLL) as position:
            for i in range(_UNROLL):
                add(position + i)
        with lang.loop(whole, loaded.size) as position:
            add(position)


def _tally_by_comparing(loaded: Keys, bins: Pointer, lanes: int) -> None:
    """The last vector is filled with the lowest key, whose count is then what the others leave."""
    dtype, others = loaded.memory.dtype, Var(0)
    (loaded.memory + loaded.size).store(lang.splat(loaded.low.to(dtype), lanes))
    spread = loaded.spread.signed_bits()
    with lang.loop(1, spread + 1, _KEYS_PER_PASS) as first:
        totals = [Var(0) for _ in range(_KEYS_PER_PASS)]
        with lang.loop(0, loaded.size, lanes) as position:
            vector = (loaded.memory + position).load(lanes)
            for i, total in enumerate(totals):
                total.value += lang.count_lanes(vector == (loaded.low + first + i).to(dtype))
        for i, total in enumerate(totals):
            with lang.when(first + i <= spread):
                bins[first + i] = total.value.to(bins.dtype)
                others.value += total.value
    bins[0] = (loaded.size - others.value).to(bins.dtype)


def fullest(bins: Pointer, count: Val) -> tuple[Val, Val]:
    """The first of the fullest bins, and its count. Those that end the last vector are zero."""
    lanes = lang.machine().lanes(bins.dtype)
    most = Var(bins.load(lanes))
    with lang.loop(lanes, count, lanes) as i:
        most.value = lang.greater(most.value, (bins + i).load(lanes))
    top = lang.fold_lanes(lang.greater, most.value)
    first = lang.find_first(0, count, lanes, lambda i: (bins + i).load(lanes) == top)
    return first, top.to(int64)
