"""Gradients of `cond` and `scan`, against PyTorch's of the same loops in Python."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.ir.control import Scan
from lanewise.tracing.trace import Trace, trace
from tests.support import counting, tensor_jit
from tests.support.control import both_ways, native


def python_scan(step, carry, xs, reverse=False):
    ys = []
    for x in xs.flip([0] * reverse):
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys).flip([0] * reverse)


TORCH = SimpleNamespace(
    scan=python_scan, cond=lambda p, a, b: a() if p else b(), zeros_like=torch.zeros_like
)


def recurrence(xp, w, xs):
    last, ys = xp.scan(lambda h, x: ((h @ w + x).tanh(), h * x), xs[0], xs)
    return last.sum() + ys.square().sum()


def backwards_with_late_carries(xp, w, xs):
    def step(carry, x):
        a, b, count = carry
        return (b * w[0], a + x.sin() * count, count + 1), a.sum()

    (a, _, _), _ = xp.scan(step, (xp.zeros_like(w[0]), xp.zeros_like(w[0]), 1), xs, reverse=True)
    return a.square().sum()


def branching(xp, w, xs):
    def step(h, x):
        h = xp.cond(x.sum() > 0, lambda: h * x + w[1], lambda: (h * w[2]).sin())
        return h, h

    return xp.scan(step, w[0], xs)[1].square().sum()


def nested(xp, w, xs):
    def row(h, x):
        _, ys = xp.scan(lambda s, own: ((s * own).cos() + x.sum(), s * h.sum()), w[0, 0], x)
        return ys, ys.prod()

    return xp.scan(row, w[1], xs)[1].sum()


def selecting(xp, w, xs):
    return xp.scan(lambda s, x: (s.sin() + x[x > 0].square().sum(), s), w.sum(), xs)[0]


def lone_branch(xp, w, xs):
    return xp.cond(xs.sum() > 0, lambda: (xs @ w).exp().sum(), lambda: w.square().sum() * xs[0, 0])


def operands():
    rng = np.random.default_rng(3)
    return rng.standard_normal((3, 3)) / 2, rng.standard_normal((4, 3))


@pytest.mark.parametrize(
    "loss", [recurrence, backwards_with_late_carries, branching, nested, selecting, lone_branch]
)
def test_first_order(loss):
    gradient = tensor_jit(lw.grad(lambda w, xs: loss(lw, w, xs), (0, 1)))
    for sign in (1, -1):
        w, xs = (sign * x for x in operands())
        theirs = [torch.tensor(x, requires_grad=True) for x in (w, xs)]
        with native():
            for got, want in zip(
                gradient(w, xs), torch.autograd.grad(loss(TORCH, *theirs), theirs)
            ):
                np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("loss", [recurrence, branching, lone_branch])
def test_second_order(loss):
    def size_of_gradient(w, xs):
        return lw.grad(lambda w: loss(lw, w, xs))(w).square().sum()

    theirs = [torch.tensor(x, requires_grad=True) for x in operands()]
    (first,) = torch.autograd.grad(loss(TORCH, *theirs), theirs[0], create_graph=True)
    wanted = torch.autograd.grad(first.square().sum(), theirs)
    with native():
        for got, want in zip(lw.grad(size_of_gradient, (0, 1))(*operands()), wanted):
            np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)


@both_ways
def test_a_gradient_inside_a_loop(way):
    def descend(w, _):
        return w - 0.25 * lw.grad(lambda w: w.square().sum())(w), None

    with native():
        assert (
            way(lambda w: lw.scan(descend, w, lw.arange(3))[0])(lw.ones(2)).tolist() == [1 / 8] * 2
        )


def squares_in_place(x):
    out = lw.zeros_like(x)

    def step(i, value):
        out[i] = value * value
        return i + 1, None

    lw.scan(step, 0, x)
    return out.sum()


def test_a_buffer_that_is_written_is_not_kept_for_each_round():
    x = lw.arange(5.0)
    assert lw.grad(squares_in_place)(x).tolist() == [0, 2, 4, 6, 8]
    graph = trace(Trace("gradient"), lambda: lw.grad(squares_in_place)(x)).graph
    results = [value for node in graph.nodes if isinstance(node.op, Scan) for value in node.outputs]
    assert max(value.ndim for value in results) == 1


def test_a_write_to_the_callers_memory_happens_once():
    calls = lw.zeros(())

    def step(s, x):
        calls.add_(1)
        return s + x * calls, None

    assert lw.grad(lambda x: lw.scan(step, 0.0, x)[0])(lw.ones(3)).tolist() == [1, 2, 3]
    assert calls.item() == 3


def test_while_loop_has_no_derivative():
    def halved(x):
        return lw.while_loop(lambda x, n: x > 1, lambda x, n: (x / 2, n + 1.0), (x, 0.0))

    with pytest.raises(lw.UnsupportedError, match=r"while_loop has no deriv.*test_gradients\.py"):
        lw.grad(lambda x: halved(x)[0])(5.0)
    assert lw.grad(lambda x: x * halved(x)[1])(5.0).item() == 3


@pytest.mark.falls_back
@both_ways
def test_a_scan_that_python_has_to_run(way):
    def loss(x):
        return lw.scan(lambda kept, bound: (kept[kept > bound] * 2, None), x, lw.arange(2.0))[
            0
        ].sum()

    with counting() as grown:
        assert way(lw.grad(loss))(lw.asarray([-1.0, 0.25, 3])).tolist() == [0, 0, 4]
    assert grown["fallbacks"]
