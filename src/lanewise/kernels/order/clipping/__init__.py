"""Sigma clipping: a slice is sorted once, and each round only moves two bounds."""
