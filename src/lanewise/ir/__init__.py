"""Dtypes, symbolic sizes, the graph and the kernel language."""
