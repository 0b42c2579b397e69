"""Loops, branches and sizes that depend on data, against the CPU."""

import os

import numpy as np
import pytest

import lanewise as lw
from tests.support.devices import run_on
from tests.support.late_sizes import CASES, assert_like_eager


def recurrence(w, xs):
    def step(h, x):
        h = lw.cond(x.sum() > 0, lambda: h * w + x, lambda: h - x)
        return h, h

    return lw.scan(step, 0.0, xs)[1]


def substitution(b, lower):
    def step(i):
        b[i] = (b[i] - (lower[i, :i] * b[:i]).sum()) / (1 + lower[i, i].abs())
        return (i + 1,)

    lw.while_loop(lambda i: i < 3, step, (0,))
    return b


@pytest.mark.parametrize(
    "function",
    [
        recurrence,
        lw.jit(lw.grad(lambda w, xs: recurrence(w, xs).sum(), (0, 1))),
        substitution,
        lw.jit(substitution),
    ],
)
def test_loops_and_branches(device, unoptimised, function):
    rng = np.random.default_rng(1)
    w, xs = rng.standard_normal(3, np.float32), rng.standard_normal((5, 3), np.float32)
    got = run_on(device, function, w, xs)
    want = run_on("cpu", function, w, xs)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("case", CASES if os.environ.get("EVERY_CASE") else CASES[::31])
def test_one_trace_serves_every_count(device, unoptimised, case):
    assert_like_eager(case, (4, 0, 1), device)
