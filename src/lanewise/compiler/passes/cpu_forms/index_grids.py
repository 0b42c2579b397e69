"""Indices that each run along a dim of their own, as in resizing, are taken one at a time."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.kernel import Machine
from lanewise.ir.sizes import hint, identical, is_late
from lanewise.ops.dims import positions
from lanewise.ops.indexing import along_slices, checked_index
from lanewise.ops.primitives import gather, reshape
from lanewise.ops.value import Dims, Value


def take_by_dims(
    machine: Machine, input: Value, dims: Dims, indices: Sequence[Value]
) -> Value | None:
    """The fastest dim needs a load for each lane, so its turn is when the array is smallest."""
    at = positions(dims, input.ndim)
    are_adjacent = [*at] == [*range(at[0], at[0] + len(at))]
    if len(at) < 2 or not are_adjacent or is_late(input.numel()) or not _form_a_grid(indices):
        return None
    if not any(identical(input.strides[dim], 1) for dim in at):
        return None  # each pair of indices picks whole vectors
    vectors = {
        dim: checked_index("indexing", reshape(x, (x.numel(),)), dim, size, negative=True)
        for dim, x, size in zip(at, indices, input.shape[at[0] :])
    }

    def turn(dim: int) -> int:
        grows = hint(vectors[dim].numel()) > hint(input.shape[dim])
        return 1 if identical(input.strides[dim], 1) else 2 * grows

    result = input
    for dim in sorted(at, key=turn):
        result = gather(result, dim, along_slices(result, dim, vectors[dim]))
    return result


def _form_a_grid(indices: Sequence[Value]) -> bool:
    """Whether the first has as many dims as there are indices, and each varies along its own."""
    count = len(indices)
    return all(
        count - k <= x.ndim <= count
        and identical(x.shape[k - count], x.numel())
        and not is_late(x.numel())
        and x.numel() != 0
        for k, x in enumerate(indices)
    )
