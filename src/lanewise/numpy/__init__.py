"""Order statistics with the signatures and answers of NumPy, SciPy and Bottleneck.

Arrays give arrays, and tensors give tensors. Everything here traces under `lanewise.jit`.
"""

from lanewise.numpy.filters import median_filter, mode_filter, move_median

__all__ = ["median_filter", "mode_filter", "move_median"]
