"""The thread pool, and calls from many Python threads."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import threads
from lanewise.runtime.records import Pool
from tests.support import assert_same, run_python, tensor_jit


@pytest.mark.parametrize("shape", [(1, 900_001), (7, 100_003), (3001, 300), (200_000, 3)])
def test_results_do_not_depend_on_the_thread_count(shape, set_threads):
    function = tensor_jit(lambda x: (x.sum(), x.sum(0), x - x.mean(1, True), x.amax(0), x % 0.3))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    set_threads(1)
    wanted = function(x)
    for count in (2, 3, 17):
        set_threads(count)
        for got, want in zip(function(x), wanted):
            assert_same(got, want)


@pytest.mark.parametrize("length", [150_001, 420_000, 2_000_003])
def test_every_chunk_runs_exactly_once(set_threads, length):
    """Short kernels back to back, so that workers arrive late, sleep and wake."""
    x, calls = lw.zeros(length, dtype=lw.int32), 0
    for count in (2, 8, 3, 1, 5):
        set_threads(count)
        for _ in range(300):
            x += 1
            calls += 1
    assert_same(x, np.full(length, calls, np.int32))


def test_many_python_threads_trace_compile_and_run_at_once(set_threads):
    shared = tensor_jit(lambda x, k: (x * k - x.amax()) // k)

    def work(seed):
        rng = np.random.default_rng(seed)
        own = tensor_jit(lambda x: x + seed)
        for step in range(60):
            length = int(rng.integers(1, 200_000 if step % 10 == 0 else 2000))
            x, k = np.arange(length, dtype=["i4", "i8"][step % 2]), int(rng.integers(0, 5))
            assert_same(own(x), x + seed)
            if k:
                assert_same(shared(x, k), (x * k - x.max()) // k)
            else:
                with pytest.raises(lw.ZeroDivisorError):
                    lw.remainder(x, x)
            lw.set_num_threads(1 + step % 4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_other_threads_run_eagerly_while_one_traces():
    def function(x):
        with ThreadPoolExecutor(1) as pool:
            return x.sum() * pool.submit(lambda: (lw.ones(1) + 2).item()).result()

    assert lw.grad(function)(np.zeros(1)).tolist() == [3]


def test_the_count_comes_from_the_environment():
    code = """
        import lanewise as lw
        try:
            print(lw.get_num_threads())
        except lw.ArgumentError as error:
            print(error)
    """
    assert run_python(code, LANEWISE_NUM_THREADS=5, OMP_NUM_THREADS=1).strip() == "5"
    assert run_python(code, LANEWISE_NUM_THREADS="", OMP_NUM_THREADS="1,4").strip() == "1"
    assert "LANEWISE_NUM_THREADS" in run_python(code, LANEWISE_NUM_THREADS="many")


def test_other_callers_count_against_the_threads(set_threads):
    def threads_of_a_job():
        words[Pool.TICKET] = 0
        x.add_(1)
        return words[Pool.TICKET] >> 40 & 0xFFF

    set_threads(4)
    x = lw.ones(1 << 21, dtype=lw.int32)
    x.add_(1)
    words = threads._workers.words
    for others, want in (3, 0), (5, 0), (1, 3), (0, 4):
        words[Pool.CALLERS] = others
        assert threads_of_a_job() == want and words[Pool.CALLERS] == others
    with threads.alone():
        assert threads_of_a_job() == 0 and lw.get_num_threads() == 1


def test_a_bad_count_changes_nothing():
    before = lw.get_num_threads()
    for count, error in [(0, lw.ArgumentError), (10**6, lw.ArgumentError), (2.0, lw.DTypeError)]:
        with pytest.raises(error):
            lw.set_num_threads(count)
    assert lw.get_num_threads() == before


V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "want"),
    [
        (None, {}, 16),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, 4),
        (
            "3:memory:/a\n2:cpu,cpuacct:/docker/a",
            V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "200000"},
            2,
        ),
        ("2:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 16),
    ],
)
def test_container_quotas(membership, files, want, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.usable_cpus(tmp_path) == want
