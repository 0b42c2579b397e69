"""Layers whose weights are small integers, with a scale for each block. See `ir.quantised`."""

from __future__ import annotations

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import bfloat16, computed_in, float32, int8
from lanewise.ir.quantised import BITS, BLOCK, NIBBLE_ZERO
from lanewise.ir.sizes import Size
from lanewise.ops.nn.common import layer
from lanewise.ops.primitives import cast, concat, reshape
from lanewise.ops.value import Value


@layer
def dequantise(codes: Value, scales: Value, length: Size) -> Value:
    """Rows of `length` float32, from codes of (..., blocks, bytes) and scales of (..., blocks)."""
    if codes.dtype not in BITS or scales.dtype is not bfloat16:
        raise DTypeError("the codes must be int8 or uint8, and the scales bfloat16")
    rows, blocks = scales.shape[:-1], sizes.ceil_div(length, BLOCK)
    shape = (*rows, blocks, BLOCK * BITS[codes.dtype] // 8)
    if length <= 0 or (codes.shape, scales.shape) != (shape, shape[:-1]):
        raise ShapeError(f"the codes and scales are not those of rows of {length}")
    if codes.dtype is not int8:
        codes = cast(concat([codes & 15, codes >> 4], codes.ndim - 1), int8) - NIBBLE_ZERO
    elements = cast(codes, float32) * cast(scales, float32).unsqueeze(-1)
    whole: Value = reshape(elements, (*rows, blocks * BLOCK)).narrow(-1, 0, length)
    return whole


@layer
def quantised_linear(input: Value, codes: Value, scales: Value, bias: Value | None) -> Value:
    """`linear`, by a quantised weight. A device may round `input` to 8 bits too, block by block."""
    if not input.dtype.is_floating_point or computed_in(input.dtype) is not float32:
        raise DTypeError(f"input must be float32, float16 or bfloat16, not {input.dtype}")
    if not input.ndim or scales.ndim != 2:
        raise ShapeError("input must have a dim, and the weight two")
    weight = dequantise(codes, scales, input.shape[-1])
    addend = None if bias is None else cast(bias, float32)
    return cast(cast(input, float32).linear(weight, addend), input.dtype)
