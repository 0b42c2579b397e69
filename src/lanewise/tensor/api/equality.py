"""Comparisons of whole tensors. They give a Python bool, and so read data."""

from __future__ import annotations

from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.tensor import as_tensor, as_tensors
from lanewise.tracing.tensor_base import is_foreign_array


def equal(input: TensorLike, other: TensorLike) -> bool:
    """Return whether two tensors have one shape and equal elements. `jit` leaves it to Python."""
    a, b = as_tensors(input, other)
    if all(a.names) and set(a.names) == set(b.names):
        b = b.align_as(a)
    return a.shape == b.shape and bool(a.eq(b).all())


def allclose(
    input: TensorLike,
    other: TensorLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Return whether `isclose` holds everywhere. `jit` leaves it to Python."""
    a, b = as_tensors(input, other) if is_foreign_array(other) else (as_tensor(input), other)
    return bool(a.isclose(b, rtol, atol, equal_nan).all())
