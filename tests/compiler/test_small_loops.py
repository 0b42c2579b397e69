"""Loops that become one kernel, against the same loops in Python."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.errors import GuardFailed
from lanewise.ir.primitives import Check
from lanewise.ir.scope import compute
from lanewise.ops import control, primitives
from tests.support import counting, tensor_jit
from tests.support.loops import Compiled, get, loop, measured, number, put
from tests.support.scalar_programs import CASES, graph_of


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_nest_is_one_kernel(case):
    rng = np.random.default_rng(0)
    compiled = Compiled(graph_of(case), *CASES[case](rng, 9))
    for size in (9, 37, 5):
        arrays = CASES[case](rng, size)
        with counting() as grown:
            (got,) = compiled(*arrays)
        np.testing.assert_allclose(got, case(*arrays), rtol=1e-12)
        assert grown["launches"] <= 3  # the others make the first values


def test_a_failed_check_has_the_numbers_of_its_round_and_leaves_the_earlier_rounds():
    def mark(x, places):
        def step(i, x):
            return [control.store(x, put(x, measured(get(places, i)), to=number(i + 1)))]

        return [{x: loop(places.shape[0], step, x)[0]}]

    x, places = np.zeros(4, np.int64), np.array([2, 0, 7, 1])
    with pytest.raises(lw.BoundsError, match="index 7 is out of bounds for size 4"):
        Compiled(mark, x, places)(x, places)
    assert x.tolist() == [2, 0, 1, 0]


def test_checks_fail_in_the_order_of_the_program():
    def checked(x):
        def step(i, total):
            total = total + 1
            primitives.fail_if(get(x, i) < 0, lw.ArgumentError, "first")
            primitives.fail_if(total > 0, lw.ShapeError, "second")
            return [total]

        return loop(x.shape[0], step, number(0))

    x = -np.ones((2, 3))
    with pytest.raises(lw.ArgumentError, match="first"):
        Compiled(checked, x)(x)


def test_a_late_guard_is_checked_in_each_round():
    def total(x):
        return loop(x.shape[0], lambda i, s: [s + (1 if measured(get(x, i)) < 5 else 9)], number(0))

    compiled = Compiled(total, np.arange(3))
    assert compiled(np.arange(5)) == [5]
    with pytest.raises(GuardFailed):
        compiled(np.arange(6))


def test_pythons_arithmetic_on_an_index_still_runs():
    def total(x):
        return loop(x.shape[0], lambda i, s: [s + get(x, i) * compute(pow, 0.5, i)], number(0.0))

    x = np.ones(4)
    assert Compiled(total, x)(x) == [1.875]


def test_a_check_is_not_dropped_with_its_loops_result():
    def unused(x):
        def step(i):
            primitives.add_node(Check(lw.ArgumentError, "round %d", (i,)), [get(x, i) > 0])
            return []

        loop(x.shape[0], step)
        return [x]

    x = np.array([0, 0, 1, 1])
    with pytest.raises(lw.ArgumentError, match="round 2"):
        Compiled(unused, x)(x)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (70,), (5, 19), (300, 2), (2, 700), (40, 4000)])
def test_rounds_of_any_size_agree_with_numpy(shape):
    def step(xp, h, x):
        shares = xp.exp(h - xp.amax(h, -1)[..., None])
        shares = shares / shares.sum(-1)[..., None]
        return shares + x * h.mean(0) + h.sum() / 1000, h.argmax(-1)

    xs = np.random.default_rng(1).random((4, *shape))
    got, picks = lw.scan(lambda h, x: step(lw, h, x), xs[0], xs)
    h = xs[0]
    for x, pick in zip(xs, picks):
        h, wanted = step(np, h, x)
        assert pick.tolist() == wanted.tolist()
    np.testing.assert_allclose(got, h, rtol=1e-12)


def test_small_work_beside_large_shares_a_kernel():
    @tensor_jit
    def settle(x):
        return lw.while_loop(
            lambda x, n, change: (change > 0.01) & (n < 50),
            lambda x, n, change: (x / 2, n + 1, x.amax()),
            (x, 0, lw.asarray(np.float64(1))),
        )

    settle(x := np.ones(100_000))
    with counting() as grown:
        assert settle(x)[1] == 8
    assert grown["launches"] <= 8 * 4 + 4


def test_explain_shows_one_kernel_with_the_bodys_operators():
    xs = np.random.default_rng(2).random((50, 3))
    report = lw.explain(lambda xs: lw.scan(lambda h, x: ((h + x).sin(), h.sum()), xs[0], xs), xs)
    (kernel,) = (kernel for kernel in report.kernels if kernel.name == "loop")
    assert kernel.calls == 1 and {"add", "sin", "sum"} <= set(kernel.operators)
    assert xs.nbytes <= kernel.bytes_read < 2 * xs.nbytes
