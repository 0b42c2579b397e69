"""`Tensor`, dimension names, tracing and `jit`. Names become positions here."""
