"""Quotients and remainders, against exact rational arithmetic."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_same,
    edge_values,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)


@tensor_jit
def divisions(a, b):
    return lw.fmod(a, b), lw.remainder(a, b), a // b, lw.div(a, b, rounding_mode="trunc")


def integer_results(a, b, dtype):
    floors = [x // y for x, y in zip(a, b)]
    truncations = [math.trunc(Fraction(x, y)) for x, y in zip(a, b)]
    rests = [[x - q * y for x, y, q in zip(a, b, quotients)] for quotients in (truncations, floors)]
    wrapped = [[value % 2**64 for value in row] for row in (*rests, floors, truncations)]
    return np.array(wrapped, np.uint64).astype(dtype)


@functools.cache
def integer_case(dtype):
    rng, edges = np.random.default_rng(0), edge_values(dtype)
    if dtype.itemsize == 8:  # where a float64 stops holding every integer
        edges = np.append(
            edges, np.array([2**k + d for k in (32, 52, 53) for d in (-1, 0, 1)], dtype)
        )
    a, b = (np.append(grid, sample(rng, 3000, dtype)) for grid in np.meshgrid(edges, edges))
    b[b == 0] = 3
    # Multiples of the divisor and their neighbours are where a rounded quotient goes wrong.
    a[-1500:] = a[-1500:] // np.maximum(b[-1500:], 1) * b[-1500:] - rng.integers(
        2, size=1500, dtype=dtype
    )
    small = np.argsort(np.maximum(abs(a.astype(float)), abs(b.astype(float))), kind="stable")
    a, b = np.append(a, a[small]), np.append(b, b[small])  # so that some vectors are all small
    return a, b, integer_results(a.tolist(), b.tolist(), dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers(dtype, each_target):
    a, b, wanted = integer_case(dtype)
    for got, want in zip(divisions(a, b), wanted):
        assert_same(got, want)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_by_a_number(dtype):
    a = integer_case(dtype)[0][:600]
    info = np.iinfo(dtype)
    for divisor in [1, 7, info.max] + [-1, -7, info.min] * (info.min < 0):
        wanted = integer_results(a.tolist(), [divisor] * len(a), dtype)
        results = [divisions(a, divisor)]
        if abs(divisor) == 7 or divisor == -1:  # a literal is compiled in
            results.append(tensor_jit(lambda a, divisor=divisor: divisions(a, divisor))(a))
        for result in results:
            for got, want in zip(result, wanted):
                assert_same(got, want)


def float_results(x, y):
    """fmod and the floor of the quotient, exactly."""
    if not math.isfinite(x) or math.isnan(y) or y == 0:
        return math.nan, math.nan if y else math.copysign(math.inf, y) * x
    if math.isinf(y):
        return x, -1 if x * math.copysign(1, y) < 0 else x / y
    ratio = Fraction(x) / Fraction(y)
    rest = math.copysign(Fraction(x) - math.trunc(ratio) * Fraction(y), x)
    return rest, math.floor(ratio) or math.copysign(0, x) * math.copysign(1, y)


@functools.cache
def float_case(dtype):
    rng, edges = np.random.default_rng(1), edge_values(dtype)
    bits = np.dtype(f"u{dtype.itemsize}")
    anything = rng.integers(0, np.iinfo(bits).max, (2, 2500), bits)
    anything[1, :500] >>= rng.integers(5, 8 * bits.itemsize, 500, bits)  # tiny and subnormal
    anything[0, :250] >>= rng.integers(1, 8 * bits.itemsize, 250, bits)
    with np.errstate(all="ignore"):
        divisors = sample(rng, 1500, dtype)
        multiples = (
            np.floor(2 ** rng.uniform(0, 7.2 * bits.itemsize, 1500)) * divisors.astype(float)
        ).astype(dtype)
        grids = [grid.ravel() for grid in np.meshgrid(edges, edges)]
        a, b = map(np.concatenate, zip(grids, anything.view(dtype), (multiples, divisors)))
        return a, b, list(map(float_results, a.astype(float).tolist(), b.astype(float).tolist()))


def is_nearest(got, exact, dtype):
    """Whether no value of the dtype is nearer to the exact one."""
    if isinstance(exact, float):
        return repr(got) == repr(exact)
    with np.errstate(over="ignore"):
        rounded = float(
            dtype.type(
                float(exact)
                if abs(exact) < 2**1024 - 2**970
                else math.inf * (1 if exact > 0 else -1)
            )
        )
    return got == rounded or (
        math.isfinite(got + rounded) and abs(int(got) - exact) <= abs(int(rounded) - exact)
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(dtype, each_target):
    a, b, exact = float_case(dtype)
    fmod, remainder, floor, truncated = divisions(a, b)
    rests = np.array([rest for rest, _ in exact]).astype(dtype)
    assert_same(fmod, rests)
    with np.errstate(all="ignore"):
        assert_same(remainder, np.where((rests != 0) & ((rests < 0) != (b < 0)), rests + b, rests))
    assert_same(truncated, from_torch(torch.div(to_torch(a), to_torch(b), rounding_mode="trunc")))
    floors = zip(a, b, floor.double().tolist(), exact)
    assert [
        (x, y, got) for x, y, got, (_, want) in floors if not is_nearest(got, want, dtype)
    ] == []


def test_known_traps():
    assert lw.remainder(lw.asarray([1e9]), 3).item() == 1
    assert lw.floor_divide(np.ones(1), 0.1).item() == 9
    assert lw.remainder(lw.asarray([-1e-10]), 1).item() == 1


@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
@pytest.mark.parametrize("length", [5, 300_001])
def test_an_integer_zero_divisor_raises_and_writes_nothing(name, length):
    a, b = np.arange(length), np.full(length, 3)
    b[-1] = 0
    for divisor in (b, 0, np.zeros((), np.int64)):
        with pytest.raises(ZeroDivisionError, match=name) as caught:
            getattr(lw.asarray(a), f"{name}_")(divisor)
        assert isinstance(caught.value, lw.ZeroDivisorError)
        assert_same(a, np.arange(length))


def test_only_zeros_that_divide_something_raise():
    b = np.int32([1, 0, 2, 0, 3, 0])
    assert lw.remainder(np.int32([7, 7, 7]), b[::2]).tolist() == [0, 1, 1]
    assert lw.remainder(np.zeros((0, 6), np.int32), b).shape == (0, 6)
    with pytest.raises(lw.ZeroDivisorError):  # 256 is 0 as a uint8
        lw.remainder(np.uint8([1]), 256)
    with pytest.raises(lw.ZeroDivisorError):  # as eagerly, though nothing uses the result
        tensor_jit(lambda b: (b // b, b)[1])(b)
