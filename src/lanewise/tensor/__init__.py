"""`Tensor`, dimension names, `jit`, `grad` and control flow. Names become positions here."""
