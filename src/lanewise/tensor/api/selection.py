"""Functions whose result's size depends on data. They find that size first."""

from __future__ import annotations

import operator
from typing import Any, Literal, overload

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir.dtypes import bool_, float32, float64, int64
from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.api.internal import internal
from lanewise.tensor.tensor import Tensor, as_tensor, as_tensors
from lanewise.tracing.symbolic import wrap
from lanewise.tracing.tensor_base import active_trace

_count_bins = internal("count_bins", "bincount")
_count_classes = internal("count_classes", "one_hot")
_count_repeats = internal("count_repeats", "repeat_interleave")
_count_masked = internal("count_masked", "masked_select")
_masked_select = internal("masked_select")
_nonzero = internal("nonzero")
_one_hot = internal("one_hot")
_repeat_each = internal("repeat_each", "repeat_interleave")
_repeat_unevenly = internal("repeat_unevenly", "repeat_interleave")


def as_size(number: Tensor, purpose: str, *, is_count: bool = False) -> int:
    """A 0-d integer's value. While tracing, it is a size that each call measures."""
    recording = active_trace.get()
    if recording is None or not number.dtype.is_integer or number.ndim:
        return operator.index(number)
    size: int = wrap(recording.size_of(recording.alias_of(number), purpose, is_count=is_count))
    return size


def _read(count: Tensor, what: str) -> int:
    return as_size(count, f"{what}, whose result's size depends on the data,", is_count=True)


def masked_select(input: TensorLike, mask: TensorLike) -> Tensor:
    """Return a vector of the elements at which `mask` is true, in C order."""
    return _masked_select(input, mask, _read(_count_masked(input, mask), "masked_select"))


def true_indices(mask: Tensor, what: str) -> Tensor:
    return _nonzero(mask, _read(mask.count_nonzero(), what))


@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: TensorLike, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Return the index of each element that is not zero: a row each, or a vector for each dim."""
    tensor = as_tensor(input)
    if as_tuple:
        return true_indices(tensor if tensor.ndim else tensor.unsqueeze(0), "nonzero").unbind(1)
    return true_indices(tensor, "nonzero")


def one_hot(tensor: TensorLike, num_classes: int = -1) -> Tensor:
    """Return int64 with a new last dim that is 1 at each class in `tensor`, and 0 elsewhere.

    By default the largest class decides the size.
    """
    classes = as_tensor(tensor)
    if isinstance(num_classes, int) and num_classes == -1:
        if not classes.dtype.is_integer:
            raise DTypeError(f"one_hot: classes must have an integer dtype, not {classes.dtype}")
        num_classes = _read(_count_classes(classes), "one_hot without num_classes")
    return _one_hot(classes, num_classes)


def repeat_interleave(
    input: TensorLike,
    repeats: TensorLike | int,
    dim: int | str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element along a dim, or of the flattened input: equally often, or by a vector.

    `output_size` is the size of that dim in the result, if it is known.
    """
    if not isinstance(repeats, int):
        input, repeats = as_tensors(input, repeats)
    tensor = as_tensor(input)
    if dim is None:
        tensor, dim = tensor.flatten(), 0
    if isinstance(repeats, int):
        result = _repeat_each(tensor, repeats, dim)
        if output_size is not None and output_size != result.size(dim):
            raise ArgumentError(f"repeat_interleave: output_size must be {result.size(dim)}")
        return result
    counts = as_tensor(repeats)
    if output_size is None:
        total = _count_repeats(counts, tensor.size(dim))
        output_size = _read(total, "repeat_interleave without output_size")
    return _repeat_unevenly(tensor, counts, dim, output_size)


def unique(
    input: TensorLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """Return the distinct elements, sorted. As in PyTorch, every NaN is distinct.

    If asked, also return each element's place among them, and how often each occurs.
    """
    tensor = as_tensor(input)
    ordered, origins = tensor.flatten().rename(None).sort()
    is_first = ordered.new_ones(ordered.shape, dtype=bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = true_indices(is_first, "unique")[:, 0]
    results = [ordered.index_select(0, starts)]
    if return_inverse:
        places = origins.scatter(0, origins, is_first.cumsum(0) - 1)
        results.append(places.view(tensor.shape).rename(*tensor.names))
    if return_counts:
        results.append(starts.pad((0, 1), value=tensor.numel()).diff())
    return tuple(results) if len(results) > 1 else results[0]


def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """Return how often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    if weights is not None:
        input, weights = as_tensors(input, weights)
    bins = as_tensor(input).rename(None)
    if not bins.dtype.is_integer:
        raise DTypeError(f"bincount: input must have an integer dtype, not {bins.dtype}")
    amounts = bins.new_ones(bins.shape, dtype=int64) if weights is None else as_tensor(weights)
    if bins.ndim != 1 or amounts.shape != bins.shape:
        raise ShapeError("bincount: input must be a vector, and weights one of the same length")
    length = _read(_count_bins(bins, minlength), "bincount")
    if weights is not None and amounts.dtype is not float32:
        amounts = amounts.to(float64)
    return amounts.new_zeros(length).index_add(0, bins.to(int64), amounts.rename(None))
