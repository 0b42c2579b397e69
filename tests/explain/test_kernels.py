"""What `explain` says of jitted and eager calls."""

import sys

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from tests.support import tensor_jit
from tests.support.saved_programs import dense_layers, put_together, random_floats


def next_line():
    return sys._getframe(1).f_lineno + 1


def operators(explanation):
    return [kernel.operators for kernel in explanation.kernels]


def test_kernels_hold_their_operators_lines_and_reasons():
    @lw.jit
    def anomaly(x):
        middle = x.median("time").values
        return lw.log1p(lw.maximum(x - middle, 0))

    x = lw.ones(9, 20, 30, names=("time", "y", "x"))
    explanation = lw.explain(anomaly, x)
    first, second = explanation.kernels
    assert operators(explanation) == [["median"], ["sub", "maximum", "log1p"]]
    assert (first.reason, second.reads) == ("", [1])
    assert "reads the result of" in second.reason
    assert first.operations[0].line.text == 'middle = x.median("time").values'
    assert first.seconds > 0 and second.seconds > 0
    text = str(explanation)
    assert text.startswith("anomaly(float32[time=9, y=20, x=30])\n2 kernels")
    assert "%3 = sub(input0, %1)  float32[9, 20, 30]" in text
    assert "return lw.log1p(lw.maximum(x - middle, 0))" in text


def test_sizes_and_numbers_are_those_of_the_explained_call():
    scale = lw.jit(lambda x, by: x * by)
    scale(lw.ones(5, 7), 2.0)
    explanation = lw.explain(scale, lw.ones(11, 13), by=0.25)
    assert "mul(input0, 0.25)  float32[11, 13]" in str(explanation)


TABLE = np.ones((1000, 16), np.float32)
ROWS = np.arange(5)


@pytest.mark.parametrize(
    ("function", "read", "written"),
    [
        (lambda x: x + x, 64_000, 64_000),
        (lambda x: x[:10] * 2, 640, 640),
        (lambda x: x[:10] + x[20:30], 1280, 640),
        (lambda x: x.sum(1), 64_000, 4000),
        (lambda x: lw.softmax(x, 1), 64_000, 64_000),
        (lambda x: x[0].expand(1000, 16) > 0, 64, 16_000),
        (lambda x: x[ROWS], 320 + 2 * 40, 320),  # the indices are checked, and then used
    ],
)
def test_bytes_count_only_what_is_touched(function, read, written):
    kernels = lw.explain(tensor_jit(function), TABLE).kernels
    assert sum(kernel.bytes_read for kernel in kernels) == read
    assert sum(kernel.bytes_written for kernel in kernels) == written


def test_a_broadcast_argument_counts_once():
    (kernel,) = lw.explain(lw.exp, np.broadcast_to(TABLE[0], TABLE.shape)).kernels
    assert kernel.bytes_read == 64


def test_eager_operators_show_the_line_of_this_call():
    x = lw.exp(lw.ones(8))  # compiled from another line

    def plain(x):
        line = next_line()
        for _ in range(3): x = lw.exp(x)  # noqa: E701  # fmt: skip
        lnp.median(TABLE, axis=0)
        lines.append(line)

    lines = []
    repeated, *_, last = lw.explain(plain, x).kernels
    assert (repeated.calls, repeated.bytes_read) == (3, 3 * 32)
    assert [repeated.operations[0].line.number] == lines  # and the function ran once
    assert last.operations[0].line.text == "lnp.median(TABLE, axis=0)"


def test_two_gradients_of_one_form_keep_their_own_lines():
    first = lw.grad(lambda x: lw.sin(x).sum())
    second = lw.grad(lambda other: lw.sin(other).sum())
    first(lw.ones(4))
    assert "lambda other" in str(lw.explain(second, lw.ones(4)))


def test_code_is_what_runs(each_isa):
    explanation = lw.explain(lw.jit(lambda x: x.sqrt()), TABLE)
    assert "sqrt" in explanation.kernels[0].code
    assert ("zmm" in explanation.text(code=True)) == (each_isa == "avx512")


def test_timing_adds_no_launches_and_a_warm_call_no_compiles():
    double = lw.jit(lambda x: x * 2)
    double(TABLE)
    before = lw.counters()
    lw.explain(double, TABLE)
    assert lw.counters() == {**before, "launches": before["launches"] + 1}


def test_calls_without_kernels_say_so():
    for explanation in (lw.explain(lw.jit(lambda x: x.T), TABLE), lw.explain(lw.exp, TABLE[:0])):
        assert not explanation.kernels and "No kernel ran" in str(explanation)


def test_mistakes_raise_as_in_a_call():
    with pytest.raises(lw.ZeroDivisorError):
        lw.explain(lw.floor_divide, lw.arange(4), lw.arange(4))
    with pytest.raises(lw.DTypeError, match="expected a function"):
        lw.explain(TABLE)
    with pytest.raises(lw.TracingError):
        lw.grad(lambda x: lw.explain(lw.exp, x))(TABLE)


def test_names_cannot_steer_a_terminal():
    def function(x):
        return -x

    function.__name__ = "two\nlines\x1b[2J"
    assert str(lw.explain(function, lw.ones(2))).startswith(r"two\nlines\x1b[2J(")


def test_eager_operators_are_joined_by_the_results_that_they_read():
    def residual(x):
        first = lw.exp(x)
        lw.exp(x)  # whose memory the next result may get
        return lw.exp(first[1:]).add_(first[1:]).sum()

    kernels = lw.explain(residual, TABLE).kernels
    assert [kernel.reads for kernel in kernels] == [[], [], [1], [1, 3], [3, 4]]


def test_a_check_is_told_from_the_work_that_it_guards():
    explanation = lw.explain(tensor_jit(lambda x, at: x.index_select(0, at) * 2), TABLE, ROWS)
    assert operators(explanation) == [["check index_select"], ["index_select", "mul"]]


def test_an_operator_that_spans_kernels_says_so():
    explanation = lw.explain(lw.jit(lambda x: lw.cat([x, x])), TABLE)
    assert "also in kernel 2" in str(explanation)


def test_a_saved_program_is_the_same_in_its_first_call_as_later(tmp_path):
    (path := tmp_path / "dense.lw").write_bytes(put_together(*dense_layers([random_floats(6, 16)])))
    program = lw.load(path)
    first, later = (lw.explain(program, x=TABLE[:50]) for _ in range(2))
    assert operators(first) == operators(later) == [["linear", "tanh"]]
    assert str(first).startswith("layers(x=float32[50, 16])") and "linear(x, w0)" in str(first)
