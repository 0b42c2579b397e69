"""What Python runs is counted and explained, and its exceptions are the plain function's."""

import itertools
import signal
import sys
import traceback

import numpy as np
import pytest

import lanewise as lw
from lanewise.python.reader import Reader

A = np.array([3.0, -1.0, 4.0, 1.0])


def spectrum(a):
    centred = a - a.mean()
    return np.abs(np.fft.rfft(centred).real) + 1


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


def test_strict_names_the_line_and_the_call():
    with pytest.raises(lw.UnsupportedError, match=f"py:{line_of(spectrum, 2)}: rfft"):
        lw.jit(spectrum, strict=True)(A)


def test_explain_names_the_line_and_the_reason():
    text = str(lw.explain(lw.jit(spectrum), A))
    assert f"test_fallbacks.py:{line_of(spectrum, 2)}" in text
    assert "rfft is not translated" in text


def test_strict_refuses_an_int_that_outgrows_a_word():
    with pytest.raises(lw.UnsupportedError, match="longer int"):
        lw.jit(lambda a: int(a[0]) << 62, strict=True)(A)


def looks_up(a, k):
    b = a + 1
    return b[k]


def inverts(a, k):
    b = a + 1
    return np.linalg.inv(b)


def divides(a, k):
    zero = int(a[0]) - 3
    return k // zero


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("k", [9, np.array([9])])
def test_an_error_is_the_same_whether_strict_or_not(k, strict):
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 4"):
        lw.jit(looks_up, strict=strict)(A, k)


@pytest.mark.parametrize("function", [looks_up, inverts, divides])
def test_a_traceback_shows_the_line(function):
    with pytest.raises(Exception) as plain:
        function(A, 9)
    with pytest.raises(plain.type) as caught:
        lw.jit(function)(A, 9)
    assert caught.type is plain.type and repr(caught.value.__context__) == repr(
        plain.value.__context__
    )
    lines = [(x.name, x.lineno) for x in traceback.extract_tb(caught.tb)]
    assert (function.__name__, line_of(function, 2)) in lines


def test_a_callers_handler_sees_a_failed_check():
    def inner(x, k):
        repr(sys)
        return x[k]

    def outer(x, k):
        try:
            return inner(x, k)
        except IndexError:
            return "caught"

    assert lw.jit(outer)(lw.ones(3), lw.asarray([7])) == "caught"


def test_an_ambient_errstate_raises():
    jitted = lw.jit(np.log)
    assert np.isnan(jitted(A)[1])
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        jitted(A)
    assert np.isnan(jitted(A)[1])


def spin(a):
    x = a[0]
    while x != 0:
        x = x * 0.5 + 1
    return x


def cleans_up(a, log):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        return spin(a)
    finally:
        log.append("cleaned")


def keeps_its_progress(a):
    total = 0.0
    try:
        for i in range(10**6):
            total += a[i % 4]
    except KeyboardInterrupt:
        pass
    return total


@pytest.fixture
def alarm_interrupts():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGALRM")
def test_an_interrupt_passes_through_handlers(alarm_interrupts):
    log = []
    with pytest.raises(KeyboardInterrupt):
        lw.jit(cleans_up)(A, log)
    assert log == ["cleaned"]


def test_a_loop_that_expects_an_interrupt_is_left_to_python():
    with pytest.raises(lw.UnsupportedError, match="an interrupt would undo its rounds"):
        lw.jit(keeps_its_progress, strict=True)(A)


def test_a_loop_that_forks_in_each_round_is_a_fallback():
    def grows(a):
        while a.sum() < 99:
            a = np.concatenate([a, a])
        return a

    with pytest.raises(lw.UnsupportedError, match="shape"):
        lw.jit(grows, strict=True)(A)


def relaxes(a, rounds):
    history = []
    for i in range(rounds):
        a = np.sqrt(a * a + 1)
        if i % 150 == 0:
            history.append(a[0])
    return a, history


def test_a_long_loop_that_cannot_compile_runs_a_region_for_each_round():
    a, before = np.zeros(200_000), lw.counters()
    got, history = lw.jit(relaxes)(a, 400)
    np.testing.assert_allclose([got[0], *history], np.sqrt([400, 1, 151, 301]))
    assert lw.counters()["launches"] - before["launches"] > 250
    assert lw.counters()["compiles"] - before["compiles"] < 10


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def grows_a_list(n):
    items = [0]
    for i in range(n):
        items.append(items[-1] + i)
    return items[-1]


def quicksort(a):
    if len(a) < 2:
        return a
    pivot = a[len(a) // 2]
    return np.concatenate([quicksort(a[a < pivot]), a[a == pivot], quicksort(a[a > pivot])])


def squares_its_size(a):
    x, y = len(a), a.size // 3
    for _ in [1] * 14:
        x, y = x * y + 1, x + y
    return x % 7


LONG = {
    "a recursion on data": lambda a: quicksort(a[:300]).sum(),
    "a long polynomial": squares_its_size,
    "recursion": lambda a: fibonacci(22),
    "a growing list": lambda a: grows_a_list(len(a)),
    "a comprehension": lambda a: np.array([x * x for x in a]).sum(),
    "a list of an array": lambda a: len(list(a)),
    "a repeated list": lambda a: np.array([1.0] * len(a)).sum(),
    "a returned list": lambda a: [0] * len(a),
    "a map": lambda a: sum(map(abs, a)),
    "a sum": lambda a: sum(a),
    "tolist": lambda a: a.tolist(),
    "pairs": lambda a: max(zip(a, a, strict=True)),
}


@pytest.mark.parametrize("name", LONG)
def test_reading_does_not_grow_with_the_trip_count(name, monkeypatch):
    a, operate, counter = np.arange(20_000.0), Reader.operate, itertools.count()
    monkeypatch.setattr(Reader, "operate", lambda *args: (next(counter), operate(*args))[1])
    before = lw.counters()["compiles"]
    assert lw.jit(LONG[name])(a) == LONG[name](a)
    assert next(counter) < 10_000
    assert lw.counters()["compiles"] - before < 10
