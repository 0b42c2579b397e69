"""Algorithms, written in the kernel language."""
