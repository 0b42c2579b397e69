"""Sharing CUDA's memory through DLPack. Without a GPU this runs on the stand-in driver."""

import os
import weakref

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.tensor.interop import dlpack
from tests.support import ALL, assert_same, sample
from tests.support.devices import on

CHOSEN = os.environ.get("LANEWISE_TEST_DEVICE", "")
NUMBERS = np.arange(3000, dtype=np.float32)
THEIR_STREAM = 77

pytestmark = pytest.mark.skipif("cuda" not in CHOSEN, reason="needs CUDA, or its stand-in")
emulated = pytest.mark.skipif(CHOSEN != "emulated-cuda", reason="looks inside the driver")


class Foreign:
    """Shows a tensor only through the protocol."""

    def __init__(self, tensor):
        self.__dlpack_device__, self.tensor = tensor.__dlpack_device__, tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class Producer:
    """An array of a library that has its own stream. The stand-in's memory is the host's."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **options):
        from cuda.bindings import driver as cu

        assert stream == 1
        cu.cuCtxPushCurrent(cu.CUcontext(100))
        _, event = cu.cuEventCreate(0)
        cu.cuEventRecord(event, cu.CUstream(THEIR_STREAM))
        cu.cuStreamWaitEvent(cu.CUstream(stream), event, 0)
        cu.cuCtxPopCurrent()
        capsule = self.array.__dlpack__(**options)
        dlpack.label_of(capsule).device[:] = self.__dlpack_device__()
        return capsule


class Consumer:
    """The same library, as it takes a tensor."""

    def __init__(self, tensor, stream):
        self.tensor, self.stream = tensor, stream

    def __dlpack__(self, **options):
        capsule = self.tensor.__dlpack__(stream=self.stream, max_version=(1, 0))
        assert list(dlpack.label_of(capsule).device) == [2, 0]
        dlpack.label_of(capsule).device[:] = dlpack.CPU
        return capsule


def test_every_dtype_crosses_without_a_copy(device):
    for dtype in ALL:
        data = sample(np.random.default_rng(0), (6, 7), dtype)
        x = on(device, data).T[1::2]
        back = lw.asarray(Foreign(x), copy=False)
        assert (back.device, back._array.address, back.stride()) == (
            device,
            x._array.address,
            x.stride(),
        )
        assert_same(back, data.T[1::2])
    for data in (np.zeros((0, 3), np.float32), np.array(5)):
        assert_same(lw.asarray(Foreign(on(device, data))), data)


def test_every_door_takes_them_where_they_are(device):
    x = on(device, NUMBERS)
    theirs = Foreign(x)
    results = [
        lw.add(theirs, theirs),
        lw.jit(lambda a, b: a + b)(x, theirs),
        lw.jit(lambda a: a + theirs)(x),
        lw.jit(lambda a: a + lw.asarray(theirs))(x),
    ]
    for result in results:
        assert result.device == device
        assert_same(result, NUMBERS * 2)
    middle = lnp.median(Foreign(x[:4]))
    assert (middle.device, middle.item()) == (device, 1.5)
    assert_same(lw.asarray(theirs, device="cpu"), NUMBERS)
    with pytest.raises(lw.DeviceError, match="cpu"):
        lw.add(theirs, NUMBERS)


def test_writes_are_shared_unless_a_copy_is_needed_or_asked_for(device):
    x = on(device, NUMBERS)
    lw.asarray(Foreign(x)).add_(x)
    assert_same(x, NUMBERS * 2)
    reversed_ = x[::-1]
    assert_same(lw.asarray(Foreign(reversed_)), NUMBERS[::-1] * 2)
    assert lw.asarray(Foreign(reversed_)).stride() == (1,)
    for copy in (False, True):
        capsule = x.__dlpack__(max_version=(1, 0), copy=copy)
        assert dlpack._flags_of(capsule).value == 2 * copy
    with pytest.raises(BufferError, match="only be exported as a copy"):
        reversed_.__dlpack__(copy=False)
    for stream in (0, -2, 1.0, True, "side"):
        with pytest.raises(BufferError, match="stream must be"):
            x.__dlpack__(stream=stream)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 5))


@emulated
def test_what_a_gpu_cannot_use_is_refused(device):
    frozen = NUMBERS.copy()
    frozen.flags.writeable = False
    with pytest.raises(lw.WriteError):
        lw.asarray(Producer(frozen)).add_(1)
    with pytest.raises(lw.DTypeError, match="not aligned"):
        lw.asarray(Producer(np.zeros(41, np.uint8)[1:].view(np.float32)))
    with pytest.raises(lw.DTypeError, match="complex"):
        lw.asarray(Producer(np.zeros(4, np.complex64)))


@emulated
def test_borrowed_memory_is_read_after_it_is_written_and_before_it_is_reused(device):
    from tests.support import emulated_cuda

    memory = np.zeros_like(NUMBERS)
    emulated_cuda.enqueue(THEIR_STREAM, lambda: np.copyto(memory, NUMBERS))
    lent = memory.view()
    returned = weakref.finalize(lent, memory.fill, -1)
    x = lw.asarray(Producer(lent))
    total = x + x
    del lent
    assert returned.alive
    del x
    assert not returned.alive
    assert_same(total, NUMBERS * 2)


@emulated
def test_lent_memory_is_read_after_it_is_written_and_before_it_is_reused(device):
    from tests.support import emulated_cuda

    x, seen = on(device, NUMBERS), []
    theirs = np.from_dlpack(Consumer(x + x, THEIR_STREAM))
    memory = emulated_cuda._memory[theirs.ctypes.data].view(np.float32)
    emulated_cuda.enqueue(THEIR_STREAM, lambda: seen.append(memory[:3000].copy()))
    del theirs
    reuse = on(device, -NUMBERS)
    assert reuse._array.address == memory.ctypes.data
    assert_same(reuse, -NUMBERS)
    emulated_cuda.drain(THEIR_STREAM)
    assert_same(seen[0], NUMBERS * 2)


@emulated
@pytest.mark.parametrize("stream", [None, 1])
def test_lending_to_the_default_stream_calls_no_driver(device, stream):
    from tests.support import emulated_cuda

    x = on(device, NUMBERS)
    emulated_cuda.calls.clear()
    assert np.from_dlpack(Consumer(x, stream)).ctypes.data == x._array.address
    assert not emulated_cuda.calls
