"""The discrete Fourier transform, with a complex number as its real and imaginary parts.

It is Cooley and Tukey's method with large radices, so that each stage is one matrix product. Data
is (parts, length, columns): the transforms lie side by side, and fill the lanes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import index

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, float64
from lanewise.ir.layout import dense_strides
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast, copy, iota, rearrange, reshape, window
from lanewise.ops.promotion import require_floats, widened
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Value
from lanewise.ops.views import indexed_dim

_RADIX = 32  # about where a larger product costs more than another pass over the data
_LARGEST_PRIME = 256  # that is still quicker as one product than as a convolution
_LONGEST = 1 << 30  # whose squares fit in int64


@operator(Naming.FOLLOWS, public=False)
def fourier(
    real: Value, imaginary: Value | None, dim: Dim, count: Size, inverse: bool
) -> tuple[Value, Value]:
    """The first `count` terms along a dim, not scaled. Each length compiles its own program."""
    dim, dtype = indexed_dim(real, dim), require_floats(real.dtype)
    parts = [real] if imaginary is None else [real, imaginary]
    if parts[-1].dtype is not dtype:
        raise DTypeError("the two parts must have one dtype")
    length = index(real.shape[dim])
    if parts[-1].shape != real.shape or not 1 <= count <= length <= _LONGEST:
        raise ShapeError(f"cannot take {count} terms of a transform of {length} elements")
    others = [d for d in range(real.ndim) if d != dim]
    rest = tuple(real.shape[d] for d in others)
    x = primitives.concat([rearrange(widened(part), [None, dim, *others]) for part in parts], 0)
    x = _laid_out(x, (len(parts), length, sizes.product(rest)))
    sign, radix = -1 if inverse else 1, _radix(length)
    if imaginary is None and radix < min(length, _LARGEST_PRIME) and count > radix // 2 + 1:
        found = _of_real_data(x, index(count), radix, sign)
    else:
        found = _transformed(x, index(count), sign).unbind(0)
    first, second = (
        cast(reshape(window(y, {0: (0, count, 1)}), (count, *rest)).movedim(0, dim), dtype)
        for y in found
    )
    return first, second


def _laid_out(x: Value, shape: sizes.Shape) -> Value:
    return reshape(copy(x, dense_strides(x.shape)), shape)


def _transformed(x: Value, count: int, sign: int) -> Value:
    """At least `count` terms."""
    radix = _radix(index(x.shape[1]))
    if radix > _LARGEST_PRIME:
        return _by_convolution(x, sign)
    z = _by_stages(x, radix, min(radix, count), -(-count // radix), sign)
    return _laid_out(z, (2, z.shape[1] * z.shape[2], z.shape[3]))


def _of_real_data(x: Value, count: int, radix: int, sign: int) -> Sequence[Value]:
    """Half of the rows will do, since term -k is the conjugate of term k."""
    length, wanted, rows = index(x.shape[1]), iota(count), radix // 2 + 1
    z = _by_stages(x, radix, rows, length // radix, sign)
    is_known = wanted % radix < rows
    source = where(is_known, wanted, length - wanted)
    real, imaginary = (y.take_at((0, 1), (source // radix, source % radix)) for y in z.unbind(0))
    return real, imaginary * cast(where(is_known, 1, -1), x.dtype).unsqueeze(1)


def _by_stages(x: Value, radix: int, rows: int, terms: int, sign: int) -> Value:
    """(2, at least `terms`, rows, columns), which has term k + radix * m at [:, m, k]."""
    parts, length, columns = index(x.shape[0]), index(x.shape[1]), x.shape[2]
    rest = length // radix
    matrix = _turns(iota(rows).outer(iota(radix)) * sign, radix, parts, x.dtype)
    matrix = _laid_out(rearrange(matrix, [2, 0, 1, 3]), (rows * 2, parts * radix))
    y = reshape(matrix @ reshape(x, (parts * radix, rest * columns)), (rows, 2, rest, columns))
    if rest == 1:
        return rearrange(y, [1, 2, 0, 3])
    twiddles = _turns(iota(rest).outer(iota(rows)) * sign, length, 2, x.dtype)
    if rest <= _RADIX:
        return _last_stage(y, twiddles, terms, sign)
    y = _times(twiddles.unsqueeze(-1), rearrange(y, [1, 2, 0, 3]))
    z = _transformed(_laid_out(y, (2, rest, rows * columns)), terms, sign)
    return reshape(z, (2, z.shape[1], rows, columns))


def _last_stage(y: Value, twiddles: Value, terms: int, sign: int) -> Value:
    """Each row gets a matrix with its twiddles in it, which saves a pass over the data."""
    rows, _, rest, columns = y.shape
    plain = _turns(iota(terms).outer(iota(rest)) * sign, index(rest), 2, y.dtype)
    own = _times(
        rearrange(plain, [0, 1, None, 2, None, 3]), rearrange(twiddles, [0, 3, None, 1, 2])
    )
    matrices = _laid_out(own.transpose(0, 1), (rows, 2 * terms, 2 * rest))
    z = matrices @ reshape(y, (rows, 2 * rest, columns))
    return rearrange(reshape(z, (rows, 2, terms, columns)), [1, 2, 0, 3])


def _radix(length: int) -> int:
    """A factor that cuts a length into few stages of about one size, or else its least prime."""
    if length <= _RADIX:
        return length
    factors = [k for k in range(2, _LARGEST_PRIME + 1) if length % k == 0] or [length]
    ideal = math.log(length) / math.ceil(math.log2(length) / math.log2(_RADIX))
    small = [k for k in factors if k <= _RADIX] or factors[:1]
    return min(small, key=lambda k: abs(math.log(k) - ideal))


def _turns(steps: Value, period: int, parts: int, dtype: DType) -> Value:
    """exp(-2 pi i steps / period) as matrices of (2, parts), in front of the dims of `steps`.

    Angles are reduced as integers, so that quarter turns are exact.
    """
    rows, columns = (
        rearrange(iota(n), [*[None] * k, 0, *[None] * (1 - k + steps.ndim)])
        for k, n in enumerate((2, parts))
    )
    quarters = (steps * 4 + (rows - columns + 2) * period) % (4 * period) - 2 * period
    return cast((cast(period - quarters.abs(), float64) * (math.pi / 2 / period)).sin(), dtype)


def _times(matrices: Value, x: Value) -> Value:
    """Complex numbers by others that are written as matrices."""
    first, *others = (
        matrices.select(1, part) * x.narrow(0, part, 1) for part in range(index(x.shape[0]))
    )
    return sum(others, first)


def _by_convolution(x: Value, sign: int) -> Value:
    """Bluestein's method, from j k = (j**2 + k**2 - (k - j)**2) / 2, at a power of two."""
    length = index(x.shape[1])
    span = 1 << (2 * length - 2).bit_length()
    places = iota(span).unsqueeze(1)
    distances = places.minimum(span - places)
    squares = distances * distances % (2 * length) * sign
    chirp = _turns(squares.narrow(0, 0, length), 2 * length, 2, x.dtype)
    taps = where(distances < length, _turns(-squares, 2 * length, 1, x.dtype).select(1, 0), 0)
    real, imaginary = _transformed(taps * (1 / span), span, 1).split(1)
    response = primitives.concat([real, -imaginary, imaginary, real], 0).unflatten(0, (2, 2))
    spectrum = _transformed(_times(chirp, x).pad((0, 0, 0, span - length)), span, 1)
    return _times(chirp, _transformed(_times(response, spectrum), length, -1).narrow(1, 0, length))
