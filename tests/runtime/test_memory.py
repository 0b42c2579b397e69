"""Very large arrays, and memory over a long life."""

import gc
import os
import sys

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import kernel_cache, module_cache
from lanewise.targets.cpu import native
from tests.support import assert_same, forget_programs, tensor_jit

HUGE = 2**31 + 2**20 + 5


def test_counting_past_32_bits():
    ones = np.broadcast_to(np.ones(2**16 + 1, np.uint8), (2**16, 2**16 + 1))
    assert lw.sum(ones).item() == 2**32 + 2**16


def test_addressing_past_31_bits():
    """Pages that are only read are never allocated."""
    array = np.zeros(HUGE, np.uint8)
    x = lw.asarray(array)
    x[-3:] += 7
    x.index_fill_(0, np.array([2**31 + 1, -4]), 9)
    assert array[[2**31 + 1, -5, -4, -1]].tolist() == [9, 0, 9, 7]
    assert x.amax().item() == 9

    @tensor_jit
    def far_apart(x):
        columns = x[5:].view(-1, 2**20)[:, -4:]
        return x[HUGE - 1 :: -(2**26)] + 1, columns.sum(0), x.pad((0, 2), "reflect")[-20:] + 0

    wanted = array[:: -(2**26)] + 1, np.array([18, 7, 7, 7]), np.pad(array[-18:], (0, 2), "reflect")
    for got, want in zip(far_apart(x), wanted):
        assert_same(got, want)


@pytest.mark.skipif(not os.environ.get("LANEWISE_TEST_HUGE"), reason="run by `make test-huge`")
def test_writing_more_than_31_bits_of_elements():
    y = lw.add(np.broadcast_to(np.uint8(2), HUGE), 1)
    y[-1] = 5
    y *= 2
    assert (np.count_nonzero(y.numpy()), y.numpy().sum(dtype=int)) == (HUGE, 6 * HUGE + 4)
    assert y.sum().item() == 6 * HUGE + 4


def test_an_impossible_allocation_raises():
    with pytest.raises(MemoryError):
        lw.ones(2**29, 2**29)
    with pytest.raises(lw.ShapeError):
        lw.ones(2**40, 2**40)
    with pytest.raises(lw.ShapeError):
        tensor_jit(lambda x, n: x.expand(n, n).sum())(np.ones(1), 2**40)


def test_memory_levels_off_over_many_calls_shapes_and_traces():
    plain = tensor_jit(lambda x, k: (x * k).sum())
    pinning = tensor_jit(lambda x, k: x[: int(str(k))])
    data = np.ones(10_000)

    def objects_after(lengths):
        for length in lengths:
            plain(data[:length], length / 3)
            if length % 8 == 0:
                pinning(data, length)
        gc.collect()
        return sys.getallocatedblocks()

    # The caches drop a quarter of their 256 entries at a time, so this is a whole number of turns.
    settled = objects_after(range(2, 2050))
    assert objects_after(range(2050, 4098)) - settled < 500


def test_code_is_unloaded_once_nothing_uses_it():
    def libraries():
        gc.collect()
        return sum(type(x) is native.Library for x in gc.get_objects())

    forget_programs()
    module_cache._recent.clear()
    kernel_cache._recent.clear()
    before = libraries()
    function = tensor_jit(lambda x: x * 12345 + 54321)
    function(np.ones(3))
    module_cache._recent.clear()
    kernel_cache._recent.clear()
    loaded = libraries()
    assert function(np.ones(5)).tolist() == [66666] * 5
    del function
    assert before <= libraries() == loaded - 1
