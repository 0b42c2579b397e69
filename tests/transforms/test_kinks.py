"""Gradients at ties, zeros, infinities and NaNs, where PyTorch's conventions hold."""

import numpy as np
import pytest

import lanewise as lw
from tests.support.gradcheck import Call, check_at_kinks

nan, inf = np.nan, np.inf
EDGES = np.array([0.0, -0.0, 1, -1, 2, 6, -4, inf, -inf, nan])
A, B = np.meshgrid(EDGES, EDGES)
FINITE = EDGES[2:7]
TIES = np.array(
    [[2, 1, 2, 1, 2, 0], [3, 3, 3, 3, 3, 3], [0, 5, -0.0, 5, 7, 7], [4, 0, 1, 2, 3, 9.0]]
)
NANS = np.array([[2, nan, 1, nan, 2, 5], [nan] * 6, [1, 3, 3, 0, 3, nan], [4, 0, 1, 1, 3, 9]])
Q = np.array([0, 0.2, 0.5, 0.7, 1])


def binary():
    return [Call(A, B), Call(FINITE[:, None], FINITE), Call(FINITE, np.array(2.0))]


def whole_and_by_dim(*args, data=(TIES, NANS), **kwargs):
    return [Call(x, *args, **kwargs, **dim) for x in data for dim in ({}, {"dim": 1})]


CALLS = {
    **{name: binary() for name in ("maximum", "minimum", "fmax", "fmin", "remainder", "fmod")},
    **{name: binary()[:1] for name in ("mul", "div")},
    **{name: [Call(EDGES)] for name in ("abs", "relu", "sqrt", "log", "sign")},
    **{name: whole_and_by_dim() for name in ("amax", "amin", "max", "min", "median", "nansum")},
    **{name: whole_and_by_dim(data=[TIES]) for name in ("prod", "std", "norm")},
    **{name: [Call(TIES, 1), Call(NANS, 1)] for name in ("cummax", "cummin")},
    # PyTorch's quantile sorts stably only up to 16 elements.
    **{
        name: whole_and_by_dim(Q, data=[TIES[::2], NANS[::2], NANS[2:]])
        for name in ("quantile", "nanquantile")
    },
    "nanmedian": whole_and_by_dim(data=[TIES, NANS[::2]]),
    "clamp": [Call(A, B, B.T + 1), Call(EDGES, -1, 2), Call(A, B), Call(A, max=B)],
    "cumprod": [Call(TIES, 1)],
    "index_fill": [Call(NANS, 1, np.array([1, 5, 1]), np.array(nan))],
    "mode": [Call(TIES), Call(TIES, 0, True)],
    "sort": [Call(NANS, stable=True), Call(TIES, stable=True, descending=True)],
}


@pytest.mark.parametrize("name", CALLS)
def test_as_pytorch(name):
    for call in CALLS[name]:
        function, xs = call.bind(name, lambda x: isinstance(x, np.ndarray) and x.dtype.kind == "f")
        check_at_kinks(function, *xs)


def test_more_ties_than_a_half_can_count():
    gradient = lw.grad(lambda x: (x.amax(0) * 1024).sum())(np.ones((2**17, 2), np.float16))
    assert (gradient.numpy() == 2**-7).all()
