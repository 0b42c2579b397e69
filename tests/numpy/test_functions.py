"""The translations of NumPy's functions, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.errors import UnsupportedError
from lanewise.numpy.traced import stand_in
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled
from tests.support import assert_same
from tests.support.stand_ins import on_stand_ins, routed, while_tracing

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cases(name):
    return (Path(__file__).parent / "function_cases" / f"{name}.txt").read_text().splitlines()[1:]


CALLS, MISTAKES, LATE = cases("calls"), cases("mistakes"), cases("late_sizes")


def operands(dtype):
    """What the cases are given. Floats whose names end in `_nan` have NaNs and infinities."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        low = 0 if np.dtype(dtype).kind in "ub" else -4
        return (
            rng.uniform(low, 2 if dtype == "bool" else 9, shape)
            .astype(int if dtype == "bool" else dtype)
            .astype(dtype)
        )

    def spoiled(array):
        array = array.copy()
        if array.dtype.kind == "f":
            array.flat[[1, 5, 9]], array.flat[[4, 7]] = np.nan, [np.inf, -np.inf]
        return array

    v, m = draw(21), draw(3, 4)
    return {
        "v": v, "w": draw(21), "m": m, "s": draw(4, 4), "cube": draw(2, 3, 4), "f": draw(4, 3).T,
        "one": draw(), "nothing": draw(0, 3), "taps": draw(4), "long": draw(70),
        "v_nan": spoiled(v), "m_nan": spoiled(m), "ordered": np.sort(draw(40)),
        "mask": rng.random((3, 4)) < 0.6, "index": np.array([2, 0, -1, 2]),
        "labels": rng.integers(0, 7, 21).astype(np.uint8), "weights": rng.random(21),
        "knots": np.cumsum(rng.random(21)) - 3, "n": 5, "k": -2, "h": 0.3,
        "count": np.array(4), "gap": np.array(0.25),
    }  # fmt: skip


def prepared(line, dtype, **others):
    """A case as a function, and fresh arguments for it."""
    line, given = line.lstrip("~ "), operands(dtype) | others
    names = [name for name in compile(line, "case", "eval").co_names if name in given]
    function = eval(f"lambda {', '.join(names)}: ({line},)", {"np": np})
    return function, [given[name] for name in names]


def leaves(item):
    found = []
    tree.flatten(item, found)
    return [leaf for leaf in found if leaf is not None]


def assert_close(got, want):
    got, want = np.asarray(got), np.asarray(want)
    if want.dtype.kind != "f":
        return assert_same(got, want)
    tolerance = 16 * np.finfo(want.dtype).eps
    scale = abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale, strict=True)


def check(line, dtype):
    (function, ours), theirs = prepared(line, dtype), prepared(line, dtype)[1]
    results, wanted = lw.jit(function, strict=True)(*ours), function(*theirs)
    assert tree.flatten(results, []) == tree.flatten(wanted, [])
    for got, want in zip(leaves(results), leaves(wanted)):
        assert type(got) is type(want)
        (assert_close if line[0] == "~" else assert_same)(got, want)
        for a, b in zip(ours, theirs):
            assert np.shares_memory(got, a) == np.shares_memory(want, b)
        if np.ndim(want) > 1:  # the order decides whether a later reshape is a view
            assert (got.flags.c_contiguous, got.flags.fnc) == (
                want.flags.c_contiguous,
                want.flags.fnc,
            )
    for a, b in zip(ours, theirs):
        assert_same(a, b)


@pytest.mark.parametrize("line", CALLS)
def test_floats(line):
    check(line, "float32")


WRAPPING = (
    "np.diff",
    "np.trapezoid",
    "np.histogram(v_nan",
    "np.searchsorted(ordered",
    "np.polyval",
    "np.unwrap",
)


@pytest.mark.parametrize("line", [x for x in CALLS if x.lstrip("~ ").startswith(WRAPPING)])
def test_unsigned_integers(line):
    check(line, "uint8")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_types(dtype):
    """A translation may refuse bools and half floats."""
    for line in CALLS:
        function, given = prepared(line, dtype)
        if not any(np.asarray(x).dtype == dtype for x in given):
            continue
        try:
            results = leaves(while_tracing(function, *given))
        except (UnsupportedError, lw.DTypeError):
            assert dtype in ("bool", "float16"), line
            continue
        for got, want in zip(results, leaves(function(*given)), strict=True):
            assert got.kind is type(want), line
            assert got.tensor.dtype.dtype == np.asarray(want).dtype, line


@pytest.mark.parametrize("line", MISTAKES)
def test_what_numpy_refuses_is_refused(line):
    function, given = prepared(line, "float32")
    with pytest.raises((ValueError, TypeError, IndexError, ArithmeticError)):
        function(*given)
    with pytest.raises(lw.LanewiseError):
        on_stand_ins(function, *given)


@pytest.mark.parametrize("line", LATE)
def test_one_trace_serves_every_late_size(line):
    case, (_, _, *given) = prepared(f"x, i, {line}", "float64", x=None, i=None)
    data, traces = operands("float64")["long"], []

    def record(data, keep, *others):
        traces.append(line)
        x = data[keep]
        seen = [stand_in(y, np.ndarray) if type(y) is lw.Tensor else y for y in (x, *others)]
        results = leaves(routed(case)(seen[0], x.shape[0], *seen[1:]))
        return [result.tensor for result in results[2:]]

    compiled = Compiled(record, "case", lw.Tensor, is_operator=False)
    for count in (6, 0, 1, 2, 19):
        keep = np.arange(len(data)) < count
        wanted = leaves(case(data[keep], count, *given))[2:]
        for got, want in zip(compiled.call((data, keep, *given), {}), wanted, strict=True):
            assert_close(got, want)
    assert len(traces) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_histogram_bins_the_neighbours_of_its_edges_as_numpy_does(dtype):
    histogram = lw.jit(lambda x, n, low, high: np.histogram(x, n, (low, high)), strict=True)
    rng = np.random.default_rng(1)
    for count in (3, 10, 777, 30_000):
        low, high = sorted(rng.uniform(-50, 50, 2).tolist())
        edges = np.linspace(low, high, count + 1, dtype=dtype)
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
        for got, want in zip(histogram(x, count, low, high), np.histogram(x, count, (low, high))):
            assert_same(got, want)


def test_a_tally_of_many_parts():
    rng = np.random.default_rng(2)
    labels, weights = rng.integers(0, 50, 100_003), rng.integers(0, 9, 100_003)
    got = lw.jit(lambda x, w: (np.bincount(x), np.bincount(x, w)), strict=True)(labels, weights)
    assert_same(got[0], np.bincount(labels))
    assert_same(got[1], np.bincount(labels, weights))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_of_values_in_any_order(side):
    search = lw.jit(lambda table, x: np.searchsorted(table, x, side), strict=True)
    rng = np.random.default_rng(3)
    for length in (17, 18, 64, 1000):
        table = np.sort(rng.integers(0, 300, length))
        for count in (5, 300, 5001):
            rising = np.sort(rng.integers(-9, 309, count))
            for x in (rising, rising[::-1].copy(), rng.permutation(rising)):
                assert_same(search(table, x), np.searchsorted(table, x, side))


def test_a_stencil_is_right_wherever_its_edges_fall_among_the_lanes():
    def stencil(x, k):
        total = np.roll(x, k) + np.pad(x, (k, 0))[: len(x)] + np.gradient(x)
        return total, np.roll(x * x, -k).max()

    jitted = lw.jit(stencil, strict=True)
    for length in (*range(2, 40), 1023, 1024, 1025, 2100):
        x = np.random.default_rng(length).standard_normal(length, np.float32)
        for k in {0, 1, 8, 9, length // 2}:
            for got, want in zip(jitted(x, k), stencil(x, k)):
                assert_same(got, want)


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "line",
    [
        "np.interp(long, knots, v_nan), np.interp(v, [3, 1, 2], [1, 2, 3])",
        "np.convolve(np.tile(v_nan, 4), v), np.convolve(v, v_nan[:6], 'same')",
    ],
)
def test_what_a_check_refuses_runs_in_numpy(line):
    function, given = prepared(line, "float64")
    for got, want in zip(leaves(lw.jit(function)(*given)), leaves(function(*given))):
        assert_same(got, want)


@pytest.mark.parametrize("side", ["left", "right"])
def test_rising_values_are_found_near_and_far(side):
    rng, search = np.random.default_rng(0), lw.jit(np.searchsorted)
    table = np.cumsum(rng.integers(0, 3, 3000))
    for most in 2, 5, 9, 40:
        values = np.cumsum(rng.integers(0, most, 8000 // most)) - 20
        np.testing.assert_array_equal(search(table, values, side), table.searchsorted(values, side))
