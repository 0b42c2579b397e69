"""Each kernel of matrix products, at the edges of its tiles and of its arrays."""

import os
import re

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir import lang
from lanewise.kernels.matmul import tile
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import assert_same, fenced, tensor_jit


def whole_numbers(*shape, dtype=np.float32):
    """Data whose products add up exactly in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def placed(array, transposed=False):
    """A copy that ends at a page that cannot be read."""
    if transposed:
        return fenced(array.swapaxes(-1, -2), "end").swapaxes(-1, -2)
    return fenced(array, "end")


def kernels(function, *arguments):
    return " ".join(kernel.name for kernel in lw.explain(function, *arguments).kernels)


def check(*shape, transposed="", dtype=np.float32):
    *batch, rows, length, columns = shape
    a = placed(whole_numbers(*batch, rows, length, dtype=dtype), "a" in transposed)
    b = placed(whole_numbers(*batch, length, columns, dtype=dtype), "b" in transposed)
    assert_same(np.asarray(lw.matmul(a, b)) + 0, a @ b + 0)
    return a, b


@pytest.mark.parametrize(
    ("shape", "transposed", "kernel"),
    [
        ((3001, 3, 3), "", "narrow"),
        ((197, 261, 7), "ab", "narrow"),
        ((1001, 3, 3, 3), "b", "narrow"),
        ((2, 4099, 5), "", "narrow"),
        ((7, 131, 70), "b", "thin"),
        ((1031, 9, 1), "", "thin"),
    ],
)
def test_short_sides(each_isa, shape, transposed, kernel):
    assert kernel in kernels(lw.matmul, *check(*shape, transposed=transposed))


@pytest.mark.skipif(not os.environ.get("EVERY_CASE"), reason="compiles a hundred kernels")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_every_short_side(dtype, transposed):
    for first in (1, 2, 3, 4, 5, 9, 17):
        for second in (1, 2, 3, 5, 8, 15, 33):
            for shape in [(first, second, 8300), (first, 8300, second), (8300, first, second)]:
                check(*shape, transposed=transposed, dtype=dtype)
            check(5, 300, first, 6, second, transposed=transposed, dtype=dtype)


def test_short_rows_of_any_strides():
    a, b = whole_numbers(2, 5000), placed(whole_numbers(5000, 3))
    for right in (b[::-1], np.broadcast_to(b[-1], b.shape), b[:, ::-1]):
        assert_same(lw.matmul(a, right) + 0, a @ right + 0)


def test_a_batch_shares_a_small_matrix_on_either_side():
    many, one = whole_numbers(7, 90, 4, 4, dtype=float), whole_numbers(4, 4, dtype=float)
    assert_same(lw.matmul(one, many) + 0, one @ many + 0)
    assert_same(lw.matmul(many[:1], many[:, :1]) + 0, many[:1] @ many[:, :1] + 0)


@pytest.mark.parametrize("shape", [(3001, 3), (3,), (3001, 1)])
def test_what_follows_short_rows_runs_in_their_kernel(shape):
    a, b, other = whole_numbers(3001, 5), whole_numbers(5, 3), placed(whole_numbers(*shape))
    function = tensor_jit(lambda a, b, other: (a @ b + other).clamp(-9, 9) + 0.5)
    assert_same(function(a, b, other), (a @ b + other).clip(-9, 9) + 0.5)
    assert kernels(function, a, b, other) == "narrow matmul"


def test_a_nan_stays_in_its_row_and_column():
    for rows, length, columns, order in [(900, 11, 3, "C"), (3, 37, 300, "F"), (2, 5000, 3, "C")]:
        a, b = np.ones((rows, length), "f"), np.ones((length, columns), "f", order)
        a[1, -6], b[-7, 0] = np.nan, np.inf
        assert_same(lw.matmul(a, b), np.einsum("ik,kj", a, b))


@pytest.mark.parametrize("transposed", [False, True])
def test_gram_matrices(each_isa, transposed):
    function = tensor_jit(lambda x, skew: x @ x.transpose(-1, -2) + skew)
    for rows, length in [(131, 5), (333, 170)]:
        x, skew = placed(whole_numbers(2, rows, length), transposed), whole_numbers(2, rows, rows)
        assert_same(function(x, skew) + 0, x @ x.swapaxes(1, 2) + skew + 0)


def test_parts_of_one_array_are_no_gram_matrix():
    x = whole_numbers(200, 200)
    function = tensor_jit(lambda x: (x[1:] @ x[:-1].T, x @ x, x[:150] @ x.T))
    for got, want in zip(function(x), (x[1:] @ x[:-1].T, x @ x, x[:150] @ x.T)):
        assert_same(got + 0, want + 0)


def test_threads_change_nothing(set_threads):
    rng = np.random.default_rng(0)
    a, b = rng.random((3, 300), np.float32), rng.random((300, 3000), np.float32)
    function, results = tensor_jit(lambda a, b: (a @ b, b @ b.T)), []
    for count in (1, 3):
        set_threads(count)
        results.append(function(a, b))
    for first, second in zip(*results):
        assert_same(first, second)


@pytest.mark.parametrize("target", [isa.ZEN4, isa.AARCH64], ids=["AVX-512", "Arm"])
def test_a_tile_stays_in_registers(target):
    shape = tile.choose_tile(target.machine, lw.float32, 64)
    with lang.function("tile", target.machine) as function:
        memory, table = lang.pointer_argument(lw.float32), lang.pointer_argument(lw.int64)
        size, starts = lang.argument(), [memory] * shape.rows
        tile.multiply(shape, starts, table, size, memory, size, memory, size > 0)
    text = native.assembly(print_module(function, target), target)
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\t[jb][\w.]+\t\1\n", text, re.M | re.S)
    inner = [body for _, body in loops if re.search("vfmadd|fmla", body)]
    assert inner and not re.search(r"zmm\d+, -?\d*\(%rsp\)|str\tq\d+, \[sp", "".join(inner))
