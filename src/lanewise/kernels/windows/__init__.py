"""Order statistics of a window that moves over an array. No kernel here builds the windows."""

from lanewise.kernels.windows import bisection, insertion, sliding, small, unfolded  # noqa: F401
