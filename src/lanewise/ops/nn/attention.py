"""Scaled dot-product attention on (batch, heads, tokens, features)."""

from __future__ import annotations

import math

from lanewise.errors import ShapeError
from lanewise.ir.dtypes import DType, bool_
from lanewise.ir.layout import dense_strides
from lanewise.ir.scope import Number, compute
from lanewise.ir.sizes import Size
from lanewise.ops.comparison import where
from lanewise.ops.nn.common import counting, layer
from lanewise.ops.primitives import broadcast_to, cast, copy, reshape
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Dim, Value

HEADS_TOGETHER = (0, 2, 1, 3)  # the order in memory that lets a token's heads merge without a copy


def heads_together(x: Value) -> Value:
    return copy(x, dense_strides(x.shape, HEADS_TOGETHER))


def _shared(x: Value, heads: Size) -> Value:
    """Keys or values, with each of their heads repeated for the queries' heads that share it."""
    batch, own, *rest = x.shape
    if own == heads:
        return widened(x)
    if own == 0 or heads % own != 0:
        raise ShapeError(f"{heads} heads of queries cannot share {own} heads of keys")
    repeated = broadcast_to(widened(x).unsqueeze(2), (batch, own, heads // own, *rest))
    return reshape(repeated, (batch, heads, *rest))


def unshared(total: Value, x: Value) -> Value:
    """The gradient of keys or values, from that for each head of queries."""
    batch, own, *rest = x.shape
    if own != total.shape[1]:
        total = reshape(total, (batch, own, total.shape[1] // own, *rest)).sum(2)
    return cast(total, x.dtype)


def scale_of(query: Value, scale: Number | None) -> Number:
    default: Number = compute(lambda n: 1 / math.sqrt(max(n, 1)), query.shape[-1])
    return default if scale is None else scale


def additive(mask: Value, dtype: DType) -> Value:
    return (
        where(mask, filled((), 0, dtype), -math.inf) if mask.dtype is bool_ else cast(mask, dtype)
    )


def _scores(query: Value, key: Value, mask: Value | None, causal: bool, scale: Number) -> Value:
    scores: Value = query.matmul(key.transpose(-1, -2)) * scale
    if mask is not None:
        scores = scores + additive(mask, scores.dtype)
    if causal:
        rows, columns = scores.shape[-2:]
        scores = where(counting(columns, 1, 2) <= counting(rows, 0, 2), scores, -math.inf)
    return scores


def _softmax_and_logsumexp(x: Value, dim: Dim) -> tuple[Value, Value]:
    """Both are zero for a slice that is all -inf."""
    peak = x.amax(dim, True)
    is_hidden = peak.eq(-math.inf)
    peak = where(is_hidden, 0, peak)
    weights = (x - peak).exp()
    total = where(is_hidden, 1, weights.sum(dim, True))
    return weights * (1 / total), peak + total.log()


@layer
def safe_softmax(input: Value, dim: Dim) -> Value:
    """`softmax`, but zeros for a slice that is all -inf."""
    if input.numel() == 0:
        return input
    return cast(_softmax_and_logsumexp(widened(input), dim)[0], input.dtype)


@layer
def attention(
    query: Value, key: Value, value: Value, mask: Value | None, causal: bool, scale: Number | None
) -> tuple[Value, Value]:
    """The result, and each query's logsumexp of scores. A query that sees no key gives zeros."""
    heads = query.shape[1]
    scores = _scores(widened(query), _shared(key, heads), mask, causal, scale_of(query, scale))
    weights, logsumexp = _softmax_and_logsumexp(scores, -1)
    result = heads_together(weights.matmul(_shared(value, heads)))
    return cast(result, query.dtype), logsumexp.squeeze(-1)


@layer
def cached_attention(
    query: Value, key: Value, value: Value, mask: Value, scale: Number | None
) -> Value:
    """`attention`, which need not read the keys and values that the mask hides at either end."""
    return attention(query, key, value, mask, False, scale)[0]


@layer
def attention_gradients(
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: Number | None,
    result: Value,
    logsumexp: Value,
) -> tuple[Value, ...]:
    """The gradients of `attention` for its query, key and value.

    With the two results that it gave, the CPU's kernels need to store no scores.
    """
    heads, scale = query.shape[1], scale_of(query, scale)
    grad, q, k, v = widened(grad), widened(query), _shared(key, heads), _shared(value, heads)
    weights = safe_softmax(_scores(q, k, mask, causal, scale), -1)
    of_weights = grad.matmul(v.transpose(-1, -2))
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, True)) * scale
    return tuple(
        heads_together(x)
        for x in (
            cast(of_scores.matmul(k), query.dtype),
            unshared(of_scores.transpose(-1, -2).matmul(q), key),
            unshared(weights.transpose(-1, -2).matmul(grad), value),
        )
    )
