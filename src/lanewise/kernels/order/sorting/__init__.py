"""Stable sorting of each slice, whole or up to a rank.

The algorithm "sort" has the parameter `descending`, and the outputs values and indices. If they
are shorter than the slice, they hold its beginning in that order: the top k.
"""

from lanewise.kernels.order.sorting import counting, long, rows, short, top  # noqa: F401
