"""Loops that become one kernel, against the same loops in Python."""

import itertools
import signal

import numpy as np
import pytest

import lanewise as lw
from lanewise.errors import GuardFailed
from lanewise.ir.primitives import Check
from lanewise.ir.scope import compute
from lanewise.ops import control, primitives
from tests.support import counting, tensor_jit
from tests.support.loops import Compiled, branch, get, loop, measured, number, put
from tests.support.scalar_programs import CASES, graph_of
from tests.support.signals import signals


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_nest_is_one_kernel(case):
    rng = np.random.default_rng(0)
    general, short = (Compiled(graph_of(case), *CASES[case](rng, size)) for size in (9, 5))
    for compiled, size in (general, 9), (general, 37), (short, 5):  # which may be a short dim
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


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_pythons_own_loops_become_one_kernel(case):
    arrays, compiled = CASES[case](np.random.default_rng(1), 40), lw.jit(case, strict=True)
    compiled(*arrays)
    with counting() as grown:
        np.testing.assert_allclose(compiled(*arrays), case(*arrays), rtol=1e-12)
    assert grown["launches"] < 10


def walk(x, out, first, step, count):
    for k in range(count):
        out[first + k * step] += x[k - 1]


@pytest.mark.parametrize("step", [1, -1, 3, 0])
def test_indices_at_and_past_either_end(step):
    x, compiled = np.arange(1.0, 91), lw.jit(walk)
    for first, count in itertools.product([-41, -40, -3, 0, 2, 39, 40], [5, 38, 40, 41, 81]):
        ours, theirs, errors = np.zeros(40), np.zeros(40), []
        for function, out in ((compiled, ours), (walk, theirs)):
            try:
                function(x, out, first, step, count)
            except IndexError:
                errors.append(function)
        assert len(errors) != 1 and np.array_equal(ours, theirs)


def test_a_slope_that_wraps_stays_inside_the_array():
    def strided(x, steps):
        step = measured(get(steps, 0))
        return loop(3, lambda i, total: [total + get(x, i * step)], number(0.0))

    x, steps = np.ones(9), np.array([4])
    compiled = Compiled(strided, x, steps)
    assert compiled(x, steps) == [3]
    with pytest.raises(lw.BoundsError):
        compiled(x, np.array([-(2**63)]))


def test_only_the_side_that_is_taken_fails_where_both_are_computed():
    def halve(x):
        def step(i, total):
            n = get(x, i)
            is_even = (n % 2).eq(0)
            return [total + branch(is_even, lambda: [n // 4], lambda: [fails_at_one(n)])[0]]

        def fails_at_one(n):
            primitives.fail_if((n >= 0) & (n <= 1), lw.ArgumentError, "one")
            return 3 * n

        return loop(x.shape[0], step, number(0))

    x = np.array([0, -6, 5, 8])
    compiled = Compiled(halve, x)
    assert compiled(x) == [0 - 2 + 15 + 2]
    with pytest.raises(lw.ArgumentError):
        compiled(x + 1)


def test_ctrl_c_stops_a_kernels_loop_between_two_writes():
    def forever(x):
        def step(_, x):
            return [control.store(x, x + 1)]

        return [{x: loop(None, step, x, condition=lambda x: get(x, 0) >= 0)[0]}]

    x = np.zeros(1001, np.int64)
    compiled = Compiled(forever, x)
    with signals(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        compiled(x)
    assert x[0] > 0 and (x == x[0]).all()


@pytest.mark.parametrize("length", [50, 30_000])
def test_ctrl_c_leaves_whole_rounds_in_the_callers_array(length):
    def forever(x):
        return [{x: loop(1 << 60, lambda _, x: [control.store(x, x.flip([0]) + 1)], x)[0]}]

    first = np.arange(length)
    compiled = Compiled(forever, first)
    with signals(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        compiled(x := first.copy())
    rounds = x.min()
    assert rounds > 0 and np.array_equal(x, first[:: -1 if rounds % 2 else 1] + rounds)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8", "uint64", "bool"])
def test_llvms_optimiser_changes_no_bit(each_isa, dtype):
    def step(h, x):
        wide = (h.double() + x.double()).abs().log1p() * 9
        h = lw.where(x > h, wide.to(h.dtype), (x.float() * 3).exp().remainder(50).to(h.dtype))
        return h, (h, x.long() // 4 + x.long() % 8)

    xs = (lw.asarray(np.random.default_rng(3).random((6, 11))) * 5).to(getattr(lw, dtype))
    for rows in (xs, xs[:, 0]):
        h, (_, stacks) = rows[0], lw.scan(step, rows[0], rows)
        for position, x in enumerate(rows):
            h, results = step(h, x)
            assert [y[position].tolist() for y in stacks] == [y.tolist() for y in results]


def test_too_many_elements_are_refused_in_a_loop_too():
    def total(x, size):
        return lw.scan(lambda s, y: (s + (x.expand(size, size) * y).sum(), None), 0.0, lw.ones(2))[
            0
        ]

    compiled = tensor_jit(total)
    assert compiled(np.float32([1]), 5).item() == 50
    with pytest.raises(lw.ShapeError, match="too many elements"):
        compiled(np.float32([1]), 1 << 32)
