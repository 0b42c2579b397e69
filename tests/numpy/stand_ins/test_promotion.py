"""Operators and ufuncs over all pairs of dtypes. `make stand-ins` compiles every pair."""

import itertools
import operator
import random

import numpy as np
import pytest

from lanewise.numpy import calls
from lanewise.numpy.arrays import POWERS_MAY_KEEP_DTYPE
from lanewise.numpy.ufuncs import TRANSLATED
from lanewise.tracing import trace
from tests.support import assert_same, edge_values
from tests.support.stand_ins import (
    DTYPES,
    EVERY_CASE,
    assert_close,
    attempt,
    check,
    check_fails,
    on_stand_ins,
    while_tracing,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
BINARY = [getattr(operator, f"__{name}__") for name in f"{_ARITHMETIC} eq lt ge matmul".split()]
IN_PLACE = [getattr(operator, f"__i{name}__") for name in _ARITHMETIC.split()]
UNARY = [operator.neg, operator.pos, operator.abs, operator.invert]
ELEMENTWISE = [ufunc for ufunc in TRANSLATED if ufunc.signature is None]
PAIRS = list(itertools.product(DTYPES, repeat=2))
EXACT = """add subtract multiply divide floor_divide remainder fmod divmod modf negative absolute
sign floor ceil trunc rint sqrt square copysign heaviside ldexp nextafter reciprocal"""


def sampled(cases, count):
    return cases if EVERY_CASE else random.Random(0).sample(cases, count)


def assert_same_types(functions, *arguments):
    def types(*operands):
        return [attempt(function, *operands) for function in functions]

    for function, got, want in zip(functions, while_tracing(types, *arguments), types(*arguments)):
        may_refuse = function is operator.pow and POWERS_MAY_KEEP_DTYPE
        assert got == want or (got is None and may_refuse), (function, arguments)


@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_result_types_of_all_pairs(left):
    functions = [*BINARY, *IN_PLACE, divmod, *(x for x in ELEMENTWISE if x.nin == 2)]
    for right in DTYPES:
        assert_same_types(functions, np.ones(2, left), np.ones(2, right))
    for right in sampled(DTYPES, 3):
        assert_same_types(BINARY + IN_PLACE, left.type(1), right.type(1))
        assert_same_types(BINARY + IN_PLACE, np.ones((), left), right.type(1))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_result_types_with_one_operand_or_a_python_number(dtype):
    for x in (np.ones(2, dtype), dtype.type(1)):
        assert_same_types(UNARY + [x for x in ELEMENTWISE if x.nin == 1], x)
        for number in (True, 2, -1, 300, 2**63, 0.5):
            assert_same_types(BINARY + IN_PLACE, x, number)
            assert_same_types([f for f in BINARY if f is not operator.pow], number, x)


def check_values(arity, *operands):
    wanted = {}
    for ufunc in ELEMENTWISE:
        if ufunc.nin == arity and attempt(ufunc, *operands) is not None:
            wanted[ufunc] = ufunc(*operands)
            if ufunc is np.reciprocal and operands[0].dtype.kind != "f":
                del wanted[ufunc]
    results = on_stand_ins(lambda *xs: [calls.call(x, xs, {}) for x in wanted], *operands)
    for (ufunc, want), got in zip(wanted.items(), results):
        try:
            for pair in zip(got, want) if ufunc.nout > 1 else [(got, want)]:
                (assert_same if ufunc.__name__ in EXACT.split() else assert_close)(*pair)
        except AssertionError as error:
            raise AssertionError(f"{ufunc.__name__}: {error}") from None


@pytest.mark.parametrize("dtype", DTYPES if EVERY_CASE else ["int16", "float64"], ids=str)
def test_values_of_unary_ufuncs(dtype):
    check_values(1, edge_values(dtype))


@pytest.mark.parametrize("dtypes", [*sampled(PAIRS, 2), ("f8", "f8"), ("f8", "i4")], ids=str)
def test_values_of_binary_ufuncs(dtypes):
    a, b = map(edge_values, dtypes)
    check_values(2, np.repeat(a, b.size), np.tile(b, a.size))


def test_powers_at_their_limits():
    def powers(a):
        return [[x**p for p in (0, 1, 2, -1, 0.5, -0.5, 1.5)] for x in (a, a[0], a[1])]

    check(powers, np.array([-np.inf, -0.0, 0.0, -2, 2, np.inf, np.nan]))
    check(lambda a: (a**2, a**3, np.reciprocal(a + 1)), np.array([False, True]))
    check_fails(lambda a: a**-1, np.arange(3))
    check_fails(lambda a: 2 ** (a - 1), np.arange(3))


def test_a_python_number_that_depends_on_data_is_weak():
    def mixed(a, k):
        return a + k.item(), a * (k / 2).item(), a < (k * 100).item(), np.where(a > 1, a, k.item())

    check(mixed, np.uint8([1, 255]), np.int64(7))
    check(mixed, np.float32([1, 2]), np.int64(7))
    check_fails(lambda a, k: a + k.item(), np.uint8([1, 2]), np.int64(256))


def test_numbers_and_sizes_are_not_pinned():
    def guards(a, k, x):
        np.divide(np.maximum(a, k) * x, a.size) + np.sqrt(k) + np.float32(x) + np.prod(a.shape)
        scope = trace.current().graph.scope
        return scope.bind([9, 4, 77, -1.5]) is not None

    assert while_tracing(guards, np.ones((2, 3), np.int8), 5, 2.5)
