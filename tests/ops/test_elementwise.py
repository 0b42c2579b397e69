"""Arithmetic, comparisons and extremes on operands of one dtype, in any layout."""

import itertools

import numpy as np
import pytest

import lanewise as lw
from tests.support import (
    ALL,
    FLOATS,
    assert_same,
    edge_values,
    fenced,
    laid_out,
    sample,
    tensor_jit,
)


def extreme(a, b, largest, nan_wins):
    if a.dtype not in FLOATS:
        return (np.maximum if largest else np.minimum)(a, b)
    above = (a > b) | ((a == b) & np.signbit(b))
    chosen = np.where(above == largest, a, b)
    return np.where(
        np.isnan(a), a if nan_wins else b, np.where(np.isnan(b), b if nan_wins else a, chosen)
    )


ANY_DTYPE = {
    "add": np.add,
    "mul": np.multiply,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "maximum": lambda a, b: extreme(a, b, largest=True, nan_wins=True),
    "minimum": lambda a, b: extreme(a, b, largest=False, nan_wins=True),
    "fmax": lambda a, b: extreme(a, b, largest=True, nan_wins=False),
    "fmin": lambda a, b: extreme(a, b, largest=False, nan_wins=False),
}
ON_BITS = {name: getattr(np, name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")}


def pairs(dtype):
    rng, edges = np.random.default_rng(0), edge_values(dtype)
    grids = np.meshgrid(edges, edges)
    return [np.concatenate([grid.ravel(), sample(rng, 1001, dtype)]) for grid in grids]


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_operator_on_edge_values(dtype, each_target):
    a, b = pairs(dtype)
    binary = ANY_DTYPE | ({"div": np.divide} if dtype in FLOATS else ON_BITS)
    unary = {"abs": np.abs, "isnan": np.isnan} | (
        {} if dtype in FLOATS else {"bitwise_not": np.invert}
    )
    if dtype != np.bool_:
        binary["sub"], unary["neg"] = np.subtract, np.negative

    @tensor_jit
    def everything(a, b):
        results = {name: getattr(lw, name)(a, b) for name in binary}
        results |= {name: getattr(lw, name)(a) for name in unary}
        return results | {"where": lw.where(a < b, a, b)}

    got = everything(fenced(a, "end"), fenced(b, "start"))
    with np.errstate(all="ignore"):
        want = {name: function(a, b) for name, function in binary.items()}
        want |= {name: function(a) for name, function in unary.items()}
        want["where"] = np.where(a < b, a, b)
    for name in want:
        assert_same(got[name], want[name])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_no_length_or_direction_reads_or_writes_past_an_array(dtype, each_target):
    rng = np.random.default_rng(1)

    @tensor_jit
    def accumulate(total, a, b):
        total += a * b

    for side, steps, length in itertools.product(
        ["start", "end"], [(1, 1, -1), (-1, 3, 1), (2, -2, 1)], [*range(3, 70), 129, 8193]
    ):
        total, a, b = (
            fenced(sample(rng, (length - 1) * abs(step) + 1, dtype), side)[::step] for step in steps
        )
        want = total + a * b
        accumulate(total, a, b)
        assert_same(total, want)


def test_broadcasting_in_any_layout():
    rng = np.random.default_rng(2)
    for _ in range(50):
        shape = rng.choice(
            [0, 1, 2, 3, 17, 40], rng.integers(5), p=[0.04, 0.16, 0.2, 0.3, 0.2, 0.1]
        )
        shapes = [
            np.where(rng.random(len(shape)) < 0.25, 1, shape)[skip:]
            for skip in (0, rng.integers(3))
        ]
        dtype = rng.choice(["int8", "float32", "float64"])
        a, b = (laid_out(rng, sample(rng, tuple(shape), dtype)) for shape in shapes)
        with np.errstate(over="ignore"):
            assert_same(lw.sub(a, b), a - b)


def test_half_types_round_after_every_fused_operator():
    for dtype in FLOATS[:2]:
        a, b = pairs(dtype)
        with np.errstate(all="ignore"):
            assert_same(tensor_jit(lambda a, b: (a * b + a) / b - a)(a, b), (a * b + a) / b - a)


def test_a_product_and_a_sum_never_contract_to_one_rounding(each_target):
    a = np.full(40, 1 + 2.0**-13, np.float32)
    assert_same(tensor_jit(lambda a, c: a * a - c)(a, a * a), np.zeros_like(a))


@pytest.mark.parametrize("name", ["add", "div", "remainder", "maximum", "lt"])
def test_all_forms_of_an_operator_agree(name):
    a, b = np.float32([[1, -7, 3], [4, 5, -6]]), np.float32([2, 3, -4])
    want = getattr(np, {"div": "divide", "lt": "less"}.get(name, name))(a, b)
    assert_same(getattr(lw, name)(a, b), want)
    assert_same(getattr(lw, name)(input=a, other=b), want)
    assert_same(getattr(lw.asarray(a), name)(b), want)

    target = lw.asarray(a.copy())
    assert getattr(target, f"{name}_")(b) is target
    assert_same(target, want.astype(np.float32))

    for out in (lw.asarray(np.zeros((3, 2), want.dtype).T), lw.asarray(np.zeros(0, want.dtype))):
        assert getattr(lw, name)(a, b, out=out) is out
        assert_same(out, want)
    wider = np.zeros((2, 3))
    getattr(lw, name)(a, b, out=wider)
    assert_same(wider, want.astype(np.float64))


def test_python_operators():
    a, b = np.int32([7, -7, 9]), np.int32([2, 3, -4])

    def everything(a, b):
        results = [a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, -a, +a, abs(a), ~a]
        return [*results, 5 - a, 5 // a, 5 % a, a < b, a <= b, a == b, a != b, a < 5, a <= 7]

    for got, want in zip(tensor_jit(everything)(a, b), everything(a, b), strict=True):
        assert_same(got, want)
    assert_same(a - lw.asarray(b), a - b)
    assert isinstance(a - lw.asarray(b), lw.Tensor)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x + lw.zeros(4), lw.ShapeError, r"add.*\(2, 3\).*\(4,\)"),
        (lambda x: x.add_(lw.zeros(2, 2, 3, dtype=lw.int32)), lw.ShapeError, "destination"),
        (lambda x: x.div_(2), lw.DTypeError, "float32.*int32"),
        (lambda x: x.add_(x, alpha=0.5), lw.DTypeError, "alpha"),
        (lambda x: x.add_(2**64), lw.ScalarOverflowError, "64 bits"),
        (lambda x: x.maximum_(2**31), lw.ScalarOverflowError, "int32"),
        (lambda x: x.add_("1"), lw.DTypeError, "str"),
        (lambda x: x.add_(1j), lw.DTypeError, "complex"),
        (lambda x: x.float() & x, lw.DTypeError, "float32"),
        (lambda x: -x.bool(), lw.DTypeError, "bool"),
        (lambda x: x.bool() - x.bool(), lw.DTypeError, "bool"),
        (lambda x: lw.where(x, 1, 2), lw.DTypeError, "condition"),
        (lambda x: x.div_(2, rounding_mode="up"), lw.ArgumentError, "rounding_mode"),
        (lambda x: x[:1].expand(2, 3).add_(1), lw.WriteError, "share memory"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(mistake, error, words):
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    with pytest.raises(error, match=words):
        mistake(lw.asarray(array))
    assert array.tolist() == [[0, 1, 2], [3, 4, 5]]
