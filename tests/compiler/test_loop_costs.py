"""What a loop is spared in each round: copies, work that never changes, and unread carries."""

import numpy as np
import pytest

import lanewise as lw
from checks.random_writes import repeat
from lanewise.compiler.cache import target_of
from lanewise.compiler.pipeline import compile_graph
from lanewise.ir.dtypes import float32
from lanewise.ir.graph import Graph
from lanewise.ir.layout import dense_strides
from lanewise.ops import control, primitives
from lanewise.ops.bodies import Block
from tests.support import counting
from tests.support.loops import Compiled, branch, get, loop, number, same


def in_each_round(function, *arguments):
    """The kernels that run more than once."""
    return [kernel for kernel in lw.explain(function, *arguments).kernels if kernel.calls > 2]


@pytest.mark.parametrize("rounds", [0, 1, 4, 5])
def test_a_carry_that_is_read_shifted_is_written_once(rounds):
    spread = lw.jit(lambda u, n: repeat(n, lambda _, u: [u + u.flip(0)[:1] + u.roll(1)], u)[0])
    u = wanted = np.arange(50_000)
    for _ in range(rounds):
        wanted = wanted + wanted[-1] + np.roll(wanted, 1)
    assert np.array_equal(spread(lw.asarray(u), rounds), wanted)
    written = sum(kernel.bytes_written for kernel in in_each_round(spread, lw.asarray(u), rounds))
    assert written < (rounds + 0.1) * u.nbytes


def diffuse(u, rounds, divisors):
    def step(i):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) // divisors[i]
        u[0] = u[1]
        return ()

    [*map(step, range(rounds))] if isinstance(u, np.ndarray) else repeat(rounds, step)


@pytest.mark.parametrize(("rounds", "fails_at"), [(4, 9), (5, 9), (6, 3), (6, 4)])
def test_a_stencil_in_the_callers_array_ends_there_even_if_a_round_fails(rounds, fails_at):
    ours, divisors = np.random.default_rng(0).integers(0, 999, (150, 170)), np.full(10, 4)
    theirs, divisors[fails_at] = ours.copy(), 0
    diffuse(theirs, min(rounds, fails_at), divisors)
    compiled, arguments = lw.jit(diffuse), (lw.asarray(ours), rounds, lw.asarray(divisors))
    if fails_at < rounds:
        with pytest.raises(ZeroDivisionError):
            compiled(*arguments)
    else:
        written = sum(kernel.bytes_written for kernel in in_each_round(compiled, *arguments))
        assert written < 1.1 * rounds * ours.nbytes
        compiled(*arguments)
    assert np.array_equal(ours, theirs)


def test_a_recurrent_layer_is_one_launch_with_weights_that_are_packed_once():
    def layer(h, w):
        assert w.shape[0] == w.shape[1]
        return loop(7, lambda _, h: [(h @ w).tanh()], h)

    rng = np.random.default_rng(1)
    h, w = rng.standard_normal((9, 70)), rng.standard_normal((70, 70)) / 8
    compiled, wanted = Compiled(layer, h, w), h
    with counting() as grown:
        (got,) = compiled(h, w)
    for _ in range(7):
        wanted = np.tanh(wanted @ w)
    np.testing.assert_allclose(got, wanted, atol=1e-13)
    assert grown["launches"] == 3 + 7  # the panels, and the carry's way in and out


def test_frozen_weights_in_a_scan_and_a_branch_are_packed_for_all_calls():
    with Graph().recording() as graph:
        h, xs, w = (
            primitives.add_input(float32, shape, dense_strides(shape), frozen=shape == (40, 40))
            for shape in [(9, 40), (5, 9, 40), (40, 40)]
        )
        block = Block()
        block.parameters = own, x = [block.stand_in(h), block.element(xs, reverse=False)]
        with block.recording():
            block.results = branch(x.sum() > 0, lambda h: [h @ (w * 2) + x], same, own)
        graph.outputs = control.scan(block, [h], [xs], 5, reverse=False)
    module = compile_graph(graph, target_of("cpu"))
    assert len(module.derivations) == 1 and 2 not in module.used


def test_what_no_round_changes_is_computed_before():
    @lw.jit
    def descend(x, a):
        return repeat(5, lambda _, x: [x * a.exp() + a.median() + a.sum()], x)[0]

    x = wanted = np.random.default_rng(2).random(40_001)
    a = -np.random.default_rng(3).random(40_001)
    for _ in range(5):
        wanted = wanted * np.exp(a) + np.median(a) + a.sum()
    np.testing.assert_allclose(descend(lw.asarray(x), lw.asarray(a)), wanted, rtol=1e-12)
    repeated = {
        name for k in in_each_round(descend, *map(lw.asarray, (x, a))) for name in k.operators
    }
    assert "mul" in repeated and not repeated & {"exp", "median", "sum"}


def test_a_loop_with_no_rounds_raises_nothing_of_its_body():
    def divide(zeros, rounds):
        def step(i, total):
            return [total + (zeros // zeros).sum() + get(zeros, i + (1 << 40))]

        return loop(rounds.shape[0], step, number(7))

    x = np.zeros(3, np.int64)
    compiled = Compiled(divide, x, x)
    assert compiled(x, x[:0]) == [7]
    with pytest.raises(ZeroDivisionError):
        compiled(x, x)


def test_a_carry_that_nothing_needs_is_not_computed():
    @lw.jit
    def run(x):
        def step(_, wanted, feeds, unread):
            return wanted + feeds, feeds * 2, unread.sin() + wanted

        return repeat(4, step, x, x, x)[0]

    x = lw.ones(60_000)
    assert run(x).unique().tolist() == [16]
    assert not any("sin" in kernel.operators for kernel in lw.explain(run, x).kernels)
