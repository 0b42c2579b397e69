"""What only CUDA has. Without a GPU, `test_other_drivers.py` runs this on a stand-in driver."""

import os
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import gpu, module_cache
from lanewise.targets.gpu import dialects, driver, nvrtc, printer
from tests.support import assert_same, forget_programs
from tests.support.devices import on

NUMBERS = np.arange(3000, dtype=np.float32)
emulated = pytest.mark.skipif(
    os.environ.get("LANEWISE_TEST_DEVICE") != "emulated-cuda", reason="looks inside the driver"
)


def test_a_gpu_gets_its_own_code_or_the_latest_ptx():
    assert nvrtc.architecture(90) == "sm_90"
    assert nvrtc.architecture(93) == "sm_90"
    assert nvrtc.architecture(990).startswith("compute_")
    with pytest.raises(lw.DeviceError, match=r"capability 3\.5"):
        nvrtc.architecture(35)


def test_nvrtc_neither_contracts_nor_approximates(device):
    with mock.patch.object(printer, "print_kernel", wraps=printer.print_kernel) as printed:
        lw.jit(lambda x: (x * x + x) / x.sqrt())(on(device, NUMBERS))
    machine = driver.machine("cuda", 1024, 48 << 10, 4096, frozenset())
    source = printer.print_kernel(printed.call_args.args[0], dialects.CUDA, machine)
    ptx = nvrtc.compile_source(source, "compute_90").decode()
    assert all(f"{name}.rn.f32" in ptx for name in ("mul", "add", "div", "sqrt"))
    assert not any(word in ptx for word in ("fma.", ".approx", ".ftz"))


@emulated
def test_a_call_queues_its_work_and_leaves_no_context_current(device):
    from tests.support import emulated_cuda

    x = on(device, NUMBERS)
    x + x
    emulated_cuda.calls.clear()
    total = x + x
    assert emulated_cuda.calls == ["cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"]
    assert emulated_cuda._streams[1]
    lw.synchronize()
    assert not emulated_cuda._streams[1]
    assert_same(total, NUMBERS * 2)


@emulated
def test_two_gpus(device):
    first, second = on("cuda", NUMBERS), on("cuda:1", NUMBERS)
    with pytest.raises(lw.DeviceError, match="cuda and cuda:1"):
        first + second
    total = first.to("cuda:1") + second
    assert total.device == "cuda:1"
    assert_same(total, NUMBERS * 2)


@emulated
def test_idle_memory_is_given_back_when_another_process_leaves_too_little(device):
    from tests.support import emulated_cuda

    lw.empty_cache()
    on(device, np.zeros(1 << 20, np.uint8))
    held = sum(x.size for x in emulated_cuda._memory.values())
    with mock.patch.object(emulated_cuda, "free_bytes", held + (1 << 19)):
        kept = on(device, np.ones(5 << 18, np.uint8))
        with pytest.raises(lw.OutOfMemoryError, match="Emulated GPU"):
            on(device, np.ones(1 << 24, np.uint8))
    assert np.asarray(kept).all()


@emulated
def test_code_is_unloaded_only_after_its_last_launch(device):
    import gc

    from tests.support import emulated_cuda

    x = on(device, NUMBERS)
    pending = lw.jit(lambda x: x * 3)(x)
    forget_programs(), module_cache._recent.clear(), gpu.get(device)._recent.clear(), gc.collect()
    x + x
    assert "cuModuleUnload" in emulated_cuda.calls
    assert_same(pending, NUMBERS * 3)


@emulated
def test_streams_wait_for_each_other(device):
    from tests.support import emulated_cuda

    theirs, seen = 77, []
    x = on(device, NUMBERS)
    total = x + x
    memory = emulated_cuda._memory[total._array.address].view(np.float32)
    with gpu.get(device).using() as own:
        own.order(1, theirs)
    emulated_cuda.enqueue(theirs, lambda: seen.append(memory[:3000].copy()))
    emulated_cuda.drain(theirs)
    assert_same(seen[0], NUMBERS * 2)
