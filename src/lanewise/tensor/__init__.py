"""`Tensor`, dimension names, tracing and `jit`. Names become positions here."""

from lanewise.tensor.api import surface  # noqa: F401  (gives `Tensor` its operator methods)
