"""Branches and loops that are decided by data."""
