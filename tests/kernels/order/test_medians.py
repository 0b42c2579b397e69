"""median, nanmedian and kthvalue as operators: arguments, names, errors and gradients."""

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import assert_same, from_torch, ranking, to_torch

NAN = float("nan")
X = np.array([[2, 1, 2, 7, 2, 0], [3, NAN, 1, NAN, 9, 4], [-0.0, 0, -0.0, 0, 5, -5]], np.float32)


@pytest.mark.parametrize("name", ["median", "nanmedian"])
@pytest.mark.parametrize("arguments", [(), (0,), (-1,), (1, True)], ids=str)
def test_results_and_gradients_match_pytorch(name, arguments):
    def values(found):
        return found[0] if arguments else found

    theirs = to_torch(X).requires_grad_()
    want, got = getattr(theirs, name)(*arguments), getattr(lw, name)(X, *arguments)
    assert_same(values(got), from_torch(values(want)))
    if arguments:
        assert_same(got.indices, from_torch(want.indices))
    values(want).sum().backward()
    grad = lw.grad(lambda x: values(getattr(x, name)(*arguments)).sum())(X)
    assert_same(grad, from_torch(theirs.grad))


def test_ties_share_the_gradient_of_a_whole_median():
    x = np.array([2, 1, 2, 9, 9, 2, 5], np.float32)
    assert_same(lw.grad(lw.median)(x), (x == 2) / np.float32(3))
    where = np.arange(7) > 0
    x[-1] = 0
    assert_same(lw.grad(lambda x: x.nanmedian(where=where))(x), ((x == 2) & where) / np.float32(2))


def test_gradient_over_several_dims_goes_to_the_index():
    x = np.random.default_rng(0).standard_normal((3, 4, 5)).astype(np.float32)
    grad = lw.grad(lambda x: x.kthvalue(4, (0, 2)).values.sum())(x)
    fourth = np.sort(x.transpose(1, 0, 2).reshape(4, 15))[:, 3]
    assert_same(grad, (x == fourth[:, None]).astype(np.float32))


def test_an_empty_slice_passes_no_gradient():
    where = np.array([[True], [False], [True]])
    grad = lw.grad(lambda x: x.nanmedian(1, where=where, nodata=-1).values.sum())(X)
    assert_same(np.asarray(grad).sum(1), np.float32([1, 0, 1]))


def test_lone_elements_and_empty_tensors():
    assert [x.item() for x in lw.median(lw.asarray(3.0), 0)] == [3.0, 0]
    assert_same(lw.median(X[:, :1], 1).values, X[:, 0])
    assert lw.median(X[:0], 1).indices.shape == (0,)
    assert_same(lw.median(X[:0]), from_torch(torch.empty(0).median()))
    assert lw.median(X, keepdim=True).shape == (1, 1)


def test_names_follow_and_a_named_mask_aligns():
    data = np.random.default_rng(1).standard_normal((4, 4, 4)).astype(np.float32)
    x, clear = lw.asarray(data, names=("time", "y", "x")), np.array([True, False, True, True])
    found = x.nanmedian("time", where=lw.asarray(clear, names=("time",)))
    assert found.values.names == found.indices.names == ("y", "x")
    assert_same(found.values, np.median(data[clear], 0))
    assert x.kthvalue(2, ("time", "x"), keepdim=True).values.names == x.names
    with pytest.raises(lw.NamingError, match="band"):
        x.nanmedian("time", where=lw.asarray(clear, names=("band",)))


def test_out_takes_both_results():
    out = lw.zeros(3), lw.zeros(3, dtype=lw.int64)
    lw.kthvalue(X, 5, out=out)
    for got, want in zip(out, ranking.kthvalue(X, 5)):
        assert_same(got, want)


def test_nodata_is_rounded_as_an_element_would_be():
    lowest = np.finfo(np.float32).min
    x = np.float32([[lowest, lowest, 2], [lowest] * 3])
    for nodata in (-3.4028235e38, -3.40282346639e38, lowest):  # as raster files state it
        assert lw.nanmedian(x, 1, nodata=nodata).values.tolist() == [2, lowest]
    with pytest.raises(OverflowError, match="does not fit"):
        lw.nanmedian(x, 1, nodata=-3.4028236e38)


def test_an_integer_mask_needs_nodata_only_if_a_slice_is_left_empty():
    x = np.array([[5, 255, 255], [1, 2, 3]], np.uint8)
    where = np.array([[False, False, True], [True, True, False]])
    assert [np.asarray(a).tolist() for a in lw.nanmedian(x, 1, where=where)] == [[255, 1], [2, 0]]
    where[0] = False
    with pytest.raises(lw.ArgumentError, match="pass nodata"):
        lw.nanmedian(x, 1, where=where)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.kthvalue(X, 0), lw.BoundsError, "k is 0"),
        (lambda: lw.kthvalue(X, 7), lw.BoundsError, "length, 6"),
        (lambda: lw.median(X[:, :0], 1), lw.BoundsError, "empty"),
        (lambda: lw.median(np.zeros(0, np.int32)), lw.BoundsError, "empty"),
        (lambda: lw.median(X, 2), lw.BoundsError, "out of range"),
        (lambda: lw.nanmedian(X, 1, where=X), lw.DTypeError, "must be bool"),
        (lambda: lw.nanmedian(X, 1, where=X.T > 0), lw.ShapeError, "does not broadcast"),
        (lambda: lw.nanmedian(np.zeros(3, np.uint8), nodata=-1), lw.ArgumentError, "nodata"),
        (lambda: lw.nanmedian(np.zeros(3, np.uint8), nodata=0.5), lw.ArgumentError, "nodata"),
        (lambda: lw.nanmedian(np.zeros(3, np.uint8), nodata=NAN), lw.ArgumentError, "nodata"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
