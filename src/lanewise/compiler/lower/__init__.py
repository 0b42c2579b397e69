"""Gives each group its kernel, and each temporary its memory."""
