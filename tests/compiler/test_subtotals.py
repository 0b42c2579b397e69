"""Reductions along rows whose lengths lie around the edges of vectors, steps and blocks."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, fenced, tensor_jit

LENGTHS = [5, 31, 64, 129, 1023, 2049, 4096, 8200, 70_001]


@tensor_jit
def places(x):
    return x.argmax(1), x.argmin(1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float32", "float64"])
def test_the_first_extreme_is_found_wherever_it_lies(dtype, each_isa):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        x = np.ones((12, length), dtype) * (dtype != "bool")
        spots = np.append(rng.integers(0, length, (10, 3)), [[0] * 3, [length - 1] * 3], 0)
        for row, (a, b, c) in zip(x, spots):
            row[[a, b]] = 2
            row[c] = np.nan if x.dtype.kind == "f" and c % 3 == 0 else 0
        x[0], x[1] = (-np.inf, np.inf) if x.dtype.kind == "f" else (0, 1)
        for got, want in zip(places(fenced(x, "end")), (x.argmax(1), x.argmin(1))):
            assert_same(got, want)


def test_positions_count_in_c_order_whatever_the_layout():
    x = np.random.default_rng(0).integers(0, 200, (70, 3000)).astype(np.uint8)
    for view in (x, x.T, x[:, ::-1], x[::2, 5:]):
        assert lw.argmax(view).item() == view.argmax()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16"])
def test_narrow_subtotals_do_not_overflow(dtype, each_isa):
    ends = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    both = tensor_jit(lambda x: (x.sum(1), x.mean(1, dtype=lw.float64)))
    for length in LENGTHS:
        x = np.array(ends, dtype)[:, None].repeat(length, 1)
        total, mean = both(fenced(x, "end"))
        assert_same(total, x.sum(1, np.int64))
        assert_same(mean, x.mean(1))


def test_any_and_all_see_one_element_anywhere(each_isa):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        x = np.zeros((9, length), bool)
        x[np.arange(1, 9), [0, length - 1, *rng.integers(0, length, 6)]] = True
        assert_same(lw.any(fenced(x, "end"), 1), x.any(1))
        assert_same(lw.all(fenced(~x, "start"), 1), ~x.any(1))


def test_a_decided_any_still_lets_its_neighbours_finish():
    x = np.arange(50_000, dtype=np.int32)
    found, total, doubled = tensor_jit(lambda x: ((x > 3).any(), x.sum(), x * 2))(x)
    assert found.item() and total.item() == x.sum()
    assert_same(doubled, x * 2)


@pytest.mark.parametrize("work", [abs, lw.exp, lambda x: x.sin().tanh().erf().log1p()])
def test_a_sum_has_the_same_bits_however_much_work_is_fused_into_it(work):
    rng, fused = np.random.default_rng(0), tensor_jit(lambda x: work(x).sum(1))
    for length in LENGTHS:
        x = lw.asarray(rng.standard_normal((3, length), np.float32))
        assert_same(fused(x), work(x).sum(1).numpy())


@pytest.mark.parametrize(("shape", "tiny"), [((66, 60_000), 2.0**-30), ((66, 6000, 9), 2.0**-27)])
def test_a_sum_of_many_blocks_keeps_what_each_rounds_off(shape, tiny):
    x = np.full(shape, tiny, np.float32)  # with too many rows to cut
    x[:, :32], x[1, 0], x[2, :32] = 1, np.inf, 3e38
    got = lw.sum(x, 1).numpy().reshape(66, -1)[:3, 0]
    np.testing.assert_allclose(got, [32 + (shape[1] - 32) * tiny, np.inf, np.inf], 2.0**-22)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_takes_the_same_exponentials_as_exp(dtype, each_isa):
    x = lw.asarray(np.append(np.linspace(-800, 0, 20_001), -np.inf).astype(dtype))
    assert_same(x.softmax(0), tensor_jit(lambda x: x.exp() * (1 / x.exp().sum()))(x).numpy())
