"""Operators that take a tensor of indices. Indices are checked before anything is written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.errors import ArgumentError, BoundsError, DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import bool_, int64, uint64
from lanewise.ir.primitives import Scatter
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size, equal_early, is_late, show
from lanewise.kernels.math import basic
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import position, positions
from lanewise.ops.primitives import broadcast_shape, broadcast_to, rearrange
from lanewise.ops.promotion import checked_value, filled
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Dims, Operand, Value


def checked_index(name: str, index: Value, dim: int, size: Size, *, negative: bool) -> Value:
    """Indices as int64 in range(size). With `negative`, they may count from the end."""
    if not index.dtype.is_integer:
        raise DTypeError(f"index must have an integer dtype, not {index.dtype}")
    low = -size if negative and index.dtype.kind == "int" else 0
    wide = index if index.dtype is uint64 else primitives.cast(index, int64)
    message = f"{name}: an index is out of range for dim {dim} of size %d"
    primitives.fail_if((wide < low) | (wide >= size), BoundsError, message, size)
    wide = primitives.cast(wide, int64)
    return where(wide < 0, wide + size, wide) if negative else wide


def _lifted(x: Value) -> Value:
    """PyTorch indexes a 0-d tensor as if it had one dim."""
    return x if x.ndim else rearrange(x, [None])


def _lowered(result: Value, input: Value) -> Value:
    return result if input.ndim else rearrange(result, [])


def _require_dtype(name: str, patch: Value, input: Value) -> None:
    if patch.dtype is not input.dtype:
        raise DTypeError(f"{name} must have the input's dtype {input.dtype}, not {patch.dtype}")


def _fill_value(value: Operand, input: Value) -> Value:
    if isinstance(value, Value) and value.ndim:
        raise ShapeError(f"value must be a number or a 0-d tensor, and has {value.ndim} dims")
    return checked_value(value, input.dtype)


def _slices(name: str, x: Value, dim: int, index: Value, *, negative: bool = False) -> Value:
    if index.ndim > 1:
        raise ShapeError(f"index must have at most one dim, not {index.ndim}")
    index = checked_index(name, _lifted(index), dim, x.shape[dim], negative=negative)
    return along_slices(x, dim, index)


def along_slices(x: Value, dim: int, index: Value) -> Value:
    """A vector of indices along a dim, spread over the slices of `x` that it picks."""
    along = rearrange(index, [0 if d == dim else None for d in range(x.ndim)])
    return broadcast_to(along, (*x.shape[:dim], index.shape[0], *x.shape[dim + 1 :]))


@operator(Naming.KEEPS, out=True)
def index_select(input: Value, dim: Dim, index: Value) -> Value:
    """Return the slices of `input` at a vector of indices along a dim."""
    dim = position(dim, input.ndim)
    if not input.ndim and index.numel() != 1:
        raise ShapeError("a 0-d tensor takes exactly one index")
    source = _lifted(input)
    picked = primitives.gather(source, dim, _slices("index_select", source, dim, index))
    return _lowered(picked, input)


@operator(Naming.KEEPS, in_place=True, out=True)
def index_fill(input: Value, dim: Dim, index: Value, value: Operand) -> Value:
    """Return `input` with `value`, a number or a 0-d tensor, at the given indices of a dim."""
    dim, base = position(dim, input.ndim), _lifted(input)
    targets = _slices("index_fill", base, dim, index, negative=True)
    patch = broadcast_to(_fill_value(value, input), targets.shape)
    return _lowered(primitives.scatter(base, dim, targets, patch), input)


def _write_slices(
    name: str, input: Value, dim: Dim, index: Value, source: Value, accumulate: bool
) -> Value:
    dim, base, patch = position(dim, input.ndim), _lifted(input), _lifted(source)
    targets = _slices(name, base, dim, index)
    if patch.shape != targets.shape:
        raise ShapeError(f"source must have shape {show(targets.shape)}, a slice for each index")
    return _lowered(primitives.scatter(base, dim, targets, patch, accumulate), input)


@operator(Naming.KEEPS, in_place=True, out=True, along_dim=("source",))
def index_copy(input: Value, dim: Dim, index: Value, source: Value) -> Value:
    """Return `input` with the slices of `source` at `index`. Of equal indices the last wins."""
    _require_dtype("source", source, input)
    return _write_slices("index_copy", input, dim, index, source, accumulate=False)


@operator(Naming.KEEPS, in_place=True, out=True, along_dim=("source",))
def index_add(
    input: Value, dim: Dim, index: Value, source: Value, *, alpha: Number | None = None
) -> Value:
    """Return `input` with the slices of `alpha * source` added at `index`, in their order."""
    _require_dtype("source", source, input)
    if alpha is not None and alpha != 1:
        source = source * alpha
        if source.dtype is not input.dtype:
            raise DTypeError(f"alpha {alpha} is not a value of {input.dtype}")
    return _write_slices("index_add", input, dim, index, source, accumulate=True)


def _write_elements(
    name: str, input: Value, dim: Dim, index: Value, src: Operand, combine: Any = None
) -> Value:
    dim, base, index = position(dim, input.ndim), _lifted(input), _lifted(index)
    if isinstance(src, Value):
        _require_dtype("src", src, input)
        patch = _lifted(src)
    else:
        patch = broadcast_to(checked_value(src, input.dtype), index.shape)
    if equal_early(index.numel(), 0):
        return input
    if not base.ndim == index.ndim == patch.ndim:
        raise ShapeError(f"index and src must have the input's {input.ndim} dims")
    for d, wanted in enumerate(index.shape):
        if wanted > patch.shape[d] or (d != dim and wanted > base.shape[d]):
            raise ShapeError(f"index is longer than the input or src in dim {d}")
    index = checked_index(name, index, dim, base.shape[dim], negative=False)
    patch = primitives.window(patch, {d: (0, size, 1) for d, size in enumerate(index.shape)})
    result = base.dtype, base.shape, layout.dense_like(base.shape, base.strides)
    (written,) = primitives.add_node(Scatter((dim,), combine), [base, index, patch], result)
    return _lowered(written, input)


@operator(Naming.KEEPS, in_place=True, out=True, along_dim=("index", "src"))
def scatter(
    input: Value, dim: Dim, index: Value, src: Operand | None = None, *, value: Number | None = None
) -> Value:
    """Return `input` with `src`, or the number `value`, written to where `gather` would read.

    Where indices meet, the last wins.
    """
    if (src is None) == (value is None):
        raise ArgumentError("give either src or value")
    patch = value if src is None else src
    assert patch is not None
    return _write_elements("scatter", input, dim, index, patch)


@operator(Naming.KEEPS, in_place=True, out=True, along_dim=("index", "src"))
def scatter_add(input: Value, dim: Dim, index: Value, src: Value) -> Value:
    """Return `input` with `src` added to where `gather` would read, in the order of `index`."""
    return _write_elements("scatter_add", input, dim, index, src, basic.add)


_COMBINATIONS = {
    "sum": basic.add,
    "mean": basic.add,
    "prod": basic.multiply,
    "amax": basic.maximum,
    "amin": basic.minimum,
}


@operator(Naming.KEEPS, public=False)
def scatter_reduce(
    input: Value, dim: Dim, index: Value, src: Value, reduce: str, *, include_self: bool = True
) -> Value:
    """Like `scatter_add`, for a "sum", "prod", "mean", "amax" or "amin". Means round down."""
    if reduce not in _COMBINATIONS:
        raise ArgumentError(f"reduce must be one of {', '.join(_COMBINATIONS)}, not {reduce!r}")
    dtype = input.dtype
    if not include_self:
        neutral = {"prod": 1, "amax": dtype.lowest, "amin": dtype.highest}.get(reduce, 0)
        input = scatter(input, dim, index, neutral)
    result = _write_elements("scatter_reduce", input, dim, index, src, _COMBINATIONS[reduce])
    if reduce != "mean":
        return result
    counts = filled(input.shape, int(include_self), int64)
    counts = _write_elements("scatter_reduce", counts, dim, index, 1, basic.add).maximum(1)
    mean = result / counts if dtype.is_floating_point else result // counts
    return primitives.cast(mean, dtype)


@operator(Naming.UNIFIES, in_place=True)
def masked_fill(input: Value, mask: Value, value: Operand) -> Value:
    """Return `input` with `value`, a number or a 0-d tensor, wherever `mask` is true."""
    if mask.dtype is not bool_:
        raise DTypeError(f"mask must be bool, not {mask.dtype}")
    filled = where(mask, _fill_value(value, input), input)
    return primitives.copy(filled, layout.dense_like(filled.shape, input.strides, mask.strides))


def joint_position(dims: Sequence[int], indices: Sequence[Value]) -> int:
    """Where the dims of several indices go: in their place if they are adjacent, else first.

    As in PyTorch, a 0-d index is like an integer, which has removed its dim beforehand.
    """
    gone = [dim for dim, index in zip(dims, indices) if not index.ndim]
    left = [dim - sum(d < dim for d in gone) for dim in dims if dim not in gone]
    return left[0] if left and left[-1] - left[0] < len(left) else 0


class _Points:
    """Indices for several dims, as one list of points that runs along the first of those dims."""

    def __init__(self, name: str, x: Value, at: Dims, indices: Sequence[Value]) -> None:
        dims = positions(at, x.ndim)
        try:
            joint = broadcast_shape(*(index.shape for index in indices))
        except ShapeError as error:
            raise BoundsError(f"the indices' {error}") from None
        count, place = sizes.product(joint), joint_position(dims, indices)
        others = [d for d in range(x.ndim) if d not in dims]
        rest = [x.shape[d] for d in others]
        self.order = [*others[:place], dims[0], *others[place:]]
        self.flat: Shape = (*rest[:place], count, *rest[place:])
        self.shape: Shape = (*rest[:place], *joint, *rest[place:])  # what the user sees
        spread = tuple(
            count if d == dims[0] else 1 if d in dims else size for d, size in enumerate(x.shape)
        )
        self.indices: dict[int, Value] = {}
        for dim, index in zip(dims, indices):
            if is_late(count) or count == 0:  # an index that is not used is not checked
                index = broadcast_to(index, joint)
            index = checked_index(name, index, dim, x.shape[dim], negative=True)
            index = primitives.reshape(broadcast_to(index, joint), (count,))
            along = rearrange(index, [0 if d == dims[0] else None for d in range(x.ndim)])
            self.indices[dim] = broadcast_to(along, spread)


@operator(Naming.TAKES, public=False)
def take_at(input: Value, dims: Dims, indices: Sequence[Value]) -> Value:
    """`input[key]`, for a key with integer tensors at `dims`, which ascend, and `:` elsewhere."""
    points = _Points("indexing", input, dims, indices)
    picked = primitives.gather_at(input, points.indices)
    return primitives.reshape(rearrange(picked, points.order), points.shape)


@operator(Naming.PUTS, in_place=True, public=False)
def put_at(
    input: Value,
    dims: Dims,
    indices: Sequence[Value],
    values: Operand,
    accumulate: bool = False,
) -> Value:
    """`input` with `values` written or added to where `take_at` would read."""
    points = _Points("indexing", input, dims, indices)
    patch = primitives.reshape(
        assignable(checked_value(values, input.dtype), points.shape), points.flat
    )
    order = points.order
    patch = rearrange(patch, [order.index(d) if d in order else None for d in range(input.ndim)])
    return primitives.scatter_at(input, points.indices, patch, accumulate)


def assignable(source: Value, shape: Shape) -> Value:
    """The right side of an assignment in the shape of the left. Leading 1s may be dropped."""
    fitted = source
    while fitted.ndim > len(shape) and fitted.shape[0] == 1:
        fitted = fitted.squeeze(0)
    pairs = zip(reversed(fitted.shape), reversed(shape))
    if fitted.ndim > len(shape) or not all(own == size or own == 1 for own, size in pairs):
        raise ShapeError(f"cannot write a source of shape {show(source.shape)} to {show(shape)}")
    return broadcast_to(fitted, shape)


@operator(Naming.LEADS, public=False)
def one_hot(input: Value, num_classes: Size) -> Value:
    """1 at each class of `input` along a new last dim, and 0 elsewhere."""
    if num_classes < 0:
        raise ArgumentError(f"num_classes must not be negative, and is {num_classes}")
    classes = checked_index("one_hot", input, input.ndim, num_classes, negative=False)
    return primitives.cast(classes.unsqueeze(-1).eq(primitives.iota(num_classes)), int64)
