"""Expressions on a vector `v`, a matrix `m` and integers `k`, whose lengths come from a mask."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.tracing import tree
from tests.support import readings

VIEWS = """v; m.T; m[1:]; v[:-1]; v[::2]; v[::-1]; v[2:5]; v[0]; m[-1]; m[:, 1]; v[None, :, None]
    m.reshape(-1); m.flatten(); m.T.flatten(); v.reshape(-1, 1); m.unsqueeze(1); v.view(-1)
    v.expand(2, -1); v[:, None].expand(-1, 4); m.flip(0); m.contiguous(); m.T.contiguous()
    m.unflatten(1, (1, 3)); m.select(0, 0); m.unbind(1); m.diagonal(); v.roll(1); v.repeat(2)"""
WRITES = """v.add_(1); m[1:].mul_(2); v[::2].zero_(); m[:, 0].copy_(v); v[0].fill_(7)
    v.masked_fill_(v > 2, 0); x.clone().index_put_((k,), m); x.clone().index_put_((mask,), m * 2)
    v.scatter(0, v.argsort(), v); lw.zeros(9).index_add(0, k, v)
    lw.zeros(9).scatter_add(0, k, v)"""
ELEMENTWISE = """v + 1; v * v; v.exp(); m * v[:, None]; m - x[0]; v[:, None] - v; v[1:] - v[:-1]
    lw.where(v > 2, v, -v); v.clamp(1, 3); x[mask] + x[mask]; x[x > 2] * (2 * x)[x > 2]
    v.to(lw.int32); v * v.shape[0]; v / v.numel(); lw.arange(v.shape[0]); lw.zeros_like(m)
    lw.ones(v.shape[0], 2); v.diff(); lw.pad(v, (1, 2)); m.tril(); v.shape[0] * 2"""
REDUCTIONS = """v.sum(); m.sum(0); m.sum(1); v.mean(); m.mean(0); v.prod(); v.amax(); m.amin(0)
    m.amax(1); v.argmax(); v.max(); m.max(0); v.std(); m.var(0); v.norm(); v.logsumexp(0)
    (v > 2).any(); (v > 2).all(); v.count_nonzero(); v.nansum(); v.nanmean(); v.softmax(0)
    m.log_softmax(1); v.cumsum(0); m.cumsum(1); m.cumprod(0); v.cummax(0); v - v.mean()
    v.double().var()"""
ORDER = """v.sort(); m.sort(0); m.sort(1); v.argsort(descending=True); v.median(); m.median(0)
    m.median(1); v.nanmedian(); v.quantile(0.25); m.quantile(0.5, 0); v.topk(1); m.topk(2)
    v.kthvalue(1); m.mode(0); v.nanquantile(0.5); k.median()"""
INDEXING = """x[k]; x[k, 1]; v[v.argsort()]; m[v > 2]; v[v > 2]; v.nonzero()
    m.nonzero(as_tuple=True); x.narrow(0, 1, k.numel()); x[k.numel()]; m.unfold(0, 2, 1)
    x.index_select(0, k); m.gather(0, m.argsort(0)); v.unique(); k.unique(True, True, True)
    k.bincount(); k.bincount(v, 3); lw.one_hot(k); lw.one_hot(k, 9); v.repeat_interleave(k)
    m.repeat_interleave(2, 0); m.masked_select(m > 2); x[: mask.sum()]; x[mask.sum() - 3 :]
    x[-mask.sum() :: -2]; x[mask.sum() : mask.sum() + 2]; v.take_along_dim(v.argsort(), 0)"""
JOINS = """lw.cat([v, v]); lw.cat([x, m]); lw.cat([m, m], 1); lw.stack([v, -v], 1); m @ x.T; m.T @ m
    m @ m.T; v @ m; v @ v; m @ x[0]; lw.outer(v, v); lw.einsum("ij,i->j", m, v)"""

FAMILIES = {
    name: [case.strip() for case in text.replace("\n", ";").split(";")]
    for name, text in {
        "views": VIEWS, "writes": WRITES, "elementwise": ELEMENTWISE, "reductions": REDUCTIONS,
        "order": ORDER, "indexing": INDEXING, "joins": JOINS,
    }.items()
}  # fmt: skip
CASES = [case for family in FAMILIES.values() for case in family]


def arguments(count):
    """A matrix of small whole numbers, whose sums are exact, and a mask of `count` of its rows."""
    rng = np.random.default_rng(count)
    return rng.integers(1, 6, (9, 3)).astype(np.float32), rng.permutation(9) < count


def as_function(case):
    """Of `x` and `mask`."""
    names = {"v": "x[:, 0][mask]", "m": "x[mask]", "k": "mask.nonzero()[:, 0]"}
    used = [name for name in names if name in compile(case, case, "eval").co_names]
    made = ", ".join(names[name] for name in used)
    return eval(f"lambda x, mask: (lambda {', '.join(used)}: {case})({made})", {"lw": lw})


def assert_like_eager(case, counts, device="cpu"):
    function = as_function(case)
    compiled, traces = lw.jit(function, strict=True), 0
    for count in counts:
        try:
            want = function(*map(lw.asarray, arguments(count)))
        except lw.LanewiseError as error:
            want = error
        tensors = [lw.asarray(x, device=device) for x in arguments(count)]
        with readings() as read:
            if isinstance(want, Exception):
                with pytest.raises(type(want)):
                    compiled(*tensors)
            else:
                assert_close(compiled(*tensors), want)
        traces += read.call_count
    assert traces == 1


def assert_close(result, want):
    ours, theirs = [], []
    assert tree.flatten(result, ours) == tree.flatten(want, theirs)
    for got, wanted in zip(ours, theirs):
        np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-6, strict=True)
