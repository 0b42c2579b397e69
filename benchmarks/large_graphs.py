"""Families of programs that grow with one number, for measuring how compiling grows with them.

Each gives a function of a library, which may be NumPy, and of the arrays that follow it. Lanewise
must be given those as tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Program = tuple[Any, ...]


def _data(*shape: int) -> Any:
    return np.random.default_rng(shape).uniform(-1, 1, shape)


def _cat(xp: Any, pieces: list[Any], dim: int = 0) -> Any:
    return (np.concatenate if xp is np else xp.cat)(pieces, dim)


def _repeated(step: Callable[[Any, Any], Any], count: int, start: Any) -> Program:
    def function(xp: Any, y: Any) -> Any:
        for each in [step] * count:  # `jit` unrolls a loop over a list, however long
            y = each(xp, y)
        return y

    return function, start


def halving(levels: int) -> Program:
    return _repeated(
        lambda _, y: y[: y.shape[0] // 2] + y[y.shape[0] // 2 :], levels, _data(3 << levels)
    )


def doubling(levels: int) -> Program:
    return _repeated(lambda xp, y: _cat(xp, [y, y]), levels, _data(2))


def chain(count: int) -> Program:
    return _repeated(lambda _, y: y * y * 0.5 - y * 0.25, count, _data(40))


def stencil(count: int) -> Program:
    return _repeated(lambda _, y: (y[1:] + y[:-1]) * 0.5, count, _data(count + 50))


def changing_sizes(count: int) -> Program:
    def step(xp: Any, y: Any) -> Any:
        y = y[y.shape[0] // 3 :] * 0.9
        return _cat(xp, [y, y[: y.shape[0] // 2]])

    return _repeated(step, count, _data(90))


def reductions(count: int) -> Program:
    return _repeated(lambda _, y: y - (y * y).mean(1)[:, None] * y, count, _data(40, 30))


def wide(count: int) -> Program:
    return lambda _, xs: [x * 2 + 1 for x in xs], [_data(k % 7 + 2, 9) for k in range(count)]


def joining(count: int) -> Program:
    return lambda xp, xs: _cat(xp, xs, 1), [_data(3, k % 50 + 2) for k in range(count)]


def writes(count: int) -> Program:
    def function(_: Any, weights: list[Any], gradients: list[Any]) -> Any:
        for weight, gradient in zip(weights, gradients):
            weight -= 0.1 * gradient
        return weights

    return function, *([_data(k % 7 + 2, 9) * scale for k in range(count)] for scale in (1, 2))


def layers(count: int) -> Program:
    def function(xp: Any, x: Any, weights: list[Any]) -> Any:
        for weight in weights:
            hidden = xp.tanh(x @ weight) * 0.01
            x = x + hidden - hidden.mean(1)[:, None]
        return x

    return function, _data(16, 32), [_data(32, 32) for _ in range(count)]


# Each with a usual size.
FAMILIES = {
    chain: 200, stencil: 20, changing_sizes: 10, reductions: 30, wide: 100, joining: 100,
    writes: 100, layers: 50,
}  # fmt: skip
