"""The operator table. Each module declares one family."""

from lanewise.ops import (  # noqa: F401
    activations,
    arithmetic,
    binning,
    bitwise,
    blends,
    checks,
    compaction,
    comparison,
    concatenation,
    contractions,
    creation,
    detaching,
    exponential,
    extremes,
    float_bits,
    fourier,
    indexing,
    nn,
    normalisation,
    padding,
    powers,
    rearranging,
    reductions,
    rounding,
    sampling,
    scans,
    searching,
    special,
    statistics,
    trigonometric,
    views,
    writing,
)
from lanewise.ops.order import (  # noqa: F401
    clipping,
    groups,
    modes,
    picks,
    quantiles,
    ranks,
    selection,
    sorting,
    trimming,
    weighted,
)
from lanewise.ops.value import TABLE
from lanewise.ops.windows import filters, moving  # noqa: F401

__all__ = ["TABLE"]
