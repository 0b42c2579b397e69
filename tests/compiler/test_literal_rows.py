"""Work whose sizes `torch.compile` fixes: rows that need no loop, grids of indices, and norms."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import lanewise as lw
from tests.support import fenced


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="lanewise", dynamic=False, options={"strict": True})


def whole_numbers(shape, dtype=np.float32, side="end"):
    numbers = np.random.default_rng(shape).integers(1, 100, shape).astype(dtype)
    return torch.from_numpy(fenced(numbers, side))


@pytest.mark.parametrize(("dtype", "width"), [("float32", 13), ("uint8", 70), ("int64", 16)])
def test_a_row_of_a_few_vectors_stays_inside_its_arrays(dtype, width):
    def work(a, b, rows):
        b[1:].add_(a[0])  # no vector may overlap another here
        joined = torch.cat([a[:, :3] * 2, a, -a[:, 5:]], 1) + 1
        return functional.pad(a, (1, 2, 1, 0), value=7), joined, a[rows], a * a[0], b.clone()

    ours, rows = compiled(work), torch.tensor([8, 0, 3, 3, 8, 1, 2, 7, 5, 0])
    for side in ("start", "end"):
        a, b, c = (whole_numbers((9, width), dtype, side) for _ in range(3))
        torch.testing.assert_close(ours(a, b, rows), work(a, c, rows), rtol=0, atol=0)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_a_grid_of_indices_is_taken_a_dim_at_a_time(layout):
    def pick(a, rows, columns):
        return a[:, rows[:, None], columns]

    rng, jitted = np.random.default_rng(0), lw.jit(pick, strict=True)
    a = rng.random((2, 30, 40)).copy(layout)
    for down, across in [(70, 90), (9, 90), (70, 9), (1, 5), (0, 3)]:
        rows, columns = rng.integers(-30, 30, down), rng.integers(-40, 40, across)
        np.testing.assert_array_equal(jitted(a, rows, columns), pick(a, rows, columns), strict=True)
    with pytest.raises(IndexError):
        jitted(a, np.array([0, 1]), np.array([3, 40]))


@pytest.mark.parametrize("mode", ["nearest", "bicubic"])
def test_resizing_stores_no_index_for_each_pixel(mode):
    def resize(a):
        return functional.interpolate(a, size=(90, 110), mode=mode)

    a, ours = whole_numbers((1, 1, 20, 50)), compiled(resize)
    torch.testing.assert_close(ours(a), resize(a), rtol=0, atol=1e-3)
    assert sum(k.bytes_written for k in lw.explain(ours, a).kernels) < 3 * resize(a).nbytes


def test_groups_of_interleaved_channels_and_their_gradient():
    def normalise(a, weight):
        return functional.group_norm(a, 3, weight, weight)

    a = whole_numbers((2, 5, 7, 18)).permute(0, 3, 1, 2).requires_grad_()
    weight = whole_numbers((18,)) / 50
    got, want = compiled(normalise)(a, weight), normalise(a, weight)
    torch.testing.assert_close(got, want, check_stride=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), a) for y in (got, want)))


def test_a_narrow_pass_after_a_wide_sum():
    def unit(a):
        return functional.normalize(a, dim=1)

    for a in (whole_numbers((5, 77)), whole_numbers((5, 131)).bfloat16()):
        torch.testing.assert_close(compiled(unit)(a), unit(a))
