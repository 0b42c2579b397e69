"""Random calls beside PyTorch. Programs are reused across sizes, so a missing guard shows here."""

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import from_torch, tensor_jit, to_torch


def indices(x, n):
    """Mostly valid indices for any dim."""
    return x.long().flatten()[:n] % 2


# Each takes the library, a matrix and two small integers.
CALLS = {
    "roll": lambda m, x, a, b: x.roll((a, b), (0, 1)),
    "repeat": lambda m, x, a, b: x.repeat(abs(a), abs(b)).T.repeat_interleave(abs(b), 0),
    "interleave": lambda m, x, a, b: x[b:].repeat_interleave(a + 3, 1),
    "diagonal": lambda m, x, a, b: x[abs(b) :].diagonal(a) + 1,
    "write_diagonal": lambda m, x, a, b: (x.diagonal(a).add_(b), x)[1],
    "triangles": lambda m, x, a, b: x.tril(a) + x.flip(0, 1).triu(b),
    "split": lambda m, x, a, b: m.cat(x.split(abs(a) + 1, 1)[::-1], 1).chunk(abs(b) + 1)[-1],
    "stack": lambda m, x, a, b: m.stack([x[a:], x[a:] * 2], 1).flatten(1),
    "arange": lambda m, x, a, b: m.arange(a, x.shape[0] * b, b or 1) * 1,
    "matmul": lambda m, x, a, b: x[a:] @ x[b:].T,
    "batched": lambda m, x, a,
    b: x[a:, None, :].expand(-1, 2, -1) @ x[b:, :, None].expand(-1, -1, 3),
    "einsum": lambda m, x, a, b: m.einsum("ij,kj,ik->k", x[a:], x[b:], x[a:] @ x[b:].T),
    "take": lambda m, x, a, b: x[indices(x, a)[:, None], indices(x, b)],
    "index_select": lambda m, x, a, b: x[b:].index_select(1, indices(x, a) * 0),
    "index_add": lambda m, x, a, b: x.index_add_(0, indices(x[:, :1], a), x[:a].clone()),
    "scatter_add": lambda m, x, a, b: x.scatter_add(1, x[a:, b:].long() % 2, x),
    "assign": lambda m, x, a,
    b: (x.__setitem__((slice(a, None), indices(x, 1)), x[a:, :1] + 1), x)[1],
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_pytorch(name, rounds=25):
    rng, call = np.random.default_rng(0), CALLS[name]
    jitted = tensor_jit(lambda *args: call(lw, *args))
    compared = 0
    for _ in range(rounds):
        x = rng.integers(0, 9, rng.integers(2, 7, 2)).astype(np.float32)
        a, b = rng.integers(-3, 5, 2).tolist()
        try:
            want = from_torch(call(torch, to_torch(x), a, b))
        except RuntimeError:
            with pytest.raises(lw.LanewiseError):
                jitted(x, a, b)
            continue
        compared += 1
        for got in call(lw, lw.tensor(x), a, b), jitted(x.copy(), a, b):
            np.testing.assert_array_equal(got, want, f"{x.shape}, {a}, {b}", strict=True)
    assert compared > 0
