"""`cond`, against Python's `if`."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, tensor_jit
from tests.support.control import both_ways, native


@both_ways
def test_it_gives_what_if_gives(way):
    choose = way(lambda x, y: lw.cond(x.sum() > 0, lambda a: a * y, lambda a: a - y, (x,)))
    for sign in (1, -1):
        x, y = np.float32([1, 2, 3]) * sign, np.float32([4, 5, 6])
        with native():
            assert_same(choose(x, lw.asarray(y)), x * y if sign > 0 else x - y)


@both_ways
def test_results_may_nest_and_hold_numbers_and_names(way):
    @way
    def choose(flag, x):
        return lw.cond(
            flag,
            lambda: {"x": x.T, "count": 1, "rest": (None, "same", 0)},
            lambda: {"count": 2.5, "rest": (None, "same", x.sum()), "x": x * 2},
        )

    x = lw.arange(6.0).view(2, 3).rename("row", "column")
    with native():
        first, second = choose(lw.asarray([True]), x), choose(lw.asarray([False]), x)
    assert first["x"].names == second["x"].names == ("column", "row")
    assert first["x"].tolist() == x.T.tolist() and second["x"].tolist() == (x.T * 2).tolist()
    assert (first["count"], second["count"]) == (1, 2.5) and type(first["count"]) is float
    assert first["rest"][:2] == (None, "same") and first["rest"][2].item() == 0
    assert second["rest"][2].item() == 15


@both_ways
def test_only_the_chosen_branch_writes_or_fails(way):
    @way
    def divide(x, y, log):
        def by_zero():
            log[1:] += 1
            return x

        return lw.cond((y != 0).all(), lambda: x // y, by_zero)

    x, log = lw.asarray([6, 8]), lw.zeros(3)
    with native():
        assert divide(x, lw.asarray([3, 2]), log).tolist() == [2, 4] and not log.any()
        assert divide(x, lw.asarray([3, 0]), log).tolist() == [6, 8]
    assert log.tolist() == [0, 1, 1]


def test_a_branchs_write_is_undone_by_a_later_failure():
    @tensor_jit
    def run(x, y):
        lw.cond(x.sum() > 0, lambda: x.add_(1), lambda: x)
        return x // y

    x = np.array([1, 2])
    with pytest.raises(ZeroDivisionError):
        run(x, np.array([1, 0]))
    assert x.tolist() == [1, 2]


def test_a_python_predicate_runs_one_function():
    assert lw.cond(True, lambda x: x + 1, lambda x: 1 / 0, [np.ones(2)]).tolist() == [2, 2]
    halve = tensor_jit(lambda x: lw.cond(x.shape[0] > 2, lambda: x[:2], lambda: x.sum()))
    assert halve(np.ones(3)).shape == (2,) and halve(np.ones(2)).shape == ()


def test_eager_calls_see_new_values_and_compile_once():
    def scaled(x, factor):
        return lw.cond(x.sum() > 0, lambda: x * factor, lambda: x - factor)

    scaled(lw.ones(3), 2.0)
    with counting() as grown:
        assert scaled(lw.ones(2), 5.0).tolist() == [5, 5]
        assert scaled(lw.asarray([-1.0] * 4), 3.0).tolist() == [-4] * 4
    assert grown["compiles"] == grown["fallbacks"] == 0


@both_ways
@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (lambda x: x.double(), lw.DTypeError, r"float32\[a=3\] where false_fn returns float64"),
        (lambda x: x[1:], lw.ShapeError, r"returns float32\[a=2\]"),
        (lambda x: x.rename("b"), lw.NamingError, r"float32\[b=3\]"),
        (lambda x: (x, x), lw.DTypeError, "one value where false_fn returns a tuple of 2"),
        (lambda x: None, lw.DTypeError, "returns None"),
        (lambda x: 0.0, lw.ShapeError, "returns a Python float"),
    ],
)
def test_branches_must_agree(way, other, error, message):
    with pytest.raises(error, match=message):
        way(lambda x: lw.cond(x.sum() > 0, lw.exp, other, (x,)))(lw.ones(3, names=("a",)))


def test_bad_arguments_are_named():
    x = lw.ones(2)
    with pytest.raises(lw.ShapeError, match="pred must have one element"):
        lw.cond(x > 0, lw.exp, lw.log, (x,))
    with pytest.raises(lw.DTypeError, match="operands must be a tuple"):
        lw.cond(True, lw.exp, lw.log, x)
    with pytest.raises(lw.DTypeError, match="false_fn must be a function"):
        lw.cond(True, lw.exp, x)


@pytest.mark.falls_back
def test_a_tensor_cannot_leave_a_branch_by_the_side():
    def leak(x):
        kept = []
        lw.cond(x.sum() > 0, lambda: kept.append(x + 1), lambda: None)
        return kept[0]

    with pytest.raises(lw.TracingError, match="inside cond"):
        lw.jit(leak)(lw.ones(2)).tolist()


@both_ways
def test_a_branch_that_is_not_taken_may_be_invalid(way):
    def largest(x):
        chosen = x[x > 0]
        return lw.cond((x > 0).any(), lambda: chosen.max() + chosen[0], lambda: x.sum())

    assert way(largest)(lw.asarray([1.0, -1, 3])).item() == 4
    assert way(largest)(lw.asarray([-1.0, -1, -3])).item() == -5


@pytest.mark.falls_back
@both_ways
def test_branches_may_select_different_numbers_of_elements(way):
    select = way(lambda x: lw.cond(x.sum() > 0, lambda: x[x > 0], lambda: x[x < 0]))
    with counting() as grown:
        assert select(lw.asarray([1.0, -1, 3])).tolist() == [1, 3]
    assert grown["fallbacks"]
