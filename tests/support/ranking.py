"""A plain reference for selection, and data that is hard on it."""

import numpy as np

from tests.support import FLOATS, edge_values, sample

KINDS = ("random", "edges", "few", "sorted", "reversed", "constant", "skewed", "periodic", "zeros")


def slices_of(rng, kind, shape, dtype):
    """Data whose last dim has a character."""
    x = sample(rng, shape, dtype, edges=0.3 * (kind == "edges"))
    is_float = np.dtype(dtype) in FLOATS
    if kind in ("sorted", "reversed"):
        x = np.take_along_axis(x, stable_order(x), -1)[..., :: 1 if kind == "sorted" else -1]
    elif kind == "few":
        x = rng.choice(x.flat[:3], shape)
    elif kind == "constant":
        x = np.broadcast_to(rng.choice(edge_values(dtype), (*shape[:-1], 1)), shape)
    elif kind == "skewed":
        x = np.where(rng.random(shape) < 0.49, x[..., :1], x)
    elif kind == "periodic":
        x = x[..., np.arange(shape[-1]) % 4]
    elif kind == "zeros":
        ends = [0.0, -0.0, 0.0, -0.0, 1, -1] if is_float else edge_values(dtype).max(keepdims=True)
        x = np.where(rng.random(shape) < 0.8, rng.choice(np.array(ends).astype(dtype), shape), x)
    return np.ascontiguousarray(x)


def mixture(rng, rows, length, dtype):
    """Rows that take turns at every kind."""
    each = -(-rows // len(KINDS))
    kinds = [slices_of(rng, kind, (each, length), dtype) for kind in KINDS]
    return np.stack(kinds, 1).reshape(-1, length)[:rows]


def comparable(x):
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64) if x.dtype in FLOATS else x


def is_nan(x):
    return comparable(x) != comparable(x)


def stable_order(x, valid=None):
    """Positions along the last dim, by a stable sort, with those that are not valid last."""
    order = np.argsort(comparable(x), -1, kind="stable")
    if valid is None:
        return order
    later = np.argsort(~np.take_along_axis(valid, order, -1), -1, kind="stable")
    return np.take_along_axis(order, later, -1)


def at(x, positions):
    return np.take_along_axis(x, np.asarray(positions)[..., None], -1)[..., 0]


def kthvalue(x, k):
    position = stable_order(x)[..., k - 1]
    return at(x, position), position


def median(x):
    nans = is_nan(x)
    position = np.where(nans.any(-1), nans.argmax(-1), kthvalue(x, (x.shape[-1] + 1) // 2)[1])
    return at(x, position), position


def nanmedian(x, where=True, nodata=None):
    valid = ~is_nan(x) & where & (True if nodata is None else x != nodata)
    count = valid.sum(-1)
    position = np.where(count > 0, at(stable_order(x, valid), np.maximum(count - 1, 0) // 2), 0)
    values = at(x, position)
    if not count.all():
        values = np.where(
            count > 0, values, np.array(np.nan if nodata is None else nodata, x.dtype)
        )
    return values, position
