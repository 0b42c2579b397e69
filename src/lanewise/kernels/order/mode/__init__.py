"""The most frequent element of each slice.

The algorithm "mode" has the parameter `skips`, which leaves out NaNs and masked elements, and the
outputs value, index and count. A slice with nothing left has index and count 0.
"""

from lanewise.kernels.order.mode import long, rows, short  # noqa: F401
