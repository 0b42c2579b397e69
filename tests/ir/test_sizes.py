"""Symbolic sizes, against the same arithmetic on plain integers."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

from lanewise.ir import layout, sizes
from lanewise.ir.scope import Scope, compute

LOWS = (1, 2, 0, -math.inf)  # of the symbols; the first two may divide
PAIRS = [
    (operator.add,) * 2,
    (operator.sub,) * 2,
    (operator.mul,) * 2,
    (sizes.maximum, max),
    (sizes.minimum, min),
]
DIVISIONS = [
    (operator.floordiv,) * 2,
    (operator.mod,) * 2,
    (sizes.ceil_div, lambda a, b: -(-a // b)),
]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def random_values(rng):
    return [rng.randint(max(low, -6), rng.choice([3, 9, 200])) for low in LOWS]


def expression(rng, leaves, depth):
    """A function of (leaves, side), where side 0 uses symbolic operations and 1 Python's."""
    if depth == 0:
        place, constant = rng.randrange(leaves + 2), rng.randint(-4, 6)
        return lambda values, side: values[place] if place < leaves else constant
    left = expression(rng, leaves, depth - 1)
    if rng.random() < 0.35:
        division, (a, b, c) = rng.choice(DIVISIONS), (rng.randint(0, 2) for _ in range(3))
        divisors = [
            lambda v: a + b + 1,
            lambda v: v[0] * (a + 1) + b,
            lambda v: v[0] * v[1] + a * v[2],
            lambda v: v[1] - c % 2,
        ]
        divisor = rng.choice(divisors)
        return lambda values, side: division[side](left(values, side), divisor(values))
    pair, right = rng.choice(PAIRS), expression(rng, leaves, rng.randrange(depth))
    return lambda values, side: pair[side](left(values, side), right(values, side))


def traced(values):
    scope = Scope()
    return scope, [scope.symbol(value, low) for value, low in zip(values, LOWS)]


def test_arithmetic_holds_for_every_value_without_a_guard():
    rng = random.Random(0)
    for _ in range(2000):
        formula, hints = expression(rng, 4, rng.randint(1, 4)), random_values(rng)
        scope, symbols = traced(hints)
        size = formula(symbols, 0)
        assert sizes.hint(size) == formula(hints, 1)
        low, high = sizes.bounds(size)
        for values in (random_values(rng) for _ in range(8)):
            assert low <= scope.bind(values)(size) == formula(values, 1) <= high, (size, values)
        assert sizes.substitute(size, dict(zip(symbols, values))) == formula(values, 1)


def test_loop_indices_hold_for_every_position():
    rng = random.Random(1)
    for _ in range(1000):
        formula = expression(rng, 6, rng.randint(1, 3))
        scope, symbols = traced(random_values(rng))
        row, column = scope.variable(symbols[1]), scope.variable(symbols[0])
        index = formula([*symbols, column, row * symbols[0] + column], 0)
        (low, high), step = sizes.bounds(index), sizes.coefficient(index, column)
        for values in (random_values(rng) for _ in range(4)):
            i, j = rng.randrange(values[1]), rng.randrange(values[0])
            evaluate, place = scope.bind(values), {row: i, column: j}
            want = formula([*values, j, i * values[0] + j], 1)
            assert low <= evaluate(sizes.substitute(index, place)) == want <= high, index
            if step is not None:
                first = formula([*values, 0, i * values[0]], 1)
                assert first + j * evaluate(sizes.substitute(step, place)) == want


def test_a_call_passes_the_guards_exactly_when_its_comparisons_agree():
    rng = random.Random(2)
    passed = 0
    for _ in range(1000):
        tests = [
            (rng.choice(COMPARISONS), *(expression(rng, 4, rng.randint(0, 2)) for _ in range(2)))
            for _ in range(3)
        ]

        def outcomes(values, side, tests=tests):
            return [compare(a(values, side), b(values, side)) for compare, a, b in tests]

        hints = [rng.randint(max(low, -1), 3) for low in LOWS]
        scope, symbols = traced(hints)
        assert outcomes(symbols, 0) == outcomes(hints, 1)
        for _ in range(10):
            values = [rng.randint(max(low, -1), 3) for low in LOWS]
            evaluate = scope.bind(values)
            assert (evaluate is not None) == (outcomes(values, 1) == outcomes(hints, 1))
            if evaluate is not None:
                assert [evaluate(scope.resolve(symbol)) for symbol in symbols] == values
                passed += 1
    assert passed > 2000


def test_bounds_of_a_long_product():
    scope = Scope()
    assert sizes.bounds(sizes.product(scope.symbol(2, low=2) for _ in range(24))) == (
        2**24,
        math.inf,
    )


def test_contiguous_index_arithmetic_cancels():
    scope, (a, b, *_) = traced([3, 4, 0, 0])
    flat = scope.variable(a * b * 5)
    assert layout.flatten_index(layout.unflatten_index(flat, (a, 5, b)), (a, 5, b)) is flat
    i, j = scope.variable(a), scope.variable(b)
    assert sizes.all_identical(layout.unflatten_index(i * b + j, (a, b)), (i, j))
    assert not scope.steps


@pytest.mark.parametrize(
    ("mode", "in_numpy"),
    [
        ("replicate", "edge"),
        ("reflect", "reflect"),
        ("symmetric", "symmetric"),
        ("circular", "wrap"),
    ],
)
def test_borders(mode, in_numpy):
    for size in (1, 2, 5):
        landed = [sizes.BORDERS[mode](i, size) for i in range(-12, size + 12)]
        assert landed == np.pad(np.arange(size), 12, in_numpy).tolist()


def test_a_reshape_is_a_view_exactly_when_numpys_is():
    base = np.arange(96, dtype=np.int8).reshape(4, 4, 6)
    views = [
        base[:2, :3, :4],
        base[:1],
        base[::-1, 0],
        base[:2, :2].T,
        base[:2, :, ::2],
        base[0, None, :, ::-1],
    ]
    shapes = [
        s
        for rank in (1, 2, 3)
        for s in itertools.product(range(1, 25), repeat=rank)
        if math.prod(s) == 24
    ]
    for view, shape in itertools.product(views, shapes):
        strides, want = (
            layout.reshaped_strides(view.shape, view.strides, shape),
            view.reshape(shape),
        )
        assert (strides is not None) == np.shares_memory(want, base)
        if strides is not None:
            assert (np.lib.stride_tricks.as_strided(view, shape, strides) == want).all()


def test_a_float_is_pinned_with_its_sign_and_may_be_nan():
    for pinned in (0.0, -0.0, math.nan):
        scope = Scope()
        float(compute(operator.mul, scope.real(pinned), 2))
        for later in (0.0, -0.0, math.nan, 1.0):
            assert (scope.bind([later]) is not None) == (repr(later) == repr(pinned))


def test_a_part_is_known_to_be_no_more_than_the_whole():
    scope = Scope()
    n = scope.symbol(40, low=2)
    assert sizes.minimum(n // 2, n) is n // 2 and sizes.positive(n // 3 - n) == 0
    for a, b, c, d in itertools.product((-3, -1, 1, 2), (-2, 1, 3), (2, 3), (-4, 0, 2)):
        size = sizes.positive(a * n + b * ((n + d) // c) + d)
        for value in range(2, 20):
            assert scope.bind([value])(size) == max(a * value + b * ((value + d) // c) + d, 0)


def test_running_totals_stay_short():
    scope = Scope()
    totals = list(sizes.running_totals(scope.symbol(k, low=0) for k in range(1000)))
    assert list(map(scope.as_traced(), totals)) == [0, *itertools.accumulate(range(1000))]
    assert max(len(total.terms) for total in totals[1:]) < 30


def test_deep_and_shared_sizes_are_rewritten_in_one_visit_each():
    scope = Scope()
    n, m, visited = scope.symbol(50, low=0), scope.symbol(50, low=0), []
    deep = n
    for _ in range(400):
        deep = sizes.positive(deep // 2 - deep // 3 + 40 - n)
    renamed = sizes.rewrite(
        deep, lambda atom: visited.append(atom) or (m if atom is n.atom else None)
    )
    assert renamed.hint == deep.hint and renamed is not deep and len(visited) == len(set(visited))
