"""Ranks and modes of the window around each element, with SciPy's conventions.

The window starts `size // 2 + origin` before the element along each of `dim`. `footprint` has a
byte for each place in it, in C order. `mode` and `value` are those of `pad`. If there is a `where`,
only the elements that it chooses count, and `value` counts if `value_counts`. Each operator gives
its results, and which windows have nothing that counts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir.algorithms import Anchor, Filter, ModeFilter, RankFilter, Window
from lanewise.ir.dtypes import bool_, float64
from lanewise.ir.scope import Number, compute, compute_size
from lanewise.ir.sizes import Shape, Size, show
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import positions
from lanewise.ops.order.common import rounded_into_range
from lanewise.ops.promotion import as_value, checked_value, filled
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Operand, Value
from lanewise.ops.windows.common import counted, highest, over_windows, reduced, window_operator


@operator(Naming.DROPS, public=False)
def border_element(input: Value, value: Number) -> Value:
    """`value` as one element of the input's dtype, which it must fit."""
    return checked_value(rounded_into_range(value, input.dtype), input.dtype)


class _Filtering:
    """An array, and the window that moves over it."""

    def __init__(
        self,
        input: Value,
        size: Shape,
        dim: Dims,
        origin: Shape,
        footprint: bytes | None,
        mode: str,
        value: Operand,
        where: Value | None,
        value_counts: Operand,
    ) -> None:
        dims = positions(dim, input.ndim)
        if not len(size) == len(origin) == len(dims):
            raise ShapeError(f"the window needs a size and an origin for each of {len(dims)} dims")
        if any(extent < 1 for extent in size) or (footprint is not None and not any(footprint)):
            raise ArgumentError(f"the window of size {show(size)} holds no elements")
        before = tuple(extent // 2 + shift for extent, shift in zip(size, origin))
        if not all(0 <= reach < extent for reach, extent in zip(before, size)):
            raise ArgumentError(f"origin {show(origin)} lies outside a window of size {show(size)}")
        window = Window(
            dims, size, before, mode, footprint if footprint and 0 in footprint else None
        )
        self.window = window.part([k for k, extent in enumerate(size) if extent != 1])
        self._input, self._fill = input, checked_value(value, input.dtype)
        self._where, self._fill_counts = where, as_value(value_counts, bool_)
        self._counts = None if where is None else counted(where, self.window, self._fill_counts)

    def _operands(self, absent: Value) -> tuple[Value, Value]:
        """The array and its border, with `absent` for what does not count."""
        if self._where is None:
            return self._input, self._fill
        return choose(self._where, self._input, absent), choose(
            self._fill_counts, self._fill, absent
        )

    def _with_emptiness(self, results: Value) -> tuple[Value, Value]:
        if self._counts is None:
            return results, filled(results.shape, False, bool_)
        return results, self._counts.eq(0)

    def by(self, kind: Callable[..., Filter], *scalars: Value) -> tuple[Value, Value]:
        if not self.window.dims:
            return self._with_emptiness(self._input)
        counts = [] if self._counts is None else [self._counts]
        algorithm = kind(self.window.dims, self.window, is_counted=bool(counts))
        operands = self._operands(highest(self._input.dtype))
        return self._with_emptiness(over_windows(algorithm, *operands, *scalars, *counts))

    def extreme(self, reduction: str) -> tuple[Value, Value]:
        dtype = self._input.dtype
        absent = as_value(dtype.highest if reduction == "min" else dtype.lowest, dtype)
        input, fill = self._operands(absent)
        return self._with_emptiness(reduced(reduction, input, self.window, fill))

    def ranked(self, rank: Size, anchor: Anchor, *scalars: Value) -> tuple[Value, Value]:
        if rank == 0 or rank == self.window.taps - 1:  # also where elements are left out
            return self.extreme("min" if rank == 0 else "max")
        return self.by(partial(RankFilter, rank=rank, anchor=anchor), *scalars)


@window_operator
def median_filter(
    input: Value,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Operand,
    where: Value | None = None,
    value_counts: Operand = True,
) -> tuple[Value, Value]:
    """The upper middle of each window. A NaN wins, unless there is a `where`."""
    filtering = _Filtering(input, size, dim, origin, footprint, mode, value, where, value_counts)
    return filtering.ranked(filtering.window.taps // 2, Anchor.MIDDLE)


@window_operator
def rank_filter(
    input: Value,
    rank: Size,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Operand,
    where: Value | None = None,
    value_counts: Operand = True,
) -> tuple[Value, Value]:
    """The element with `rank` others below it, or if that is negative, the -`rank`th highest.

    A window with too few elements gives the nearest rank that it has.
    """
    filtering = _Filtering(input, size, dim, origin, footprint, mode, value, where, value_counts)
    taps = filtering.window.taps
    if not -taps <= rank < taps:
        raise ArgumentError(f"rank {rank} is not within a window of {taps} elements")
    if rank < 0:
        return filtering.ranked(rank + taps, Anchor.HIGHEST)
    return filtering.ranked(rank, Anchor.LOWEST)


@window_operator
def percentile_filter(
    input: Value,
    percentile: Number,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Operand,
    where: Value | None = None,
    value_counts: Operand = True,
) -> tuple[Value, Value]:
    """Of a window's n elements, the one of rank `n * percentile / 100`, rounded down.

    A negative percentile counts back from 100.
    """
    filtering = _Filtering(input, size, dim, origin, footprint, mode, value, where, value_counts)
    if not -100 <= percentile <= 100:
        raise ArgumentError(f"percentile must be from -100 to 100, not {percentile}")
    share, taps = compute(lambda p: p + 100.0 * (p < 0), percentile), filtering.window.taps
    rank = compute_size(lambda n, p: min(int(n * p / 100), n - 1), taps, share)
    return filtering.ranked(rank, Anchor.PERCENTILE, as_value(share, float64))


@window_operator
def mode_filter(
    input: Value,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Operand,
    where: Value | None = None,
    value_counts: Operand = True,
) -> tuple[Value, Value]:
    """The smallest of the most frequent values in each window. All NaNs are one, the largest."""
    filtering = _Filtering(input, size, dim, origin, footprint, mode, value, where, value_counts)
    return filtering.by(ModeFilter)
