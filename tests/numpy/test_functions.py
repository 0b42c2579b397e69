"""The translations of NumPy's functions, against NumPy."""

import functools
import types
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.errors import UnsupportedError
from lanewise.numpy.functions import FUNCTIONS
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled
from tests.support import assert_same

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


class Translated:
    """NumPy, with translations in place of its functions, even where no argument is a tensor."""

    def __init__(self, module=np):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if isinstance(found, types.ModuleType):
            return Translated(found)
        return FUNCTIONS.get(found, found)


def compiled(function):
    """It sees arrays as tensors, and numbers as symbols."""
    call = Compiled(function, "f", lw.Tensor, is_operator=False).call
    return lambda *args: call(args, {})


def used(line, given):
    names = compile(line, "case", "eval").co_names
    return {name: given[name] for name in names if name in given}


def evaluated(line, given):
    return eval(line, {"np": Translated()} | given)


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
    compare, line = assert_close if line[0] == "~" else assert_same, line.lstrip("~ ")
    ours, theirs = used(line, operands(dtype)), used(line, operands(dtype))
    wanted = eval(line, {"np": np} | theirs)
    results = compiled(functools.partial(evaluated, line))(ours)
    assert tree.flatten(results, []) == tree.flatten(wanted, [])
    for got, want in zip(leaves(results), leaves(wanted)):
        compare(got, want)
        for name in (name for name in ours if np.ndim(want) and np.ndim(ours[name])):
            assert np.shares_memory(got, ours[name]) == np.shares_memory(want, theirs[name])
    for name in ours:
        assert_same(ours[name], theirs[name])


@pytest.mark.parametrize("line", CALLS)
def test_floats(line):
    check(line, "float32")


WRAPPING = (
    "np.diff",
    "np.trapezoid",
    "np.histogram(v_nan",
    "np.searchsorted(ordered",
    "np.polyval",
)


@pytest.mark.parametrize("line", [x for x in CALLS if x.lstrip("~ ").startswith(WRAPPING)])
def test_unsigned_integers(line):
    check(line, "uint8")


class Traced(Exception):
    """Ends a trace before anything is compiled."""


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_dtypes(dtype):
    """A translation may refuse bools and half floats."""
    for line in (line.lstrip("~ ") for line in CALLS):
        given = used(line, operands(dtype))
        if not any(np.asarray(x).dtype == dtype for x in given.values()):
            continue

        def record(given, line=line):
            raise Traced([x.dtype.dtype for x in leaves(evaluated(line, given))])

        try:
            compiled(record)(given)
        except Traced as ended:
            wanted = leaves(eval(line, {"np": np} | given))
            assert ended.args[0] == [np.asarray(x).dtype for x in wanted], line
        except (UnsupportedError, lw.DTypeError):
            assert dtype in ("bool", "float16"), line


@pytest.mark.parametrize("line", MISTAKES)
def test_what_numpy_refuses_is_refused(line):
    given = used(line, operands("float32"))
    with pytest.raises((ValueError, TypeError, IndexError, ArithmeticError)):
        eval(line, {"np": np} | given)
    with pytest.raises(lw.LanewiseError):
        compiled(functools.partial(evaluated, line))(given)


@pytest.mark.parametrize("line", LATE)
def test_one_trace_serves_every_late_size(line):
    given, traces = operands("float64"), []
    fixed = used(line, given)

    def record(data, keep, fixed):
        traces.append(None)
        x = data[keep]
        return evaluated(line, fixed | {"x": x, "i": x.shape[0]})

    function, data = compiled(record), given["long"]
    for count in (6, 0, 1, 2, 19):
        keep = np.arange(len(data)) < count
        wanted = eval(line, {"np": np, "x": data[keep], "i": count} | fixed)
        for got, want in zip(leaves(function(data, keep, fixed)), leaves(wanted), strict=True):
            assert_close(got, want)
    assert len(traces) == 1
