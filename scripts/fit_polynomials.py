"""Derive the math library's polynomials and constants: `make coefficients`.

Each polynomial is a weighted minimax fit of the lowest degree that meets its tolerance. Its
coefficients are rounded one at a time, from the constant term up, and the rest are fitted again
after each, so that they make up for the rounding.
"""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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


# fmt: off
def exponential_fits(bits: int) -> Iterator[Fit]:
    exp, log, atanh, sqrt = mp.exp, mp.log, mp.atanh, mp.sqrt
    yield Fit(
        "EXP", "exp(r) = 1 + r + r**2 P(r)",
        lambda r: (exp(r) - 1 - r) / r**2, lambda r: r**2 / exp(r), (-0.3467, 0.3467), 0.08,
    )
    yield Fit(
        "EXPM1", "exp(r) - 1 = r + r**2 P(r)",
        lambda r: (exp(r) - 1 - r) / r**2, lambda r: r**2 / (exp(r) - 1), (-0.3467, 0.3467), 0.05,
    )
    yield Fit(
        "EXP2", "2**r = 1 + r P(r)",
        lambda r: (2**r - 1) / r, lambda r: r / 2**r, (-0.5, 0.5), 0.08,
    )
    yield Fit(
        "LOG", "log(1 + f) = f + f**2 P(f)",
        lambda f: (log(1 + f) - f) / f**2, lambda f: f**2 / log(1 + f), (-0.2501, 0.5001), 0.1,
    )
    yield Fit(
        "LOG_PAIR", "2 atanh(s / 2) = s + s**3 / 12 + s**5 P(s**2)",
        lambda z: (2 * atanh(sqrt(z) / 2) / sqrt(z) - 1 - z / 12) / z**2, lambda z: z**2,
        (0, 0.1601), 2e-4,
    )
    yield odd_fit("SINH", mp.sinh, 1, 0.1)
    yield odd_fit("TANH", mp.tanh, 0.625, 0.1)


def odd_fit(name: str, function: Function, limit: float, tolerance: float) -> Fit:
    return Fit(
        name, f"{name.lower()}(x) = x + x**3 P(x**2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z**1.5 / function(mp.sqrt(z)), (0, limit**2), tolerance,
    )


def trigonometric_fits(bits: int) -> Iterator[Fit]:
    reach = 0.795  # pi / 4, and what a rounded x * 2 / pi can be off by
    yield odd_fit("SIN", mp.sin, reach, 0.1)
    yield Fit(
        "COS", "cos(x) = 1 + x**2 P(x**2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)),
        (0, reach**2), 0.1,
    )
    yield odd_fit("TAN", mp.tan, reach, 0.1)
    yield odd_fit("ASIN", mp.asin, 0.5, 0.1)
    yield odd_fit("ATAN", mp.atan, 1, 0.1)


def error_function_fits(bits: int) -> Iterator[Fit]:
    erf, erfc, log, sqrt = mp.erf, mp.erfc, mp.log, mp.sqrt
    unit = 2.0 ** -PRECISION[bits]
    yield Fit(
        "ERF", "erf(x) = x + x P(x**2)",
        lambda z: erf(sqrt(z)) / sqrt(z) - 1, lambda z: sqrt(z) / erf(sqrt(z)), (0, 1), 0.1,
    )
    yield Fit(
        "ERF_TAIL", "erf(1 + t) = 1 - 2**P(t)",
        lambda t: log(erfc(1 + t), 2), lambda t: mp.ln2 * max(erfc(1 + t), 8 * unit),
        (0, 3 if bits == 32 else 5), 0.2,
    )

    def scaled_erfc(t: mpf) -> mpf:
        x = 2 * (0.5 + t) / (0.5 - t)
        return (log(erfc(x) * (1 + 1.75 * x)) + x**2) / (0.5 + t)

    yield Fit(
        "ERFC", "erfc(x) = exp(u P(u - 1/2) - x**2) / (1 + 7/4 x), with u = x / (x + 2)",
        scaled_erfc, lambda t: 0.5 + t, (-0.5, 0.336 if bits == 32 else 0.432), 0.1,
    )

    def central(t: mpf) -> mpf:
        x = sqrt(-mp.expm1(-t - 3))
        return (mp.erfinv(x) / x - sqrt(mp.pi) / 2) / (t + 3)

    yield Fit(
        "ERFINV", "erfinv(x) = x (sqrt(pi) / 2 + w P(w - 3)), with w = -log(1 - x**2)",
        central, lambda t: (t + 3) / (1 + (t + 3) / 4), (-3, 3.25), 0.2,
    )
    yield Fit(
        "ERFINV_TAIL", "erfinv(x) = s + P(s - 4), with s = sqrt(w)",
        lambda t: mp.erfinv(sqrt(-mp.expm1(-((t + 4) ** 2)))) - (t + 4), lambda t: 1 / (t + 4),
        (-1.5, 0 if bits == 32 else 2.01), 0.2,
    )


def gamma_fits(bits: int) -> Iterator[Fit]:
    log, lgamma, sqrt, pi = mp.log, mp.loggamma, mp.sqrt, mp.pi
    yield Fit(
        "LGAMMA", "lgamma(2 + t) = (1 - EULER) t + (pi**2 / 12 - 1/2) t**2 + t**3 P(t)",
        lambda t: (lgamma(2 + t) - (1 - mp.euler) * t - (pi**2 / 12 - 0.5) * t**2) / t**3,
        lambda t: t**3 / min(abs(lgamma(1 + t)), abs(lgamma(2 + t))), (-0.5, 0.5), 0.03,
    )

    def stirling(z: mpf) -> mpf:
        x = 1 / sqrt(z)
        return (lgamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2) * x

    yield Fit(
        "STIRLING", "lgamma(x) = (x - 1/2) log(x) - x + LN_2PI / 2 + P(1 / x**2) / x",
        stirling, lambda z: sqrt(z), (0, 7.5**-2), 0.03,
    )
    yield Fit(
        "SINC", "sinc(t) = 1 - (pi t)**2 / 6 + (pi t)**4 / 120 + t**6 P(t**2)",
        lambda z: (mp.sincpi(sqrt(z)) - 1 + pi**2 * z / 6 - pi**4 * z**2 / 120) / z**3,
        lambda z: z**3, (0, 0.25), 0.01,
    )
    root = digamma_root()
    yield Fit(
        "DIGAMMA", "digamma(3/2 + t) = (3/2 + t - DIGAMMA_ROOT) (1 + P(t))",
        lambda t: mp.digamma(1.5 + t) / (1.5 + t - root) - 1, lambda t: mpf(1), (-0.5, 0.5), 0.2,
    )
    yield Fit(
        "DIGAMMA_TAIL", "digamma(x) = log(x) - 1 / (2 x) + P(1 / x**2) / x**2",
        lambda z: (mp.digamma(1 / sqrt(z)) + log(z) / 2 + sqrt(z) / 2) / z, lambda z: z / 2,
        (0, 8**-2), 0.1,
    )


def tail_fits(bits: int) -> Iterator[Fit]:
    def scaled(t: mpf) -> mpf:
        x = 3 * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x**2) * (1 + 2 * x)

    yield Fit(
        "ERFCX", "erfcx(x) = (1 + P((x - 3) / (x + 3))) / (1 + 2 x)",
        lambda t: scaled(t) - 1, lambda t: 1 / scaled(t), (-1, 1), 0.3,
    )

    def quantile(t: mpf) -> mpf:
        s = mp.exp(t + 2)
        logarithm = mp.log(2 / (1 + mp.sqrt(-mp.expm1(-(s**2))))) - s**2 - mp.log(4)
        return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) - logarithm, s * mp.sqrt(2)) / s

    yield Fit(
        "NDTRI_TAIL", "ndtri(p) = -s P(log(s) - 2), with s**2 = -log(4 p (1 - p))",
        quantile, lambda t: 1 / mp.sqrt(2), (-1.09, 0.32 if bits == 32 else 1.31), 0.5,
    )


def bessel_fits(bits: int) -> Iterator[Fit]:
    for n, formula in enumerate(["1 + x**2 P(x**2)", "x (1/2 + x**2 P(x**2))"]):

        def near(z: mpf, n: int = n) -> mpf:
            return mp.besseli(n, mp.sqrt(z)) / mp.sqrt(z) ** n

        def far(t: mpf, n: int = n) -> mpf:
            x = 16 / (1 + t)
            return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

        yield Fit(
            f"I{n}", f"i{n}(x) = {formula}",
            lambda z, n=n: (near(z) - 0.5**n) / z, lambda z: z / near(z), (0, 64), 0.2,
        )
        yield Fit(
            f"I{n}_TAIL", f"i{n}(x) = exp(x) P(16 / x - 1) / sqrt(x)",
            far, lambda t: 1 / far(t), (-1, 1), 0.5,
        )
# fmt: on


FAMILIES = (
    exponential_fits, trigonometric_fits, error_function_fits, gamma_fits, tail_fits, bessel_fits,
)  # fmt: skip


def digamma_root() -> mpf:
    return mp.findroot(mp.digamma, 1.46)


def constants() -> dict[str, mpf]:
    return {
        "LN2": mp.ln2,
        "LN10": mp.ln10,
        "PI": mp.pi,
        "SQRT_PI": mp.sqrt(mp.pi),
        "LN_2PI": mp.log(2 * mp.pi),
        "EULER": mp.euler,
        "DIGAMMA_ROOT": digamma_root(),
    }


def two_over_pi(bits: int) -> list[int]:
    """Enough digits to reduce the largest float and keep twice its precision."""
    width = bits // 2
    count = (np.finfo(f"float{bits}").maxexp + 2 * PRECISION[bits] + 10) // width + 1
    with mp.workprec(2 * width * count):
        return [int(mp.ldexp(2 / mp.pi, width * k)) % 2**width for k in range(1, count + 1)]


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


def wrapped(numbers: Iterable[object]) -> str:
    text = textwrap.fill(", ".join(map(str, numbers)) + ",", 92, break_on_hyphens=False)
    return textwrap.indent(text, " " * 8)


def row(bits: int, numbers: Iterable[object], comment: str) -> str:
    return f"    {bits}: (  # {comment}\n{wrapped(numbers)}\n    ),\n"


def fitted_row(fit: Fit, bits: int) -> str:
    problem, unit = Problem(fit), mpf(2) ** -PRECISION[bits]
    coefficients, error = problem.solve(problem.least_terms(fit.tolerance * unit), bits)
    summary = f"on [{fit.interval[0]:g}, {fit.interval[1]:g}], within {float(error / unit):.2g}"
    print(f"{fit.name} float{bits}: {len(coefficients)} terms {summary}", flush=True)
    return row(bits, map(np.dtype(f"float{bits}").type, coefficients), summary)


def normal_tail() -> str:
    """Eight float32 pieces, as many as the narrowest permute instruction can choose among."""
    step, pieces, terms = mpf(13) / 16, 8, 8
    rows = []
    for piece in range(pieces):

        def tail(t: mpf, centre: mpf = piece * step) -> mpf:
            return mp.ncdf(-centre - t)

        if piece < pieces - 1:
            fit = Fit("", "", tail, lambda t: 1 / tail(t), (-step / 2 * (piece > 0), step / 2), 0)
            rows.append(Problem(fit).solve(terms, 32)[0])
        else:  # it ends at 0, which is the value for every larger x
            fit = Fit("", "", lambda t: (tail(t) - tail(0)) / t, abs, (-step / 2, 0), 0)
            rows.append([0.0, *Problem(fit).solve(terms - 1, 32)[0]])
    text = "".join(f"    (\n{wrapped(map(np.float32, column))}\n    ),\n" for column in zip(*rows))
    formula = "normal_cdf(-(k NORMAL_STEP + t)) = P_k(t) in float32, by power of t and then by k"
    return f"\n# {formula}\nNORMAL_STEP = {step}\nNORMAL_TAIL = (\n{text})\n"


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
    tables: dict[tuple[str, str], str] = defaultdict(str)
    for bits in PRECISION:
        digits = row(bits, two_over_pi(bits), f"base 2**{bits // 2}")
        tables["TWO_OVER_PI", "The digits of 2 / pi after the point"] += digits
        for fit in (fit for family in FAMILIES for fit in family(bits)):
            tables[fit.name, fit.formula] += fitted_row(fit, bits)
    for (name, formula), rows in tables.items():
        text += f"\n# {formula}\n{name} = {{\n{rows}}}\n"
    return text + normal_tail()


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8", newline="\n")
