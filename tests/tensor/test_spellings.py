"""The other ways in which PyTorch's users write a call."""

import enum

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import from_torch

X, Y = [[0.0, 1, 2], [3, 4, 8]], [[2.0, 2, 2], [1, 7, 5]]


def spelled(m, x, y):
    here = {"device": x.device}
    return [
        x.max(y), m.min(x, y[0, 0]), m.max(x, y, out=m.empty_like(x, **here)), x.clip(1, 4),
        x.clone().clip_(max=y), x.sum(axis=0, keepdims=True), m.concatenate([x, y], axis=1),
        m.concat([x, y]), x.std(False), x.var(True), *m.var_mean(x, 1, keepdim=True),
        *m.std_mean(x, False), *x.aminmax(), m.aminmax(x, dim=0).max, *x.split(split_size=1),
        m.ones(2, dtype=m.long, **here), m.tensor([1], dtype=m.double, **here), x.cpu(),
        x.to(dtype=m.int, **here), x.new_ones(2, dtype=m.half, **here),
        m.rand(size=(2, 3), dtype=m.float, **here) * 0, m.randperm(1, **here),
    ]  # fmt: skip


def test_spellings_agree_with_pytorch():
    wanted = spelled(torch, torch.tensor(X), torch.tensor(Y))
    for function in lambda x, y: spelled(lw, x, y), lw.jit(lambda x, y: spelled(lw, x, y)):
        for got, want in zip(function(lw.tensor(X), lw.tensor(Y)), wanted, strict=True):
            np.testing.assert_allclose(got, from_torch(want), rtol=1e-6, strict=True)


def test_answers_in_python():
    def answers(m, x, y):
        return [
            m.equal(x, x + 0), x.equal(y), x.equal(x[:1]), x[:0].equal(y[:0]), 3 in x, 30 in x,
            m.allclose(x, x + 1e-9), x.allclose(y), x.allclose(y, atol=3), f"{x[0, 1]}",
        ]  # fmt: skip

    want = answers(torch, torch.tensor(X), torch.tensor(Y))
    assert answers(lw, lw.tensor(X), lw.tensor(Y)) == want
    named = lw.tensor(X, names=("N", "C"))
    assert named.equal(named.T) and named.max(named.T).names == named.names


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda x: x.sum(dim=0, axis=1), "both"),
        (lambda x: x.sum(0, axis=1), "multiple values"),
        (lambda x: x.exp(axis=1), "axis"),
        (lambda x: x.max(x, keepdim=True), "a dim must be"),
        (lambda x: x.std(True, False), "a dim must be"),
        (lambda x: x.to(lw.int8, lw.int16), "two dtypes"),
        (lambda x: lw.zeros(2, device="tpu"), "no device"),
        (lambda x: lw.asarray(x, device="tpu"), "no device"),
        (lambda x: lw.randn_like(x, device="tpu"), "no device"),
        (lambda x: lw.rand(2, size=(2,)), "either"),
        (lambda x: lw.full((2,), x[0, 0]), "item"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(lw.LanewiseError, match=words):
        call(lw.tensor(X))


def test_any_string_is_a_name():
    labels = ("...", "a=1, 'b'", "höhe")
    x = lw.zeros(1, 2, 3)
    x.names = labels
    assert x.names == labels == x.sum("...").align_as(x).names == lw.jit(lw.exp)(x).names
    assert x[x.T == 0].shape == (6,)
    assert repr(x).endswith("""float32['...'=1, "a=1, 'b'"=2, höhe=3])""")


def test_an_enum_of_strings_names_by_its_values():
    dims = enum.Enum("dims", {"TIME": "time"}, type=str)
    for x in lw.zeros(2, names=[dims.TIME]), lw.zeros(2).rename(dims.TIME):
        assert x.names == ("time",) and x.sum(dims.TIME).names == ()


def test_a_list_of_named_tensors_is_not_paired_by_position():
    x = lw.eye(2, names=("A", "B"))
    with pytest.raises(lw.NamingError, match="stack"):
        lw.tensor([x, x.T])
    assert lw.tensor([x.sum(), x[0, 0]]).tolist() == [2, 1]
