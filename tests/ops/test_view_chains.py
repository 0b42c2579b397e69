"""Views, alone and chained, returned and read by kernels and written through."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanewise as lw
from tests.support import assert_same, counting, laid_out, sample, tensor_jit


def random_view(rng, shape):
    """One view, as a function of a tensor and as a function of an array."""
    rank, kind = len(shape), rng.integers(8)
    dim = int(rng.integers(rank)) if rank else None
    if kind == 0 or not rank:
        place = int(rng.integers(rank + 1))
        return lambda x: x.unsqueeze(place), lambda a: np.expand_dims(a, place)
    if kind == 1:
        order = rng.permutation(rank).tolist()
        return lambda x: x.permute(order), lambda a: a.transpose(order)
    if kind == 2 and shape[dim]:
        size, step = int(rng.integers(1, min(shape[dim], 4) + 1)), int(rng.integers(1, 4))
        every = (*[slice(None)] * dim, slice(None, None, step))
        return lambda x: x.unfold(dim, size, step), lambda a: sliding_window_view(a, size, dim)[
            every
        ]
    if kind == 3 and shape[dim]:
        index = int(rng.integers(-shape[dim], shape[dim]))
        return lambda x: x.select(dim, index), lambda a: a[(*[slice(None)] * dim, index, ...)]
    if kind == 4:
        count = int(np.prod(shape))
        part = int(rng.choice([k for k in range(1, 8) if count % k == 0]))
        new = [(part, -1), (-1, part), (-1,)][rng.integers(3)]
        return (lambda x: x.reshape(new),) * 2
    if kind == 5:
        new = (2, *(3 if size == 1 else size for size in shape))
        return lambda x: x.expand(new), lambda a: np.broadcast_to(a, new)
    ends = [[None, None, 1, 2, 50, -50], [None, None, -1, -2, 5, 50], [None, 1, 2, 3, -1, -2]]
    key = tuple(slice(*map(rng.choice, ends)) for _ in range(dim + 1))
    return (lambda x: x[key],) * 2


def random_chain(rng, array):
    ours, theirs = [], []
    for _ in range(rng.integers(1, 5)):
        on_tensor, on_array = random_view(rng, array.shape)
        ours.append(on_tensor)
        theirs.append(on_array)
        array = on_array(array)
    return composed(ours), composed(theirs)


def composed(functions):
    def chain(x):
        for function in functions:
            x = function(x)
        return x

    return chain


@pytest.mark.parametrize("seed", range(60))
def test_random_chains(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["uint8", "int32", "float64"])
    array = laid_out(rng, sample(rng, rng.choice([1, 4, 6, 35], rng.integers(1, 4)), dtype))
    ours, theirs = random_chain(rng, array)
    want = theirs(array)
    assert_same(ours(lw.asarray(array)), want)
    view, after, before = tensor_jit(lambda x: (ours(x), ours(x) + 1, ours(x + 1)))(array)
    assert_same(view, want)
    assert np.shares_memory(view, array) == np.shares_memory(want, array)
    assert_same(after, np.add(want, 1))
    assert_same(before, np.add(want, 1))

    if want.flags.writeable and np.shares_memory(want, array):
        numbers = np.arange(array.size).reshape(array.shape)
        expected = array + np.isin(numbers, theirs(numbers))
        tensor_jit(lambda x: ours(x).add_(1))(array)
        assert_same(array, expected)


def test_every_slice_follows_python_and_compiles_nothing():
    ends = [None, -9, -3, -1, 0, 1, 2, 9]
    with counting() as grown:
        for length in (0, 1, 2, 5):
            x = lw.asarray(np.arange(length))
            for key in itertools.starmap(slice, itertools.product(ends, ends, [None, 2, -1, -3])):
                assert x[key].tolist() == list(range(length))[key]
    assert grown["compiles"] == grown["launches"] == 0


def test_one_trace_slices_every_length_correctly():
    def slices(x):
        return x[2:-2], x[-3:], x[:4:3], x[5:1:-2], x[1:][::2][1:]

    compiled = tensor_jit(lambda x: [part * 2 for part in slices(x)])
    for length in [20, *range(12)]:
        array = np.arange(length)
        for got, want in zip(compiled(array), slices(array)):
            assert_same(got, want * 2)


def test_squeeze_narrow_and_transposes():
    array = np.arange(24).reshape(1, 4, 1, 6)
    x = lw.asarray(array)
    assert_same(x.squeeze(), array.squeeze())
    assert_same(x.squeeze(2), array.squeeze(2))
    assert_same(x.squeeze((0, 1)), array.squeeze(0))
    assert_same(x.narrow(-1, -4, 3), array[..., 2:5])
    assert_same(x.transpose(1, -1), array.swapaxes(1, -1))
    assert_same(x.squeeze().t(), array.squeeze().T)
    assert_same(x[0, 1, 0, 2].squeeze(0), array[0, 1, 0, 2])
    assert x.squeeze_() is x
    assert (x.shape, array.shape) == ((4, 6), (1, 4, 1, 6))


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: x[2], lw.BoundsError),
        (lambda x: x[0, -4], lw.BoundsError),
        (lambda x: x[0, 0, 0], lw.BoundsError),
        (lambda x: x[::0], lw.ArgumentError),
        (lambda x: x[1.0], lw.DTypeError),
        (lambda x: x.narrow(1, 2, 2), lw.BoundsError),
        (lambda x: x.unfold(1, 4, 1), lw.ShapeError),
        (lambda x: x.unfold(1, 2, 0), lw.ArgumentError),
        (lambda x: x.expand(4, 3), lw.ShapeError),
        (lambda x: x.reshape(4, -1), lw.ShapeError),
        (lambda x: x.t().view(6), lw.ShapeError),
        (lambda x: x.permute(0, 0), lw.ArgumentError),
        (lambda x: x.squeeze(2), lw.BoundsError),
    ],
)
def test_mistakes(mistake, error):
    with pytest.raises(error):
        mistake(lw.asarray(np.zeros((2, 3))))
