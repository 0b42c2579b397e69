"""`scan`, against PyTorch's and Python's `for`."""

import numpy as np
import pytest
import torch
from torch._higher_order_ops.scan import generic_scan

import lanewise as lw
from tests.support import assert_same, counting, tensor_jit
from tests.support.control import both_ways, native


def step(h, x):
    return h * 0.5 + x, h - x


@both_ways
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_it_agrees_with_pytorch(way, dim, reverse):
    xs = torch.arange(24.0).view(2, 3, 4)
    moved = xs.movedim(dim, 0).flip([0] * reverse)
    carry, ys = generic_scan(step, [moved[0] * 3], [moved])
    with native():
        got = way(lambda *a: lw.scan(step, *a, dim=dim, reverse=reverse))(moved[0] * 3, xs)
    assert_same(got[0], carry.numpy())
    assert_same(got[1], ys.flip([0] * reverse).movedim(0, dim).numpy())


@both_ways
def test_dims_by_name_and_nested_leaves(way):
    x = lw.arange(6.0).view(2, 3).rename("place", "time")

    def combine(total, now):
        total = total + now["x"] * now["weight"]
        return total, {"total": total, "peak": total.amax(), "none": None, "one": 1}

    run = way(lambda xs: lw.scan(combine, 0.0, xs, dim="time"))
    with native():
        last, ys = run({"x": x, "weight": lw.asarray([1.0, 2, 3], names=("time",))})
    assert (last.names, last.tolist()) == (("place",), [8, 26])
    assert (ys["total"].names, ys["total"].tolist()) == (x.names, [[0, 2, 8], [3, 11, 26]])
    assert (ys["peak"].names, ys["peak"].tolist()) == (("time",), [3, 11, 26])
    assert ys["none"] is None and ys["one"].tolist() == [1, 1, 1]


@both_ways
def test_lengths_0_and_1(way):
    run = way(lambda h, xs: lw.scan(step, h, xs))
    with native():
        carry, ys = run(lw.ones(2), lw.ones(0, 2))
        assert carry.tolist() == [1, 1] and ys.shape == (0, 2)
        carry, ys = run(lw.ones(2), lw.ones(1, 2))
        assert carry.tolist() == [1.5, 1.5] and ys.tolist() == [[0, 0]]


@both_ways
def test_a_recurrence_compiles_once_for_all_lengths(way):
    rng = np.random.default_rng(0)
    w = rng.standard_normal((8, 8)) / 4
    run = way(lambda xs: lw.scan(lambda h, x: ((h @ w + x).tanh(),) * 2, np.zeros(8), xs)[1])
    for length in (400, 3, 57):
        xs, h, want = rng.standard_normal((length, 8)), np.zeros(8), []
        for x in xs:
            want.append(h := np.tanh(h @ w + x))
        with counting() as grown:
            np.testing.assert_allclose(run(xs), want, atol=1e-12)
        assert grown["fallbacks"] == 0 and (length == 400 or grown["compiles"] == 0)


@both_ways
def test_scans_nest(way):
    def row(above, x):
        _, sums = lw.scan(lambda left, x: (left + x,) * 2, 0, x)
        return above + sums, above + sums

    x = np.arange(12).reshape(3, 4)
    with native():
        assert_same(way(lambda x: lw.scan(row, 0, x)[1])(x), x.cumsum(0).cumsum(1))


@both_ways
def test_elements_are_views_and_a_carry_may_be_updated_in_place(way):
    def accumulate(total, row):
        total += row
        row[1:] = total[1:]
        return total, total

    x, total = np.arange(6.0).reshape(3, 2), lw.zeros(2)
    with native():
        last, ys = way(lambda total, x: lw.scan(accumulate, total, x))(total, x)
    assert last is total and ys.tolist() == [[0, 1], [2, 4], [6, 9]]
    assert x.tolist() == [[0, 1], [2, 4], [4, 9]] and total.tolist() == [6, 9]


def test_the_length_may_come_from_the_data():
    run = tensor_jit(lambda x: lw.scan(lambda s, x: (s + x, s), 0.0, x[x > 0], reverse=True))
    with native():
        for x, want in [([1.0, -2, 3, 4], [7, 4, 0]), ([-1.0] * 4, []), ([0.0, 0, 2, 0], [0])]:
            assert run(lw.asarray(x))[1].tolist() == want


@pytest.mark.falls_back
@both_ways
def test_in_python_it_gives_the_same(way):
    def combine(kept, bound):
        return kept[kept > bound], (kept.sum(), 0.5)

    xs = lw.asarray([3.0, 2, 1], names=("time",))
    with counting() as grown:
        kept, (sums, halves) = way(lambda *a: lw.scan(combine, *a, reverse=True))(
            lw.arange(5.0), xs
        )
    assert grown["fallbacks"] and kept.tolist() == [4]
    assert (sums.names, sums.tolist(), halves.dtype) == (("time",), [7, 9, 10], lw.float64)


def test_bad_arguments_are_named():
    x = lw.ones(3, names=("time",))
    with pytest.raises(lw.ShapeError, match="differ in length"):
        lw.scan(step, 0.0, (x, lw.ones(2)))
    with pytest.raises(lw.NamingError, match="did you mean 'time'"):
        lw.scan(step, 0.0, x, dim="tiem")
    with pytest.raises(lw.DTypeError, match="must return a pair"):
        lw.scan(lambda h, x: h + x, 0.0, x)
    with pytest.raises(lw.DTypeError, match="xs must hold tensors"):
        lw.scan(step, 0.0, [1.0, 2.0])
    with pytest.raises(lw.DTypeError, match=r"carry 0 is int64\[\], and becomes float32"):
        lw.scan(step, lw.asarray(0), x)
