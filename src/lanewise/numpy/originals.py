"""Leaves to NumPy the data that it can order and no kernel can, as a counted fallback."""

from __future__ import annotations

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar, cast

import numpy as np

from lanewise.errors import DTypeError
from lanewise.numpy.missing import is_masked
from lanewise.runtime.counters import totals
from lanewise.tracing.tensor_base import active_trace

Function = TypeVar("Function", bound=Callable[..., Any])

_ARRAY_PARAMETERS = ("a", "ar", "q", "weights")


def has_no_kernels(item: Any) -> bool:
    """Strings, objects, records, complex numbers and long doubles have none."""
    if active_trace.get() is not None:
        return False
    if isinstance(item, np.matrix | Fraction):
        return True
    if item is None or is_masked(item) or (not hasattr(item, "__len__") and not np.isscalar(item)):
        return False
    try:
        dtype = item.dtype if hasattr(item, "dtype") else np.asarray(item).dtype
    except TypeError:  # as for a list of quantities, which Lanewise's own error explains
        return False
    return isinstance(dtype, np.dtype) and (dtype.kind not in "biufmM" or dtype.itemsize > 8)


def as_codes(item: Any) -> Any:
    """Numbers that order as its elements do, with NaN for NaN."""
    totals.fallbacks += 1
    array = np.asarray(item)
    is_number, codes = array == array, np.full(array.shape, np.nan)
    codes[is_number] = np.unique(array[is_number], return_inverse=True)[1]
    return codes


def or_in_numpy(function: Function) -> Function:
    """For a function with the name and the parameters of one of NumPy's."""
    original = getattr(np, function.__name__)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except DTypeError:
            arrays = [*args[:2], *(kwargs[key] for key in _ARRAY_PARAMETERS if key in kwargs)]
            is_own = kwargs.pop("nodata", None) is not None or any(map(is_masked, arrays))
            if is_own or not any(map(has_no_kernels, arrays)):
                raise
        totals.fallbacks += 1
        return original(*args, **kwargs)

    return cast(Function, call)
