"""Products with one row or few columns, and by quantised weights."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir import algorithms, sizes
from lanewise.ir.dtypes import DType, float32, int32
from lanewise.ir.graph import Value
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import MAX_FIELDS
from lanewise.ir.layout import dense_strides
from lanewise.ir.primitives import Algorithm
from lanewise.ir.quantised import BITS
from lanewise.ir.sizes import Size, equal_early, identical
from lanewise.kernels.choice import MIN_DOT, is_thin, narrow_columns
from lanewise.ops.contractions import as_sum, by_matmul
from lanewise.ops.primitives import add_node, broadcast_shape, cast, copy, reshape
from lanewise.ops.promotion import widened


def matrix_product(machine: Machine, input: Value, other: Value) -> Value | None:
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


def quantised_linear(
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
