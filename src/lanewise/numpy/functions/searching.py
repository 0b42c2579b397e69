"""Finding values in a table: their places, what lies between them, and whether they are there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lanewise.ir.dtypes import bool_, computed_in, float64, int32, int64, uint8
from lanewise.numpy.functions.arguments import (
    at_most_early,
    flat,
    promoted,
    refuse_if,
    require,
    require_at_least,
    select,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.functions.selection import taken
from lanewise.numpy.promotion import converted
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.tensor import Tensor

_SHORT = 16  # up to here, comparing with every entry beats a search that has to gather
_FEW_KNOTS = 8


def _entries(table: Tensor) -> list[Tensor] | None:
    """Those of a short vector. A kernel loads each once."""
    return list(table.unbind()) if at_most_early(table.shape[0], _SHORT) else None


def _comparable(table: Tensor, values: Tensor) -> list[Tensor]:
    """Bools and half floats are widened, which keeps their order."""
    return [
        x.to(uint8 if x.dtype is bool_ else computed_in(x.dtype)) for x in promoted(table, values)
    ]


def places(table: Tensor, values: Tensor, right: bool) -> Tensor:
    """How many entries are below each value, or with `right` not above it. NaNs are the largest."""
    refuse_if(table.ndim != 1, "the table must be a vector")
    table, values = _comparable(table, values)
    if (entries := _entries(table)) is not None:
        found = operator("zeros_like")(values, dtype=int32 if values.dtype.bits < 64 else int64)
        for entry in entries:
            found = found + (entry <= values if right else entry < values)
    else:
        found = operator("count_below")(table, values, right)
    if values.dtype.is_floating_point:
        found = select(values.isnan(), table.shape[0] if right else (table == table).sum(), found)
    return found.to(int64).contiguous()  # type: ignore[no-any-return]


@translates(np.searchsorted)
def _(a: Tensor, v: Tensor, side: str = "left", sorter: None = None) -> Tensor:
    refuse_if(side not in ("left", "right") or sorter is not None, "sorter is not translated")
    return places(a, v, side == "right")


@translates(np.digitize)
def _(x: Tensor, bins: Tensor, right: bool = False) -> Tensor:
    refuse_if(bins.ndim != 1, "the bins must be a vector")
    rises, falls = (bins[1:] >= bins[:-1]).all(), (bins[1:] <= bins[:-1]).all()
    require(rises | falls, "the bins are not monotonic")
    found = places(select(rises, bins, bins.flip(0)), x, not right)
    return select(rises, found, bins.shape[0] - found)


def _segments(x: Tensor, xp: Tensor, fp: Tensor) -> Sequence[Tensor]:
    """For each `x`, the knot before it, that knot's value, and the slope from there on.

    NumPy has rules of its own beside an infinity, which are left to it.
    """
    count = xp.shape[0]
    is_short = at_most_early(count, _FEW_KNOTS)
    if not is_short and at_most_early(x.numel() - count, -1):  # a pass over all would cost more
        lower = (operator("count_below")(xp, x, True) - 1).clamp(0)
        upper = (lower + 1).clamp(max=count - 1)
        x0, x1, y0, y1 = (taken(table, k) for table in (xp, fp) for k in (lower, upper))
        require(x0.isfinite() & x1.isfinite() & ~y0.isinf() & ~y1.isinf(), "a knot is infinite")
        return x0, y0, (y1 - y0) / (x1 - x0)
    is_usual = xp.isfinite() & ~fp.isinf() & (xp >= xp.pad((1, -1), value=-math.inf))
    require(is_usual, "interp: a knot is infinite, or xp does not increase")
    tables = xp, fp, (fp.diff() / xp.diff()).pad((0, 1))
    if not is_short:
        lower = operator("count_below")(xp[1:], x, True)
        return [table.gather(0, flat(lower)).reshape(x.shape) for table in tables]
    chosen, *later = zip(*(table.unbind() for table in tables))
    for segment in later:
        is_past = x >= segment[0]
        chosen = tuple(select(is_past, new, old) for new, old in zip(segment, chosen))
    return chosen


@translates(np.interp)
def _(
    x: Tensor,
    xp: Tensor,
    fp: Tensor,
    left: Operand | None = None,
    right: Operand | None = None,
    period: None = None,
) -> Tensor:
    refuse_if(period is not None, "period is not translated")
    refuse_if(xp.ndim != 1 or fp.shape != xp.shape, "xp and fp must be vectors of one length")
    require_at_least(xp.shape[0], 2, "interp: needs two knots")
    refuse_if(any(getattr(end, "ndim", 0) for end in (left, right)), "the ends must be scalars")
    x, xp, fp = x.to(float64), xp.to(float64), fp.to(float64)
    start, level, slope = _segments(x, xp, fp)
    inside = select(x == start, level, slope * (x - start) + level)
    below = fp[0] if left is None else converted(left, float64)
    above = fp[-1] if right is None else converted(right, float64)
    return select(x < xp[0], below, select(x > xp[-1], above, inside)).contiguous()


@translates(np.isin)
def _(
    element: Tensor, test_elements: Tensor, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    are_whole = not (element.dtype.is_floating_point or test_elements.dtype.is_floating_point)
    table, values = _comparable(flat(test_elements), element)
    refuse_if(are_whole and values.dtype.is_floating_point, "the integers have no common dtype")
    if (entries := _entries(table)) is not None:
        found = operator("zeros_like")(values, dtype=bool_)
        for entry in entries:
            found = found | (values == entry)
    else:
        refuse_if(are_whole, "NumPy's table of integers is faster than a search")
        table = table.sort().values
        found = taken(table, places(table, values, False).clamp(max=table.shape[0] - 1)) == values
    return (~found if invert else found).contiguous()  # type: ignore[no-any-return]
