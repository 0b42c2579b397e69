"""NumPy's masked arrays as results, and as what passes between statistics under `jit`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(eq=False)
class Masked:
    """Stands for a masked array in a region, which can only hand it to a statistic or return it."""

    values: Any
    mask: Any  # None marks a plain array whose caller can take a masked result
    source: Any = None  # what it was computed from, if that is a masked array too


def masked_like(values: Any, mask: Any, source: Any) -> Any:
    """With the fill value of `source`, if that has one and the same dtype."""
    fill = getattr(source, "_fill_value", None)  # the public one makes up a default
    keeps_fill = fill is not None and values.dtype == source.dtype
    return np.ma.MaskedArray(values, mask, fill_value=fill if keeps_fill else None)
