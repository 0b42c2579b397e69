"""Measure the math functions' errors, and write the table in docs/accuracy.md: `make accuracy`.

Each unary float32 function runs on every input, against its float64 twin. Float64 and binary
functions are sampled against mpmath. Name some functions to measure only those.
"""

import argparse
import re
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.ir import lang
from lanewise.ops import primitives
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value
from lanewise.tensor.api.derive import derive
from tests.support.math_cases import CASES, eager, errors, exact_values, inputs

PAGE = Path(__file__).parents[1] / "docs/accuracy.md"
SINGLE = np.finfo(np.float32)
# Where the float64 twin is slow, one evaluation of it serves both signs.
PARITY = {"sin": -1, "cos": 1, "tan": -1, "asinh": -1, "atanh": -1, "erfinv": -1}


def _distance(got, want, floor):
    """What `math_cases.errors` measures, in the kernel language. A wrong sign of 0 is infinite."""
    got, floor, top = got.to(lw.float64), floor.to(lw.float64), 2.0**SINGLE.maxexp
    got, want = (lang.lesser(top, lang.greater(-top, v)) for v in (got, want))
    binade = lang.greater(abs(want), floor).signed_bits() & 0x7FF << 52
    distance = abs(got - want) * ((2 * 1023 + SINGLE.nmant << 52) - binade).bitcast(lw.float64)
    wrong_zero = (got == 0) & (floor < 1) & (got.signed_bits() ^ want.signed_bits() < 0)
    distance = lang.select(lang.is_nan(distance) | wrong_zero, np.inf, distance)
    return lang.select(lang.is_nan(got) & lang.is_nan(want), 0, distance).to(lw.float32)


def _ulp_distance(input: "Value", want: "Value", floor: "Value") -> "Value":
    return primitives.pointwise(_distance, input, want, floor, dtype=lw.float32)


ulp_distance = derive(lw.Tensor, operator(Naming.UNIFIES, public=False)(_ulp_distance))


def every_float32(signs):
    """Runs of 2**23 floats, one for each sign and exponent, as `(base - offset) * scale`."""
    fractions = np.arange(1 << SINGLE.nmant, dtype=np.uint32)
    ones, nans = ((fractions | e << SINGLE.nmant).view(np.float32) for e in (127, 255))
    ones = lw.asarray(ones, copy=True)
    for sign in signs:
        yield ones, 1.0, sign * float(SINGLE.smallest_normal)
        for exponent in range(SINGLE.minexp, SINGLE.maxexp):
            yield ones, 0.0, sign * 2.0**exponent
        yield lw.asarray(np.copysign(nans, np.float32(sign))), 0.0, 1.0


def exhaustive(case):
    """The largest float32 error, and where it is, up to the sign if the function is symmetric."""
    parity = PARITY.get(case.name)

    def distances(base, offset, scale):
        x = (base - offset) * scale
        want = case.call(lw, x.to(lw.float64))
        floor = lw.where(x < case.cancels_below, case.term_size(lw, x), SINGLE.smallest_normal)
        found = ulp_distance(case.call(lw, x), want, floor)
        if parity:
            found = found.maximum(ulp_distance(case.call(lw, -x), want * parity, floor))
        return x, found

    largest = lw.jit(lambda *run: distances(*run)[1].amax(), strict=True)
    x, found = distances(
        *max(every_float32([1.0] if parity else [1.0, -1.0]), key=lambda run: largest(*run).item())
    )
    worst = found.argmax().item()
    return found[worst].item(), [x[worst].item()]


def sampled(case, dtype, count):
    """The largest error and where it is, and PyTorch's largest on the same arguments."""
    columns = inputs(case, dtype, count, seed=1)
    exact = exact_values(case, columns)
    ours = errors(case, columns, exact, np.asarray(case.call(lw, *map(lw.asarray, columns))))
    theirs = errors(case, columns, exact, eager(case, columns))
    return (ours.max(), [x[ours.argmax()].item() for x in columns]), theirs.max()


def spelled(error):
    return (
        f"{np.ceil(error * 100) / 100:.2f}" if error < 100 else re.sub(r"\+0?", "", f"{error:.0e}")
    )


def measure(case, count):
    """The table's row, and whether the bound holds."""
    (single, eager_single), (double, eager_double) = (
        sampled(case, dtype, count) for dtype in (np.float32, np.float64)
    )
    single = exhaustive(case) if case.arity == 1 else single
    cells = map(spelled, (single[0], double[0], eager_single, eager_double))
    row = f"| `{case}` | {case.bound:g} | {' | '.join(cells)} |"
    print(row, "worst at", single[1], double[1], flush=True)
    return row, max(single[0], double[0]) <= case.bound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", help="default: all")
    parser.add_argument("--samples", type=int, default=10_000)
    options = parser.parse_args()
    cases, failed = {str(case): case for case in CASES}, []
    if unknown := set(options.functions) - set(cases):
        parser.error(f"no such function: {', '.join(unknown)}; choose from {', '.join(cases)}")
    for name in options.functions or cases:
        row, holds = measure(cases[name], options.samples)
        failed += [] if holds else [name]
        page = re.sub(rf"(?m)^\| `{name}` \| \d.*$", row, PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8", newline="\n")
    raise SystemExit(f"above the bound: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
