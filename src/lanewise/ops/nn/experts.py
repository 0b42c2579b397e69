"""The product of a mixture of experts, in which each run of rows has a matrix of its own."""

from __future__ import annotations

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.graph import current_graph
from lanewise.ir.layout import dense_strides
from lanewise.ops import control, primitives
from lanewise.ops.bodies import Block
from lanewise.ops.nn.common import layer
from lanewise.ops.promotion import filled
from lanewise.ops.value import Value

_USUAL_ROWS = 16


@layer
def grouped_product(input: Value, weights: Value, ends: Value) -> Value:
    """The rows from `ends[k - 1]` up to `ends[k]`, by `weights[k]`. Later rows give zeros."""
    if input.ndim != 2 or weights.ndim != 3 or ends.shape != weights.shape[:1]:
        raise ShapeError("needs a matrix, a stack of matrices, and the last row for each")
    if not ends.dtype.is_integer:
        raise DTypeError(f"the ends must be integers, not {ends.dtype}")
    rows, shape = input.shape[0], (input.shape[0], weights.shape[2])
    ends = primitives.cast(ends, int64).clamp(0, rows).cummax(0).values
    starts = ends.pad((1, 0)).narrow(0, 0, ends.shape[0])
    sequences, block = [weights, starts, ends - starts], Block()
    zeros = primitives.copy(filled(shape, 0, input.dtype), dense_strides(shape))
    block.parameters = [
        block.stand_in(zeros),
        *(block.element(x, reverse=False) for x in sequences),
    ]
    result, weight, *span = block.parameters
    scope, most = current_graph().scope, sizes.bounds(rows)[1]
    start, count = (scope.late_symbol(nominal, 0, most) for nominal in (0, _USUAL_ROWS))
    with block.recording():
        for number, size in zip(span, (start, count)):
            control.measure(number, size)
        product = primitives.window(input, {0: (start, count, 1)}) @ weight
        block.results = [primitives.embed(result, product, (start, 0))]
    return control.scan(block, [zeros], sequences, ends.shape[0], reverse=False)[0]
