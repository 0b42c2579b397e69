"""Functions whose result has dims of several tensors, and so the names of each."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Literal

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ops.dims import positions
from lanewise.tensor import names
from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.api.internal import internal
from lanewise.tensor.tensor import Tensor, as_tensor, as_tensors

_einsum = internal("einsum", "tensordot")


def meshgrid(*tensors: TensorLike, indexing: Literal["ij", "xy"] = "ij") -> tuple[Tensor, ...]:
    """Return views of vectors that each run along a dim of one grid. "xy" swaps the first two."""
    vectors = [as_tensor(tensor) for tensor in tensors]
    if indexing not in ("ij", "xy"):
        raise ArgumentError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if any(vector.ndim != 1 for vector in vectors):
        raise ShapeError("meshgrid: give each vector as an argument of its own")
    if indexing == "xy" and len(vectors) > 1:
        y, x, *rest = meshgrid(vectors[1], vectors[0], *vectors[2:])
        return x, y, *rest
    shape, dims = [v.shape[0] for v in vectors], [v.names[0] for v in vectors]
    return tuple(
        vector.rename(None)
        .view(*shape[k : k + 1], *[1] * len(shape[k + 1 :]))
        .expand(*shape)
        .rename(*dims)
        for k, vector in enumerate(vectors)
    )


def tensordot(
    a: TensorLike, b: TensorLike, dims: int | Sequence[Sequence[int | str]] = 2
) -> Tensor:
    """Contract the last `dims` dims of `a` with the first of `b`, or two lists of dims in pairs."""
    a, b = as_tensors(a, b)
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise ArgumentError(f"tensordot: dims must be 0 to {min(a.ndim, b.ndim)}, not {dims}")
        dims = range(a.ndim - dims, a.ndim), range(dims)
    lists = [tuple(part) if isinstance(part, list | tuple | range) else (part,) for part in dims]
    if len(lists) != 2 or len(lists[0]) != len(lists[1]):
        raise ArgumentError("tensordot: dims must be a count, or two lists of one length")
    if a.ndim + b.ndim > len(string.ascii_letters):
        raise ShapeError(f"tensordot: at most {len(string.ascii_letters)} dims in all")
    ours, theirs = (
        positions(names.find_each(chosen, x.names), x.ndim) if chosen else ()
        for chosen, x in zip(lists, (a, b))
    )
    left, right = string.ascii_letters[: a.ndim], list(string.ascii_letters[a.ndim :][: b.ndim])
    for own, other in zip(ours, theirs):
        if a.shape[own] != b.shape[other] and 1 not in (a.shape[own], b.shape[other]):
            raise ShapeError(f"tensordot: dim {own} of a and dim {other} of b differ in size")
        right[other] = left[own]
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return _einsum(f"{left},{''.join(right)}->{''.join(kept)}", a, b)
