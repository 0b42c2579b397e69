"""Indexing, assignment and aliasing, against NumPy's."""

import numpy as np
import pytest

from lanewise.ir.algorithms import Compact
from lanewise.ir.primitives import Embed, Gather, Scatter
from lanewise.ir.sizes import substitute
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic
from tests.support.stand_ins import (
    EVERY_CASE,
    attempt,
    check,
    check_fails,
    primitives_needed,
    routed,
    while_tracing,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

GRID = np.random.default_rng(0).normal(size=(4, 5, 3))
SEEDS = range(600 if EVERY_CASE else 12)


def random_key(rng, shape, arrays):
    """A key that is valid more often than not. A string is the position of one of the arrays."""

    def array(contents):
        arrays.append(contents)
        return str(len(arrays) - 1)

    def bound(size):
        return None if rng.random() < 0.4 else int(rng.integers(-size - 1, size + 2))

    key, dim, count = [], 0, int(rng.integers(4))
    while dim < len(shape) and rng.random() < 0.9:
        size, kind = shape[dim], rng.integers(12)
        places = rng.permutation(size)[:count] - size * rng.integers(2)
        dim += 1
        if kind < 2:
            key.append(int(rng.integers(-size, size + 1)))
        elif kind < 6:
            key.append(slice(bound(size), bound(size), [None, 2, -1, -2][rng.integers(4)]))
        elif kind == 6:
            key += [None, slice(None)]
        elif kind == 7:
            key.append(places.tolist())
        elif kind == 8:
            key.append(array(places.reshape(-1, *[1] * rng.integers(2))))
        elif kind == 9:
            key.append(array(np.uint8(rng.integers(max(size, 1)))))
        elif kind == 10:
            key.append(array(rng.random(shape[dim - 1 : (dim := dim + rng.integers(2))]) < 0.6))
        else:
            key.append(...)
            dim += int(rng.integers(-1, 2))
    return key


def with_arrays(key, arrays):
    return tuple(arrays[int(item)] if isinstance(item, str) else item for item in key)


def random_case(rng, arrays):
    """A view to start from, and a key for it."""
    start = [..., (slice(None, None, -1), slice(1, None)), 1, (slice(None), 2)][rng.integers(4)]
    return start, random_key(rng, GRID[start].shape, arrays)


def test_types_and_shapes_of_random_keys():
    rng = np.random.default_rng(0)
    for _ in range(20_000 if EVERY_CASE else 400):
        arrays = []
        start, key = random_case(rng, arrays)

        def index(a, *arrays, start=start, key=key):
            return attempt(lambda: a[start][with_arrays(key, arrays)])

        want = index(GRID, *arrays)
        if not arrays and (want is not None or list not in map(type, key)):  # else data decides
            assert while_tracing(index, GRID) == want, key


@pytest.mark.parametrize("seed", SEEDS)
def test_random_reads_and_writes(seed):
    rng, arrays, steps = np.random.default_rng(seed), [], []
    while len(steps) < 4:
        start, key = random_case(rng, arrays)
        if attempt(GRID[start].__getitem__, with_arrays(key, arrays)) is not None:
            steps.append((start, key, rng.integers(5)))

    def program(a, *arrays):
        kept = []
        for start, key, action in steps:
            view, key = a[start], with_arrays(key, arrays)
            part = view[key]
            if action == 0:
                view[key] = a[1, 2, 0]
            elif action == 1:
                view[key] *= 2
            elif action == 2:
                view[key] = part[::-1] if part.ndim else 7
            elif action == 3:
                part += 1
            kept.append(part)
        return kept

    check(program, GRID, *arrays)


def test_an_element_is_a_copy():
    def swap(a):
        first = a[0]
        a[0], a[1] = a[1], a[0]
        first += 10
        return first, a[0, ...], a[2][()], a[2][...], a[2][None]

    check(swap, np.arange(4))


def test_bytes_are_a_lookup_table_and_no_mask():
    check(lambda table, a: table[a], np.arange(256.0) ** 2, np.uint8([[255, 0], [1, 1]]))


def test_overlap():
    def shift(a):
        a[1:] = a[:-1]
        a[1:] += a[:-1]
        a[::-1] = a
        a[:4] -= a[:4, :4].T[:, :1]

    check(shift, GRID[..., 0].T)


def test_what_is_assigned_is_broadcast_and_cast():
    def assign(small, whole, real):
        whole[0], whole[1, 0], whole[2] = real[0, 0] * 9, -2.7, [1.5, real[1, 1], True]
        small[0], small[1], small[2:] = whole[1, 0], real[0] > 0, whole[None, 2:]
        real[[0, 0, 3], 1], real[1:3] = range(3), [[1], [2]]

    check(assign, np.zeros((4, 3), np.uint8), np.zeros((4, 3), np.int16), GRID[:, 0])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (0, 128), (0, np.nan), (0, np.int64(300)), (..., [1, 2]), (..., [[1, 2, 3]]),
        (3, 0), ([0, 3], 0), (0.0, 0), ([0.0], 0), ((0, 0), 0), (0, [1]), ([True, False], 0),
        ([True] * 3, [1, 2]), ([True] * 3, [[1]]), ((..., ...), 0), (slice(0, 2, 0), 0), (0, None),
    ],
    ids=str,
)  # fmt: skip
def test_what_numpy_refuses_fails(key, value):
    check_fails(lambda a: a.__setitem__(key, value), np.zeros(3, np.int8))


@pytest.mark.parametrize("value", [np.float64(np.nan), np.float32(128), np.uint8(200)], ids=repr)
def test_a_scalar_must_fit_a_signed_element(value):
    check_fails(lambda a, x: a.__setitem__(0, x), np.zeros(3, np.int8), value)


def update_masked(a, b):
    a[a > 1] += 1
    a[b < 0] = np.exp(b[b < 0]) * a[b < 0]
    a[a[..., 0] < 0] = [1, 2, 3]
    a[:, b[0] > 1] = np.nan


def reduce_masked(a, b):
    chosen = a[b > 0]
    totals = chosen.sum(), chosen.prod(), chosen.any(), np.all(chosen), (chosen * 2).max()
    return *totals, chosen.mean(), chosen.std(), np.var(chosen), chosen.min()


@pytest.mark.parametrize("function", [update_masked, reduce_masked])
def test_masks_need_no_compaction(function):
    check(function, GRID, GRID[::-1], ulps=64)
    assert not {Compact, Gather, Scatter} & primitives_needed(function, GRID, GRID[::-1])


def test_a_masked_copy_has_its_own_life():
    def changed(a):
        mask = a > 0
        chosen, other = a[mask], a[mask]
        a[0], mask[1] = 100, False
        other[0] = -1
        a[::-1][a < -1] = a[a < -1]
        return chosen.sum(), other.sum(), (chosen + other).min(), a[mask].sum()

    check(changed, GRID, ulps=64)
    check(reduce_masked, (GRID * 9).astype(np.int8), GRID[::-1], ulps=64)


def test_an_empty_selection():
    check(lambda a: (a[a > 9].sum(), a[a > 9].mean(), a[a > 9], a[a > 9].all()), GRID)
    check(lambda a: (a[a[..., 0] > 9].mean(0), a[a[..., 0] > 0].mean(0)), GRID)
    check_fails(lambda a: a[a > 9].max(), GRID)


def with_loop_index(function):
    def record(a):
        scope = trace.current().graph.scope
        result = routed(function)(a, Symbolic(scope.late_symbol(2)))
        assert not scope.late_guards
        return result

    return record


def eliminate(a, k):
    a[k + 1 :, k:] -= a[k + 1 :, k, None] / a[k, k] * a[k, k:]
    a[k, k - 1] = a[k - 1, k] * k + a[k, :k].sum() + a[k, :k] @ a[-k, :k]
    a[k, :k] = 0
    a[:k:2, ::-1][:, k] = np.sqrt(k)


def test_a_loops_index_makes_plain_views_and_no_guard():
    needed = primitives_needed(with_loop_index(eliminate), GRID[..., 0])
    assert Embed in needed and not {Gather, Scatter} & needed


def test_a_step_from_data_may_be_one():
    def assumes_no_value(a, k):
        a[::k] = 0
        scope = trace.current().graph.scope
        symbol = k.number
        return all(substitute(x, {symbol: n}) >= 0 for x in scope.late_guards for n in (1, 2, 9))

    def with_step(a):
        return assumes_no_value(a, Symbolic(trace.current().graph.scope.late_symbol(2)))

    assert while_tracing(with_step, GRID)


@pytest.mark.parametrize("k", [0, 1, 3])
def test_elimination_at_an_index_from_data(k):
    check(eliminate, GRID[..., 0], np.int64(k), ulps=64)


@pytest.mark.parametrize("k", [0, 3, -1])
def test_an_index_from_data(k):
    check(lambda a, k: (a[k], a[k, k], a[:k], a[k:, k - 1], a[k.item()]), GRID, np.int8(k))
