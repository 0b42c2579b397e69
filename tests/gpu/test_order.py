"""Order statistics on a GPU, against the CPU and a plain reference, on both sides of each switch.

Compiling is what takes the time, so a run tries few dtypes. `make order` tries them all.
"""

import os
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.kernels.gpu.order import words
from tests.support import ALL, FLOATS, assert_same, ranking, tensor_jit
from tests.support.devices import limited
from tests.support.orderings import KINDS, assert_same_bits, lines, modes, stable_order

TILE = 2304  # elements that one group sorts
# Lengths, by the kernels that they take. A run has 9 elements, unless it is a whole row.
IN_A_THREAD = [1, 2, 5, 10, 17, 18, 33]
IN_A_TILE = [6, 9, 34, 100, 512, 513, TILE // 2, TILE // 2 + 1, TILE]
LONG = [TILE + 1, 2 * TILE, 2 * TILE + 1, 32767]
CUT = [32768, 50001]

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
exhaustive = pytest.mark.skipif(not EVERY_CASE, reason="`make order` runs it")


def cases(*usual):
    """Parametrise over (dtype, lengths, whether it is rows that are adjacent in memory)."""
    classes = [IN_A_THREAD, IN_A_TILE, LONG, CUT]
    every = [(dtype, lengths, across) for dtype in ALL for lengths in classes for across in (0, 1)]
    chosen = [(np.dtype(dtype), *rest) for dtype, *rest in (every if EVERY_CASE else usual)]
    names = [f"{dtype}-{lengths[0]}{'-across' * across}" for dtype, lengths, across in chosen]
    return pytest.mark.parametrize(("dtype", "lengths", "across"), chosen, ids=names)


def samples(dtype, lengths, across):
    """Every kind of row. Short ones fill several tiles, and the last only in part."""
    rng = np.random.default_rng(0)
    for length in lengths:
        x = lines(rng, max(len(KINDS), 5000 // length), length, dtype)
        yield rng, np.asfortranarray(x) if across else x


def agreed(function, device, *arrays):
    """The results on the device, which have the CPU's bits."""
    moved = (lw.asarray(x).to(device) for x in arrays)
    ours, cpu = function(*moved), function(*map(lw.asarray, arrays))
    ours, cpu = ((x if isinstance(x, tuple) else (x,)) for x in (ours, cpu))
    for got, want in zip(ours, cpu, strict=True):
        assert got.device == device
        (assert_same_bits if len(ours) > 1 else assert_same)(got.cpu(), want)
    return [np.asarray(x.cpu()) for x in ours]


def expect(results, references):
    for got, want in zip(results, references, strict=True):
        assert_same_bits(got, want)


def first_in_order(x, k, descending):
    order = stable_order(x, descending)[:, :k]
    return np.take_along_axis(x, order, 1), order


def mode_of(x, present=None):
    index = modes(x, present)[0]
    return ranking.at(x, index), index


def some_present(rng, x):
    """A mask that leaves a row empty, one with a single element, and the others anything."""
    present = np.empty_like(x, bool)
    present[...] = rng.random(x.shape) < rng.random((len(x), 1))
    present[0], present[1] = False, np.arange(x.shape[1]) == x.shape[1] - 1
    return present


@cases(
    ("float32", IN_A_TILE + LONG + CUT, 0),
    ("int64", [34], 1),
    ("float16", [5, 33], 1),
)
def test_sort(device, dtype, lengths, across):
    for _, x in samples(dtype, lengths, across):
        expect(agreed(lambda x: x.sort(1), device, x), first_in_order(x, None, False))


@cases(("float32", [9, TILE, TILE + 1], 0))
def test_topk(device, dtype, lengths, across):
    for _, x in samples(dtype, lengths, across):
        length = x.shape[1]
        for k in (0, min(7, length), length // 4, length // 4 + 1):
            found = agreed(lambda x, k=k: x.topk(k, 1), device, x)
            expect(found, first_in_order(x, k, True))


@cases(("float32", IN_A_TILE + LONG + CUT, 0), ("int64", [17, 513], 1))
def test_median(device, dtype, lengths, across):
    for _, x in samples(dtype, lengths, across):
        expect(agreed(lambda x: x.median(1), device, x), ranking.median(x))


@cases(("bfloat16", [9, 512, 513, 5000], 0))
def test_kthvalue(device, dtype, lengths, across):
    for _, x in samples(dtype, lengths, across):
        for k in (1, 1 + x.shape[1] // 3, x.shape[1]):
            found = agreed(lambda x, k=k: x.kthvalue(k, 1), device, x)
            expect(found, ranking.kthvalue(x, k))


@cases(("uint8", [9, 512, 513], 0))
def test_median_of_what_is_present(device, dtype, lengths, across):
    for rng, x in samples(dtype, lengths, across):
        present = some_present(rng, x)
        found = agreed(lambda x, m: x.nanmedian(1, where=m, nodata=1), device, x, present)
        expect(found, ranking.nanmedian(x, present, 1))


@cases(("float32", IN_A_TILE + LONG + CUT, 0), ("int64", [TILE + 1], 1))
def test_mode(device, dtype, lengths, across):
    for _, x in samples(dtype, lengths, across):
        expect(agreed(lambda x: x.mode(1), device, x), mode_of(x))


@cases(("int8", [9, TILE, TILE + 1], 0))
def test_mode_of_what_is_present(device, dtype, lengths, across):
    for rng, x in samples(dtype, lengths, across):
        mask = some_present(rng, x)
        present = mask & (x != 1) & ~ranking.is_nan(x)
        values, indices = mode_of(x, present)
        found = agreed(lambda x, m: x.nanmode(1, where=m, nodata=1), device, x, mask)
        expect(found, (np.where(present.any(1), values, np.ones((), dtype)), indices))


@cases(("float64", [9, TILE + 1], 0))
def test_quantiles(device, dtype, lengths, across):
    """In a tile, one is searched for and more are sorted. In longer rows, up to four are."""
    for _, x in samples(dtype, lengths, across):
        valid = ~ranking.is_nan(x)
        ordered = np.take_along_axis(x, ranking.stable_order(x, valid), 1)
        for q in ([0, 0.125, 0.5, 1], [0, 0.125, 0.5, 0.75, 1], *[0.25] * EVERY_CASE):
            (found,) = agreed(lambda x, q=q: x.nanquantile(q, 1), device, x)
            places = np.multiply.outer(q, np.maximum(valid.sum(1) - 1, 0))
            low, high = (
                ordered[np.arange(len(x)), rounded(places).astype(int)].astype(found.dtype)
                for rounded in (np.floor, np.ceil)
            )
            low, high, found = map(ranking.comparable, (low, high, found))
            is_moderate = (abs(low) < 1e4) & (abs(high) < 1e4)
            assert ((low <= found) & (found <= high))[is_moderate].all()


@pytest.mark.parametrize("rows", [2, *[256, 257] * EVERY_CASE])
def test_many_long_rows_take_no_more_launches_than_few(device, rows):
    x = np.random.default_rng(0).integers(0, 1000, (rows, 32768)).astype(np.float32)
    moved = lw.asarray(x).to(device)
    for name, launches in {"mode": 3, "median": 6 if rows <= 256 else 1}.items():
        before = lw.counters()["launches"]
        found = getattr(moved, name)(1)
        assert lw.counters()["launches"] - before == launches
        expect([part.cpu() for part in found], getattr(lw.asarray(x), name)(1))


@pytest.mark.parametrize("length", [9, 5000])
def test_no_rows(device, length):
    x = np.zeros((0, length), np.float32)
    assert agreed(lambda x: x.sort(1), device, x)[0].shape == (0, length)
    assert agreed(lambda x: x.mode(1), device, x)[0].shape == (0,)


@pytest.mark.parametrize("width", [3, *[200, 900, 11000] * EVERY_CASE])
def test_fused_loads_over_several_dims(device, width):
    x = np.random.default_rng(0).integers(-9, 9, (3, 4, width, 5), np.int32)
    view = (x[::-1, 1:] * 2 % 7).transpose(1, 3, 0, 2).reshape(15, -1)

    @tensor_jit
    def statistics(x):
        y = x.flip(0)[:, 1:] * 2 % 7
        return *y.mode((0, 2)), *y.median((0, 2))

    found = [part.ravel() for part in agreed(statistics, device, x)]
    expect(found, [*mode_of(view), *ranking.median(view)])


@pytest.mark.races
@pytest.mark.parametrize(("rows", "length"), [(30, 40), (2, 2 * TILE + 1)])
def test_small_sorts_and_modes(device, rows, length):
    x = lines(np.random.default_rng(0), rows, length, "float32", ["skewed"])
    x[:, ::2] = np.arange(0, length, 2)
    moved = lw.asarray(x).to(device)
    expect([part.cpu() for part in moved.sort(1)], first_in_order(x, None, False))
    expect([part.cpu() for part in moved.mode(1)], mode_of(x))


@pytest.mark.races
@pytest.mark.parametrize("length", [100, 600, 32768])
def test_small_selections(device, length):
    x = lines(np.random.default_rng(0), 2, length, "float32", ["labels", "edges"])
    expect([part.cpu() for part in lw.asarray(x).to(device).median(1)], ranking.median(x))


@pytest.mark.races
def test_small_topk(device):
    x = lines(np.random.default_rng(0), 2, TILE + 1, "float32", ["labels"])
    found = lw.asarray(x).to(device).topk(20, 1)
    expect([part.cpu() for part in found], first_in_order(x, 20, True))


@exhaustive
@pytest.mark.parametrize("length", [9, 600, 5000, 40000])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_the_other_forms(device, dtype, length):
    x = lines(np.random.default_rng(0), len(KINDS), length, dtype)
    forms = [
        lambda x: x.sort(1, descending=True).values,
        lambda x: x.argsort(0),
        lambda x: x.topk(3, 1, largest=False),
        lambda x: x.T.median(),
        lambda x: x.nanmedian(1),
        lambda x: x.nanmode(1),
        lambda x: x.quantile([0.3, 0.9], 1, interpolation="nearest"),
        lambda x: x.nanquantile(0.3, 1, interpolation="midpoint", nodata=0),
        lambda x: lnp.nanmedian(x, axis=1),
        lambda x: lnp.quantile(x, 0.7, axis=1, method="hazen"),
        lambda x: x[0].unfold(0, 8, 1).median(1),
    ]
    if x.dtype in FLOATS:
        forms.append(lw.grad(lambda x: x.nanmedian(1).values.sum() + x.topk(2, 1).values.sum()))
    for form in forms:
        agreed(form, device, x)


def test_quantiles_beside_infinities(device):
    x = lw.asarray([[2, 7, np.inf], [1, np.inf, np.inf], [-np.inf, 3, np.inf]], device=device)
    want = [[4.5, np.inf, -np.inf], [7, np.inf, 3], [np.inf] * 3]
    assert lnp.quantile(x, [0.25, 0.5, 0.9], axis=1).tolist() == want
    assert x.quantile([0.25, 0.5, 0.9], 1).tolist() == want


@exhaustive
@pytest.mark.parametrize("group_size", [32, 256])
def test_a_small_device(device, group_size):
    lacks = frozenset(["float64", "64-bit atomics"])
    with limited(device, group_size=group_size, shared_bytes=16 << 10, lacks=lacks):
        for _, x in samples("int64", [33, 64, 65, 288, 289, 1152, 1153, 40000], 0):
            expect(agreed(lambda x: x.sort(1), device, x), first_in_order(x, None, False))
            expect(agreed(lambda x: x.topk(9, 1), device, x), first_in_order(x, 9, True))
            expect(agreed(lambda x: x.median(1), device, x), ranking.median(x))
            expect(agreed(lambda x: x.mode(1), device, x), mode_of(x))


def check_repeated(device, dtype, repeats):
    """One row, which takes no memory."""
    x = lw.tensor([7, 5, 7], dtype=dtype, device=device).unsqueeze(1).expand(3, repeats)
    assert [part.item() for part in x.mode((0, 1))] == [7, 3 * repeats - 1]
    assert [part.item() for part in x.kthvalue(3 * repeats, (0, 1))] == [7, 3 * repeats - 1]


@exhaustive
def test_the_kernels_of_huge_rows_on_small_ones(device):
    with limited(device), mock.patch.object(words, "LONGEST_IN_32_BITS", 0):
        check_repeated(device, lw.int64, 11000)
        for _, x in samples("int64", [2 * TILE], 0):
            expect(agreed(lambda x: x.sort(1), device, x), first_in_order(x, None, False))


@pytest.mark.skipif(not os.environ.get("LANEWISE_TEST_HUGE"), reason="`make test-huge` runs it")
def test_a_row_past_two_to_the_31(device):
    check_repeated(device, lw.uint8, 2**31 // 3 + 1)
