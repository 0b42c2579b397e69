"""NumPy's weighted quantiles."""

from __future__ import annotations

import math
from functools import partial

from lanewise.errors import ArgumentError
from lanewise.ir import sizes
from lanewise.ir.algorithms import SelectByWeight
from lanewise.ir.dtypes import float64
from lanewise.ops import control, primitives
from lanewise.ops.bodies import Block
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import reduced_dims, require_elements
from lanewise.ops.order.common import along_slices, presence
from lanewise.ops.order.quantiles import checked_points
from lanewise.ops.primitives import cast, rearrange
from lanewise.ops.promotion import as_value
from lanewise.ops.scans import sums_in_order
from lanewise.ops.searching import search_sorted
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Operand, Value

_LONGEST_SORTED = 32
_MOST_SEARCHES = 12  # of one slice. More cost as much as sorting it.


def _share(weight: Value, total: Value, q: Value) -> Value:
    """As NumPy compares it with `q`. No weight at all does not even reach a `q` of 0."""
    share = cast(weight / total, q.dtype)
    return choose(share.eq(0), -1, share)


def _by_sorting(x: Value, weights: Value, q: Value) -> list[Value]:
    """Slices lie along the last dim, as the results for each `q` do."""
    (ordered, origins), length = x.sort(-1), x.shape[-1]
    running = sums_in_order(weights.gather(-1, origins), -1)
    shares = _share(running, running.narrow(-1, length - 1, 1), q)
    places = search_sorted(shares, primitives.broadcast_to(q, (*x.shape[:-1], q.shape[0])), False)
    return [ordered.gather(-1, places.clamp(max=length - 1))]


def _by_search(
    x: Value, weights: Value, q: Value, are_whole: Value, is_empty: Value
) -> list[Value]:
    """The search adds in another order than NumPy. Where that might matter, NumPy's is taken."""
    results = [(dtype, q.shape[0]) for dtype in (x.dtype, float64, float64, float64)]
    algorithm = SelectByWeight((x.ndim - 1,))
    found, below, on, above = along_slices(algorithm, x, results, extra=[weights, cast(q, float64)])
    total = below + on + above
    error = choose(are_whole & (total < 2.0**53), 0, as_value(x.shape[-1], float64) * 2.0**-51)
    is_reached = above.eq(0) | (_share((below + on) * (1 - error), total, q) >= q)
    is_first = _share(below * (1 + error), total, q) < q
    is_sure = (is_reached & is_first) | is_empty
    blocks = Block(), Block()
    with blocks[0].recording():
        blocks[0].results = [found]
    with blocks[1].recording():
        blocks[1].results = _by_sorting(x, weights, q)
    return control.branch(is_sure.all(), blocks)


@operator(Naming.REMOVES, public=False)
def weighted_quantile(
    input: Value,
    q: Operand,
    weights: Value,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    where: Value | None = None,
) -> Value:
    """`numpy.quantile` by "inverted_cdf" of the elements that are true in `where`.

    `weights` broadcast to the input, and NaNs rank last. A slice with nothing left gives anything.
    """
    dims = tuple(sorted(reduced_dims(dim, input.ndim)))
    require_elements(input, dims)
    own = q.dtype if isinstance(q, Value) and q.dtype.is_floating_point else float64
    points = checked_points(q, own)
    # Weights that all slices share are checked only once.
    spanned = tuple(size if d in dims else 1 for d, size in enumerate(input.shape))
    weights = cast(weights, float64)
    weights = primitives.broadcast_to(weights, primitives.broadcast_shape(weights.shape, spanned))
    is_negative, present = (weights < 0).any(dims, True), presence(input, where, None)
    weights = weights if present is None else choose(present, weights, 0)
    total, are_whole = weights.sum(dims, True), weights.eq(weights.floor()).all(dims, True)
    is_bad = ~((total > 0) & (total < math.inf))
    is_bad = is_bad if present is None else is_bad & present.any(dims, True)
    primitives.fail_if(is_negative, ArgumentError, "Weights must be non-negative.")
    primitives.fail_if(is_bad, ArgumentError, "Weights included NaN, inf or were all zero.")

    others = [d for d in range(input.ndim) if d not in dims]

    def in_rows(x: Value) -> Value:
        shape = (*(x.shape[d] for d in others), sizes.product(x.shape[d] for d in dims))
        return primitives.reshape(rearrange(x, [*others, *dims]), shape)

    arguments = (
        in_rows(input),
        in_rows(primitives.broadcast_to(weights, input.shape)),
        primitives.reshape(points, (points.numel(),)),
    )
    margin = sizes.minimum(
        arguments[0].shape[-1] - _LONGEST_SORTED - 1, _MOST_SEARCHES - points.numel()
    )
    search = partial(_by_search, *arguments, in_rows(are_whole), in_rows(total).eq(0))
    (found,) = control.by_size(margin, search, partial(_by_sorting, *arguments))
    kept = [
        others.index(d) if d in others else None
        for d in range(input.ndim)
        if keepdim or d in others
    ]
    return rearrange(found, [*[len(others)] * points.ndim, *kept])
