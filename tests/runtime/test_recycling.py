"""Large results on the memory of earlier ones, which must never show."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import recycling

COUNT = 1 << 20


@pytest.fixture
def x():
    lw.empty_cache()
    yield lw.zeros(COUNT)
    lw.empty_cache()


def address(tensor):
    return tensor.numpy().ctypes.data


def test_a_block_is_used_again_only_once_nothing_refers_to_it(x):
    holders = [
        lambda y: y,
        lambda y: y[5:],
        lambda y: y.numpy()[::2].T,
        lambda y: memoryview(y.numpy()),
        lambda y: np.from_dlpack(y),
    ]
    x + 1
    held = [hold(x + 1) for hold in holders]
    first = address(x + 1)
    assert address(x + 1) == first
    for _ in range(8):
        (x + 1).zero_()
    assert all((np.asarray(each) == 1).all() for each in held)


def test_the_memory_that_is_held_is_bounded_and_can_be_released(x, monkeypatch):
    monkeypatch.setattr(recycling, "MAX_BYTES", 14 * COUNT)
    results = [x + 1 for _ in range(8)]
    del results
    assert len(recycling._blocks) == 3
    lw.ones(2 * COUNT + 3)
    assert not recycling._blocks
    x + 1
    lw.empty_cache()
    assert not recycling._blocks


def test_threads_never_share_a_block(x):
    def is_own(number):
        return all(((x + number).numpy() == number).all() for _ in range(30))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_own, range(4)))
