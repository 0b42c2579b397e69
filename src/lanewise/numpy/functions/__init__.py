"""NumPy's functions as tensor operators. Each module translates one family."""

from lanewise.numpy.functions import (  # noqa: F401
    averages,
    calculus,
    creation,
    elementwise,
    histograms,
    joining,
    matrices,
    order,
    products,
    ranges,
    rearranging,
    reductions,
    searching,
    selection,
    shapes,
    windows,
)
from lanewise.numpy.functions.registry import FUNCTIONS, ON_TENSORS, takes_tensors

__all__ = ["FUNCTIONS", "ON_TENSORS", "takes_tensors"]
