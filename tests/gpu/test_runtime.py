"""Memory, the kernel cache, fallbacks, threads, and what happens when something is missing."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.algorithms import Cumulative
from lanewise.kernels import choice
from lanewise.runtime import gpu
from lanewise.runtime.gpu import fallback, plan
from lanewise.targets.gpu.requirements import FLOAT64
from tests.support import assert_same, counting, forget_programs, run_python
from tests.support.devices import limited, on, run_on

NUMBERS = np.arange(3000, dtype=np.float32)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "opencl:-1", "cpu:1", "OpenCL", "cuda:0:0"])
def test_a_misspelt_device(name):
    for attempt in (lambda: lw.zeros(2, device=name), lambda: lw.asarray(NUMBERS).to(name)):
        with pytest.raises(lw.ArgumentError, match="use 'cpu', 'opencl' or 'cuda'"):
            attempt()


def test_a_device_that_is_not_there(device):
    with pytest.raises(lw.DeviceError, match=r"no device '\w+:99': \w+:0 is "):
        lw.zeros(2, device=f"{device.partition(':')[0]}:99")


@pytest.mark.skipif("LANEWISE_TEST_DEVICE" in os.environ, reason="it needs both packages")
def test_missing_packages_and_drivers(tmp_path):
    code = """
        import re, sys
        import lanewise as lw

        print([name for name in sys.modules if re.search("opencl|cuda|gpu[.]", name)])
        for hidden in (True, False):
            for kind, package in [("opencl", "pyopencl"), ("cuda", "cuda")]:
                sys.modules[package] = None
                if not hidden:
                    del sys.modules[package]
                try:
                    lw.zeros(2).to(kind)
                except lw.DeviceError as error:
                    print(error)
    """
    nothing = {"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": "", "CUDA_VISIBLE_DEVICES": ""}
    imported, *messages = run_python(code, **nothing).splitlines()
    assert imported == "[]"
    wanted = ["lanewise[opencl]", "lanewise[cuda]", "no OpenCL driver", "NVIDIA driver"]
    assert [advice in message for advice, message in zip(wanted, messages, strict=True)] == [
        True
    ] * 4


def test_memory_is_reused(device):
    x, pool = on(device, NUMBERS), gpu.get(device).pool
    x = x + x + x
    held = pool.held
    for _ in range(50):
        x = x + x.to("cpu").to(device)
    assert pool.held <= held + 2 * NUMBERS.nbytes * 9 / 8


def test_exhausted_memory_is_an_error_that_passes(device):
    own = gpu.get(device)
    with pytest.raises(lw.OutOfMemoryError, match="no one tensor may take over"):
        lw.zeros(1).expand(1 << 50).to(device)
    lw.empty_cache()
    assert own.pool.idle == 0
    mebibyte = np.ones(1 << 18, np.float32)
    with mock.patch.object(own.driver, "memory_bytes", own.pool.held + (5 << 19)):
        kept = [on(device, mebibyte) for _ in range(2)]
        with pytest.raises(MemoryError, match=rf"{device} \(.*\) has no room for 1.0 MiB"):
            kept[0] + kept[1]
        kept.append(kept)  # only the collector can free these, and only then the pool
        del kept
        assert_same(on(device, np.tile(mebibyte, 2))[-3:], mebibyte[:3])


def test_kernels_come_from_the_disk_later(device):
    own = gpu.get(device)
    want = run_on(device, lw.add, NUMBERS, NUMBERS)
    forget_programs()
    with mock.patch.object(own, "_loaded", {}), counting() as counts:
        assert_same(run_on(device, lw.add, NUMBERS, NUMBERS), want)
    assert counts == {"compiles": 0, "cache_hits": 1, "launches": 1, "fallbacks": 0}


def test_a_long_launch_is_split(device):
    with mock.patch.object(plan, "MAX_THREADS", 512):
        assert_same(run_on(device, lw.add, NUMBERS, NUMBERS), NUMBERS * 2)


def test_threads_share_a_device(device):
    def work(number):
        x = on(device, NUMBERS + number)
        for _ in range(20):
            x = x + on(device, NUMBERS)
        return x.cpu()

    with ThreadPoolExecutor(4) as threads:
        for number, result in enumerate(threads.map(work, range(8))):
            assert_same(result, NUMBERS * 21 + number)


def test_a_forked_child_is_refused_and_does_not_hang(device):
    x = on(device, NUMBERS)
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            x.cpu()
        except lw.DeviceError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_an_algorithm_without_a_kernel_runs_on_the_cpu(any_device, monkeypatch):
    monkeypatch.delitem(choice.ON_GPU, Cumulative)
    function = lw.jit(lambda x, y: (x[::-2] * 2).cumsum(0) + y)
    x, y = on(any_device, (NUMBERS, NUMBERS[:1500]))
    with (
        mock.patch.object(fallback, "_announced", set()),
        pytest.warns(UserWarning, match="has no kernel for cumulative") as caught,
        counting() as counts,
    ):
        results = [function(x, y) for _ in range(3)]
    assert (len(caught), caught[0].filename, counts["fallbacks"]) == (1, __file__, 3)
    assert results[-1].device == any_device
    assert_same(results[-1], (NUMBERS[::-2] * 2).cumsum() + NUMBERS[:1500])
    with mock.patch.object(fallback, "_announced", set()), pytest.warns(UserWarning):
        explanation = lw.explain(function, x, y)
    assert explanation.fallbacks == explanation.kernels[:1]
    assert all(
        "has no kernel for cumulative" in shown for shown in (str(explanation), explanation.html())
    )


def test_a_device_without_float64(any_device):
    with limited(any_device, lacks=frozenset([FLOAT64])):
        x = lw.asarray(NUMBERS.astype(np.float64)).to(any_device, lw.float32)
        for attempt in (x.double, lambda: on(any_device, np.ones(2))):
            with pytest.raises(lw.DTypeError, match="has no float64"):
                attempt()
        with pytest.warns(UserWarning, match="lacks float64"), counting() as counts:
            lw.jit(lambda x: x.copy_(x.double() / 3))(x[::-2])
    assert counts["fallbacks"] == 1
    assert_same(x, np.where(NUMBERS % 2, NUMBERS / 3, NUMBERS))


def test_explain_shows_the_devices_code_and_changes_nothing(device):
    x = on(device, NUMBERS)
    explanation = lw.explain(lw.jit(lambda x: x.add_(x + x)), x)
    assert [kernel.device for kernel in explanation.kernels] == [device]
    assert gpu.get(device).driver.hardware in str(explanation)
    assert "lanewise_elementwise(" in explanation.kernels[0].code
    assert_same(x, NUMBERS)
