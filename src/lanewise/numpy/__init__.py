"""Order statistics with the signatures and answers of NumPy, SciPy and Bottleneck.

Arrays give arrays, and tensors give tensors. Everything here traces under `lanewise.jit`.
"""

from lanewise.numpy.filters import median_filter, mode_filter, move_median, move_quantile
from lanewise.numpy.groups import GroupBy, groupby
from lanewise.numpy.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from lanewise.numpy.sorting import ModeResult, argsort, mode, sort

__all__ = [
    "GroupBy", "ModeResult", "argsort", "groupby", "median", "median_filter", "mode", "mode_filter",
    "move_median", "move_quantile", "nanmedian", "nanpercentile", "nanquantile", "percentile",
    "quantile", "sort",
]  # fmt: skip
