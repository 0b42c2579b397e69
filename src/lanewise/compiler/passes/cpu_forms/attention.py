"""Attention, its gradients, and attention on a cache, a block at a time."""

from __future__ import annotations

import math

from lanewise.ir import algorithms
from lanewise.ir.dtypes import computed_in
from lanewise.ir.graph import Value
from lanewise.ir.kernel import Machine
from lanewise.ir.layout import dense_strides
from lanewise.ir.primitives import Algorithm, Pointwise
from lanewise.ir.scope import Number
from lanewise.ir.sizes import identical
from lanewise.kernels.math import casts
from lanewise.ops.comparison import where
from lanewise.ops.nn.attention import HEADS_TOGETHER, additive, heads_together, scale_of, unshared
from lanewise.ops.nn.common import counting
from lanewise.ops.primitives import add_node, broadcast_to, cast
from lanewise.ops.promotion import filled, widened


def attention(
    machine: Machine,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: Number | None,
) -> tuple[Value, Value] | None:
    if not _suits_blocks(query, key, value):
        return None
    masks = [] if mask is None else [_mask_of_scores(mask, query, key)]
    return _attend(algorithms.Attention((2, 3), causal), query, key, value, scale, *masks)


def cached_attention(
    machine: Machine, query: Value, key: Value, value: Value, mask: Value, scale: Number | None
) -> Value | None:
    """Layers that share a mask share its reach too, once the graph is simplified."""
    if not _is_regular(query, key, value):
        return None
    added, keys = additive(mask, computed_in(query.dtype)), key.shape[2]
    places = counting(keys, 3, 4)
    is_seen = added.ne(-math.inf)
    starts = where(is_seen, places, keys).amin((0, 1, 3))
    ends = where(is_seen, places + 1, 0).amax((0, 1, 3))
    reach = (broadcast_to(x, query.shape[2:3]) for x in (starts, ends))
    algorithm, added = algorithms.CachedAttention((2, 3), False), _mask_of_scores(mask, query, key)
    return _attend(algorithm, query, key, value, scale, added, *reach)[0]


def attention_gradients(
    machine: Machine,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: Number | None,
    result: Value,
    logsumexp: Value,
) -> tuple[Value, ...] | None:
    if not _suits_blocks(query, key, value):
        return None
    rows, keys = query.shape[:3], key.shape[2]
    q, g, k, v = map(widened, (query, grad, key, value))
    factor = filled((), scale_of(query, scale), q.dtype)
    inputs = [q, g, k, v, logsumexp, (g * widened(result)).sum(-1), factor]
    masks: list[list[Value]] = [[], []]
    if mask is not None:
        added = additive(mask, q.dtype)
        by_queries, by_keys = (
            broadcast_to(x, (*rows, keys)) for x in (_queries_last(added), added)
        )
        masks = [[by_queries], [by_keys.transpose(2, 3)]]
    shapes = [q.shape], [(*rows[:2], *x.shape[2:]) for x in (k, v)]
    (of_q,), (of_k, of_v) = (
        add_node(
            algorithms.AttentionGradient((2, 3), causal, of_keys),
            inputs + masks[of_keys],
            *((q.dtype, shape, dense_strides(shape, HEADS_TOGETHER)) for shape in shapes[of_keys]),
        )
        for of_keys in (False, True)
    )
    found = cast(of_q, query.dtype), unshared(of_k, key), unshared(of_v, value)
    return tuple(map(heads_together, found))


def _is_regular(query: Value, key: Value, value: Value) -> bool:
    is_aligned = key.shape[:2] == value.shape[:2] and key.shape[0] == query.shape[0]
    return is_aligned and query.numel() != 0 and value.numel() != 0


def _suits_blocks(query: Value, key: Value, value: Value) -> bool:
    """A single query's scores are few, and it would fill only one lane."""
    return _is_regular(query, key, value) and query.shape[2] != 1


def _queries_last(mask: Value) -> Value:
    """The same mask. If the compiler finds it worth storing, it lies as the kernel reads it."""
    if mask.ndim < 2 or identical(mask.strides[-2], 0):
        return mask
    order = [*range(mask.ndim - 2), mask.ndim - 1, mask.ndim - 2]
    result = mask.dtype, mask.shape, dense_strides(mask.shape, order)
    return add_node(Pointwise(casts.cast, (mask.dtype,)), [mask], result)[0]


def _mask_of_scores(mask: Value, query: Value, key: Value) -> Value:
    added = _queries_last(additive(mask, computed_in(query.dtype)))
    return broadcast_to(added, (*query.shape[:3], key.shape[2]))


def _attend(
    algorithm: Algorithm, query: Value, key: Value, value: Value, scale: Number | None, *rest: Value
) -> tuple[Value, Value]:
    wide = computed_in(query.dtype)
    rows, shape = query.shape[:3], (*query.shape[:3], value.shape[3])
    result, logsumexp = add_node(
        algorithm,
        [query, key, value, filled((), scale_of(query, scale), wide), *rest],
        (query.dtype, shape, dense_strides(shape, HEADS_TOGETHER)),
        (wide, rows, dense_strides(rows)),
    )
    return result, logsumexp
