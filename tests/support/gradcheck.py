"""Checks gradients against PyTorch and against finite differences.

A function under test takes a namespace, `lanewise` or `torch`, and then its tensors.
"""

import numpy as np
import torch

import lanewise as lw
from lanewise.ops import TABLE
from lanewise.tensor.api.derive import derive
from lanewise.tracing import tree
from tests.support import by_tracing


def _our_function(name):
    return getattr(lw, name) if TABLE[name].public else derive(lw.Tensor, TABLE[name])


def torch_function(name):
    homes = torch, torch.Tensor, torch.nn.functional, torch.special
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)


class Call:
    """The arguments of an operator, for Lanewise and for PyTorch alike."""

    def __init__(self, *args, **kwargs):
        self.leaves = []
        self.structure = tree.flatten((args, kwargs), self.leaves)

    def bind(self, name, is_variable):
        """The call as a function of the arguments that `is_variable` picks, and those arguments."""

        def function(xp, *xs):
            given = iter(xs)

            def argument(leaf):
                if is_variable(leaf):
                    return next(given)
                return xp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf

            args, kwargs = tree.unflatten(self.structure, map(argument, self.leaves))
            return (_our_function if xp is lw else torch_function)(name)(*args, **kwargs)

        return function, [leaf for leaf in self.leaves if is_variable(leaf)]


def float_results(results):
    results = results if isinstance(results, tuple | list) else [results]
    return [x for x in results if x.dtype in (lw.float64, torch.float64)]


def _loss(xp, function, xs, weights):
    """Quadratic in the results, so that the second order is not zero for linear operators."""
    results = float_results(function(xp, *xs))
    return sum((y * w + y * y * 0.25).sum() for y, w in zip(results, weights, strict=True))


def _dot(xs, ys):
    return sum((x * y).sum() for x, y in zip(xs, ys, strict=True))


def _by_torch(function, xs, weights, direction):
    xs, weights, direction = ([torch.tensor(a) for a in part] for part in (xs, weights, direction))
    xs = [x.requires_grad_() for x in xs]

    def gradient(y):
        y = y + _dot(xs, xs) * 0  # so that every input has a gradient, and that has one too
        return torch.autograd.grad(y, xs, create_graph=True)

    first = gradient(_loss(torch, function, xs, weights))
    return [
        [g.detach().numpy() for g in order] for order in (first, gradient(_dot(first, direction)))
    ]


def _weights(rng, function, xs):
    shapes = by_tracing(lambda xs: [y.shape for y in float_results(function(lw, *xs))])(xs)
    assert shapes, "the function has no float64 result"
    return [rng.standard_normal(shape) for shape in shapes]


def check_at_kinks(function, *xs):
    """Compare the gradient with PyTorch's, which is a convention at ties and NaNs."""
    xs = [np.array(x, np.float64) for x in xs]
    weights = _weights(np.random.default_rng(0), function, xs)

    def loss(xp, xs, weights):
        return _dot(float_results(function(xp, *xs)), weights)

    ours = lw.grad(lambda xs, weights: loss(lw, xs, weights))(xs, weights)
    leaves = [torch.tensor(x, requires_grad=True) for x in xs]
    total = loss(torch, leaves, map(torch.tensor, weights))
    for got, want in zip(ours, torch.autograd.grad(total, leaves, materialize_grads=True)):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12, strict=True)


def check_gradients(function, *xs, with_torch=True):
    """Compare the gradient and a Hessian-vector product at float64 arrays `xs`."""
    rng = np.random.default_rng(0)
    xs = [np.array(x, np.float64) for x in xs]
    weights = _weights(rng, function, xs)
    direction = [rng.standard_normal(x.shape) for x in xs]

    @by_tracing
    def orders(xs, weights, direction):
        def along(xs):
            value, first = lw.value_and_grad(lambda xs: _loss(lw, function, xs, weights))(xs)
            return _dot(first, direction), (value, first)

        second, (value, first) = lw.grad(along, has_aux=True)(xs)
        return value, first, second

    def at(xs):
        value, first, second = orders(xs, weights, direction)
        return value.item(), [g.numpy() for g in first], [g.numpy() for g in second]

    _, first, second = at(xs)
    assert [g.shape for g in first] == [g.shape for g in second] == [x.shape for x in xs]
    if with_torch:
        for ours, theirs in zip((first, second), _by_torch(function, xs, weights, direction)):
            for got, want in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-10)
    _check_differences(at, xs, direction, first, second)


def _check_differences(at, xs, direction, first, second, step=1e-6):
    def across(direction):
        return [at([np.asarray(x + h * d) for x, d in zip(xs, direction)]) for h in (step, -step)]

    for k, gradient in enumerate(first):
        for index in np.ndindex(gradient.shape):
            unit = [np.zeros_like(x) for x in xs]
            unit[k][index] = 1
            above, below = across(unit)
            slope = (above[0] - below[0]) / (2 * step)
            noise = 1e-8 * (1 + abs(above[0]))
            np.testing.assert_allclose(gradient[index], slope, rtol=1e-6, atol=noise)
    above, below = across(direction)
    for got, a, b in zip(second, above[1], below[1]):
        noise = 1e-7 * (1 + np.abs(a).max(initial=0))
        np.testing.assert_allclose(got, (a - b) / (2 * step), rtol=1e-5, atol=noise)
