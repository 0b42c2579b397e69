"""Order statistics with the signatures and answers of NumPy, SciPy, Astropy and Bottleneck.

Arrays give arrays, and tensors give tensors. Everything here traces under `lanewise.jit`.
"""

from lanewise.numpy.clipping import sigma_clip, sigma_clipped_stats
from lanewise.numpy.estimators import iqr, median_abs_deviation, trim_mean
from lanewise.numpy.filters import (
    maximum_filter,
    median_filter,
    minimum_filter,
    mode_filter,
    percentile_filter,
    rank_filter,
)
from lanewise.numpy.groups import GroupBy, groupby
from lanewise.numpy.moving import move_median, move_quantile
from lanewise.numpy.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from lanewise.numpy.ranking import rankdata
from lanewise.numpy.sets import unique
from lanewise.numpy.sorting import ModeResult, argpartition, argsort, mode, partition, sort

__all__ = [
    "GroupBy", "ModeResult", "argpartition", "argsort", "groupby", "iqr", "maximum_filter",
    "median", "median_abs_deviation", "median_filter", "minimum_filter", "mode", "mode_filter",
    "move_median", "move_quantile", "nanmedian", "nanpercentile", "nanquantile", "partition",
    "percentile", "percentile_filter", "quantile", "rank_filter", "rankdata", "sigma_clip",
    "sigma_clipped_stats", "sort", "trim_mean", "unique",
]  # fmt: skip
