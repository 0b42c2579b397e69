"""Whole modules: on disk, among threads, and when a run fails."""

import dataclasses
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.compiler import cache
from lanewise.runtime import cache_keys, disk_cache, module_cache
from lanewise.targets.cpu import isa
from lanewise.targets.target import Target
from tests.support import forget_programs
from tests.support.loops import Compiled, get, loop, measured, number
from tests.support.signals import signals


def medians(x):
    """Each round has another length, and so meets size classes as it runs."""
    return loop(x.shape[0], lambda i, total: [total + x.narrow(0, 0, i + 1).median()], number(0))


def wanted(x):
    return sum(np.sort(x[: i + 1])[i // 2] for i in range(len(x)))


X = np.random.default_rng(0).integers(0, 99, 60)


@pytest.fixture
def start_again(tmp_path, monkeypatch):
    """Gives a function that calls as a new process would, and counts the modules it compiles."""
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    forget_programs()

    def run():
        module_cache._families.clear()
        with mock.patch.object(module_cache, "store", side_effect=module_cache.store) as store:
            assert Compiled(medians, X)(X) == [wanted(X)]
        return store.call_count

    return run


def test_a_damaged_or_missing_module_is_compiled_again(start_again):
    count = start_again()
    assert count >= 3 and start_again() == 0
    for position, path in enumerate(disk_cache.entries()):
        path.write_bytes(path.read_bytes()[:-9]) if position % 2 else path.unlink()
    assert start_again() == count and start_again() == 0


def test_modules_of_another_version_or_target_are_not_used(start_again, monkeypatch):
    count = start_again()
    monkeypatch.setattr(cache_keys, "_version", lambda: "another")
    assert start_again() == count
    other = dataclasses.replace(isa.host(), tune="x86-64" if isa.host().is_x86 else "cortex-a72")
    monkeypatch.setattr(cache, "target_of", lambda device: Target(other))
    assert start_again() == count


def test_threads_meet_a_module_and_its_size_classes_at_once():
    forget_programs()
    together = threading.Barrier(4)

    def call(length):
        together.wait()
        return Compiled(medians, X[:length])(X[:length]) == [wanted(X[:length])]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, (60, 59, 9, 60)))


def test_a_run_that_fails_or_is_stopped_frees_its_memory():
    def churn(x, limits):
        def step(i, total):
            count = measured(get(limits, i))
            return [total + (x.narrow(0, 0, count).cumsum(0) + x.cumsum(0).amax()).sum()]

        return loop(limits.shape[0], step, number(0))

    x, sound = np.ones(1 << 17, np.int64), np.full(9999, 1 << 17)
    compiled = Compiled(churn, x, sound)

    def fail():
        with pytest.raises(lw.BoundsError):
            compiled(x, np.array([1 << 16, 1 << 17, 1 << 18]))
        with signals(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
            compiled(x, sound)

    fail()
    tracemalloc.start()
    try:
        for _ in range(3):
            fail()
        lw.empty_cache()
        held, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < x.nbytes // 2 and most > 2 * x.nbytes
