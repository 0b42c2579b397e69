"""Dtypes, options and errors of the math operators, against PyTorch."""

import itertools

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import (
    ALL,
    BFLOAT16,
    FLOATS,
    INTEGERS,
    assert_same,
    counting,
    edge_values,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)

TORCH_INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]


class Eager:
    """PyTorch's functions under one name each."""

    def __getattr__(self, name):
        return getattr(torch if hasattr(torch, name) else torch.nn.functional, name)


def columns(dtype, count=1):
    rng, edges = np.random.default_rng(0), edge_values(dtype)
    grid = np.array(list(itertools.product(edges, repeat=count)), dtype).T
    return [np.concatenate([x, sample(rng, 301, dtype)]) for x in grid]


def compare(function, *arrays, check=assert_same):
    got, want = (
        tensor_jit(lambda *xs: function(lw, *xs))(*arrays),
        function(Eager(), *map(to_torch, arrays)),
    )
    for position, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        try:
            check(ours, from_torch(theirs))
        except AssertionError as error:
            raise AssertionError(f"result {position}") from error


def assert_close(got, want):
    got = np.asarray(got)
    assert got.dtype == want.dtype
    eps = torch.finfo(to_torch(want).dtype).eps * (1 if want.itemsize == 2 else 8)
    np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=eps, atol=eps)


@pytest.mark.parametrize("dtype", [*FLOATS, *TORCH_INTEGERS], ids=str)
def test_rounding_signs_and_clamps(dtype):
    names = "floor ceil trunc round sign signbit isinf isfinite logical_not relu square nan_to_num"

    def function(xp, x):
        clamps = [xp.clamp(x, 1, 7), xp.clamp(x, 7, 1), xp.clamp_min(x, 2), xp.clamp_max(x, 2.5)]
        return (
            [getattr(xp, name)(x) for name in names.split()] + clamps + [xp.hardtanh(x, 1.0, 5.0)]
        )

    compare(function, *columns(dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_functions_of_floats(dtype):
    def function(xp, x, y):
        rounded = [xp.round(x, decimals=places) for places in (-1, 2)]
        replaced = xp.nan_to_num(x, 1.5, 2.0, -3.0)
        close = [xp.isclose(x, y), xp.isclose(x, y, 0.5, 3.0, True)]
        linear = [xp.leaky_relu(x), xp.leaky_relu(x, -2.0), xp.clamp(x, float("nan"))]
        return [*rounded, replaced, *close, *linear, xp.frac(x) + 0, xp.copysign(x, y)]

    compare(function, *columns(dtype, 2))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16", "bool"])
def test_tensor_bounds_and_logic(dtype):
    def function(xp, x, y, z):
        logic = [xp.logical_and(x, y), xp.logical_or(x, y), xp.logical_xor(x, y)]
        clamps = [] if dtype == "bool" else [xp.clamp(x, y, z), xp.clamp(x, y), xp.clamp(x, max=z)]
        return logic + [result + 0 for result in clamps]  # PyTorch picks either zero

    compare(function, *columns(BFLOAT16 if dtype == "bfloat16" else dtype, 3))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations_and_blends(dtype):
    def function(xp, x, y, z):
        names = [
            "silu",
            "mish",
            "gelu",
            "selu",
            "relu6",
            "hardsigmoid",
            "hardswish",
            "logsigmoid",
            "softplus",
        ]
        return [
            *(getattr(xp, name)(x) for name in names),
            *(xp.elu(x, 0.3), xp.celu(x, 2.5), xp.celu(x, -8.0), xp.softplus(x, 2.0, 5.0)),
            *(xp.logit(x), xp.logit(x, 0.125), xp.xlogy(x, y), xp.xlogy(0.0, y)),
            *(xp.lerp(x, y, z), xp.lerp(x, y, 0.3), xp.lerp(x, y, 0.9)),
            *(xp.addcmul(x, y, z, value=0.3), xp.addcdiv(x, y, z, value=-2)),
        ]

    rng = np.random.default_rng(0)
    values = np.array([0, 1, -1, 0.5, 3, -3, 6, np.nan, *rng.uniform(-4, 4, 300)]).astype(dtype)
    compare(function, *(rng.permutation(values) for _ in range(3)), check=assert_close)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16"])
def test_real_functions_promote(dtype):
    names = [
        "exp",
        "log1p",
        "sqrt",
        "rsqrt",
        "reciprocal",
        "sin",
        "tanh",
        "erf",
        "sigmoid",
        "lgamma",
    ]

    def function(xp, x):
        return [getattr(xp, name)(x) for name in names] + [xp.atan2(x, x), xp.copysign(x, -1)]

    compare(function, np.arange(11).astype(dtype), check=assert_close)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_constant_exponents(dtype):
    (x,) = columns(dtype)
    compare(lambda xp, x: [x**k for k in (0, 1, 2, 3, -1, -2, 2.0)], x)
    compare(lambda xp, x: [x**0.5, x**-0.5, x**2.5, x**-3, 2**x, 0.3**x], x, check=assert_close)


def test_new_exponents_and_bounds_compile_nothing():
    x = lw.asarray(np.linspace(0.1, 2, 50, dtype=np.float32))
    lw.clamp(x**1.7, 0.5, 1.5)
    with counting() as counts:
        got = lw.clamp(x**2.3, 0.2, 3.5)
    assert counts["compiles"] == counts["cache_hits"] == 0
    np.testing.assert_allclose(got, np.clip(np.asarray(x) ** 2.3, 0.2, 3.5), rtol=1e-6)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_powers_and_shifts(dtype, each_isa):
    x, y = columns(dtype, 2)
    y[-100:] = np.arange(100)
    bits = 8 * dtype.itemsize

    def power(a, b):
        return pow(a, b, 2**bits) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0

    references = [
        power,
        lambda a, b: a << b if 0 <= b < bits else 0,
        lambda a, b: a >> (b if 0 <= b < bits else bits),
        lambda a, b: a**5,
    ]
    for got, reference in zip(
        tensor_jit(lambda x, y: (x**y, x << y, x >> y, x**5))(x, y), references
    ):
        want = [reference(a, b) % 2**bits for a, b in zip(x.tolist(), y.tolist())]
        assert_same(got, np.array(want, f"uint{bits}").view(dtype))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 5, -3, 0.5, 2.5, True, 2**40 + 1])
def test_exponents_that_are_run_time_arguments(exponent):
    x = np.array([-2, -1, -0.0, 0.5, 1, 3])
    assert_close(lw.asarray(x) ** exponent, from_torch(to_torch(x) ** exponent))


def test_no_tolerance_compares_integers_exactly():
    x = lw.asarray([2**40, 2**40 + 1])
    assert lw.isclose(x, x[0], rtol=0, atol=0).tolist() == [True, False]


def test_power_and_shift_syntax():
    x = lw.asarray([1, 2, 3])
    x **= 2
    x <<= 2
    x >>= 1
    assert (x.tolist(), (2**x).tolist(), (1 << x).tolist()) == ([2, 8, 18], *[[4, 256, 262144]] * 2)


@pytest.mark.parametrize("dtype", [d for d in ALL if d not in FLOATS], ids=str)
def test_integers_are_finite_and_keep_their_sign(dtype):
    x = edge_values(dtype)
    got = tensor_jit(lambda x: (x.isfinite(), x.isinf(), x.signbit(), x.sign()))(x)
    wanted = np.isfinite(x), np.isinf(x), x < 0, x if dtype == np.bool_ else np.sign(x)
    for ours, want in zip(got, wanted):
        assert_same(ours, want)


def test_bounds_beyond_an_integer_dtype():
    x = lw.asarray(np.array([0, 200, 255], np.uint8))
    assert_same(lw.clamp(x, -5, 300), x)
    for bounds in ((300, None), (None, -5)):
        with pytest.raises(lw.ScalarOverflowError, match="does not fit in uint8"):
            lw.clamp(x, *bounds)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f, i, b: i**-1, lw.ArgumentError, "no power -1"),
        (lambda f, i, b: i**300, lw.ScalarOverflowError, "300 does not fit"),
        (lambda f, i, b: b**b, lw.DTypeError, "bool"),
        (lambda f, i, b: f << 1, lw.DTypeError, "needs integers"),
        (lambda f, i, b: b >> b, lw.DTypeError, "bool"),
        (lambda f, i, b: f.clamp(), lw.ArgumentError, "give min, max or both"),
        (lambda f, i, b: i.round(decimals=-1), lw.DTypeError, "needs floats"),
        (lambda f, i, b: f.round(decimals=39), lw.ArgumentError, "1e39 overflows float32"),
        (lambda f, i, b: b.floor(), lw.DTypeError, "bool"),
        (lambda f, i, b: i.gelu(), lw.DTypeError, "needs floats"),
        (lambda f, i, b: f.gelu(approximate="fast"), lw.ArgumentError, "'fast'"),
        (lambda f, i, b: f.celu(0), lw.ArgumentError, "alpha"),
        (lambda f, i, b: f.hardtanh(2, 1), lw.ArgumentError, "above max_val"),
        (lambda f, i, b: f.isclose(f, -1.0), lw.ArgumentError, "negative"),
        (lambda f, i, b: i.addcmul(i, i, value=0.5), lw.DTypeError, "must be an integer"),
        (lambda f, i, b: i.addcdiv(i, i), lw.DTypeError, "needs floats"),
        (lambda f, i, b: i.exp_(), lw.DTypeError, "cannot write a result of dtype float32"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(*(lw.ones(3, dtype=dtype) for dtype in (lw.float32, lw.int8, lw.bool)))
