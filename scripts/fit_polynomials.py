"""Derive the math library's polynomials and constants: `make coefficients`.

Each polynomial is a weighted minimax fit of the lowest degree that meets its tolerance. Its
coefficients are rounded one at a time, from the constant term up, and the rest are fitted again
after each, so that they make up for the rounding.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mpmath import mp, mpf

mp.prec = 256
TARGET = Path(__file__).parents[1] / "src/lanewise/kernels/math/coefficients.py"
PRECISION = {32: 24, 64: 53}
POINTS = 240

Function = Callable[[mpf], mpf]


@dataclass
class Fit:
    name: str
    formula: str  # how P is used
    function: Function  # what P approximates
    weight: Function  # turns an error in P into a relative error in the formula
    interval: tuple[float, float]
    tolerance: float  # in units of 2**-precision, which is between a half and one ULP


def fits(bits: int) -> Iterator[Fit]:
    exp, log = mp.exp, mp.log
    yield Fit(
        "EXP", "exp(r) = 1 + r + r**2 P(r)",
        lambda r: (exp(r) - 1 - r) / r**2, lambda r: r**2 / exp(r), (-0.3467, 0.3467), 0.08,
    )  # fmt: skip
    yield Fit(
        "EXPM1", "exp(r) - 1 = r + r**2 P(r)",
        lambda r: (exp(r) - 1 - r) / r**2, lambda r: r**2 / (exp(r) - 1), (-0.3467, 0.3467), 0.05,
    )  # fmt: skip
    yield Fit(
        "LOG", "log(1 + f) = f + f**2 P(f)",
        lambda f: (log(1 + f) - f) / f**2, lambda f: f**2 / log(1 + f), (-0.2501, 0.5001), 0.1,
    )  # fmt: skip


def constants() -> dict[str, mpf]:
    return {"LN2": mp.ln2, "LN10": mp.ln10, "PI": mp.pi, "EULER": mp.euler}


def minimax(basis: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Lawson's iteration: least squares, with ever more weight where the error is largest."""
    emphasis = np.ones(len(target))
    for _ in range(60):
        root = np.sqrt(emphasis / emphasis.max()) + 1e-6
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        emphasis *= np.abs(basis @ solution - target) + 1e-300
        emphasis /= emphasis.max()
    return solution


class Problem:
    """A fit on a grid. Float64 solves only for small corrections, in an orthonormal basis."""

    def __init__(self, fit: Fit) -> None:
        low, high = map(mpf, fit.interval)
        nodes = [(1 - mp.cospi((k + mpf(0.5)) / POINTS)) / 2 for k in range(POINTS)]
        self.points = np.array([low + (high - low) * node for node in nodes])
        self.weights = np.array([abs(fit.weight(x)) for x in self.points])
        self.target = np.array([fit.function(x) for x in self.points]) * self.weights

    def column(self, power: int) -> np.ndarray:
        return self.weights * self.points**power

    def least_terms(self, tolerance: mpf) -> int:
        basis: list[np.ndarray] = []
        while True:
            basis.append(orthonormal(self.column(len(basis)), basis)[0])
            if best(basis, self.target)[1] <= tolerance:
                return len(basis)

    def solve(self, terms: int, bits: int) -> tuple[list[float], mpf]:
        # With the highest power first, the last basis vector alone holds the lowest one.
        basis: list[np.ndarray] = []
        norms = []
        for power in reversed(range(terms)):
            vector, norm = orthonormal(self.column(power), basis)
            basis.append(vector)
            norms.append(norm)
        coefficients, rest = [], self.target
        for power in range(terms):
            exact = best(basis, rest)[0][-1] / norms.pop()
            basis.pop()
            coefficients.append(float(np.dtype(f"float{bits}").type(exact)))
            rest = rest - self.column(power) * mpf(coefficients[-1])
        return coefficients, max(abs(rest))


def orthonormal(vector: np.ndarray, basis: list[np.ndarray]) -> tuple[np.ndarray, mpf]:
    for other in basis:
        vector = vector - other * mp.fdot(vector, other)
    norm = mp.sqrt(mp.fdot(vector, vector))
    return vector / norm, norm


def best(basis: list[np.ndarray], target: np.ndarray) -> tuple[np.ndarray, float]:
    """The coordinates of the minimax approximation, and its error."""
    projection = np.array([mp.fdot(target, vector) for vector in basis])
    rest = (target - sum(vector * c for vector, c in zip(basis, projection))).astype(float)
    matrix = np.array(basis).T.astype(float)
    correction = minimax(matrix, rest)
    return projection + correction, np.abs(rest - matrix @ correction).max()


def spelled(fit: Fit, bits: int) -> str:
    problem, unit = Problem(fit), mpf(2) ** -PRECISION[bits]
    coefficients, error = problem.solve(problem.least_terms(fit.tolerance * unit), bits)
    summary = f"on [{fit.interval[0]:g}, {fit.interval[1]:g}], within {float(error / unit):.2g}"
    print(f"{fit.name} float{bits}: {len(coefficients)} terms {summary}", flush=True)
    numbers = ", ".join(str(np.dtype(f"float{bits}").type(c)) for c in coefficients)
    lines = textwrap.indent(textwrap.fill(numbers + ",", 92, break_on_hyphens=False), " " * 8)
    return f"    {bits}: (  # {summary}\n{lines}\n    ),\n"


HEADER = '''\
"""Written by scripts/fit_polynomials.py. Do not edit.

Polynomials are listed by float width, from the constant term up. Errors are relative, in units of
2**-24 or 2**-53.
"""

from fractions import Fraction

# fmt: off
'''


def source() -> str:
    text = HEADER
    for name, value in constants().items():
        text += f'{name} = Fraction("{mp.nstr(+value, 60)}")\n'
    for narrow, wide in zip(fits(32), fits(64), strict=True):
        tables = spelled(narrow, 32) + spelled(wide, 64)
        text += f"\n# {narrow.formula}\n{narrow.name} = {{\n{tables}}}\n"
    return text


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8", newline="\n")
