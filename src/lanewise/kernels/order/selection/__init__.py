"""Kernels that pick elements of each slice by rank."""
