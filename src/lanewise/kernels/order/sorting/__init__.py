"""Stable sorting of each slice, whole or up to a rank."""
