"""Python's loops over scalars and short rows, beside Numba."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

import lanewise as lw
from benchmarks.harness import Row, race, report
from tests.support.scalar_programs import CASES

SIZE = 300


def rows() -> Iterator[Row]:
    for case, make in CASES.items():
        arrays = make(np.random.default_rng(0), SIZE)
        ours, theirs = (partial(way(case), *arrays) for way in (lw.jit, numba.njit))
        check = partial(np.testing.assert_allclose, desired=theirs(), rtol=1e-9)
        yield race(case.__name__.replace("_", " "), ours, {"Numba": theirs}, check)


def main() -> None:
    report("Loops over scalars", rows())
