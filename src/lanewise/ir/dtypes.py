"""Element types and their promotion."""

from __future__ import annotations

from typing import Any, Literal

import ml_dtypes
import numpy as np

from lanewise.errors import DTypeError

Kind = Literal["bool", "int", "uint", "float"]


class DType:
    """An element type. NumPy accepts it as a dtype, and it compares equal to NumPy's own."""

    __slots__ = ("_hash", "bits", "dtype", "is_floating_point", "itemsize", "kind", "name")

    def __init__(self, scalar_type: type, kind: Kind) -> None:
        self.dtype: np.dtype[Any] = np.dtype(scalar_type)
        self.name: str = self.dtype.name
        self.kind = kind
        self.itemsize: int = self.dtype.itemsize
        self.bits = 8 * self.itemsize
        self.is_floating_point = kind == "float"
        self._hash = hash(self.dtype)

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
        return float(ml_dtypes.finfo(self.dtype).max)  # type: ignore[no-untyped-call]

    def wrap(self, value: int) -> int:
        """Reduce `value` modulo 2**bits into this integer type's range."""
        low = int(self.lowest)
        return (value - low) % (1 << self.bits) + low

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, DType) else bool(self.dtype == other)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"lanewise.{self.name}"

    def __str__(self) -> str:
        return self.name


bool_ = DType(np.bool_, "bool")
int8 = DType(np.int8, "int")
int16 = DType(np.int16, "int")
int32 = DType(np.int32, "int")
int64 = DType(np.int64, "int")
uint8 = DType(np.uint8, "uint")
uint16 = DType(np.uint16, "uint")
uint32 = DType(np.uint32, "uint")
uint64 = DType(np.uint64, "uint")
float16 = DType(np.float16, "float")
bfloat16 = DType(ml_dtypes.bfloat16, "float")
float32 = DType(np.float32, "float")
float64 = DType(np.float64, "float")

SIGNED = {8: int8, 16: int16, 32: int32, 64: int64}
UNSIGNED = {8: uint8, 16: uint16, 32: uint32, 64: uint64}
FLOATS = (float16, bfloat16, float32, float64)
ALL = (bool_, *SIGNED.values(), *UNSIGNED.values(), *FLOATS)
FROM_NUMPY = {dtype.dtype: dtype for dtype in ALL}


def as_dtype(spec: Any) -> DType:
    """Return the DType for a DType, or for anything that NumPy takes as a dtype."""
    if isinstance(spec, DType):
        return spec
    try:
        spec = np.dtype(spec)
        return FROM_NUMPY[spec.newbyteorder("=")]
    except (KeyError, TypeError):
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
