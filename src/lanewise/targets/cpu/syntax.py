"""How LLVM IR spells types and constants."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np

from lanewise.ir.dtypes import SIGNED, DType, bool_, float32, float64
from lanewise.ir.kernel import Type


def scalar_type(dtype: DType) -> str:
    """Half types are carried as integers: LLVM would call library routines to move them."""
    if dtype is float32 or dtype is float64:
        return "float" if dtype is float32 else "double"
    return "i1" if dtype is bool_ else f"i{dtype.bits}"


def memory_type(dtype: DType) -> str:
    return "i8" if dtype is bool_ else scalar_type(dtype)


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@functools.cache
def type_name(type: Type) -> str:
    return "ptr" if type.pointer else vector_of(scalar_type(type.dtype), type.lanes)


@functools.cache
def mangled(type: Type) -> str:
    """A type as the name of an overloaded intrinsic spells it."""
    element = {"float": "f32", "double": "f64"}.get(name := scalar_type(type.dtype), name)
    return element if type.lanes == 1 else f"v{type.lanes}{element}"


def number(value: Any, dtype: DType) -> str:
    if dtype is bool_:
        return "true" if value else "false"
    if dtype.is_half:
        return str(np.array(value, dtype.dtype).view(np.int16))
    if dtype.is_floating_point:
        return "0x" + struct.pack(">d", dtype.dtype.type(value)).hex()
    return str(SIGNED[dtype.bits].wrap(value))


def numbers(values: tuple[Any, ...], dtype: DType) -> str:
    element = scalar_type(dtype)
    return ", ".join(f"{element} {number(value, dtype)}" for value in values)


def constant(value: Any, type: Type) -> str:
    if isinstance(value, tuple):
        return f"<{numbers(value, type.dtype)}>"
    if type.lanes == 1:
        return number(value, type.dtype)
    return f"splat ({numbers((value,), type.dtype)})"
