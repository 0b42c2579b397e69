"""NumPy's own functions and ufuncs on tensors, against the same calls on arrays."""

from collections import deque

import numpy as np
import pytest

import lanewise as lw
from lanewise.numpy.ufuncs import UFUNCS
from tests.support import assert_same, counting, edge_values, sample, tensor_jit

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROUNDED = """exp exp2 expm1 log log2 log10 log1p logaddexp hypot power float_power sin cos tan sinh
cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh deg2rad rad2deg radians degrees"""
EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)  # NumPy leaves the sign of a zero open


def assert_close(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind != "f":
        return assert_same(got, want)
    info = np.finfo(want.dtype)
    np.testing.assert_allclose(got, want, rtol=8 * info.eps, atol=8 * info.smallest_subnormal)


def check_ufuncs(arity, *operands):
    """Every ufunc that NumPy defines for the operands, traced in one program."""
    wanted = {}
    for ufunc in UFUNCS:
        if ufunc.nin == arity and ufunc is not np.matmul:
            try:
                wanted[ufunc] = ufunc(*operands)
            except (TypeError, ValueError):
                continue
            if ufunc in (np.power, np.reciprocal) and wanted[ufunc].dtype.kind != "f":
                del wanted[ufunc]
    ufuncs = [*wanted]
    results = tensor_jit(lambda *xs: [ufunc(*xs) for ufunc in ufuncs])(*operands)
    for (ufunc, want), got in zip(wanted.items(), results):
        is_rounded = ufunc.__name__ in ROUNDED.split() or ufunc in EXTREMES
        try:
            (assert_close if is_rounded else assert_same)(got, want)
        except AssertionError as error:
            raise AssertionError(f"{ufunc.__name__}: {error}") from None


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float32"])
def test_unary_ufuncs(dtype):
    check_ufuncs(1, edge_values(dtype))


@pytest.mark.parametrize(
    "dtypes",
    [("bool", "bool"), ("int8", "uint8"), ("int64", "uint64"), ("int32", "float32"), ("f4", "f4")],
    ids=str,
)
def test_binary_ufuncs(dtypes):
    a, b = map(edge_values, dtypes)
    check_ufuncs(2, np.repeat(a, b.size), np.tile(b, a.size))


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize("number", [True, 3, 0.1, 1e300, np.float32(2.5), np.int64(-3), [0.5]])
def test_python_numbers_are_weak_and_numpy_scalars_are_not(dtype, number):
    x = edge_values(dtype)
    for ufunc in (np.multiply, np.less):
        got = ufunc(lw.asarray(x), number)
        assert isinstance(got, lw.Tensor)
        assert_same(got, ufunc(x, number))


def test_a_numpy_scalar_on_the_left_does_not_widen_floats():
    x = np.float32([1, 2])
    assert_same(np.float64(0.1) / lw.asarray(x), 0.1 / x)
    assert_same(np.int64(300) - lw.asarray([1, 2], dtype=lw.uint8), np.int64([299, 298]))


def test_integers_beyond_the_dtype_compare_but_do_not_add():
    x = edge_values("uint8")
    assert_same(np.less(lw.asarray(x), 1000), x < 1000)
    assert_same(np.equal(-1, lw.asarray(x)), x == -1)
    with pytest.raises(OverflowError):
        np.add(lw.asarray(x), 1000)


def test_integer_powers_must_not_be_negative():
    x = np.arange(-2, 4)
    assert_same(np.power(lw.asarray(x), abs(x)), np.power(x, abs(x)))
    with pytest.raises(ValueError, match="negative"):
        np.power(lw.asarray(x), x)


def test_dtype_and_out():
    x = np.arange(200, 206, dtype=np.uint8)
    assert_same(np.add(lw.asarray(x), x, dtype=np.int32), np.add(x, x, dtype=np.int32))
    for out in (np.zeros((2, 6)), lw.zeros((2, 6), dtype=lw.float64)):
        assert np.add(lw.asarray(x), x, out=out) is out
        assert_same(out, np.add(x, x, out=np.zeros((2, 6))))
    with pytest.raises(TypeError, match="cast"):
        np.sqrt(lw.asarray(x), out=x)
    with pytest.raises(ValueError, match="shape"):
        np.add(lw.asarray(x[None]), 1, out=x)
    assert x[0] == 200


def test_an_array_on_the_left():
    array, tensor = np.arange(6.0), lw.asarray(np.arange(6.0)[::-1], names=("x",))
    total = array + tensor
    assert (total.names, total.tolist()) == (("x",), [5.0] * 6)
    assert (array < tensor).tolist() == [True] * 3 + [False] * 3
    assert (array @ tensor).item() == 20
    same = array
    array += tensor
    assert array is same and array.tolist() == [5.0] * 6
    array[1:] -= lw.asarray(array)[:-1]
    assert array.tolist() == [5.0] + [0.0] * 5
    counts = np.zeros(6, int)
    with pytest.raises(TypeError):
        counts += tensor


CALLS = [
    *(
        lambda x, f=f, options=options: f(x, **options)
        for f in (np.sum, np.mean, np.var, np.max, np.argmin, np.any, np.count_nonzero)
        for options in ({}, {"axis": 0}, {"axis": -1, "keepdims": True})
    ),
    lambda x: np.sum(x, (0, 2), np.float64),
    lambda x: np.sum(x, axis=()),
    lambda x: np.std(x, (1, 2), ddof=1),
    lambda x: np.nansum(x, 1) + np.nanmean(x, 1) + np.prod(x, 1),
    lambda x: np.all(x, 0) & (np.amin(x, 0) < np.amax(x, 0)) & (np.min(x, 0) < np.argmax(x, 0)),
    lambda x: np.add.reduce(x),
    lambda x: np.maximum.reduce(x, axis=(0, 1), keepdims=True),
    lambda x: np.cumsum(x),
    lambda x: np.cumprod(x, 1),
    lambda x: np.where(x, x, 0.5),
    lambda x: np.where(x > 2, 1, np.float32(2)),
    lambda x: np.clip(x, 2, 1000),
    lambda x: np.clip(x, None, np.float64(2.5)),
    lambda x: np.round(x / 3, 1),
    lambda x: np.zeros_like(x) + np.ones_like(x) + np.full_like(x, 2.7),
    lambda x: np.zeros_like(x, dtype=bool),
    lambda x: np.astype(np.copy(x), np.int16),
    lambda x: np.reshape(np.transpose(x), np.array([6, -1])),
    lambda x: np.ravel(np.transpose(x, (1, 0, 2))),
    lambda x: np.moveaxis(np.swapaxes(x, 0, 1), 0, -1),
    lambda x: np.squeeze(np.expand_dims(x, (0, -1)), 0),
    lambda x: np.squeeze(np.flip(x[:1], (1, 2))),
    lambda x: np.diff(x, 2, axis=1),
    lambda x: np.concatenate([x, np.ones((2, 3, 1), np.int64)], axis=-1),
    lambda x: np.concatenate((x, x[0]), axis=None),
    lambda x: np.stack([x, x > 1], -1),
    lambda x: np.dot(x, np.arange(4)),
    lambda x: np.matmul(x, np.ones((4, 2), np.float32)),
]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_functions_trace_with_numpys_dtypes(dtype):
    x = np.random.default_rng(0).integers(0, 6, (2, 3, 4)).astype(dtype)
    calls = [call for call in CALLS if dtype == "float32" or "round" not in call.__code__.co_names]
    results = tensor_jit(lambda x: [call(x) for call in calls])(x)
    for call, got in zip(calls, results):
        assert_close(got, call(x))


def test_eager_calls_give_tensors_and_take_names():
    x = sample(np.random.default_rng(1), (4, 6), np.int32)
    named = lw.asarray(x, names=("time", "x"))
    total = np.sum(named, axis="time")
    assert total.names == ("x",)
    assert_same(total, x.sum(0))
    assert np.sqrt(abs(named)).names == ("time", "x")
    assert (np.shape(named), np.ndim(named), np.size(named), np.size(named, 1)) == (
        (4, 6),
        2,
        24,
        6,
    )


def test_the_extreme_of_nothing_is_a_value_error():
    with pytest.raises(ValueError, match="empty"):
        np.max(lw.zeros((0, 3)), axis=0)


def test_a_traced_expression_is_one_kernel():
    x = np.linspace(0, 5, 100, dtype=np.float32)
    with counting() as grown:
        got = tensor_jit(lambda x: np.log1p(np.maximum(x - 1, 0) % 3))(x)
    assert grown["launches"] == 1
    assert_close(got, np.log1p(np.maximum(x - 1, 0) % 3))


UNTRANSLATED = [
    lambda x: np.cbrt(x),
    lambda x: np.add(x, 1j),
    lambda x: np.add(x, x, where=x > 2, out=np.zeros(6)),
    lambda x: np.subtract.outer(x, x),
    lambda x: np.sum(x, initial=5),
    lambda x: np.mean(x, out=np.zeros((), np.float32)),
    lambda x: np.where(x > 2, x, None),
    lambda x: np.where(x)[0],
    lambda x: np.take(x, [0, 2]),
    lambda x: np.hstack(deque([x, x])),
    lambda x: np.add(np.ma.masked_equal(np.arange(6), 2), x).filled(-1),
]


@pytest.mark.falls_back
@pytest.mark.parametrize("call", UNTRANSLATED)
def test_the_rest_runs_in_numpy_also_under_jit(call):
    x = np.arange(6.0)
    got = call(lw.asarray(x))
    assert isinstance(got, np.ndarray | np.generic)
    np.testing.assert_array_equal(got, call(x), strict=True)
    under_jit = lw.jit(call)(lw.asarray(x))
    assert type(under_jit) is type(got)
    np.testing.assert_array_equal(under_jit, got, strict=True)


def test_numpy_never_pairs_dims_of_different_names():
    square = np.eye(3)
    with pytest.raises(lw.NamingError):
        np.heaviside(lw.asarray(square, names=("y", "x")), lw.asarray(square, names=("x", "y")))


def test_another_librarys_array_gets_its_turn():
    class Other:
        def __array_function__(self, *_):
            return "function"

        def __array_ufunc__(self, *_, **__):
            return "ufunc"

    x = lw.zeros(3)
    assert (np.concatenate([x, Other()]), np.add(x, Other())) == ("function", "ufunc")
