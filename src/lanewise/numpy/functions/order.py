"""Order statistics, which `lanewise.numpy` has too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise.numpy import quantiles, sets, sorting
from lanewise.numpy.functions.arguments import refuse_if
from lanewise.numpy.functions.registry import FUNCTIONS, ON_TENSORS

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
_FOR_ARRAYS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.partition: sorting.partition,
    np.argpartition: sorting.argpartition,
    np.unique: sets.unique,
}


def _as_numpys(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    refuse_if("nodata" in kwargs, "NumPy's functions have no nodata")
    return function(*args, **kwargs)


FUNCTIONS.update({key: partial(_as_numpys, own) for key, own in (_PUBLIC | _FOR_ARRAYS).items()})
ON_TENSORS.update(_PUBLIC)
