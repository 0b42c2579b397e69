"""Loops, branches and sizes that depend on data, against the CPU."""

import itertools
import os
import signal
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from checks import random_writes
from lanewise.runtime import gpu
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


def test_random_writes_leave_what_numpy_does(device, unoptimised):
    assert random_writes.check(1, device)


def test_ctrl_c_waits_for_the_last_write(ctrl_c, device):
    a, b = lw.zeros(3, device=device), lw.zeros(4, device=device)
    write, driver = lw.jit(lambda a, b: (a.add_(1), b.add_(1))), gpu.get(device).driver
    launch = driver.launch

    def interrupted(*arguments):
        launch(*arguments)
        signal.raise_signal(signal.SIGINT)

    with mock.patch.object(driver, "launch", interrupted), pytest.raises(KeyboardInterrupt):
        write(a, b)
    assert a.tolist() + b.tolist() == [1] * 7
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_stops_a_loop_that_writes(ctrl_c, device):
    x, driver = lw.zeros(3, device=device), gpu.get(device).driver
    launch, launches = driver.launch, itertools.count()

    def interrupted(*arguments):
        launch(*arguments)
        if next(launches) == 20:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(driver, "launch", interrupted), pytest.raises(KeyboardInterrupt):
        lw.while_loop(lambda i: i < 1000, lambda i: (x.add_(1), (i + 1,))[1], (0,))
    assert len(set(x.tolist())) == 1 and 0 < x[0].item() < 20


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)
