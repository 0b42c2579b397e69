"""The most frequent element along dims."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.algorithms import Mode
from lanewise.ir.dtypes import int64
from lanewise.ir.scope import Number
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import drop_dims, reduced_dims, require_elements
from lanewise.ops.extremes import placed_at
from lanewise.ops.order.common import ValuesIndices, along_slices, fill_empty, presence
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dims, Value


def _find(
    input: Value, dim: Dims | None, keepdim: bool, skips: bool, present: Value | None = None
) -> list[Value]:
    """Values, indices and counts."""
    dims = reduced_dims(dim, input.ndim)
    require_elements(input, dims)
    results = [(input.dtype, 1), (int64, 1), (int64, 1)]
    found = along_slices(Mode(dims, skips), input, results, present=present)
    return [drop_dims(value, dims, keepdim) for value in found]


@operator(Naming.REMOVES, out=True)
def mode(input: Value, dim: Dims = -1, keepdim: bool = False) -> ValuesIndices[Value]:
    """Return the smallest of the most frequent elements along `dim`, and its last position.

    All NaNs count as one value, the largest, and -0 counts with +0. Over several dims, the
    position counts through them in C order.
    """
    return ValuesIndices(*_find(input, dim, keepdim, skips=False)[:2])


@operator(Naming.REMOVES, out=True)
def nanmode(
    input: Value,
    dim: Dims = -1,
    keepdim: bool = False,
    *,
    where: Value | None = None,
    nodata: Number | None = None,
) -> ValuesIndices[Value]:
    """Return the `mode` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with nothing left gives `nodata`, or else NaN, at position 0.
    """
    present = presence(input, where, nodata)
    values, indices, counts = _find(input, dim, keepdim, True, present)
    if present is not None or input.dtype.is_floating_point:
        values = fill_empty(values, counts.eq(0), nodata)
    return ValuesIndices(values, indices)


@operator(Naming.REMOVES, public=False)
def mode_counts(
    input: Value,
    dim: Dims | None = -1,
    keepdim: bool = False,
    skip_nan: bool = False,
    where: Value | None = None,
) -> tuple[Value, Value]:
    """Return the values of `mode`, or of `nanmode`, and how often they occur.

    `where` goes with `skip_nan`. A slice with nothing left has a count of 0.
    """
    values, _, counts = _find(input, dim, keepdim, skip_nan, presence(input, where, None))
    if skip_nan and input.dtype.is_floating_point:
        values = fill_empty(values, counts.eq(0), None)
    return values, counts


@derivative(mode)
def _(
    grad: Sequence[Value], result: Sequence[Value], input: Value, dim: Dims, **_: object
) -> Gradients:
    return (placed_at(result[1], grad[0], input, dim),)


@derivative(nanmode)
def _(
    grad: Sequence[Value],
    result: Sequence[Value],
    input: Value,
    dim: Dims,
    where: Value | None,
    nodata: Number | None,
    **_: object,
) -> Gradients:
    """An empty slice has position 0 too, but its result comes from no element."""
    present, counts = presence(input, where, nodata), ~input.isnan()
    counts = counts if present is None else counts & present
    return choose(counts, placed_at(result[1], grad[0], input, dim), 0), None
