"""The three linear maps of Winograd's convolution with 3 taps, along one dim.

Polynomials are multiplied by evaluating them at 0, at some pairs ±p, and at infinity. The pairs let
each sum be split into an even and an odd half, which both of a pair share.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lanewise.ir import lang
from lanewise.ir.lang import Val

TAPS = 3


def _combination(factors: Sequence[float], values: Sequence[Val]) -> Val:
    total = values[0] if factors[0] == 1 else values[0] * factors[0]
    for factor, value in zip(factors[1:], values[1:]):
        total = lang.fma(value, factor, total)
    return total


def _monic(points: Sequence[float]) -> list[float]:
    """The product of x² - p², as coefficients of the powers of x² from the highest down."""
    return [float(c) for c in np.atleast_1d(np.poly(np.square(points)))]


class WinogradScheme(NamedTuple):
    points: tuple[float, ...]  # the positive one of each pair

    @property
    def outputs(self) -> int:
        return 2 * len(self.points)

    @property
    def span(self) -> int:
        """How many inputs the outputs depend on, which is how many products they take."""
        return self.outputs + TAPS - 1

    def _others(self, point: float) -> list[float]:
        return _monic([p for p in self.points if p != point])

    def of_inputs(self, x: Sequence[Val]) -> list[Val]:
        whole = _monic(self.points)
        values = [_combination(whole, x[-2::-2])]
        for p in self.points:
            even = _combination(self._others(p), x[-2:0:-2])
            odd = _combination(self._others(p), x[-3::-2])
            values += [lang.fma(odd, p, even), lang.fma(odd, -p, even)]
        return [*values, _combination(whole, x[::-2])]

    def of_weights(self, taps: Sequence[Val]) -> list[Val]:
        values = [taps[0] * (1 / _monic(self.points)[-1])]
        for p in self.points:
            scale = 1 / (2 * p * p * float(np.polyval(self._others(p), p * p)))
            values += [_combination([scale, scale * x, scale * x * x], taps) for x in (p, -p)]
        return [*values, taps[-1]]

    def to_outputs(self, products: Sequence[Val]) -> list[Val]:
        pairs = list(zip(products[1:-1:2], products[2:-1:2]))
        halves = [a + b for a, b in pairs], [a - b for a, b in pairs]
        ends = {0: [products[0]], self.outputs - 1: [products[-1]]}
        return [
            _combination(
                [1] * (k in ends) + [p**k for p in self.points], ends.get(k, []) + halves[k % 2]
            )
            for k in range(self.outputs)
        ]


SMALL = WinogradScheme((1.0,))  # 16 products for 2 by 2 outputs, in place of 36
# 36 for 4 by 4, in place of 144. These points have half the error of 1 and 2.
LARGE = WinogradScheme((0.625, 1.5))
