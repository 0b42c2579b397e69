"""Layers that look rows up by index: bags of embeddings, and the loss of class labels."""

from __future__ import annotations

import math

from lanewise.errors import BoundsError, DTypeError, ShapeError
from lanewise.ir.dtypes import int64, uint8
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.nn.common import counting, layer
from lanewise.ops.primitives import broadcast_to, cast
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Value


def _labels(
    input: Value, target: Value, weight: Value | None, ignored: Size
) -> tuple[Value, Value, Value]:
    """Each label, 0 where it is ignored; where it is not; and its weight."""
    if target.dtype not in (int64, uint8) or (
        weight is not None and weight.dtype is not input.dtype
    ):
        raise DTypeError("labels must be int64 or uint8, and weights of the input's dtype")
    classes = input.shape[1]
    if target.shape != (input.shape[0], *input.shape[2:]):
        raise ShapeError("there must be one label for each set of classes")
    counts = target.ne(ignored)
    label = where(counts, cast(target, int64), 0)
    primitives.fail_if((label < 0) | (label >= classes), BoundsError, "a label is no class")
    if weight is None:
        return label, counts, widened(cast(counts, input.dtype))
    if weight.shape != (classes,):
        raise ShapeError(f"there must be one weight for each of {classes} classes")
    chosen = widened(weight).index_select(0, label.reshape((label.numel(),))).reshape(label.shape)
    return label, counts, where(counts, chosen, 0)


@layer
def label_loss(
    input: Value, target: Value, weight: Value | None, reduction: str, ignored: Size
) -> tuple[Value, Value]:
    """The negative log likelihood of labels for (batch, classes, ...), and their total weight."""
    label, counts, weights = _labels(input, target, weight, ignored)
    chosen = primitives.gather(widened(input), 1, label.unsqueeze(1)).squeeze(1)
    losses, total = where(counts, -chosen * weights, 0), weights.sum()
    if reduction != "none":
        losses = losses.sum() / total if reduction == "mean" else losses.sum()
    return cast(losses, input.dtype), cast(total, input.dtype)


@layer
def label_loss_gradient(
    grad: Value,
    input: Value,
    target: Value,
    weight: Value | None,
    reduction: str,
    ignored: Size,
    total: Value,
) -> Value:
    """The gradient of `label_loss`. It is one comparison, and so fuses into what follows."""
    label, counts, weights = _labels(input, target, weight, ignored)
    slope = -(widened(grad) / widened(total) if reduction == "mean" else widened(grad)) * weights
    is_label = counting(input.shape[1], 1, input.ndim).eq(where(counts, label, -1).unsqueeze(1))
    return cast(where(is_label, slope.unsqueeze(1), 0), input.dtype)


@layer
def embedding_bag(
    table: Value,
    indices: Value,
    offsets: Value,
    bags: Size,
    mode: str,
    weights: Value | None,
    padding: Size,
) -> tuple[Value, Value, Value, Value]:
    """The "sum", "mean" or "max" of the rows that each bag names, but for row `padding`.

    Bags start at `offsets` in `indices`. Also returns the bag of each index, the size of each bag,
    and the row that each maximum came from.
    """
    if (table.ndim, indices.ndim, offsets.ndim) != (2, 1, 1):
        raise ShapeError("needs a table of 2 dims, and indices and offsets of 1")
    count, width = indices.shape[0], table.shape[1]
    is_first = primitives.iota(offsets.shape[0]).eq(0)
    primitives.fail_if(is_first & offsets.ne(0), BoundsError, "the first offset must be 0")

    def totals(
        size: Size, index: Value, terms: Value, start: Number = 0, how: str = "sum"
    ) -> Value:
        base = filled((size, *terms.shape[1:]), start, terms.dtype)
        spread = broadcast_to(index.unsqueeze(1) if terms.ndim > 1 else index, terms.shape)
        result: Value = base.scatter_reduce(0, spread, terms, how)
        return result

    starts = totals(count + 1, cast(offsets, int64), cast(~is_first, int64))
    bag = starts.narrow(0, 0, count).cumsum(0)
    counts = indices.ne(padding) & (bag < bags)
    place = bag.minimum(bags - 1)
    size = totals(bags, place, cast(counts, int64))
    rows, kept = widened(table).index_select(0, indices), counts.unsqueeze(1)
    if mode == "max":
        result = totals(bags, place, where(kept, rows, -math.inf), -math.inf, "amax")
        wins = kept & (rows.eq(result.index_select(0, place)) | rows.isnan())
        first = totals(bags, place, where(wins, counting(count, 0, 2), count), count, "amin")
        chosen = indices.pad((0, 1)).index_select(0, first.reshape((bags * width,)))
        result, source = where(size.unsqueeze(1) > 0, result, 0), chosen.reshape((bags, width))
    else:
        rows = rows if weights is None else rows * widened(weights).unsqueeze(1)
        result, source = totals(bags, place, where(kept, rows, 0)), size
        result = result / size.maximum(1).unsqueeze(1) if mode == "mean" else result
    return cast(result, table.dtype), bag, size, source
