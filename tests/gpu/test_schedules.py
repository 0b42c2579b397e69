"""Each schedule against NumPy, at sizes that take each of its paths. One kernel serves them all."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, tensor_jit
from tests.support.devices import limited, on, run_on

pytestmark = pytest.mark.races

# Many short rows, rows that fill a team unevenly, and so few that they are cut.
ROWS = [(2, 2), (300, 3), (7, 45), (3, 1030), (2, 8300)]


def whole_numbers(shape, dtype=np.float32, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def test_elementwise_loops_of_any_length_and_layout(device):
    blend = tensor_jit(lambda x, y: x[:, ::-1][1:] * 2.5 + y)
    with counting() as counts:
        for rows, columns in [(3, 2), (5, 64), (4, 341), (6, 205), (4, 683)]:
            x, y = whole_numbers((rows, columns)), whole_numbers(columns, seed=1)
            assert_same(run_on(device, blend, x, y), x[1:, ::-1] * np.float32(2.5) + y)
    assert counts["compiles"] <= 1


def test_transposed_operands_go_through_tiles_of_any_shape(device):
    add = tensor_jit(lambda x, y: x + y.transpose(1, 2))
    for shape in [(2, 2, 2), (2, 33, 70), (2, 600, 3), (2, 3, 600)]:
        x, y = whole_numbers(shape), whole_numbers(shape, np.int8, 1).swapaxes(1, 2).copy()
        assert_same(run_on(device, add, x, y), x + y.swapaxes(1, 2))


@pytest.mark.parametrize("dim", [0, 1])
def test_reductions_of_several_levels(device, dim):
    @tensor_jit
    def spread(x):
        top, place = x.max(dim, keepdim=True)
        total = (top - x).sum(dim, keepdim=True)
        return place, total, x * total

    for shape in ROWS:
        x = whole_numbers(shape if dim else shape[::-1])
        total = (x.max(dim, keepdims=True) - x).sum(dim, keepdims=True)
        wanted = x.argmax(dim, keepdims=True), total, x * total
        for got, want in zip(run_on(device, spread, x), wanted):
            assert_same(got, want)


@pytest.mark.parametrize("dim", [0, 1])
def test_scans(device, dim):
    scan = tensor_jit(lambda x: x.cumsum(dim) if dim else x.cummax(dim).indices)
    for shape in ROWS:
        x = whole_numbers(shape if dim else shape[::-1], np.int32)
        places = np.where(x == np.maximum.accumulate(x), np.arange(len(x))[:, None], 0)
        assert_same(run_on(device, scan, x), x.cumsum(1) if dim else np.maximum.accumulate(places))


def test_masks_choose_elements_in_order(device):
    for length in (3, 700, 8300):
        x = whole_numbers(length)
        assert_same(run_on(device, lw.masked_select, x, x > 2), x[x > 2])


@pytest.mark.parametrize("shape", [(), (5,)])
def test_repeated_indices_add_in_order(device, shape):
    rng = np.random.default_rng(0)
    for count, places in [(2, 2), (70, 3), (300, 200)]:
        index, patch = rng.integers(0, places, count), rng.standard_normal((count, *shape), "f")
        want = rng.standard_normal((places, *shape), "f")
        got = run_on(device, lambda x, i, y: x.index_add_(0, i, y), want, index, patch)
        np.add.at(want, index, patch)
        assert_same(got, want)


def test_integers_add_atomically(device):
    index, patch = np.arange(700) % 3, whole_numbers((700, 2), np.int64) << 40
    want = np.ones((3, 2), np.int64)
    got = run_on(device, lambda x, i, y: x.index_add_(0, i, y), want, index, patch)
    np.add.at(want, index, patch)
    assert_same(got, want)


def test_the_last_write_to_a_place_stays(device):
    rng = np.random.default_rng(0)
    for rows, count, places in [(2, 2, 2), (3, 300, 40), (70, 9, 5), (2, 2100, 900)]:
        index, patch = rng.integers(0, places, (rows, count)), whole_numbers((rows, count), "b")
        want = np.full((rows, places), 99, np.int8)
        got = run_on(device, lambda x, i, y: x[:, ::-1].scatter_(1, i, y), want, index, patch)
        for column in range(count):
            want[np.arange(rows), index[:, column]] = patch[:, column]
        assert_same(got, want)


def test_matrix_products_with_an_epilogue(device):
    layer = tensor_jit(lambda x, weight, bias: (x @ weight.mT + bias).relu())
    for batch, rows, length, columns in [(2, 2, 2, 2), (2, 65, 17, 3)]:
        x, weight = (
            whole_numbers((batch, rows, length)),
            whole_numbers((batch, columns, length), seed=1),
        )
        bias = whole_numbers(columns)
        want = np.maximum(x @ weight.mT + bias, 0)
        np.testing.assert_array_equal(run_on(device, layer, x, weight, bias), want)


def test_a_device_with_small_groups_and_few_arguments(device):
    """Such a product is also cut along its long dim."""
    x, y = whole_numbers((3, 1100), np.int32), whole_numbers((1100, 18), np.int32, 1)
    with limited(device, group_size=32, argument_bytes=64):
        assert_same(run_on(device, lambda x, y: x @ y, x, y), x @ y)


def test_a_fault_stops_the_call_before_it_writes(device):
    @tensor_jit
    def update(x, index, divisor):
        x += x[index] // divisor

    numbers = np.arange(600)
    x, index, divisor = on(device, (numbers, numbers, numbers + 1))
    for bad, error in [((index + 1, divisor), lw.BoundsError), ((index, index), ZeroDivisionError)]:
        with pytest.raises(error):
            update(x, *bad)
    assert_same(x, numbers)
    update(x, index, index * 0 + 2)
    assert_same(x, numbers + numbers // 2)
