"""The operator table. Each module declares one family."""

from lanewise.ops import (  # noqa: F401
    activations,
    arithmetic,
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
    windows,
    writing,
)
from lanewise.ops.order import groups, modes, quantiles, selection, sorting  # noqa: F401
from lanewise.ops.value import TABLE

__all__ = ["TABLE"]
