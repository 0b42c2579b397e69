"""The work of compiling grows in step with the graph. It is counted in Python's function calls."""

import copy
import cProfile
import pstats

import numpy as np
import pytest

import lanewise as lw
from benchmarks import large_graphs
from tests.support import assert_same, kernels_built, tensor_jit

SIZES = {family: usual // 3 for family, usual in large_graphs.FAMILIES.items()}
SIZES |= {
    large_graphs.halving: 4,
    large_graphs.doubling: 4,
    large_graphs.chain: 75,
    large_graphs.layers: 8,
}


def counting_calls(function, *arguments):
    profile = cProfile.Profile()
    result = profile.runcall(function, *arguments)
    return pstats.Stats(profile).total_calls, result


def first_call(family, size):
    function, *arguments = family(size)
    want = function(np, *copy.deepcopy(arguments))
    calls, got = counting_calls(tensor_jit(lambda *arrays: function(lw, *arrays)), *arguments)
    for ours, theirs in zip(got, want) if isinstance(want, list) else [(got, want)]:
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)
    return calls


@pytest.mark.parametrize("family", SIZES, ids=lambda family: family.__name__)
def test_each_further_step_costs_no_more_than_the_last(family):
    first_call(family, 2)
    small, middle, large = (first_call(family, SIZES[family] * times) for times in (1, 2, 4))
    assert large - middle < 2.5 * max(middle - small, small / 2)


def test_loops_that_differ_only_in_sizes_and_offsets_are_built_once():
    for family in (large_graphs.wide, large_graphs.joining):
        with kernels_built() as built:
            first_call(family, 101)
        assert len(built) <= 9


def pieces_of(kind):
    rng = np.random.default_rng(0)
    block = lambda rows=2: rng.integers(-99, 99, (rows, 3, 4)).astype(np.float32)  # noqa: E731
    return [
        {
            "plain": block,
            "ragged": lambda k=k: block(k % 4),
            "transposed": lambda: np.asfortranarray(block()),
            "mixed layouts": lambda k=k: np.asfortranarray(block()) if k == 50 else block()[::-1],
            "mixed dtypes": lambda k=k: (
                np.full((2, 3, 4), 2049, np.int32)
                if k % 2
                else block().astype(np.float16 if k < 60 else np.float32)
            ),
            "bfloat16": lambda: block().astype(lw.bfloat16.dtype),
            "empty": lambda: block(0),
        }[kind]()
        for k in range(66)
    ]


@pytest.mark.parametrize(
    "kind", ["plain", "ragged", "transposed", "mixed layouts", "mixed dtypes", "bfloat16", "empty"]
)
def test_many_small_tensors_join_eagerly_as_they_do_under_jit(kind):
    arrays = pieces_of(kind)
    named = [lw.asarray(x, names=["a", "b", "c"]) for x in arrays]
    cases = [(lw.cat, named, "a"), (lw.stack, named, "new"), (lw.stack, arrays, -2)]
    for join, pieces, dim in cases[: 1 if kind == "ragged" else 3]:
        got, want = join(pieces, dim=dim), tensor_jit(join)(pieces, dim)
        assert_same(got, want)
        assert got.names == want.names and (got.stride() == want.stride() or kind == "empty")


def test_joining_thousands_takes_few_calls_each_and_keeps_its_errors():
    pieces = [lw.asarray(np.full((k % 9 + 1, 2), k)) for k in range(3000)]
    calls, joined = counting_calls(lw.cat, pieces)
    assert_same(joined, np.concatenate([np.asarray(x) for x in pieces]))
    assert calls < 100 * len(pieces)
    with pytest.raises(lw.ShapeError, match="one shape"):
        lw.stack(pieces[::9] + pieces[1:2])
    with pytest.raises(lw.ShapeError, match="differ outside dim 0"):
        lw.cat([*pieces, lw.ones(2, 3)])
