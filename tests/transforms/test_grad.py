"""`grad` and `value_and_grad` as a user calls them."""

import dataclasses
import math
from collections import namedtuple
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.numpy import median_filter
from tests.support import FLOATS, assert_same, counting, kernels_built

X = np.array([1.0, -2.0, 3.0])
NESTINGS = {
    "eager": lambda transform, f, **options: transform(f, **options),
    "jit outside": lambda transform, f, **options: lw.jit(transform(f, **options)),
    "jit inside": lambda transform, f, **options: transform(lw.jit(f), **options),
}


@pytest.fixture(params=NESTINGS)
def nest(request):
    return NESTINGS[request.param]


def cubes(x):
    return (x * x * x).sum()


def test_value_and_gradient(nest):
    assert_same(nest(lw.grad, cubes)(X), 3 * X * X)
    value, gradient = nest(lw.value_and_grad, cubes)(X)
    assert value.item() == 20
    assert_same(gradient, 3 * X * X)


def test_aux(nest):
    def function(x):
        return cubes(x), {"twice": x * 2, "label": "kept", "size": x.shape[0]}

    gradient, aux = nest(lw.grad, function, has_aux=True)(X)
    (value, again), _ = nest(lw.value_and_grad, function, has_aux=True)(X)
    assert_same(gradient, 3 * X * X)
    assert_same(aux["twice"], 2 * X)
    assert (value.item(), again["label"], again["size"]) == (20, "kept", 3)


Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Layer:
    weight: object
    bias: object


def test_containers_and_argnums(nest):
    def function(count, tree, scale, *, shift):
        first, layer = tree["pair"].left, tree["layers"][0]
        return (first * layer.weight * count * scale + shift).sum()

    tree = {"pair": Pair(X, X.astype(np.float32)), "layers": [Layer(X + 1, None)]}
    by_scale, by_tree = nest(lw.grad, function, argnums=(-1, 1))(2, tree, 0.5, shift=1.0)
    assert_same(by_scale, 2 * (X * (X + 1)).sum())
    assert_same(by_tree["pair"].left, X + 1)
    assert_same(by_tree["pair"].right, np.zeros(3, np.float32))
    assert_same(by_tree["layers"][0].weight, X)
    assert by_tree["layers"][0].bias is None


def test_gradients_have_the_names_and_layout_of_their_tensors(nest):
    x = lw.asarray(np.asfortranarray(np.arange(6.0).reshape(2, 3)), names=("time", "y"))
    w = lw.asarray(np.array([2.0, 5.0]), names=("time",))
    by_x, by_w = nest(lw.grad, lambda x, w: (x * w).sum("y").sum(), argnums=(0, 1))(x, w)
    assert (by_x.names, by_w.names, by_x.stride()) == (x.names, w.names, x.stride())
    assert (by_x.tolist(), by_w.tolist()) == ([[2, 2, 2], [5, 5, 5]], [3, 12])


def test_gradients_have_memory_of_their_own():
    a, b = lw.grad(lambda a, b: (a + b).sum(), (0, 1))(X, X)
    a.mul_(2)
    assert (a.tolist(), b.tolist()) == ([2, 2, 2], [1, 1, 1])


def test_every_float_dtype():
    xs = [np.full(600, 0.5, dtype) for dtype in FLOATS]
    scales = [np.array([2], dtype) for dtype in FLOATS]

    def function(xs, scales):
        return sum((x * scale).sum().double() for x, scale in zip(xs, scales))

    for dtype, by_x, by_scale in zip(FLOATS, *lw.grad(function, (0, 1))(xs, scales)):
        assert_same(by_x, np.full(600, 2, dtype))
        assert_same(by_scale, np.array([300], dtype))


def test_any_order_of_a_python_float(nest):
    function, found = (lambda x: x * x * x * x), []
    for _ in range(5):
        function = nest(lw.grad, function)
        found.append(function(0.1))
    assert all(x.dtype is lw.float64 for x in found)
    np.testing.assert_allclose([x.item() for x in found], [0.004, 0.12, 2.4, 24, 0], rtol=1e-15)


def test_one_tensor_in_two_roles(nest):
    x = lw.asarray(X)
    a, b = nest(lw.grad, lambda a, b: (a * b * b).sum(), argnums=(0, 1))(x, x)
    assert_same(a, X * X)
    assert_same(b, 2 * X * X)
    assert_same(nest(lw.grad, lambda a, b: (a * b).sum())(x, x), X)
    assert_same(nest(lw.grad, lambda a: (a * x).sum())(x), X)
    assert_same(lw.jit(lambda x: lw.grad(lambda a: (a * x).sum())(x))(x), X)


def test_nested_gradients_keep_their_perturbations_apart():
    assert lw.grad(lambda x: x * lw.grad(lambda y: x + y)(x))(3.0).item() == 1
    assert lw.grad(lambda x: x * lw.grad(lambda y: x * y * y)(x))(3.0).item() == 54


def test_detach(nest):
    assert_same(nest(lw.grad, lambda x: (x * x.detach()).sum())(X), X)

    def stale_view(x):
        y = x * 1
        constant = y.detach()
        y.mul_(x)
        return (constant * x).sum()

    def straight_through(x):
        y = x * 1
        y.detach().abs_()
        return (y * y).sum()

    assert_same(nest(lw.grad, stale_view)(X), X * X)
    assert_same(nest(lw.grad, straight_through)(X), 2 * np.abs(X))


def test_detach_shares_memory_and_names():
    x = lw.asarray(X.copy(), names=("i",))
    assert x.detach().add_(1).names == ("i",)
    assert_same(x, X + 1)


def test_writes_reach_the_caller(nest):
    def function(x, seen):
        x[1:].mul_(x[1:])
        seen += x
        return (x * x).sum()

    x, seen = X.copy(), np.zeros(3)
    assert nest(lw.grad, function)(x, seen).tolist() == [2, -32, 108]
    assert x.tolist() == seen.tolist() == [1, 4, 9]


def test_strided_argument_is_copied_where_it_would_be_without_grad(nest):
    x = np.arange(6.0)[::2]
    gradient = nest(lw.grad, lambda x: (x.contiguous().mul_(2) * x).sum())(x)
    assert (gradient.tolist(), x.tolist()) == ([0, 8, 16], [0, 2, 4])


@pytest.mark.parametrize("written", [0, 1])
def test_write_to_a_tensor_in_two_roles_is_refused(nest, written):
    def function(*both):
        both[written].mul_(2)
        return (both[0] * both[1]).sum()

    x = lw.asarray(X.copy())
    with pytest.raises(lw.WriteError, match="pass a clone"):
        nest(lw.grad, function)(x, x)
    assert_same(x, X)


def test_step_that_updates_in_place():
    @lw.jit
    def step(w, rate):
        w -= rate * lw.grad(cubes)(w)

    w = X.copy()
    step(w, 0.5)
    assert_same(w, X - 1.5 * X * X)


def test_paths_through_integers_have_zero_gradient():
    assert_same(lw.grad(lambda x: (x.long() * x + (x > 0)).sum())(X), X)


def test_eager_gradient_sees_rebound_globals():
    gradient = lw.grad(lambda x: (x * scale).sum())
    for scale in (X, 2 * X):
        assert_same(gradient(X), scale)


@pytest.mark.falls_back
def test_eager_gradient_follows_python_control_flow():
    seen = []

    def function(x):
        while (x.abs().sum() > 1).item():
            x = x * 0.5
        seen.append(x.detach().tolist())
        return x.sum()

    assert lw.grad(function)(X).tolist() == [0.125] * 3
    assert lw.grad(function)(X / 2).tolist() == [0.25] * 3
    assert seen == [list(X / 8)] * 2
    assert lw.jit(lw.grad(function))(X).tolist() == [0.125] * 3
    assert seen == [list(X / 8)] * 3


def test_eager_gradient_through_a_selection_by_data():
    def function(x):
        return x[x > 0].square().sum() + (x * X).sum()  # the trace goes on to capture X

    assert lw.grad(function)(X).tolist() == [3, -2, 9]
    assert lw.grad(function)(np.abs(X)).tolist() == [3, 2, 9]


def test_eager_gradient_compiles_nothing_for_new_numbers_in_a_closure():
    def gradient(length, scale):
        x = np.arange(float(length))
        return lw.grad(lambda x: (x[x > 0.5] * scale / length).sum())(x).tolist()

    gradient(5, 0.3)
    with counting() as grown:
        assert gradient(8, 2.0) == [0] + [0.25] * 7
    assert grown["compiles"] == 0


def test_data_cannot_leave_the_gradient_unnoticed():
    with pytest.raises(lw.TracingError, match=r"float\(\) would take .* detach"):
        lw.grad(lambda x: x * math.sin(x))(0.5)
    with pytest.raises(lw.TracingError, match="detach"):
        lw.grad(lambda x: lw.grad(lambda y: y * x.item())(1.0))(0.5)
    with pytest.raises(ValueError, match="read-only"):
        lw.grad(lambda x: x.detach().numpy().fill(0))(X)


def test_eager_gradient_reuses_its_program_only_for_the_same_graph():
    def gradient(x, data, scale, change):
        return lw.grad(lambda x, s: (x * data[1:] * change(s)).sum())(x, scale)

    gradient(X, np.arange(4.0), 2.0, lambda s: s + 1)
    with mock.patch("lanewise.compiler.pipeline.compile_graph", side_effect=AssertionError):
        assert gradient(np.ones(4), np.arange(5.0), 3.0, lambda s: s + 1).tolist() == [4, 8, 12, 16]
    assert gradient(X, np.arange(4.0), 3.0, lambda s: s + 2).tolist() == [5, 10, 15]
    assert gradient(X, np.arange(8.0)[::2], 3.0, lambda s: s + 2).tolist() == [10, 20, 30]
    for shift in (1, 2):
        found = lw.grad(lambda x, k=shift: x[: x.shape[0] - k].sum())(X)
        assert found.tolist() == [1] * (3 - shift) + [0] * shift


def test_new_sizes_and_numbers_compile_nothing(nest):
    gradient = nest(lw.grad, lambda x, scale: (x[1:] * x.mean(0) * scale).amax(1).sum())
    gradient(np.ones((5, 4)), 2.0)
    with counting() as grown:
        for shape in [(7, 3), (30, 30), (4, 101)]:
            assert gradient(np.ones(shape), 1 / shape[0]).shape == shape
    assert grown["compiles"] == 0


def test_forward_and_backward_fuse():
    with kernels_built() as kernels:
        lw.jit(lw.grad(lambda x, y: lw.maximum(x * x / y, y).sum(), (0, 1)))(X, X + 5)
    assert len(kernels) == 1


def test_picking_one_element_of_each_row_needs_no_scatter():
    gradient = lw.jit(lw.grad(lambda x, labels: x.gather(1, labels[:, None]).sum()))
    with kernels_built() as kernels:
        assert gradient(np.ones((2, 3)), np.array([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert len(kernels) <= 2  # the check of the labels, and the gradient


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.grad(lambda x: x * 2)(X), lw.ShapeError, r"0-d tensor, not float64\[3\]"),
        (lambda: lw.grad(lambda x: (x > 0).sum())(X), lw.DTypeError, "must be a float, not int64"),
        (lambda: lw.grad(lambda x: (x.sum(), x))(X), lw.DTypeError, "pass has_aux=True"),
        (lambda: lw.grad(lambda x: None)(X), lw.DTypeError, "not a NoneType"),
        (lambda: lw.grad(cubes, has_aux=True)(X), lw.DTypeError, "must return a pair"),
        (lambda: lw.grad(cubes)(np.arange(3)), lw.DTypeError, r"argument 0 .* int64\[3\]"),
        (lambda: lw.grad(cubes)(3), lw.DTypeError, "write it as a float"),
        (lambda: lw.grad(cubes)({"a": "b"}), lw.DTypeError, "type str"),
        (lambda: lw.grad(cubes)(x=X), lw.ArgumentError, "0 positional arguments"),
        (lambda: lw.grad(cubes, (0, -1))(X), lw.ArgumentError, "twice"),
        (lambda: lw.grad(cubes, "x"), lw.DTypeError, "argnums must be"),
        (lambda: lw.grad(X), lw.DTypeError, "expected a function"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_operator_without_a_derivative_is_named():
    with pytest.raises(lw.UnsupportedError, match=r"median_filter has no deriv.*test_grad\.py"):
        lw.grad(lambda x: median_filter(x, 3).sum())(X)

    def off_the_path(x):
        return (x * median_filter(x.detach(), 3) * (median_filter(x, 3) < 9)).sum()

    assert lw.grad(off_the_path)(X).tolist() == [1, 1, 3]
