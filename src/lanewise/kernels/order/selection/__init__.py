"""Kernels for the "select" algorithm, which picks elements of each slice by rank."""

from lanewise.kernels.order.selection import across, long, many, rows  # noqa: F401
