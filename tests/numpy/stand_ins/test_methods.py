"""Attributes, methods and NumPy's calls on stand-ins, against NumPy's own."""

import itertools
import operator
import pickle

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.errors import UnsupportedError
from lanewise.ir.sizes import hint
from lanewise.numpy import calls
from tests.support import assert_same, sample
from tests.support.stand_ins import (
    DTYPES,
    EVERY_CASE,
    attempt,
    check,
    check_fails,
    on_jit,
    on_stand_ins,
    routed,
    while_tracing,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

GRID = np.random.default_rng(0).normal(size=(3, 4))
REDUCTIONS = "sum prod mean std var max min any all argmax argmin cumsum cumprod"
OTHERS = "copy ravel flatten squeeze transpose view conj"

# Each is valid for a matrix, and may be for an array of no dims and for a scalar.
CALLS = [
    *map(operator.methodcaller, f"{REDUCTIONS} {OTHERS}".split()),
    *(operator.methodcaller(name, -1) for name in REDUCTIONS.split()),
    operator.attrgetter("T", "real", "imag"),
    lambda a: (a.ndim, a.size, a.shape, a.itemsize, a.nbytes, np.ndim(a), np.shape(a), np.size(a)),
    lambda a: (a.astype(np.float32), a.astype(a.dtype), a.astype(a.dtype, copy=False)),
    lambda a: (a.reshape(-1), a.reshape(a.shape), a.T.reshape(1, -1), a.reshape(-1, order="F")),
    lambda a: (a.T.ravel(), a.T.ravel("F"), a.T.ravel("A"), a.T.flatten("F"), a.ravel("K")),
    lambda a: (a.mT, a.transpose(1, 0), a.transpose((0, 1)), a.swapaxes(0, 1), a[:, :1].squeeze(1)),
    lambda a: (a.clip(0, 1), a.clip(max=1), a.repeat(2)),
    lambda a: (a.dot(a.T * 1), a @ a[0], np.vecdot(a, a), np.matvec(a, a[0]), np.vecmat(a[0], a.T)),
    lambda a: (a.take([2, 0], 1), a.diagonal(), a.trace()),
    lambda a: (a.argsort(kind="stable"), a.max(0, keepdims=True), a.std(0, ddof=1)),
    lambda a: (np.asarray(a), np.array(a), np.copy(a), np.zeros_like(a), np.where(a, a, 1)),
    lambda a: (np.reshape(a, a.shape), np.transpose(a), np.squeeze(a), np.flip(a), np.ravel(a)),
    lambda a: (np.median(a), np.count_nonzero(a), np.atleast_1d(a), (a * 1).round(), np.dot(a, 2)),
    lambda a: (np.float64(a), np.bool_(a), np.float32([a, a])),
    lambda a: (np.add.reduce(a), np.multiply.reduce(a, None), np.fmax.reduce(a)),
    lambda a: (np.add.outer(a, a), np.multiply.outer(a, 2)),
    lambda a: (np.logical_xor.reduce(a), np.minimum.reduce(a, None, initial=1, where=a > 0)),
    lambda a: [x.accumulate(a, 1) for x in (np.add, np.maximum, np.logical_or, np.logical_xor)],
    lambda a: list(a),
]  # fmt: skip


def compiled(function):
    return routed(function) if hasattr(function, "__code__") else function


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_result_types(dtype):
    for x in (np.ones((3, 4), dtype), np.ones((), dtype), dtype.type(1)):
        results = while_tracing(lambda a: [attempt(compiled(f), a) for f in CALLS], x)
        for place, (function, got) in enumerate(zip(CALLS, results)):
            assert got == attempt(function, x) or (got is None and not x.ndim), (place, x)


@pytest.mark.parametrize("dtype", DTYPES if EVERY_CASE else ["int16"], ids=str)
def test_values_and_aliasing(dtype):
    x = np.random.default_rng(0).integers(0, 4, (3, 4)).astype(dtype)
    for first in range(0, len(CALLS), 8):
        part = CALLS[first : first + 8]
        check(lambda a, part=part: [(f if type(a) is type(x) else compiled(f))(a) for f in part], x)


def test_order():
    def copies(a):
        return a.copy(), a.copy("K"), a.copy("A"), a.T.copy("F"), a.astype("f4"), np.copy(a), a + 1

    for x in (GRID, GRID.T):
        got, want = on_stand_ins(copies, x), copies(x)
        assert [y.strides for y in got] == [y.strides for y in want]


def test_a_ufuncs_result_is_laid_out_as_numpys():
    def sums(*arrays):
        return [x.T.T + y for x in arrays for y in (*arrays, arrays[1][:, :1], arrays[2][0])]

    arrays = [np.ones((2, 2, 2)).transpose(order) for order in itertools.permutations(range(3))]
    for got, want in zip(while_tracing(sums, *arrays), sums(*arrays), strict=True):
        assert tuple(8 * hint(step) for step in got.tensor._alias.type.strides) == want.strides


def test_a_view_comes_back_read_only_where_numpys_is():
    def views(a):
        return a.diagonal(), np.broadcast_to(a * 2, (2, 3, 4))[0], np.broadcast_to(a, a.shape), a.T

    x = GRID.copy()
    assert [view.flags.writeable for view in on_jit(views, x)] == [False, False, False, True]
    assert x.flags.writeable


def test_index_tricks():
    def grids(a, k):
        rows, columns = a.shape
        dense = (
            np.mgrid[:rows, 1:columns:2],
            np.mgrid[-1:1:5j, 0:k],
            np.mgrid[0:1:0.25],
            np.mgrid[:k],
        )
        joined = np.r_[0, a[0], k], np.r_[a, a], np.r_[True, a[0] > 0], np.r_[1:k, 0:1:3j]
        return *dense, *np.ogrid[:rows, -k:k], *joined, np.c_[a, a[:, 0]], np.c_[a[0], a[1]]

    check(grids, GRID.astype(np.float32), 3, run=on_jit)


def test_methods_in_place():
    def change(a, b):
        a.sort()
        a[1:].T.sort(axis=1)
        b[0].fill(a[0, 0])
        b.view(np.int64)[1] += 1
        b.ravel()[-1] = 5
        b.flatten()[-2] = 6
        b.T.ravel()[-3] = 7

    check(change, GRID, GRID)


def test_out_where_and_dtype():
    def write(a, b):
        same = np.divide(1, a, out=b, where=a > 0) is b and np.add(a[0], 1, b[1:2]).shape == (1, 4)
        np.multiply(a, 10, out=(whole := np.zeros_like(a, "i2")), casting="unsafe")
        np.divmod(a[0], 0.25, out=(a[1], a[2]))
        np.add.reduce(a, out=b[2])
        return same, whole, np.add(whole, whole, dtype=np.float32), np.sum(a, 0, out=b[0]) is None

    check(write, GRID, GRID * 2)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_at(name):
    def update(a, places, values):
        at = getattr(np, name).at
        at(a, places, 2)
        at(a, (places, places + 1), values)
        at(a[1:], (slice(None), places), values)
        at(a, 0, values[0])

    check(update, GRID.astype("f4"), np.array([2, 0, 2]), GRID[:, 1], ulps=32)


def test_python_numbers_from_data():
    def numbers(a):
        return a.item(5), a.item(1, 2), a[:1, 0].item(), round(a[0, 0] * 25), (a > 0).item(0)

    check(numbers, GRID)
    check(lambda a: (a > 0).nonzero(), GRID)
    check(lambda a: (round(a.sum(), 2), np.int8(a[0, 0] * 99), np.allclose(a, a)), GRID)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.item(),
        lambda a: a.astype(int, casting="safe"),
        lambda a: a.astype(int).__iadd__(a),
        lambda a: a[0].__iadd__(a),
        lambda a: operator.setitem(a[0, 0], (), 1),
        lambda a: a.imag.fill(1),
        lambda a: a.diagonal()[1:].fill(1),
        lambda a: np.add(a, 1, out=np.broadcast_to(a, a.shape)),
        lambda a: np.cumsum(a, 0, out=a.imag),
        lambda a: np.uint8(a.size * 100),
        lambda a: round(a[0, 0] * np.inf),
        lambda a: a.reshape(5, -1),
        lambda a: a[:0].max(),
        lambda a: np.maximum.reduce(a[:0]),
        lambda a: a.sum(2),
        lambda a: a @ a,
        lambda a: a & 1,
        lambda a: len(a[0, 0, ...]),
        lambda a: list(a[0, 0]),
    ],
)
def test_what_numpy_refuses_fails(function):
    check_fails(function, GRID)


@pytest.mark.parametrize(
    "function",
    [
        *(bool, int, float, complex, str, repr, format, pickle.dumps, np.asarray, operator.index),
        *map(operator.attrgetter, ["tolist", "strides", "base", "nonsense"]),
        lambda a: a.astype(">f4"),
        lambda a: a * [1, 2],
        lambda a: calls.call(np.random.normal, (), {}),
        lambda a: calls.call(np.save, ("file", a), {}),
        lambda a: calls.call(np.frompyfunc(print, 1, 1), (1,), {}),
    ],
)
def test_nothing_leaks(function):
    with pytest.raises(UnsupportedError):
        while_tracing(lambda a: function(a), np.int64(1))


def test_pure_questions_have_plain_answers():
    def questions(a, k):
        types = np.result_type(a, k), np.issubdtype(a.dtype, np.floating), np.finfo(a.dtype).eps
        return *types, np.isscalar(a), np.isscalar(k), np.sqrt(2.0), np.prod((2, 3)), np.uint8(7)

    x = sample(np.random.default_rng(0), 3, "f4")
    assert list(map(repr, while_tracing(questions, x, 2))) == list(map(repr, questions(x, 2)))


def test_a_constant_array_is_fresh():
    def window(a):
        weights = np.hanning(a.shape[1])
        weights[0] += 1
        return weights, np.sqrt([1, 4]), a * weights

    check(window, GRID)


def test_what_only_a_tensor_has_acts_on_the_tensor():
    def extended(a):
        return a.unfold(1, 2, 1), a.std(dim=0), a.softmax(1)

    for got, want in zip(on_stand_ins(extended, GRID), extended(lw.asarray(GRID))):
        assert type(got) is lw.Tensor
        assert_same(got, want)


def test_a_tensor_operand_keeps_its_rules():
    def mixed(a, x):
        b = a.copy()
        b += x
        widened = a + x, a < x, np.add(x, a), np.max(x), np.maximum(x, a.size), np.asarray(x), b
        return *widened, a[0, 0] * x, x * a[0, 0], x + a, x < a, x.maximum(a), lw.exp(a), x[a > 0]

    x = lw.asarray(GRID, dtype=lw.float32)
    for got, want in zip(on_jit(mixed, GRID, x), mixed(GRID, x), strict=True):
        assert type(got) is type(want)
        assert_same(got, want)


def test_lanewises_own_numpy_functions_give_arrays():
    def statistics(a, call=lambda function, args, kwargs: function(*args)):
        return call(lnp.median, (a,), {}), call(lnp.mode, (a,), {}), call(lnp.sort, (a,), {})

    for got, want in zip(on_stand_ins(lambda a: statistics(a, calls.call), GRID), statistics(GRID)):
        assert type(got) is type(want)
        assert_same(got, want)
