"""Operands of different dtypes, 0-d tensors and Python numbers."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import (
    ALL,
    FLOATS,
    INTEGERS,
    assert_same,
    edge_values,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)

IN_TORCH = [dtype for dtype in ALL if dtype.kind != "u" or dtype.itemsize == 1]


def promoted(a, b):
    """PyTorch's dtype, and NumPy's where PyTorch has none."""
    try:
        dtype = torch.result_type(
            *(to_torch(x) if isinstance(x, np.ndarray) else x for x in (a, b))
        )
    except RuntimeError:
        if (
            a.ndim != getattr(b, "ndim", None)
            and a.dtype.kind in "iu"
            and np.asarray(b).dtype.kind in "iu"
        ):
            return (a if a.ndim >= np.ndim(b) else b).dtype
        return np.result_type(a, b)
    return from_torch(torch.empty(0, dtype=dtype)).dtype


def test_the_dtype_of_every_pair():
    operands = [np.ones(shape, dtype) for dtype in ALL for shape in [(), (2,)]]
    numbers = [True, 2, 2.5]
    # Only dtypes come back, so no kernel is compiled.
    dtypes_of = tensor_jit(
        lambda xs: [[((a * b).dtype, (b * a).dtype) for b in xs + numbers] for a in xs]
    )
    for a, row in zip(operands, dtypes_of(operands)):
        for b, got in zip(operands + numbers, row):
            assert got == (promoted(a, b),) * 2, (a, b)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_the_values_of_every_pair(dtype):
    rng = np.random.default_rng(0)
    a, *others = (sample(rng, 700, kind, edges=0.4) for kind in [dtype, *ALL])
    results = tensor_jit(lambda a, others: [(a + b, a < b, a == b) for b in others])(a, others)
    for b, (total, less, equal) in zip(others, results):
        x, y = (
            from_torch(to_torch(v).to(to_torch(np.ones(0, promoted(a, b))).dtype)) for v in (a, b)
        )
        with np.errstate(all="ignore"):
            assert_same(total, x + y)
            if a.dtype not in FLOATS and b.dtype not in FLOATS:
                x, y = a.astype(object), b.astype(object)
            assert_same(less, x < y)
            assert_same(equal, x == y)


def with_a_number(library, x, number):
    results = [x + number, x - number, number - x, x * number, number * x, x / number]
    results += [x < number, x == number, library.where(x > 1, x, number)]
    return [
        *results,
        library.remainder(x, number),
        library.fmod(x, number),
        library.div(x, number, rounding_mode="trunc"),
    ]


@pytest.mark.parametrize("dtype", IN_TORCH[1:], ids=str)
def test_numbers_and_0d_tensors_act_as_in_pytorch(dtype):
    x = sample(np.random.default_rng(1), 256, dtype)
    compiled = tensor_jit(lambda x, number: with_a_number(lw, x, number))
    for number in (3, 101, 0.1, -2.7, np.array(0.3), np.array(5)):
        theirs = to_torch(number) if isinstance(number, np.ndarray) else number
        wanted = with_a_number(torch, to_torch(x), theirs)
        for got, want in zip(compiled(x, number), wanted):
            assert_same(got, from_torch(want))


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_alpha_rounds_once(dtype):
    rng = np.random.default_rng(2)
    a, b = sample(rng, 256, dtype), sample(rng, 256, dtype)
    exact = [list(map(Fraction, x.tolist())) for x in (a, b)]
    for name, sign in (("add", 1), ("sub", -1)):
        want = np.array([float(x + sign * 3 * y) for x, y in zip(*exact)])
        want = want.astype(int) if dtype == "int16" else want
        assert_same(getattr(lw, name)(a, b, alpha=3), want.astype(dtype))


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_integers_compare_exactly_with_any_integer(dtype):
    x = edge_values(dtype)
    comparisons = (operator.lt, operator.ge, operator.eq)
    compare = tensor_jit(lambda x, n: [(f(x, n), f(n, x)) for f in comparisons])
    for bits, sign, nudge in itertools.product([0, 7, 8, 31, 32, 63, 64, 80], [1, -1], [0, -1]):
        number = sign * 2**bits + nudge
        for function, (forward, backward) in zip(comparisons, compare(x, number)):
            assert forward.tolist() == [function(v, number) for v in x.tolist()]
            assert backward.tolist() == [function(number, v) for v in x.tolist()]


def test_numbers_at_the_edges():
    assert_same(lw.add(np.uint8([1]), 257), np.uint8([2]))  # wraps, as in PyTorch
    assert_same(lw.add(np.uint64([1]), 2**64 - 2), np.uint64([2**64 - 1]))
    assert_same(lw.mul(np.ones(1), 10**30), np.array([1e30]))
    assert_same(lw.add(np.ones(1, np.float32), 1e300), np.float32([math.inf]))
    for number in (0.0, -0.0, math.nan, math.inf, 5e-324, 1, True):
        assert_same(lw.mul(np.ones(2), number), np.full(2, number, float))
    assert_same(lw.add(np.zeros(1, bool), True), np.ones(1, bool))
    assert_same(lw.add(np.zeros(1, bool), 1), np.ones(1, np.int64))
    for huge in (10**400, -(10**400)):
        with pytest.raises(lw.ScalarOverflowError):
            lw.add(np.ones(1), huge)


def test_a_numpy_scalar_counts_as_a_python_number():
    x = np.float32([1, 2])
    for number in (np.float64(2), np.int64(2), np.float16(2), FLOATS[1].type(2)):
        assert_same(lw.asarray(x) * number, x * 2)
        assert_same(number * lw.asarray(x), x * 2)
        assert_same(tensor_jit(lambda x, number=number: x * number)(x), x * 2)
