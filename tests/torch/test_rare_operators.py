"""Operators that only the PyTorch door has: through the backend, and saved."""

import math

import mpmath
import pytest
import torch
import torch.nn.functional as F
from torch import special
from torch.export import Dim

from tests.programs.test_control import reloaded
from tests.programs.test_import import Calls, same
from tests.support.backend import assert_like_eager, compiled, randint, randn

EDGES = [0, -0.0, 1, -1, 0.5, 1e-40, -1e-45, 3e38, -3e38, math.inf, -math.inf, math.nan]


def ndtri(p):
    return mpmath.findroot(lambda x: mpmath.log(mpmath.ncdf(x) / p), -math.sqrt(-2 * math.log(p)))


SPECIAL = {
    torch.i0: (lambda x: mpmath.besseli(0, x), [-80, -8.1, -3, 0.01, 7.9, 8, 20]),
    special.i1: (lambda x: mpmath.besseli(1, x), [-80, -8.1, -3, 0.01, 7.9, 8, 20]),
    special.erfcx: (lambda x: mpmath.erfc(x) * mpmath.exp(x**2), [-9, -1, 0, 0.3, 3, 30, 1e5]),
    special.ndtri: (ndtri, [1e-37, 1e-20, 1e-9, 4e-4, 5e-4, 0.1, 0.49]),
    special.log_ndtr: (lambda x: mpmath.log(mpmath.ncdf(x)), [-1e4, -30, -2, -1, 0, 0.5, 1]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_functions_are_accurate(dtype):
    points = torch.tensor([[*own, *EDGES] for _, own in SPECIAL.values()], dtype=dtype)
    found = compiled(lambda x: [f(row) for f, row in zip(SPECIAL, x)])(points)
    for (function, (exact, own)), row, ours in zip(SPECIAL.items(), points, found):
        with mpmath.workdps(40):
            wanted = [float(exact(mpmath.mpf(x))) for x in row[: len(own)].tolist()]
        wanted = torch.cat([torch.tensor(wanted, dtype=dtype), function(row[len(own) :])])
        tolerance = 6 * torch.finfo(dtype).eps
        torch.testing.assert_close(ours, wanted, rtol=tolerance, atol=1e-40, equal_nan=True)


def test_the_bits_of_floats():
    def function(x):
        as_bytes = (x * 2)[:8].view(torch.uint8) // 2
        return *x.frexp(), x[:, None].nextafter(x), as_bytes.view(torch.int64) + 0

    assert_like_eager(function, torch.tensor(EDGES), exact=True)


def test_uint8_is_resized_to_the_same_bits():
    def function(x):
        return [
            F.interpolate(x, (5, 29), mode=mode, antialias=antialias, align_corners=corners)
            for mode, antialias, corners in [
                ("bilinear", False, False), ("bicubic", False, True), ("bicubic", True, False),
            ]
        ]  # fmt: skip

    assert_like_eager(function, randint(0, 256, 1, 3, 23, 11, dtype=torch.uint8), exact=True)


def test_antialiasing_has_a_gradient():
    def function(x):
        return F.interpolate(x, scale_factor=(0.4, 1.5), mode="bilinear", antialias=True)

    assert_like_eager(function, randn(1, 2, 13, 4).requires_grad_())


def several(x):
    image = x[None, None]
    grid = x[:, :3].reshape(1, -1, 1, 1, 3)
    return (
        F.interpolate(image, (3, 6), mode="bicubic", antialias=True),
        F.grid_sample(image.unflatten(-1, (2, 2)), grid, "bilinear", "reflection", False),
        F.bilinear(x, x[:, :2], x[:3, :, None] * x[0, :2]),
        x.histc(5),
        x.logcumsumexp(0),
        x.view(torch.int16),
    )


def test_they_are_saved_for_other_sizes(tmp_path):
    program = reloaded(Calls(several), (randn(7, 4),), [({0: Dim.AUTO},)], tmp_path)
    same(program(x := randn(20, 4)), several(x))


def test_each_run_of_rows_has_its_own_matrix():
    def function(x, weights, ends):
        return F.grouped_mm(x, weights, offs=ends)

    x, weights = randn(30, 8, dtype=torch.bfloat16), randn(4, 8, 16, dtype=torch.bfloat16)
    assert_like_eager(function, x, weights, torch.tensor([1, 1, 22, 30], dtype=torch.int32))
