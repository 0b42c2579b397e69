"""Operators on complex tensors, each of which is a `Complex` of two real values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from lanewise.ir import sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.sizes import Size
from lanewise.ops import TABLE, primitives
from lanewise.ops.comparison import where
from lanewise.ops.fourier import fourier
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.programs.expressions import FUNCTIONS
from lanewise.torch.aten.conversions import creation, indexing, reductions, views  # noqa: F401
from lanewise.torch.aten.conversions.table import COMPLEX, CONVERSIONS, Conversion, declarer

converts = declarer(COMPLEX)


@dataclasses.dataclass(frozen=True)
class Complex:
    real: Value
    imaginary: Value

    @classmethod
    def of(cls, item: Any, dtype: DType | None = None) -> Complex:
        """Any tensor or number. `dtype` is that of the parts."""
        real: Any
        imaginary: Any
        if isinstance(item, Complex):
            real, imaginary = item.real, item.imaginary
        elif isinstance(item, complex):
            real, imaginary = item.real, item.imag
        else:
            real, imaginary = item, item.zeros_like() if isinstance(item, Value) else 0
        return cls(*(as_value(part, dtype or real.dtype) for part in (real, imaginary)))

    @property
    def shape(self) -> sizes.Shape:
        return self.real.shape

    def numel(self) -> Size:
        return self.real.numel()

    def map(self, function: Callable[[Value], Value]) -> Complex:
        return Complex(function(self.real), function(self.imaginary))


@converts("view_as_complex view_as_complex_copy")
def from_pairs(x: Value) -> Complex:
    return Complex(x.select(-1, 0), x.select(-1, 1))


@converts("view_as_real view_as_real_copy")
def to_pairs(z: Complex) -> Any:
    return TABLE["stack"]((z.real, z.imaginary), -1)


def _each_part(conversion: Conversion, operands: Sequence[int]) -> Conversion:
    """For an operator that is linear in the arguments at these places, and real in the others."""

    def part(item: Any, name: str) -> Any:
        if isinstance(item, tuple):
            return tuple(part(each, name) for each in item)
        if isinstance(item, Complex | Value):
            return getattr(Complex.of(item), name)
        return getattr(item, name[:4]) if isinstance(item, complex) else item * (name == "real")

    def convert(*args: Any, **options: Any) -> Any:
        real, imaginary = (
            conversion.function(
                *(part(x, name) if k in operands else x for k, x in enumerate(args)), **options
            )
            for name in ("real", "imaginary")
        )
        if isinstance(real, Value):
            return Complex(real, imaginary)
        return [*map(Complex, real, imaginary)]

    return dataclasses.replace(conversion, function=convert, unless=_either(conversion.unless))


def _either(unless: Any) -> Callable[[dict[str, Any]], str | None]:
    def reason(arguments: dict[str, Any]) -> str | None:
        is_scaled = isinstance(arguments.get("alpha"), complex)
        return "a complex alpha" if is_scaled else unless and unless(arguments)

    return reason


_LINEAR = {
    (0,): """
        alias detach clone lift_fresh_copy permute transpose.int t unsqueeze unfold select.int slice
        narrow diagonal unbind.int split split_with_sizes squeeze.default squeeze.dim squeeze.dims
        view.default _unsafe_view expand cat stack flip roll repeat index index_select gather neg
        sum.default sum.dim_IntList mean.default mean.dim cumsum slice_backward select_backward
    """,
    (0, 1): "add sub rsub copy slice_scatter select_scatter",
    (0, 2): "constant_pad_nd masked_fill",
    (1, 2): "where.self",
    (1,): "full full_like",
    (2,): "new_full",
    (): "zeros zeros_like new_zeros empty.memory_format empty_like new_empty",
}
for _operands, _names in _LINEAR.items():
    COMPLEX |= {name: _each_part(CONVERSIONS[name], _operands) for name in _names.split()}


@converts("_to_copy", unless=lambda given: "to bool" if given["dtype"] is torch.bool else None)
def to_copy(x: Any, *, result_dtype: DType, dtype: Any) -> Complex:
    return Complex.of(x, result_dtype)


@converts("complex")
def from_parts(real: Value, imaginary: Value) -> Complex:
    shape = primitives.broadcast_shape(real.shape, imaginary.shape)
    return Complex(real.expand(shape), imaginary.expand(shape))


@converts("polar")
def polar(radius: Value, angle: Value) -> Complex:
    return Complex(radius * angle.cos(), radius * angle.sin())


@converts("_conj _conj_physical conj_physical")
def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imaginary)


converts("abs")(lambda z: z.real.hypot(z.imaginary))
converts("angle")(lambda z: z.imaginary.atan2(z.real))
converts("exp")(lambda z: polar(z.real.exp(), z.imaginary))


converts("log")(lambda z: Complex(z.real.hypot(z.imaginary).log(), z.imaginary.atan2(z.real)))


@converts("sqrt")
def root(z: Complex) -> Complex:
    """The larger part is found first, since the other would cancel."""
    larger = (z.real.abs() / 2 + z.real.hypot(z.imaginary) / 2).sqrt()
    smaller = where(larger.eq(0), 0, z.imaginary.abs() / larger / 2)
    real, imaginary = where(z.real < 0, smaller, larger), where(z.real < 0, larger, smaller)
    return Complex(real, imaginary.copysign(z.imaginary))


@converts("sgn")
def direction(z: Complex) -> Complex:
    size = z.real.hypot(z.imaginary)
    return z.map(lambda part: where(size.eq(0), 0, part / size))


def _bilinear(name: str) -> Callable[..., Complex]:
    def convert(a: Any, b: Any, *, result_dtype: DType) -> Complex:
        product, (z, w) = TABLE[name], (Complex.of(x, result_dtype) for x in (a, b))
        if not isinstance(a, Complex | complex):
            return w.map(lambda part: product(z.real, part))
        if not isinstance(b, Complex | complex):
            return z.map(lambda part: product(part, w.real))
        return Complex(
            product(z.real, w.real) - product(z.imaginary, w.imaginary),
            product(z.real, w.imaginary) + product(z.imaginary, w.real),
        )

    return convert


for _name in ("mul", "mm", "bmm"):
    converts(_name)(_bilinear(_name))


@converts("div true_divide")
def divide(a: Any, b: Any, *, result_dtype: DType) -> Complex:
    z, w = (Complex.of(x, result_dtype) for x in (a, b))
    if not isinstance(b, Complex | complex):
        return z.map(lambda part: part / w.real)
    size = w.real.hypot(w.imaginary)  # whose square might overflow
    turn = conjugate(w).map(lambda part: part / size)
    return _bilinear("mul")(z, turn, result_dtype=result_dtype).map(lambda part: part / size)


converts("reciprocal")(lambda z, *, result_dtype: divide(1, z, result_dtype=result_dtype))


def _unless_square(arguments: dict[str, Any]) -> str | None:
    return None if arguments["exponent"] == 2 else "of complex numbers, other than a square"


@converts("pow.Tensor_Scalar", unless=_unless_square)
def square(z: Complex, exponent: Any, *, result_dtype: DType) -> Complex:
    return _bilinear("mul")(z, z, result_dtype=result_dtype)


def _along(z: Complex, dims: Sequence[int], *, inverse: bool) -> Complex:
    for dim in dims:
        z = Complex(*fourier(z.real, z.imaginary, dim, z.shape[dim], inverse))
    return z


def _places(x: Value, dim: int) -> Any:
    along = tuple(0 if d == dim % x.ndim else None for d in range(x.ndim))
    return primitives.iota(x.shape[dim]).arrange(along)


def _scaled(x: Value, count: Size, normalisation: int) -> Value:
    """By nothing, by the root of the count of elements, or by that count."""
    return x * FUNCTIONS["pow"](count, -normalisation / 2) if normalisation else x


@converts("_fft_c2c")
def complex_transform(z: Complex, dims: Sequence[int], normalisation: int, forward: bool) -> Any:
    count = sizes.product(z.shape[dim] for dim in dims)
    return _along(z, dims, inverse=not forward).map(lambda x: _scaled(x, count, normalisation))


@converts("_fft_r2c")
def real_transform(x: Value, dims: Sequence[int], normalisation: int, onesided: bool) -> Complex:
    *others, last = dims
    length, count = x.shape[last], sizes.product(x.shape[dim] for dim in dims)
    terms = length // 2 + 1 if onesided else length
    real, imaginary = fourier(x, None, last, terms, False)
    twice = _places(real, last) * 2
    z = Complex(real, where(twice.eq(0) | twice.eq(length), 0, imaginary))  # `angle` would show it
    return _along(z, others, inverse=False).map(lambda part: _scaled(part, count, normalisation))


@converts("_fft_c2r")
def transform_to_real(z: Complex, dims: Sequence[int], normalisation: int, length: Size) -> Value:
    *others, last = dims
    z, count = _along(z, others, inverse=True), sizes.product(z.shape[dim] for dim in others)
    places = primitives.iota(length)
    whole = z.map(lambda part: part.index_select(last, places.minimum(length - places)))
    is_mirrored = _places(whole.real, last) * 2 > length
    imaginary = where(is_mirrored, -whole.imaginary, whole.imaginary)
    real, _ = fourier(whole.real, imaginary, last, length, True)
    return _scaled(real, count * length, normalisation)
