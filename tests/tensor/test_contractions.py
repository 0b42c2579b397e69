import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import (
    INTEGERS,
    assert_same,
    counting,
    fenced,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)


def whole_numbers(rng, shape, dtype=np.float32):
    """Data whose products add up exactly in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_edge_of_a_tile_stays_inside_its_arrays(each_isa, dtype):
    rng = np.random.default_rng(0)
    sizes = [(2, 2, 2), (7, 17, 3), (8, 16, 16), (13, 129, 31), (49, 5, 65), (300, 260, 130)]
    for rows, length, columns in sizes:
        a, b = (
            whole_numbers(rng, (rows, length), dtype),
            whole_numbers(rng, (length, columns), dtype),
        )
        for side in ("start", "end"):
            assert_same(lw.matmul(fenced(a, side), fenced(b, side)), a @ b)
            assert_same(lw.matmul(fenced(a.T, side).T, fenced(b.T, side).T), a @ b)


def test_thin_products_stay_inside_their_arrays(each_isa):
    rng = np.random.default_rng(11)
    for rows, length, columns in [(1, 64, 128), (1, 2051, 131), (3, 135, 4100), (4, 2200, 129)]:
        a, b = whole_numbers(rng, (rows, length)), whole_numbers(rng, (length, columns))
        for left, right in [(a, fenced(b, "end")), (fenced(a, "end"), fenced(b.T, "end").T)]:
            assert_same(lw.matmul(left, right) + 0, a @ b + 0)


def test_thin_products_of_batches_columns_and_fused_operands():
    rng = np.random.default_rng(12)
    a, b = whole_numbers(rng, (2, 1, 130, 70)), whole_numbers(rng, (3, 70, 2))
    product = tensor_jit(lambda x, y: (x / x) @ y)(
        abs(a) + 1, b
    )  # NaN in lanes that are masked off
    assert_same(product + 0, np.ones_like(a) @ b + 0)
    assert product.is_contiguous()
    assert_same(lw.mv(a[0, 0], b[0, :, 0]) + 0, a[0, 0] @ b[0, :, 0] + 0)


def test_long_sums_and_a_transposed_left_operand():
    rng = np.random.default_rng(13)
    for rows, length, columns in [(9, 8193, 20), (9, 8224, 20), (300, 130, 300)]:
        a, b = whole_numbers(rng, (length, rows)), whole_numbers(rng, (length, columns))
        assert_same(lw.matmul(fenced(a, "end").T, b) + 0, a.T @ b + 0)


def test_any_strides():
    rng = np.random.default_rng(1)
    a, b = whole_numbers(rng, (40, 60)), whole_numbers(rng, (60, 80))
    for left, right in [
        (a[::-2, ::3], b[::-3, ::-2]),
        (np.broadcast_to(a[0], (9, 60)), np.broadcast_to(b[:, :1], (60, 40))),
    ]:
        assert_same(lw.matmul(left, right), left @ right)
    assert_same(tensor_jit(lambda x, y: x[3:, 5:] @ y[5:, 1::2])(a, b), a[3:, 5:] @ b[5:, 1::2])


@pytest.mark.parametrize(
    "left, right",
    [
        ((5,), (5,)), ((5,), (5, 3)), ((3, 5), (5,)), ((1, 5), (5, 3)), ((4, 1), (1, 3)),
        ((2, 3, 5), (5, 4)), ((5,), (2, 5, 4)), ((3, 5), (2, 5, 4)), ((2, 1, 3, 5), (6, 5, 4)),
        ((2, 3, 5), (5,)), ((3, 0), (0, 4)), ((0, 5), (5, 4)), ((0, 3, 5), (1, 5, 4)),
    ],
)  # fmt: skip
def test_ranks_and_broadcasting(left, right):
    rng = np.random.default_rng(2)
    a, b = whole_numbers(rng, left), whole_numbers(rng, right)
    product = lw.asarray(a) @ b
    assert_same(product + 0, a @ b + 0)
    assert product.is_contiguous()


def test_integers_wrap():
    rng = np.random.default_rng(3)
    for dtype in INTEGERS:
        a, b = sample(rng, (9, 20), dtype), sample(rng, (20, 5), dtype)
        assert_same(lw.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", [lw.float16, lw.bfloat16])
def test_half_types_round_once(dtype):
    rng = np.random.default_rng(4)
    a, b, c = (whole_numbers(rng, shape) * 3 for shape in [(7, 300), (300, 9), (9,)])
    got = lw.addmm(*(x.astype(dtype.dtype) for x in (c, a, b)))
    assert_same(got, (a @ b + c).astype(dtype.dtype))


def test_error_is_bounded_and_threads_change_nothing(set_threads):
    rng = np.random.default_rng(5)
    a, b = rng.random((200, 5000), np.float32), rng.random((5000, 70), np.float32)
    results = []
    for count in (1, 3):
        set_threads(count)
        results.append(lw.matmul(a, b))
    assert_same(*results)
    np.testing.assert_allclose(results[0], a.astype(float) @ b, rtol=1e-6)


def test_a_nan_reaches_only_its_row_and_column():
    a, b = np.ones((9, 20), np.float32), np.ones((20, 5), np.float32)
    a[8, 19], b[0, 4] = np.nan, np.inf
    assert_same(lw.matmul(a, b), np.einsum("ik,kj", a, b))


def test_new_sizes_compile_nothing():
    lw.ones(9, 9) @ lw.ones(9, 70)
    operands = [(np.ones((n, n + 3), "f"), np.ones((n + 3, 70 + n), "f")) for n in range(2, 30)]
    with counting() as grown:
        for a, b in operands:
            lw.matmul(a, b)
    assert grown["compiles"] == 0


def test_fused_operands_and_a_write_to_one():
    rng = np.random.default_rng(6)
    a, b = whole_numbers(rng, (12, 12)), whole_numbers(rng, (12, 12))
    want = (a * 2 + 1) @ np.pad(b[1:], ((0, 1), (0, 0))).T

    @tensor_jit
    def step(x, y):
        x.copy_((x * 2 + 1) @ y[1:].pad((0, 0, 0, 1)).T)

    step(a, b)
    assert_same(a, want)


def test_relatives_agree_with_pytorch():
    rng = np.random.default_rng(7)
    shapes = [(3, 5), (5, 4), (5,), (4,), (2, 3, 5), (2, 5, 4)]
    arrays = [whole_numbers(rng, shape) for shape in shapes]

    def everything(library, linear):
        return lambda a, b, v, w, s, t: [
            a.mm(b), a.mv(v), v.dot(v), s.bmm(t), v.outer(w), w.addmm(a, b, beta=2, alpha=-3),
            (w / 0).addmm(a, b, beta=0), linear(s, b.T, w), linear(s, v), library.matmul(v, t),
        ]  # fmt: skip

    wanted = everything(torch, torch.nn.functional.linear)(*map(to_torch, arrays))
    for got, want in zip(tensor_jit(everything(lw, lw.linear))(*arrays), wanted, strict=True):
        np.testing.assert_array_equal(got, from_torch(want), strict=True)


@pytest.mark.parametrize(
    "equation, shapes",
    [
        ("ij,jk->ik", [(3, 4), (4, 5)]), ("ij,kj", [(3, 4), (5, 4)]), ("ba", [(3, 4)]),
        ("ii", [(4, 4)]), ("iji->ij", [(4, 3, 4)]), ("i,j->ij", [(3,), (4,)]),
        ("i,i", [(3,), (3,)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]), ("abc,cbd->da", [(2, 3, 4), (4, 3, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]), ("i...,i->", [(2, 3, 4), (2,)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]), ("bi,ij,bj->b", [(2, 3), (3, 4), (2, 4)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]), ("ij,kl->il", [(2, 3), (4, 5)]), (",i->i", [(), (3,)]),
        ("ij, jk -> ik", [(3, 0), (0, 5)]),
    ],
)  # fmt: skip
def test_einsum(equation, shapes):
    rng = np.random.default_rng(8)
    arrays = [np.asarray(whole_numbers(rng, shape)) for shape in shapes]
    want = from_torch(torch.einsum(equation, *map(to_torch, arrays)))
    np.testing.assert_array_equal(lw.einsum(equation, *arrays), want, strict=True)
    np.testing.assert_array_equal(lw.einsum(equation, arrays), want, strict=True)


def test_contract_pairs_dims_by_name():
    rng = np.random.default_rng(9)
    a, b = whole_numbers(rng, (2, 3, 4, 5)), whole_numbers(rng, (5, 6, 3, 2))
    x = lw.asarray(a, names=("batch", "head", "query", "depth"))
    y = lw.asarray(b, names=("depth", None, "head", "batch"))
    for dims, equation, names in [
        ("depth", "bhqd,dkhb->bhqk", ("batch", "head", "query", None)),
        ((-1, "head"), "bhqd,dkhb->bqk", ("batch", "query", None)),
    ]:
        result = lw.contract(x, y, dims)
        assert result.names == names
        np.testing.assert_array_equal(result, np.einsum(equation, a, b), strict=True)


def test_gradients_agree_with_pytorch():
    rng = np.random.default_rng(10)
    arrays = [whole_numbers(rng, shape) for shape in [(2, 1, 3, 5), (4, 5, 6), (7, 6), (7,)]]

    def loss(library, linear):
        def function(a, b, weight, bias):
            hidden = linear(a @ b, weight, bias)
            return library.einsum("abij,j->ai", hidden * hidden, bias).sum()

        return function

    leaves = [to_torch(x.astype(float)).requires_grad_() for x in arrays]
    wanted = torch.autograd.grad(loss(torch, torch.nn.functional.linear)(*leaves), leaves)
    found = lw.grad(loss(lw, lw.linear), (0, 1, 2, 3))(*(x.astype(float) for x in arrays))
    for got, want in zip(found, wanted):
        np.testing.assert_array_equal(got, from_torch(want), strict=True)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: x @ x, lw.ShapeError, "sizes 3 and 2"),
        (lambda x: x @ x.T.rename(None).double(), lw.DTypeError, "float32 and float64"),
        (lambda x: x @ x.T, lw.NamingError, "two dims named 'N'"),
        (lambda x: x @ x[0, 0], lw.ShapeError, "0-d"),
        (lambda x: x.bool() @ x.bool().T, lw.DTypeError, "bool"),
        (lambda x: x.mm(x[0]), lw.ShapeError, "mat2 must have 2 dims"),
        (lambda x: lw.linear(x, lw.ones(4, 3), lw.ones(5)), lw.ShapeError, "bias"),
        (lambda x: lw.einsum("ij,jk", x), lw.ArgumentError, "2 operands"),
        (lambda x: lw.einsum("ij->k", x), lw.ArgumentError, "subscript k"),
        (lambda x: lw.einsum("i1", x), lw.ArgumentError, "letters"),
        (lambda x: lw.einsum("ii", x), lw.ShapeError, "subscript i"),
        (lambda x: lw.einsum("ij,ji->", x, x), lw.ShapeError, "subscript i"),
        (lambda x: lw.contract(x, x[0], "N"), lw.NamingError, "no dim is named 'N'"),
        (lambda x: lw.contract(x, x[:1], "N"), lw.ShapeError, "sizes 2 and 1"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(lw.ones(2, 3, names=("N", "C")))
