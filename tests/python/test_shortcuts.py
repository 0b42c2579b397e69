"""A call that has been repeated many times is still the function's own."""

import os

import numpy as np
import pytest

import lanewise as lw
from lanewise.python.regions import Region

GAIN = np.float32([2])


def amplified(a, bias):
    return a * GAIN + bias


@pytest.fixture
def warmed(monkeypatch):
    """Jits a function, and calls it until a call no longer takes the long way."""

    def warm(function, *args):
        jitted = lw.jit(function)
        for _ in range(70):
            jitted(*args)
        with monkeypatch.context() as patch:
            patch.delattr(Region, "replay")
            jitted(*args)
        return jitted

    return warm


def test_whatever_differs_is_noticed(warmed, monkeypatch):
    a = np.arange(6, dtype=np.float32)
    jitted = warmed(amplified, a, 1.0)
    unaligned = np.zeros(25, np.uint8)[1:].view(np.float32)
    for x in (a + 1, a[:4], a[::-1], a.astype(np.int32), a.astype(">f4"), unaligned, a.tolist()):
        for bias in (1.0, 1, -0.0, a[:1]):
            np.testing.assert_array_equal(jitted(x, bias), amplified(x, bias), strict=True)
    monkeypatch.setitem(globals(), "GAIN", np.float32([5]))
    assert jitted(a, 1.0)[1] == 6
    assert jitted(a, bias=2.0)[1] == 7
    monkeypatch.delitem(globals(), "GAIN")
    with pytest.raises(NameError):
        jitted(a, 1.0)


def test_each_call_has_results_of_its_own(warmed):
    def parts(a):
        b = a * 2
        return {"b": b, "again": b, "view": b[1:], "sum": b.sum(), "n": len(a), "list": [a[0] > 0]}

    a = np.arange(4.0)
    jitted = warmed(parts, a)
    first, second = jitted(a), jitted(a + 1)
    np.testing.assert_equal((first, second), (parts(a), parts(a + 1)))
    assert first["b"] is first["again"]
    assert np.shares_memory(first["b"], first["view"])


@pytest.mark.parametrize(
    "function",
    [lambda a: a[1:], lambda a: (a * 2).T[0], lambda a: np.broadcast_to(a + 1, (2, 2, 3)), np.sum],
)
def test_a_lone_result_keeps_its_form(function):
    a = np.arange(6.0).reshape(2, 3)
    jitted = lw.jit(function)
    *_, got = (jitted(a) for _ in range(70))
    want = function(a)
    np.testing.assert_array_equal(got, want, strict=True)
    assert (type(got), got.flags.writeable) == (type(want), want.flags.writeable)
    assert np.shares_memory(got, a) == np.shares_memory(want, a)


def test_a_fault_raises_the_functions_own_error(warmed):
    a = np.arange(4.0)
    jitted = warmed(lambda a, i: a[i] * 2, a, np.array([1, 2]))
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0"):
        jitted(a, np.array([1, 7]))
    assert jitted(a, np.array([3, 0])).tolist() == [6, 0]


def test_a_call_that_reshapes_its_argument_does_not_take_anothers_way():
    @lw.jit
    def either(x):
        if x.ndim == 1:
            return x.unsqueeze_(0) + 1
        y = lw.exp(x) * 2
        os.getpid()
        return lw.exp(y)

    a = np.zeros(200_000)
    first = either(lw.asarray(a[None]))
    for _ in range(64):
        either(lw.asarray(a))
    assert either(lw.asarray(a[None])).equal(first)


def test_errstate_still_raises(warmed):
    jitted = warmed(lambda a: 1 / a, np.ones(3))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        jitted(np.zeros(3))


def test_it_is_counted_explained_and_differentiated(warmed):
    x = lw.ones(100_000)
    jitted = warmed(lambda x: (x * x).sum(), x)
    before = lw.counters()["launches"]
    assert jitted(x).item() == 100_000
    assert lw.counters()["launches"] > before
    assert "reduction" in str(lw.explain(jitted, x))
    assert lw.grad(jitted)(x)[0].item() == 2
