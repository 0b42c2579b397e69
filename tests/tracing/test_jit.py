"""What `jit` takes and returns, and when it traces and compiles."""

import collections
import copy
import dataclasses
import functools

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, readings, tensor_jit

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Layer:
    weight: object
    shift: float = 1.0
    scale = 1  # not a field

    def __post_init__(self):
        self.scale = self.shift * 2

    @functools.cached_property
    def doubled(self):
        return self.weight * 2


@pytest.mark.falls_back
def test_containers_in_and_out():
    @lw.jit
    def function(pair, layer, *, options):
        total = pair.first + pair.second[0] * options["scale"]
        return {
            "a": Pair(total, None),
            "b": [layer.doubled * layer.scale, options["name"]],
            "c": Layer(total),
        }

    x = lw.asarray([1.0, 2])
    for scale in (2, 3):
        got = function(Pair(x, [x]), Layer(x, scale), options={"scale": scale, "name": "n"})
        assert_same(got["a"].first, x + x * scale)
        assert_same(got["b"][0], x * 4 * scale)
        assert (got["a"].second, got["b"][1], got["c"].scale) == (None, "n", 2)
        assert got["c"].weight is got["a"].first


def test_arguments_that_compare_equal_are_told_apart():
    function = lw.jit(lambda x, k: x * k)
    x = lw.ones(1, dtype=lw.bool)
    for k, dtype in [
        (1, np.int64),
        (1.0, np.float32),
        (True, bool),
        (0.0, np.float32),
        (-0.0, np.float32),
    ]:
        assert_same(function(x, k), np.array([k], dtype))
    same = lw.jit(lambda *args, **kwargs: (args, kwargs))
    for args in [
        ((1, 2), 3),
        ((1,), 2, 3),
        ([1, 2], 3),
        ({1: 2},),
        ({True: 2},),
        ({1.0: 2},),
        (range(0, 1, 5),),
        (range(1),),
        (frozenset([1]),),
        (frozenset([True]),),
    ]:
        assert repr(same(*args)) == repr((args, {}))


def test_fifty_new_lengths_compile_and_trace_nothing():
    @tensor_jit
    def function(x, scale):
        y = lw.maximum(x * scale - x.mean(-1, keepdim=True), 0)
        return y[:, 1:] / x.shape[1], y.amax(0)

    function(np.ones((4, 100)), 1.0)
    with counting() as grown, readings() as read:
        for step in range(50):
            x = np.arange((2 + step % 7) * (2 + step**2 * 9), dtype=float).reshape(2 + step % 7, -1)
            y = np.maximum(x * (step / 7) - x.mean(-1, keepdims=True), 0)
            for got, want in zip(function(x, step / 7), (y[:, 1:] / x.shape[1], y.max(0))):
                assert_same(got, want)
    assert (grown["compiles"], grown["cache_hits"], read.call_count) == (0, 0, 0)


def test_sizes_that_were_equal_when_traced_may_differ_later():
    function = tensor_jit(lambda a, b: (a.sum(0), b * 2, a + b))
    for shapes in [((3, 3), (3,)), ((4, 5), (5,)), ((4, 1), (6,)), ((0, 2), (2,))]:
        a, b = (np.ones(shape) for shape in shapes)
        for got, want in zip(function(a, b), (a.sum(0), b * 2, a + b)):
            assert_same(got, want)
    with pytest.raises(lw.ShapeError):
        function(np.ones((3, 3)), np.ones(4))


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "use",
    [lambda x: 1 if x.sum() > 0 else 0, lambda x: x[0].item(), lambda x: float(x[0]), np.asarray,
     lambda x: x.tolist(), lambda x: max(x[0], x[1]), lambda x: range(x.long()[0])],
)  # fmt: skip
def test_python_may_use_a_tensors_data(use):
    compiled = lw.jit(lambda x: use(x + 1))
    for x in lw.asarray([1.0, 2]), lw.asarray([-3.0, -5]):
        assert repr(compiled(x)) == repr(use(x + 1))


def test_strict_names_the_line_that_needs_python():
    with pytest.raises(lw.UnsupportedError, match=r"test_jit\.py:\d+: tolist cannot be compiled"):
        lw.jit(lambda x: x.tolist(), strict=True)(lw.ones(2))
    assert (lw.ones(1) + 1).tolist() == [2]  # the failed trace is over


def test_a_tracer_that_escapes_is_refused():
    kept = []
    lw.grad(lambda x: kept.append(x + 1) or x.sum())(np.ones(2))
    (tracer,) = kept
    for use in (
        lambda: tracer + 1,
        lambda: lw.jit(lambda x: x + tracer)(lw.ones(2)),
        tracer.tolist,
        lambda: lw.asarray(tracer, names=["a"]),
    ):
        with pytest.raises(lw.TracingError, match=r"traced inside grad\(<lambda>\)"):
            use()


@pytest.mark.falls_back
def test_what_a_function_keeps_is_real():
    kept = {}
    keep = lw.jit(lambda x, k: kept.update(y=x + 1, n=x.shape[0], k=k / 2))
    for length in (3, 4):
        keep(lw.ones(length), 5.0)
        assert repr(kept) == repr({"y": lw.ones(length) + 1, "n": length, "k": 2.5})


def test_a_size_or_number_that_escapes_is_the_number_it_was():
    kept = {}
    lw.grad(lambda x, k: kept.update(n=x.shape[0], k=k / 2) or x.sum())(np.ones(3), 5.0)
    later = lw.jit(lambda x: (x * kept["n"] + kept["k"], x.shape[0] + kept["n"], kept["n"]))
    for length in (7, 9):
        y, total, n = later(lw.ones(length))
        assert (y.tolist(), total, n) == ([5.5] * length, length + 3, 3)
    assert (kept["n"] * 2, abs(-kept["k"]), kept["k"] < 3) == (6, 2.5, True)
    assert (lw.ones(kept["n"]) * kept["k"]).tolist() == [2.5] * 3


@pytest.mark.falls_back
@pytest.mark.parametrize("hold", [lw.asarray, np.asarray, lambda a: a.astype(">f8")])
def test_what_a_function_closes_over_is_read_in_every_call(hold):
    held = hold(np.ones(3))
    is_native = np.asarray(held).dtype.isnative
    function = lw.jit(lambda x: (x + held, lw.asarray(held).sum()), strict=is_native)
    for value in (1, 2):
        np.asarray(held)[:] = value
        total, summed = function(lw.ones(3))
        assert (total.tolist(), summed.item()) == ([1 + value] * 3, 3 * value)


@pytest.mark.falls_back
def test_python_may_read_a_captured_tensor():
    gain = lw.asarray(2.0)
    function = lw.jit(lambda x: x * gain.item() if gain else x)
    for value, want in [(2, 2), (3, 3), (0, 1), (2, 2)]:
        gain.fill_(value)
        assert function(lw.ones(2)).tolist() == [want] * 2
    assert lw.jit(lambda: gain.add_(1).item())() == 3
    assert lw.jit(lambda x: x.add_(1) * gain.item())(gain).item() == 16
    assert gain.item() == 4


def test_a_captured_tensor_may_change_shape_between_calls():
    held = lw.ones(2)
    function = lw.jit(lambda: held * 2)
    assert function().shape == (2,)
    held.unsqueeze_(0)
    assert function().shape == (1, 2)


def test_a_nested_jit_gives_an_array_a_tensors_methods():
    table = np.int8([100, 100])
    inner = lw.jit(lambda parts: parts["table"].amax() + parts["x"])
    outer = lw.jit(lambda x: inner({"table": table, "x": x}))
    assert outer(lw.ones(1)).tolist() == [101]
    table[0] = 120
    assert outer(lw.ones(1)).tolist() == [121]


class Holder:
    def __init__(self, held):
        self.held = held


def reuses_an_array(x, length):
    scratch = np.zeros(int(length))
    total = x + lw.asarray(scratch)[0]
    scratch[0] = 1
    return total


@pytest.mark.falls_back
@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda x, items: items.append(x + 1), []),
        (lambda x, items: items.update(a=x + 1), {"a": 1}),
        (lambda x, layer: setattr(layer, "weight", x + 1), Layer(1)),
        (lambda x, n: np.zeros(n), 2),
        (lambda x, n: vars(Holder(n)), 2),
        (reuses_an_array, 2),
        (reuses_an_array, 3_000_000),
        (lambda x, anything: x, Holder),
    ],
)
def test_every_call_has_the_functions_effects(function, argument):
    compiled, ours, theirs = lw.jit(function), copy.copy(argument), copy.copy(argument)
    for x in lw.ones(2), lw.zeros(2):
        assert repr(compiled(x, ours)) == repr(function(x, theirs))
        assert repr(ours) == repr(theirs)


def test_results_are_fresh_in_every_call():
    function = lw.jit(lambda: (lw.zeros(2), lw.asarray([1.0, 2.0]), lw.asarray(np.ones(2)), [1]))
    first = function()
    for result in first[:3]:
        result.fill_(9)
    first[3].append(2)
    assert [np.asarray(result).tolist() for result in function()] == [[0, 0], [1, 2], [1, 1], [1]]
