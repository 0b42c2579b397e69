"""Which calls the CPU computes by an algorithm, in place of the operator's own expansion.

This is the half of the choice that changes the graph. `kernels.choice` then picks the kernel.

A form gets the arguments that the operator has checked, and returns the same types, or None to
leave the call as it is. Gradients and GPUs always use the expansion.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lanewise.compiler.passes import index_grids, planes, recurrent_forms
from lanewise.ir import algorithms, layout, sizes
from lanewise.ir.dtypes import DType, computed_in, float32, float64, int32
from lanewise.ir.graph import Composite, Value
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import MAX_FIELDS
from lanewise.ir.layout import dense_strides
from lanewise.ir.primitives import Algorithm, Pointwise, is_symbolic
from lanewise.ir.quantised import BITS
from lanewise.ir.ranks import Nans
from lanewise.ir.reducers import Extreme, Sum
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size, equal_early, identical
from lanewise.kernels.choice import ALWAYS_SHORT, MIN_DOT, is_thin, narrow_columns
from lanewise.kernels.math import casts
from lanewise.kernels.quantiles import MeanOfMiddles
from lanewise.ops.comparison import where
from lanewise.ops.contractions import as_sum, by_matmul
from lanewise.ops.dims import reduced_dims
from lanewise.ops.nn import channels_last
from lanewise.ops.nn.attention import HEADS_TOGETHER, additive, heads_together, scale_of, unshared
from lanewise.ops.nn.channels_last import MIN_CHANNELS
from lanewise.ops.nn.common import counting
from lanewise.ops.nn.correlation import MAX_TERMS, for_each_output, is_channelwise
from lanewise.ops.nn.patches import Grid
from lanewise.ops.order.common import presence
from lanewise.ops.order.selection import no_point, select_present
from lanewise.ops.primitives import add_node, broadcast_shape, broadcast_to, cast, copy, reshape
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Dims, Operand


def _matrix_product(machine: Machine, input: Value, other: Value) -> Value | None:
    """The CPU has a kernel for few rows, which serves few columns too."""
    (rows, length), columns = input.shape[-2:], other.shape[-1]
    if input.dtype.is_integer and sizes.maximum(length, columns) <= MAX_FIELDS:
        return as_sum(input, other)  # which is folded, as when the colours of pixels are mixed
    if not input.dtype.is_floating_point or input.numel() == 0 or other.numel() == 0:
        return None
    batches = sizes.product(broadcast_shape(input.shape[:-2], other.shape[:-2]))
    if equal_early(length, 1) or (equal_early(rows, 1) and equal_early(columns, 1)):
        return None
    if equal_early(rows, 1):
        return by_matmul(input, other) if _repays_streaming(machine, other, batches) else None
    if equal_early(columns, 1):
        swaps = _repays_streaming(machine, input.transpose(-1, -2), batches)
    else:
        swaps = is_thin(columns, length, rows) and length >= 64 and rows >= 128
    if swaps:
        product = by_matmul(other.transpose(-1, -2), input.transpose(-1, -2)).transpose(-1, -2)
        return copy(product, dense_strides(product.shape))
    return None


def _repays_streaming(machine: Machine, matrix: Value, batches: Size) -> bool:
    """Whether a vector by it beats a fused reduction, which is good at many short sums."""
    length, columns = matrix.shape[-2:]
    if not is_thin(1, length, batches * columns):
        return False
    is_short = identical(matrix.strides[-2], 1) and length < MIN_DOT
    return not is_short or columns <= narrow_columns(machine, matrix.dtype)


def _queries_last(mask: Value) -> Value:
    """The same mask. If the compiler finds it worth storing, it lies as the kernel reads it."""
    if mask.ndim < 2 or identical(mask.strides[-2], 0):
        return mask
    order = [*range(mask.ndim - 2), mask.ndim - 1, mask.ndim - 2]
    result = mask.dtype, mask.shape, dense_strides(mask.shape, order)
    return add_node(Pointwise(casts.cast, (mask.dtype,)), [mask], result)[0]


def _attention(
    machine: Machine,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: Number | None,
) -> tuple[Value, Value] | None:
    if not _suits_blocks(query, key, value):
        return None
    masks = [] if mask is None else [_mask_of_scores(mask, query, key)]
    return _attend(algorithms.Attention((2, 3), causal), query, key, value, scale, *masks)


def _cached_attention(
    machine: Machine, query: Value, key: Value, value: Value, mask: Value, scale: Number | None
) -> Value | None:
    """Layers that share a mask share its reach too, once the graph is simplified."""
    if not _is_regular(query, key, value):
        return None
    added, keys = additive(mask, computed_in(query.dtype)), key.shape[2]
    places = counting(keys, 3, 4)
    is_seen = added.ne(-math.inf)
    starts = where(is_seen, places, keys).amin((0, 1, 3))
    ends = where(is_seen, places + 1, 0).amax((0, 1, 3))
    reach = (broadcast_to(x, query.shape[2:3]) for x in (starts, ends))
    algorithm, added = algorithms.CachedAttention((2, 3), False), _mask_of_scores(mask, query, key)
    return _attend(algorithm, query, key, value, scale, added, *reach)[0]


def _is_regular(query: Value, key: Value, value: Value) -> bool:
    is_aligned = key.shape[:2] == value.shape[:2] and key.shape[0] == query.shape[0]
    return is_aligned and query.numel() != 0 and value.numel() != 0


def _suits_blocks(query: Value, key: Value, value: Value) -> bool:
    """A single query's scores are few, and it would fill only one lane."""
    return _is_regular(query, key, value) and query.shape[2] != 1


def _mask_of_scores(mask: Value, query: Value, key: Value) -> Value:
    added = _queries_last(additive(mask, computed_in(query.dtype)))
    return broadcast_to(added, (*query.shape[:3], key.shape[2]))


def _attend(
    algorithm: Algorithm, query: Value, key: Value, value: Value, scale: Number | None, *rest: Value
) -> tuple[Value, Value]:
    wide = computed_in(query.dtype)
    rows, shape = query.shape[:3], (*query.shape[:3], value.shape[3])
    result, logsumexp = add_node(
        algorithm,
        [query, key, value, filled((), scale_of(query, scale), wide), *rest],
        (query.dtype, shape, dense_strides(shape, HEADS_TOGETHER)),
        (wide, rows, dense_strides(rows)),
    )
    return result, logsumexp


def _quantised_linear(
    machine: Machine, input: Value, codes: Value, scales: Value, bias: Value | None
) -> Value | None:
    """Layers that share an input share its rounding, and `freeze` cuts out the panels."""
    from lanewise.kernels.quantised.scheme import Scheme

    def node(algorithm: Algorithm, inputs: Sequence[Value], dtype: DType, *shape: Size) -> Value:
        return add_node(algorithm, inputs, (dtype, shape, dense_strides(shape)))[0]

    if input.numel() == 0 or scales.numel() == 0:
        return None
    (*batches, length), (columns, blocks) = input.shape, scales.shape
    scheme, rows = Scheme(machine, BITS[codes.dtype]), sizes.product(batches)
    x = reshape(widened(input), (rows, length))
    panels = sizes.ceil_div(columns, scheme.width), blocks, scheme.block_words
    rounded = rows, blocks, scheme.row_words
    operands = [
        node(algorithms.QuantisedRows((1,), scheme.bits), [x], int32, *rounded),
        node(algorithms.QuantisedPanels(()), [codes, scales], int32, *panels),
    ]
    product = node(algorithms.QuantisedMatmul((1,), scheme.bits), operands, float32, rows, columns)
    product = reshape(product, (*batches, columns))
    return cast(product if bias is None else product + cast(bias, float32), input.dtype)


def _attention_gradients(
    machine: Machine,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: Number | None,
    result: Value,
    logsumexp: Value,
) -> tuple[Value, ...] | None:
    if not _suits_blocks(query, key, value):
        return None
    rows, keys = query.shape[:3], key.shape[2]
    q, g, k, v = map(widened, (query, grad, key, value))
    factor = filled((), scale_of(query, scale), q.dtype)
    inputs = [q, g, k, v, logsumexp, (g * widened(result)).sum(-1), factor]
    masks: list[list[Value]] = [[], []]
    if mask is not None:
        added = additive(mask, q.dtype)
        by_queries, by_keys = (
            broadcast_to(x, (*rows, keys)) for x in (_queries_last(added), added)
        )
        masks = [[by_queries], [by_keys.transpose(2, 3)]]
    shapes = [q.shape], [(*rows[:2], *x.shape[2:]) for x in (k, v)]
    (of_q,), (of_k, of_v) = (
        add_node(
            algorithms.AttentionGradient((2, 3), causal, of_keys),
            inputs + masks[of_keys],
            *((q.dtype, shape, dense_strides(shape, HEADS_TOGETHER)) for shape in shapes[of_keys]),
        )
        for of_keys in (False, True)
    )
    found = cast(of_q, query.dtype), unshared(of_k, key), unshared(of_v, value)
    return tuple(map(heads_together, found))


def _reduce_patches(
    machine: Machine,
    x: Value,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    largest: bool,
) -> Value | None:
    grid = Grid(kernel, stride, padding, dilation)
    if not channels_last.can_pool(x, grid):
        return None
    wide = widened(x)
    reducer, fill = (Extreme(wide.dtype, True), -math.inf) if largest else (Sum(wide.dtype), 0.0)
    pooling = algorithms.Pooling(_past_batch(x), *grid, reducer, fill)
    return cast(_image(pooling, [wide], x.shape[1], counts), x.dtype)


def _correlation(
    machine: Machine,
    x: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    counts: Shape,
    groups: Size,
    *,
    to_planes: bool = False,
) -> Value | None:
    x, grid = _unpadded(x, Grid(weight.shape[2:], stride, padding, dilation))
    if not x.dtype.is_floating_point or x.numel() == 0 or weight.numel() == 0:
        return None
    if groups == 1 and (points := _winograd_points(machine, x, weight, grid, counts)):
        return by_winograd(x, weight, grid, counts, points)
    outputs = weight.shape[0]
    if to_planes or outputs < MIN_CHANNELS:
        found = planes.correlation(machine, x, weight, grid, counts, groups)
        if found is not None:
            return found
    if is_channelwise(weight, groups):
        if outputs < MIN_CHANNELS:
            return None
        return _depthwise(for_each_output(x, outputs), weight, grid, counts)
    is_short = groups > 1 and sizes.product(weight.shape[1:]) <= MAX_TERMS
    if is_short and _groups_fit_lanes(machine, x, weight):
        return _depthwise(x, weight, grid, counts)
    return _direct(x, weight, grid, counts, groups)


def _spreading_to_planes(
    machine: Machine,
    y: Value,
    weight: Value,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    size: Shape,
    groups: Size,
) -> Value | None:
    grid = Grid(weight.shape[2:], stride, padding, dilation)
    return planes.spread(machine, y, weight, grid, size, groups)


def _unpadded(x: Value, grid: Grid) -> tuple[Value, Grid]:
    """Zeros that a model adds with `pad`, as for TensorFlow's "same", join the grid's padding."""
    call = x.node.op
    if not isinstance(call, Composite) or call.name != "pad":
        return x, grid
    widths, mode, value, dim = map(call.arguments.get, ("pad", "mode", "value", "dim"))
    assert widths is not None
    if is_symbolic((widths, value)) or mode not in (None, "constant") or value or dim is not None:
        return x, grid
    if len(widths) > 2 * grid.rank or min(widths, default=0) < 0:
        return x, grid
    before = ((0,) * grid.rank + tuple(widths[::2])[::-1])[-grid.rank :]
    padding = tuple(map(operator.add, before, grid.padding))
    return call.arguments["input"], grid._replace(padding=padding)


def _past_batch(x: Value) -> tuple[int, ...]:
    return tuple(range(1, x.ndim))


def _image(algorithm: Algorithm, inputs: Sequence[Value], channels: Size, counts: Shape) -> Value:
    shape = (inputs[0].shape[0], channels, *counts)
    return add_node(algorithm, inputs, (inputs[0].dtype, shape, channels_last.strides(shape)))[0]


def _direct(x: Value, weight: Value, grid: Grid, counts: Shape, groups: Size) -> Value:
    """Each patch is summed in the order in which the weight lies, so that it needs no copy."""
    order = tuple(dim for dim in layout.memory_order(weight.ndim, weight.strides) if dim)
    outputs, ordered = weight.shape[0], widened(weight).permute((0, *order))
    shape = 1, groups, outputs // groups, sizes.product(weight.shape[1:])
    is_copied = layout.reshaped_strides(ordered.shape, ordered.strides, shape) is None
    rereads = (0, 1) if is_copied else (0,)
    algorithm = algorithms.Convolution(
        _past_batch(x), grid.kernel, grid.stride, grid.dilation, order, rereads=rereads
    )
    inputs = [grid.padded(widened(x), counts), reshape(ordered, shape).transpose(2, 3)]
    return _image(algorithm, inputs, outputs, counts)


def _groups_fit_lanes(machine: Machine, x: Value, weight: Value) -> bool:
    """Whether each vector of outputs depends on just the same vector of channels."""
    lanes = machine.lanes(computed_in(x.dtype))
    members, outputs = weight.shape[1], weight.shape[0]
    return members <= lanes and lanes % members == 0 and MIN_CHANNELS <= outputs == x.shape[1]


def _depthwise(x: Value, weight: Value, grid: Grid, counts: Shape) -> Value:
    taps = reshape(widened(weight), (x.shape[1], sizes.product(weight.shape[1:]))).transpose(0, 1)
    inputs = [widened(x), copy(taps, dense_strides(taps.shape))]
    algorithm = algorithms.Depthwise(_past_batch(x), *grid, operator.index(weight.shape[1]))
    return _image(algorithm, inputs, x.shape[1], counts)


def _winograd_points(
    machine: Machine, x: Value, weight: Value, grid: Grid, counts: Shape
) -> tuple[float, ...]:
    """Those of the quickest scheme for an ungrouped convolution, if any beats the direct way.

    It records no guard. A size that varies is taken to be as in a typical image classifier.
    """
    if not weight.frozen or weight.dtype is not float32 or is_symbolic(grid):
        return ()
    outputs, channels = map(int, weight.shape[:2])
    is_plain = (grid.kernel, grid.stride, grid.dilation) == ((3, 3), (1, 1), (1, 1))
    if not is_plain or channels % 16 or min(channels, outputs) < 32:
        return ()
    from lanewise.kernels.convolution.winograd import quickest_scheme

    side = sizes.ceil_div(3584, channels)
    known = (
        n if isinstance(n, int) else usual
        for n, usual in zip((x.shape[0], *counts), (1, side, side))
    )
    scheme = quickest_scheme(machine.lanes(float32), channels, *map(int, known))
    return scheme.points if scheme else ()


def by_winograd(
    x: Value, weight: Value, grid: Grid, counts: Shape, points: tuple[float, ...]
) -> Value:
    from lanewise.kernels.convolution.transforms import WinogradScheme

    outputs, channels = weight.shape[:2]
    shape = WinogradScheme(points).span ** 2 * channels, outputs
    result = float32, shape, dense_strides(shape)
    (transformed,) = add_node(algorithms.WinogradWeights((2, 3), points), [weight], result)
    algorithm = algorithms.Winograd(_past_batch(x), points, grid.padding)
    return _image(algorithm, [x, transformed, weight], outputs, counts)


def _masked_median(
    machine: Machine,
    input: Value,
    q: Operand | None,
    dim: Dims,
    keepdim: bool,
    where: Value | None = None,
    skip_nan: bool = False,
    **options: Any,
) -> tuple[Value, Value] | None:
    """The kernel for short slices tells a NaN from what is masked, which spares a second pass."""
    if q is not None or where is None or skip_nan or input.dtype not in (float32, float64):
        return None
    dims = reduced_dims(dim, input.ndim)
    if not 0 < sizes.product(input.shape[d] for d in dims) <= ALWAYS_SHORT:
        return None
    rule, present = MeanOfMiddles(Nans.PROPAGATE, input.dtype), presence(input, where, None)
    found, _, is_empty = select_present(
        rule, input, dims, keepdim, no_point(), input.dtype, present
    )
    return found, copy(is_empty, found.strides)


CPU_FORMS: dict[str, Callable[..., Any]] = {
    "matrix_product": _matrix_product,
    "attention": _attention,
    "cached_attention": _cached_attention,
    "quantised_linear": _quantised_linear,
    "attention_gradients": _attention_gradients,
    "lstm": recurrent_forms.lstm,
    "gru": recurrent_forms.gru,
    "reduce_patches": _reduce_patches,
    "correlation": _correlation,
    "take_at": index_grids.take_by_dims,
    "quantile_of_present": _masked_median,
}
# These come first for a call whose result is wanted as planes.
PLANAR_FORMS: dict[str, Callable[..., Any]] = {
    "correlation": partial(_correlation, to_planes=True),
    "spreading": _spreading_to_planes,
}
