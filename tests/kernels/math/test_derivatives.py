"""First and second derivatives of the math operators, and PyTorch's choices at kinks."""

import numpy as np
import pytest
import torch
from mpmath import mp

import lanewise as lw
from tests.support.gradcheck import check_gradients


def find(xp, name):
    return getattr(xp if hasattr(xp, name) else torch.nn.functional, name)


def total(xp, names, *xs):
    """One result for a group of operators, since each check compiles a large kernel."""
    return sum(find(xp, name)(*xs) * (k + 1) for k, name in enumerate(names.split()))


@pytest.mark.parametrize(
    ("names", "x"),
    [
        ("exp expm1 exp2 sinh cosh tanh asinh sigmoid square", [-2.3, -0.4, 0.7]),
        ("log log1p log2 log10 sqrt rsqrt reciprocal acosh", [1.3, 4.5]),
        ("sin cos tan atan erf erfc", [-2.3, -0.4, 0.7]),
        ("asin acos atanh erfinv logit", [0.2, 0.9]),
        ("floor ceil trunc round frac sign nan_to_num", [-2.3, 0.7]),
        ("relu leaky_relu hardtanh relu6 hardswish elu selu celu", [-4.1, -2.3, 0.7, 4.1, 7.0]),
        ("softplus logsigmoid silu mish gelu", [-2.3, -0.4, 0.7, 25.0]),
    ],
)
def test_unary(names, x):
    check_gradients(lambda xp, x: total(xp, names, x), x)


def test_options():
    def function(xp, x):
        f = lw if xp is lw else torch.nn.functional
        smooth = f.gelu(x, approximate="tanh") + f.softplus(x, 2.0, 3.0) + f.celu(x, 0.5)
        return smooth + xp.logit(x, 0.25) + xp.round(x, decimals=1) + xp.nan_to_num(x, 1.0)

    check_gradients(function, [-1.32, 0.11, 0.43, 2.21])


def test_those_that_pytorch_computes_in_lower_precision():
    check_gradients(
        lambda xp, x: total(xp, "lgamma digamma hardsigmoid", x), [-3.3, 0.7, 9.5], with_torch=False
    )


def test_several_operands():
    def function(xp, x, y):
        powers = x**y + x**2 + x**2.5 + x**1 + x**0 + 2**y
        blends = xp.lerp(x, y, x * y) + xp.lerp(x, y, 0.3) + xp.clamp(x, y, y + 1)
        sums = xp.addcmul(x, x, y, value=0.3) + xp.addcdiv(y, x, y, value=2)
        return total(xp, "atan2 hypot logaddexp copysign", x, y) + xp.xlogy(
            y, x
        ), powers + blends + sums

    check_gradients(function, [[0.4], [1.7]], [-0.8, 0.6, 1.3])


def test_kinks():
    def function(xp, x):
        names = "relu leaky_relu hardtanh relu6 hardswish elu celu selu logsigmoid softplus"
        bounded = xp.clamp(x, -1, 3) + xp.clamp_min(x, 0) + xp.clamp(x, x * 0 + 1, x.detach().abs())
        return total(xp, names, x) + bounded + xp.copysign(x, -1)

    x = np.array([-3.0, -1, 0, 1, 3, 6, 20])
    leaf = torch.tensor(x, requires_grad=True)
    function(torch, leaf).sum().backward()
    got = lw.grad(lambda x: function(lw, x).sum())(lw.asarray(x))
    np.testing.assert_allclose(got, leaf.grad, rtol=1e-12)


@pytest.mark.parametrize("name", ["pow", "xlogy", "atan2"])
def test_zeros_in_binary_functions(name):
    x, y = np.array([0.0, 0, 0, 2, 0]), np.array([0.0, 1, 2, 0, -1])
    leaves = [torch.tensor(a, requires_grad=True) for a in (x, y)]
    getattr(torch, name)(*leaves).sum().backward()
    got = lw.grad(lambda xs: getattr(lw, name)(*xs).sum())([lw.asarray(x), lw.asarray(y)])
    for ours, leaf in zip(got, leaves):
        np.testing.assert_allclose(ours, leaf.grad, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 5e-15)])
def test_higher_derivatives_of_digamma(dtype, tolerance):
    x = np.array([-20.3, -2.6, -0.1, 1e-3, 0.5, 1, 7.7, 300, 1e6], dtype)
    function = lw.digamma
    for order in (1, 2, 3):
        function = lw.grad(lambda x, inner=function: inner(x).sum())
        with mp.workprec(100):
            want = [float(mp.psi(order, value)) for value in x.tolist()]
        np.testing.assert_allclose(function(lw.asarray(x)), want, rtol=tolerance)
