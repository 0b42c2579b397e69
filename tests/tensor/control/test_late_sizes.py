"""Sizes that depend on data: under `jit` they give what they give eagerly."""

import os

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.control import measured
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.tensor_base import traced
from lanewise.tracing.trace import trace
from tests.support import by_tracing, counting, tensor_jit
from tests.support.control import native
from tests.support.late_sizes import CASES, arguments, as_function, assert_like_eager


def graph_of(case):
    recording, tensors = CallTrace("case"), [*map(lw.asarray, arguments(4))]

    def record():
        as_function(case)(*(traced(lw.Tensor, recording.argument(x)) for x in tensors))

    return trace(recording, record).graph


def test_common_operators_assume_nothing_of_a_count():
    assert [case for case in CASES if graph_of(case).scope.late_guards] == []


@pytest.mark.parametrize("case", CASES if os.environ.get("EVERY_CASE") else CASES[::7])
def test_one_trace_serves_every_count(case):
    with native():
        assert_like_eager(case, (4, 0, 1, 9))


def test_equal_counts_are_measured_once():
    assert len(measured(graph_of("x[x > 2] * (2 * x)[x > 2]"))) == 1
    assert len(measured(graph_of("m * v[:, None] + k[:, None]"))) == 1


def test_python_may_compare_a_count():
    traces = []

    @by_tracing
    def summary(x, calls):
        traces.append(None)
        calls += 1
        chosen = x[x > 0]
        return chosen.mean() if chosen.shape[0] > 1 else -1

    calls = lw.zeros(())
    with native():
        for _ in range(2):
            assert summary(np.array([1.0, -1, 3]), calls) == 2
            assert summary(np.array([0.0, -1, 3]), calls) == -1
            assert summary(np.array([3.0, 3, 3]), calls) == 3
    assert len(traces) == 2 and calls.item() == 6


def test_a_count_that_does_not_fit_raises_eagers_error_and_writes_nothing():
    @by_tracing
    def assign(x, values):
        values += 1
        x[x > 0] = values

    x, values = np.array([1.0, -1, 3, 0]), np.zeros(2)
    assign(x, values)
    assert x.tolist() == [1, -1, 1, 0]
    with pytest.raises(lw.ShapeError, match=r"shape \(2,\) to \(3,\)"):
        assign(np.array([1.0, 1, 3, 0]), values)
    assert values.tolist() == [1, 1]


def test_results_of_late_size_share_memory_as_they_would_eagerly():
    @tensor_jit
    def split(x):
        chosen = x[x > 0]
        return chosen, chosen[1:], x[: (x > 0).sum()], chosen.shape[0]

    x = np.array([1.0, -1, 3, 4])
    chosen, rest, head, count = split(x)
    rest += 1
    head[0] = 0
    assert (chosen.tolist(), x.tolist(), count) == ([1, 4, 5], [0, -1, 3, 4], 3)


def test_a_loop_whose_sizes_differ_runs_in_python_and_is_traced_once():
    traces = []

    def step(total, row):
        count = row[row > 0].shape[0]
        return total + (count if count > 1 else -1), None

    run = by_tracing(lambda x: traces.append(type(x.shape[0])) or lw.scan(step, 0, x)[0])
    rows = np.array([[1, 1, 1], [1, 0, 0], [1, 1, 0]])
    with counting() as grown:
        assert [run(rows) for _ in range(3)] == [4] * 3
    assert grown["fallbacks"] >= 3 and traces.count(int) == 3 == len(traces) - 1
    assert tensor_jit(lambda x: lw.scan(step, 0, x)[0])(rows) == 4  # which compiles the branch


def test_a_gradient_through_a_mask():
    gradient = tensor_jit(lw.grad(lambda x: (x[x > 0] ** 2).mean() + x[x > 9].sum()))
    with native():
        assert gradient(lw.asarray([1.0, -1, 3])).tolist() == [1, 0, 3]
        assert gradient(lw.asarray([-1.0, -1, 3])).tolist() == [0, 0, 6]
