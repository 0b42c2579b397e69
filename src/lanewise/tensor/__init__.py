"""`Tensor`, dimension names, `grad` and control flow. Names become positions here."""
