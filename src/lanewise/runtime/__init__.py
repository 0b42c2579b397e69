"""Buffers, threads, the kernel cache and runnable programs."""
