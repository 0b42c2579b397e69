"""Comparisons of whole tensors. They give a Python bool, and so read data, which `jit` cannot."""

from __future__ import annotations

from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.tensor import as_tensor


def equal(input: TensorLike, other: TensorLike) -> bool:
    """Return whether two tensors have one shape and equal elements. Not under `jit`."""
    a, b = as_tensor(input), as_tensor(other)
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
    """Return whether `isclose` holds everywhere. Not under `jit`."""
    return bool(as_tensor(input).isclose(other, rtol, atol, equal_nan).all())
