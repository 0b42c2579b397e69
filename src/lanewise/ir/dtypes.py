"""Element types and their promotion."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

from lanewise.errors import DTypeError

Kind = Literal["bool", "int", "uint", "float"]

# For the arrays of tensors. It gains bfloat16 on first use, so other arrays go through `as_dtype`.
FROM_NUMPY: dict[np.dtype[Any], DType] = {}


class DType:
    """An element type. NumPy accepts it as a dtype, and it compares equal to NumPy's own."""

    def __init__(self, name: str, kind: Kind, bits: int) -> None:
        self.name, self.kind, self.bits = name, kind, bits
        self.itemsize = bits // 8
        self.is_floating_point = kind == "float"
        self._hash = hash(name if name == "bfloat16" else self.dtype)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's own dtype."""
        if self.name == "bfloat16":
            # Version 0.7 takes most of a second to register its types with NumPy's ufuncs.
            import ml_dtypes  # noqa: F401
        dtype = np.dtype(self.name)
        FROM_NUMPY[dtype] = self
        return dtype

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_half(self) -> bool:
        return self.is_floating_point and self.bits == 16

    @property
    def lowest(self) -> int | float:
        """The value that no other is below: -inf for floats."""
        if self.is_floating_point:
            return -np.inf
        return -(1 << (self.bits - 1)) if self.kind == "int" else 0

    @property
    def highest(self) -> int | float:
        """The value that no other is above: +inf for floats."""
        if self.is_floating_point:
            return np.inf
        return 1 if self.kind == "bool" else (1 << (self.bits - (self.kind == "int"))) - 1

    @property
    def largest_finite(self) -> float:
        return float.fromhex("0x1.FEp127") if self is bfloat16 else float(np.finfo(self.dtype).max)

    def wrap(self, value: int) -> int:
        """Reduce `value` modulo 2**bits into this integer type's range."""
        low = int(self.lowest)
        return (value - low) % (1 << self.bits) + low

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, DType):  # to NumPy, None is float64
            return self is other
        return bool(self.dtype == other)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"lanewise.{self.name}"

    def __str__(self) -> str:
        return self.name


bool_ = DType("bool", "bool", 8)
int8 = DType("int8", "int", 8)
int16 = DType("int16", "int", 16)
int32 = DType("int32", "int", 32)
int64 = DType("int64", "int", 64)
uint8 = DType("uint8", "uint", 8)
uint16 = DType("uint16", "uint", 16)
uint32 = DType("uint32", "uint", 32)
uint64 = DType("uint64", "uint", 64)
float16 = DType("float16", "float", 16)
bfloat16 = DType("bfloat16", "float", 16)
float32 = DType("float32", "float", 32)
float64 = DType("float64", "float", 64)

SIGNED = {8: int8, 16: int16, 32: int32, 64: int64}
UNSIGNED = {8: uint8, 16: uint16, 32: uint32, 64: uint64}
FLOATS = (float16, bfloat16, float32, float64)
ALL = (bool_, *SIGNED.values(), *UNSIGNED.values(), *FLOATS)


def as_dtype(spec: Any) -> DType:
    """Return the DType for a DType, or for anything that NumPy takes as a dtype."""
    if isinstance(spec, DType):
        return spec
    if isinstance(spec, str) and spec == "bfloat16":  # NumPy may not know that name yet
        return bfloat16
    try:
        spec = np.dtype(spec)
        return bfloat16 if spec.type.__name__ == "bfloat16" else FROM_NUMPY[spec.newbyteorder("=")]
    except (KeyError, TypeError, ValueError):
        supported = ", ".join(dtype.name for dtype in ALL)
        raise DTypeError(f"dtype {spec} is not supported; use one of {supported}") from None


def category(dtype: DType) -> int:
    """0 for bool, 1 for integers, 2 for floats: a higher category always wins a promotion."""
    return 2 if dtype.is_floating_point else int(dtype is not bool_)


def promote_types(a: DType, b: DType) -> DType:
    """PyTorch's promotion, and NumPy's for the unsigned types that PyTorch does not promote."""
    if a is b:
        return a
    if category(a) != category(b):
        return max(a, b, key=category)
    if a.is_half and b.is_half:
        return float32
    return max(a, b, key=lambda d: d.bits) if a.kind == b.kind else _mixed_signs(a, b)


def _mixed_signs(a: DType, b: DType) -> DType:
    signed, unsigned = (a, b) if a.kind == "int" else (b, a)
    return SIGNED.get(max(signed.bits, 2 * unsigned.bits), float64)


def computed_in(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` runs in: half types are only stored."""
    return float32 if dtype.is_half else dtype
