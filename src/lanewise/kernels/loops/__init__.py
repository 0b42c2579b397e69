"""Fused loop nests: their bodies, and the schedules that run them."""
