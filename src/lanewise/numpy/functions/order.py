"""Order statistics, which `lanewise.numpy` has too, and the sets that sorting finds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.numpy import quantiles, sorting
from lanewise.numpy.functions.arguments import counting, flat, refuse_if
from lanewise.numpy.functions.registry import FUNCTIONS, ON_TENSORS, translates
from lanewise.tensor.tensor import Tensor

_PUBLIC: dict[Callable[..., Any], Callable[..., Any]] = {
    np.median: quantiles.median,
    np.nanmedian: quantiles.nanmedian,
    np.quantile: quantiles.quantile,
    np.nanquantile: quantiles.nanquantile,
    np.percentile: quantiles.percentile,
    np.nanpercentile: quantiles.nanpercentile,
    np.sort: sorting.sort,
    np.argsort: sorting.argsort,
}
FUNCTIONS.update(_PUBLIC)
ON_TENSORS.update(_PUBLIC)


@translates(np.unique)
def _(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    refuse_if(axis is not None, "unique slices are not translated")
    ordered, origins = flat(ar).sort()
    earlier, place = ordered.roll(1), counting(ar.numel())
    differs = (ordered != earlier) & (earlier == earlier) if equal_nan else ordered != earlier
    is_first = differs | (place == 0)
    results = [ordered[is_first]]
    if return_index:
        results.append(origins[is_first])
    if return_inverse:
        results.append(origins.scatter(0, origins, is_first.cumsum(0) - 1).reshape(ar.shape))
    if return_counts:
        results.append(place[is_first].pad((0, 1), value=ar.numel()).diff())
    return tuple(results) if len(results) > 1 else results[0]
