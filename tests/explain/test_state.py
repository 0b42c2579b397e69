"""Explaining leaves the caller's arrays and generators as they were."""

import functools

import numpy as np
import pytest

import lanewise as lw
from tests.support import ALL, assert_same, sample


@pytest.mark.parametrize("dtype", [ALL[0], ALL[3], ALL[-3], ALL[-1]])
def test_writes_to_arguments_are_undone(dtype):
    array = sample(np.random.default_rng(0), (6, 9), dtype, edges=0.3)
    before = array.tobytes()
    explanation = lw.explain(lw.jit(lambda x: x.zero_()), lw.asarray(array)[::2, 1:].T)
    assert explanation.kernels[-1].bytes_written == 24 * dtype.itemsize
    assert array.tobytes() == before


def test_later_kernels_see_earlier_writes_exactly_once():
    total, seen = lw.zeros(4), []

    def count():
        total.add_(1)
        total[:2].add_(1)
        seen.append(total.tolist())

    lw.explain(count)
    assert seen == [[2, 2, 1, 1]]
    assert total.tolist() == [0, 0, 0, 0]


def test_timing_does_not_run_an_index_out_of_range():
    step = lw.jit(lambda table, at: (table[at], at.add_(1)))
    assert lw.explain(step, lw.ones(2), lw.zeros(1, dtype=lw.int64)).kernels


def test_writes_are_undone_after_an_error():
    def fails(array, tensor):
        array += 1  # by NumPy itself
        tensor.add_(1)
        raise KeyError

    array, tensor = np.zeros(3), lw.zeros(3)
    with pytest.raises(KeyError):
        lw.explain(fails, array, tensor)
    assert array.tolist() == tensor.tolist() == [0, 0, 0]


def test_generators_are_put_back():
    own = lw.Generator(5)
    lw.manual_seed(5)
    lw.explain(lw.jit(lambda generator: lw.rand(4) + lw.rand(4, generator=generator)), own)
    want = lw.rand(4, generator=lw.Generator(5))
    assert_same(lw.rand(4), want)
    assert_same(lw.rand(4, generator=own), want)


def test_arguments_keep_their_names_shapes_and_contents():
    class Cache:
        def __init__(self):
            self.layers = []

    def change(x, same, cache, log):
        assert x is same
        cache.layers.append(x.rename_("other").unsqueeze_(0))
        log["called"] = True

    x, cache, log = lw.ones(3, names=("n",)), Cache(), {}
    lw.explain(change, x, x, cache, log=log)
    assert (x.names, cache.layers, log) == (("n",), [], {})


def test_a_table_that_the_call_builds_and_keeps_is_not_undone():
    table = functools.cache(lambda: lw.zeros(3).add_(7))
    lw.explain(lambda x: x + table(), lw.ones(3))
    assert table().tolist() == [7, 7, 7]
