"""Under `jit`, sizes and numbers behave as Python's own, in the first call and in later ones."""

import copy
import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, readings, tensor_jit

NUMBERS = [3, 4, -5, 0, 1, 2.5, -0.0, 0.0, 7.0, math.inf, math.nan]
BINARY = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor eq ne lt le gt ge"


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (ArithmeticError, TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        return type(error)


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "function", [*(getattr(operator, name) for name in BINARY.split()), divmod, min, max]
)
def test_two_numbers(function):
    compiled = lw.jit(function)
    for a, b in itertools.product(NUMBERS, repeat=2):
        assert outcome(compiled, a, b) == outcome(function, a, b), (a, b)
    for other in (2, -3, 0.5, True, 2**70, 1j, Fraction(1, 3), np.float32(2), np.int8(2)):
        if other == 2**70 and function in (operator.pow, operator.lshift):
            continue
        if isinstance(other, np.generic) and function is operator.pow:
            continue  # it is NumPy's power, and has a test of its own
        for partial in (lambda n, k=other: function(n, k), lambda n, k=other: function(k, n)):
            compiled = lw.jit(partial)
            for number in NUMBERS:
                with np.errstate(all="ignore"):
                    assert outcome(compiled, number) == outcome(partial, number), (number, other)


@pytest.mark.parametrize("scalar", [np.float32(2), np.int8(2)])
def test_a_power_with_a_numpy_scalar_has_numpys_type_and_lanewises_rounding(scalar):
    compiled = lw.jit(operator.pow)
    for pair in [pair for n in NUMBERS for pair in ((n, scalar), (scalar, n))]:
        with np.errstate(all="ignore"):
            if outcome(compiled, *pair) != outcome(operator.pow, *pair):
                got, want = compiled(*pair), operator.pow(*pair)
                assert type(got) is type(want) and np.nextafter(got, want) == want != got, pair


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "function",
    [
        operator.neg, operator.pos, operator.invert, operator.not_, abs, int, float, round, str,
        math.floor, math.sqrt, math.isnan, copy.deepcopy, np.sqrt,
        lambda n: round(n, 1), lambda n: pow(n, 2, 5), lambda n: f"{n:5} {(n,)}",
        lambda n: isinstance(n, int), lambda n: n.bit_length(), lambda n: n in (3, 2.5),
        lambda n: {3: "a", 4: "b"}[n], lambda n: "abcd"[n], lambda n: [0] * n,
        lambda n: list(range(n)),
        lambda n: sum([n, n, 1]), lambda n: (n * n - 1) // 2 % 3, lambda n: math.copysign(1, n),
        lambda n: n if n > 3 else -n, lambda n: str((np.ones(1, np.float32) * n).dtype),
    ],
)  # fmt: skip
def test_one_number(function):
    compiled = lw.jit(function)
    for number in NUMBERS + NUMBERS:
        with np.errstate(all="ignore"):
            assert outcome(compiled, number) == outcome(function, number), number


def test_arithmetic_on_sizes_and_numbers_needs_one_trace():
    def function(x, k, scale):
        n = x.shape[0]
        return x[: n // 2] * (n**-0.5 * scale) + (n**2 - k) % 7, n * k

    compiled = tensor_jit(function)
    cases = [(np.arange(n, dtype=float), n + 3, n / 9) for n in range(4, 30)]
    with readings() as read:
        results = [compiled(*case) for case in cases]
    assert read.call_count == 1
    for case, (y, count) in zip(cases, results):
        assert_same(y, function(*case)[0])
        assert (type(count), count) == (int, function(*case)[1])


def test_branches_and_loops_on_a_size():
    def function(x):
        total = x * 2 if x.shape[0] % 2 else x - 1
        return sum(row for row in x) + total[len(x) // 2], x.shape == (4, 2)

    compiled = tensor_jit(function)
    for length in (3, 4, 5, 1, 4):
        x = np.arange(2.0 * length).reshape(length, 2)
        assert_same(compiled(x)[0], function(x)[0])
        assert compiled(x)[1] is (length == 4)


def test_a_number_that_is_a_size_may_be_0_or_1_later():
    function = tensor_jit(lambda x, n: lw.ones(n, 1) * x[:n].sum() + lw.ones(n))
    for n in (3, 1, 0, 2, 9):
        assert_same(function(np.ones(5, np.float32), n), np.full((n, n), min(n, 5) + 1, np.float32))
    with pytest.raises(lw.ShapeError):
        function(np.ones(5, np.float32), -1)


def test_huge_slice_bounds():
    x = lw.asarray(np.arange(5))
    for key in (
        slice(10**30),
        slice(-(10**30), None),
        slice(None, None, 10**30),
        slice(1, None, -(2**62)),
    ):
        assert x[key].tolist() == list(range(5))[key]
        assert lw.jit(lambda x, key: x[key] + 0)(x, key).tolist() == list(range(5))[key]
