"""The operator table. Each module declares one family."""

from lanewise.ops import (  # noqa: F401
    arithmetic,
    bitwise,
    comparison,
    concatenation,
    creation,
    extremes,
    indexing,
    normalisation,
    padding,
    reductions,
    scans,
    statistics,
    views,
)
from lanewise.ops.value import TABLE

__all__ = ["TABLE"]
