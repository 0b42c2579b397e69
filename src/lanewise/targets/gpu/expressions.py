"""Spells the kernel language's pure instructions as C expressions with no undefined behaviour."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lanewise.ir.dtypes import UNSIGNED, DType, bool_, float16, float32, uint32, uint64
from lanewise.targets.gpu.dialects import Dialect

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_WRAPPING = ("add", "sub", "mul", "shl")
_BIT_COUNTS = ("popcount", "leading_zeros", "trailing_zeros")
_MATH_NAMES = {"abs": "fabs", "round": "rint"}


def type_name(dtype: DType) -> str:
    """Half types are carried as their bits."""
    return "u16" if dtype.is_half else "bool" if dtype is bool_ else f"{dtype.kind[0]}{dtype.bits}"


def memory_type(dtype: DType) -> str:
    return "u8" if dtype is bool_ else type_name(dtype)


def type_definitions(dialect: Dialect, has_float64: bool) -> str:
    names = {8: "char", 16: "short", 32: "int", 64: dialect.long}
    lines = [f"typedef signed {c} i{n}; typedef unsigned {c} u{n};" for n, c in names.items()]
    return "\n".join([*lines, "typedef float f32;" + " typedef double f64;" * has_float64])


def literal(number: Any, dtype: DType, dialect: Dialect) -> str:
    if dtype is bool_:
        return "true" if number else "false"
    bits = UNSIGNED[dtype.bits]
    if dtype.is_floating_point and (dtype.is_half or not math.isfinite(number)):
        pattern = int(np.array(number, dtype.dtype).view(bits.dtype))
        return bitcast(literal(pattern, bits, dialect), bits, dtype, dialect)
    if dtype.is_floating_point:
        digits, exponent = float(dtype.dtype.type(number)).hex().split("p")
        return f"({digits.rstrip('0')}p{exponent}{'f' * (dtype is float32)})"
    if dtype is bits or number == dtype.lowest:  # C has no literal for the lowest int64
        return f"({type_name(dtype)}){bits.wrap(number)}u"
    return f"({type_name(dtype)}){number}"


def arithmetic(op: str, dtype: DType, args: list[str], dialect: Dialect) -> str:
    """`dtype` is that of the operands. The result converts to its own type as it is assigned."""
    a, b = args[0], args[-1]
    if op in ("min", "max"):
        return f"{a} {'<' if op == 'min' else '>'} {b} ? {a} : {b}"
    if dtype.is_floating_point:
        if op in _OPERATORS:
            return f"{a} {_OPERATORS[op]} {b}"
        suffix = dialect.float_suffix * (dtype is float32)
        return f"-{a}" if op == "neg" else f"{_MATH_NAMES.get(op, op)}{suffix}({', '.join(args)})"
    # Signed overflow is undefined in C, and narrow operands would be promoted to a signed int.
    wide = type_name(uint64 if dtype.bits == 64 else uint32)
    if op in _WRAPPING:
        result = f"({wide}){a} {_OPERATORS[op]} ({wide}){b}"
        return f"({result}) & 1" if dtype is bool_ else result
    if op == "abs":
        return f"{a} < 0 ? -({wide}){a} : ({wide}){a}"
    return _bit_count(op, dtype, a, dialect) if op in _BIT_COUNTS else f"{a} {_OPERATORS[op]} {b}"


def _bit_count(op: str, dtype: DType, value: str, dialect: Dialect) -> str:
    width = max(dtype.bits, 32)
    bits = f"(u{dtype.bits}){value}"
    if op == "trailing_zeros":  # OpenCL 1.2 has no instruction for it
        op, bits = "popcount", f"(u{dtype.bits})(~{bits} & ({bits} - 1u))"
    count = f"{dialect.functions[f'{op}{width}']}((u{width}){bits})"
    return f"{count} - {width - dtype.bits}" if op == "leading_zeros" else count


def convert(value: str, source: DType, target: DType) -> str:
    if source.is_half or target.is_half:
        assert {source, target} == {float16, float32}, "see kernels.math.casts"
        return f"{'widen' if source is float16 else 'narrow'}_half({value})"
    return f"({type_name(target)}){value}"


def bitcast(value: str, source: DType, target: DType, dialect: Dialect) -> str:
    if source.is_floating_point and not source.is_half:
        return f"{dialect.functions[f'from_{source}']}({value})"
    if target.is_floating_point and not target.is_half:
        return f"{dialect.functions[f'to_{target}']}({value})"
    return f"({type_name(target)}){value}"
