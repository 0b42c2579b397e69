"""The benchmarks' NumPy programs give NumPy's answers, and all but a few compile whole."""

import numpy as np
import pytest

import lanewise as lw
from benchmarks.programs import PROGRAMS
from benchmarks.programs.answers import answer, assert_same_answer

# These have complex numbers or random ones.
PARTLY_COMPILED = {"demodulate", "option_price", "band_power", "escape_times", "spectrogram"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    function, make = PROGRAMS[name]
    arguments = make(np.random.default_rng(0))
    got = answer(lw.jit(function, strict=name not in PARTLY_COMPILED), arguments)
    want = answer(function, arguments)
    assert [*map(type, got)] == [*map(type, want)]
    assert_same_answer(got, want)
