"""Copies that rotate, repeat or extend an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.ir.dtypes import uint64
from lanewise.numpy.functions.arguments import (
    Nested,
    assigned,
    equal_early,
    in_order,
    integers,
    is_listed,
    length,
    lengths,
    refuse_if,
    with_rank,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import is_late
from lanewise.numpy.translation import Axes, Operand, flattened, operator, position
from lanewise.tensor.tensor import Tensor

_BORDERS = {"edge": "replicate", "reflect": "reflect", "symmetric": "symmetric", "wrap": "circular"}


@translates(np.roll)
def _(a: Tensor, shift: Any, axis: Axes = None) -> Tensor:
    shifts = integers(shift)
    if axis is None:
        return a.roll(sum(shifts))
    dims = [position(each, a) for each in (axis if is_listed(axis) else [axis])]  # type: ignore[union-attr]
    count = max(len(shifts), len(dims))
    refuse_if({len(shifts), len(dims)} - {1, count}, "the shifts do not fit the axes")
    return a.roll(shifts * (count // len(shifts)), dims * (count // len(dims)))


@translates(np.tile)
def _(A: Tensor, reps: Any) -> Tensor:
    counts = lengths(reps)
    if all(equal_early(count, 1) for count in counts):  # NumPy then keeps the layout
        return with_rank(A, len(counts)).clone()
    return A.tile(counts).contiguous()


@translates(np.repeat)
def _(a: Tensor, repeats: Operand, axis: int | None = None) -> Tensor:
    source, dim = flattened(a, axis)
    if isinstance(repeats, Tensor) and repeats.ndim:
        refuse_if(repeats.dtype is uint64, "the counts cannot be cast safely")
        return source.repeat_interleave(repeats, dim).contiguous()
    repeated: Tensor = operator("repeat_each")(source, length(repeats), dim)
    return repeated.contiguous()


def _pairs(item: Any, rank: int) -> list[list[Any]]:
    """A value before and one after for each dim, from what broadcasts to that."""

    def spread(part: Any, count: int) -> list[Any]:
        parts = list(part) if is_listed(part) else [part]
        refuse_if(len(parts) not in (1, count), "needs one or two values for each dim")
        return parts * (count // len(parts))

    nesting = {is_listed(part) for part in item} if is_listed(item) else {False}
    refuse_if(len(nesting) != 1, "the pairs are ragged")
    refuse_if(True in nesting and len({len(part) for part in item}) > 1, "the pairs are ragged")
    return [spread(pair, 2) for pair in spread(item if True in nesting else [item], rank)]


@translates(np.pad)
def _(
    array: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Nested = None
) -> Any:
    refuse_if(not array.ndim or (mode != "constant" and mode not in _BORDERS), f"mode {mode!r}")
    widths = [lengths(pair) for pair in _pairs(pad_width, array.ndim)]
    listed, dims = [width for pair in widths for width in pair], tuple(range(array.ndim))
    if mode != "constant":
        refuse_if(constant_values is not None, f"mode {mode!r} takes no values")
        padded = array.pad(listed, _BORDERS[mode], dim=dims)
    elif constant_values is None or (
        isinstance(constant_values, int | float) and not is_late(constant_values)
    ):
        padded = array.pad(listed, value=constant_values, dim=dims)
    else:
        padded = array
        for dim, values in enumerate(_pairs(constant_values, array.ndim)):
            refuse_if(any(map(is_listed, values)), "the values must be scalars")
            before, after = (
                assigned(value, array.dtype).expand(
                    *padded.shape[:dim], width, *padded.shape[dim + 1 :]
                )
                for value, width in zip(values, widths[dim])
            )
            padded = operator("cat")([before, padded, after], dim)
    return in_order(padded, "A", array)
