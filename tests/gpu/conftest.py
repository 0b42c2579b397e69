"""The GPU tests run on LANEWISE_TEST_DEVICE: "opencl", "cuda", "cuda:1", ... or "emulated-cuda".

On Linux a missing device is a failure. `.ci/run` installs what is needed.
"""

import os
import sys
from contextlib import nullcontext
from unittest import mock

import pytest

import lanewise as lw

_CHOSEN = os.environ.get("LANEWISE_TEST_DEVICE")
_compiled = set()

if sys.platform != "linux" and not _CHOSEN:
    collect_ignore_glob = ["test_*.py"]
elif _CHOSEN and "cuda" not in _CHOSEN:
    collect_ignore_glob = ["test_cuda*.py"]

# PoCL would keep kernels from run to run, and compile each one twice.
os.environ["POCL_CACHE_DIR"] = os.path.join(os.environ["LANEWISE_CACHE_DIR"], "pocl")
os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"


@pytest.fixture(scope="session")
def any_device():
    """The device's name, with no checks around the test."""
    if _CHOSEN == "emulated-cuda":
        from tests.support import emulated_cuda

        emulated_cuda.install()
    return lw.zeros(0, device=(_CHOSEN or "opencl").removeprefix("emulated-")).device


@pytest.fixture
def device(any_device):
    """The test may not fall back to the CPU. By default NVRTC compiles its kernels too."""
    from lanewise.targets.gpu import printer

    before = lw.counters()["fallbacks"]
    with mock.patch.object(printer, "print_kernel", side_effect=printer.print_kernel) as load:
        yield any_device
    assert lw.counters()["fallbacks"] == before
    for call in () if _CHOSEN else load.call_args_list:
        _compile_for_cuda(call.args[0])


@pytest.fixture
def unoptimised(any_device):
    """For tests of many kernels: PoCL compiles them two to five times as fast."""
    from lanewise.runtime import gpu

    driver = gpu.get(any_device).driver
    options = [] if _CHOSEN else [*driver._options, "-cl-opt-disable"]
    with mock.patch.object(driver, "_options", options) if options else nullcontext():
        yield


def _compile_for_cuda(kernel):
    from lanewise.targets.gpu import dialects, driver, nvrtc, printer

    machine = driver.machine("cuda", 1024, 48 << 10, 4096, frozenset())
    source = printer.print_kernel(kernel, dialects.CUDA, machine)
    if source not in _compiled:
        assert nvrtc.compile_source(source, "sm_75").startswith(b"\x7fELF")
        _compiled.add(source)
