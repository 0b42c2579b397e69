"""Elementwise functions. Each is written once, for any number of lanes."""
