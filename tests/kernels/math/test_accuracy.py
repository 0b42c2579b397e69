"""Errors against mpmath, special values against PyTorch, and the same bits everywhere."""

import functools
import itertools

import numpy as np
import pytest
import torch
from mpmath import mp

import lanewise as lw
from lanewise.targets.cpu import isa
from tests.support import BFLOAT16, assert_same, tensor_jit, using_isa
from tests.support.math_cases import CASES, eager, errors, exact_values, inputs

DTYPES = ["float32", "float64"]
each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def special_values(case, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, info.max, np.inf, np.nan]
    if case.arity == 1:
        ends = np.log([info.max, info.tiny, info.smallest_subnormal], dtype=np.float64)
        sizes += [
            0.25,
            0.75,
            1.5,
            *ends,
            *(ends + np.log(2)),
            *(ends / np.log(2)),
            1 / info.eps + 1,
            2 / info.eps,
        ]
        sizes = [*sizes, *np.nextafter(np.array(sizes, dtype), 0, dtype=dtype)]
    values = np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])
    return list(np.array(list(itertools.product(values, repeat=case.arity))).T.copy())


@functools.cache
def everything(dtype, target):
    """For each case, its arguments and results. A few cases share a kernel, to compile less."""
    found = {}
    with using_isa(target):
        for start in range(0, len(CASES), 8):
            cases = CASES[start : start + 8]
            parts = [zip(special_values(c, dtype), inputs(c, dtype, 600)) for c in cases]
            columns = [[np.resize(np.concatenate(x), 1501) for x in part] for part in parts]
            call = tensor_jit(lambda xs, cases=cases: [c.call(lw, *x) for c, x in zip(cases, xs)])
            for case, xs, y in zip(cases, columns, call(columns)):
                found[str(case)] = xs, np.asarray(y)
    return found


def results(case, dtype):
    return everything(dtype, isa.host())[str(case)]


@each_dtype
@each_case
def test_error_bound(case, dtype):
    columns, got = results(case, dtype)
    _, first = np.unique(np.stack(columns), axis=1, return_index=True)
    first = first[np.all([np.isfinite(x[first]) & (x[first] != 0) for x in columns], axis=0)]
    columns, got = [x[first] for x in columns], got[first]
    distance = errors(case, columns, exact_values(case, columns), got)
    worst = distance.argmax()
    assert distance[worst] <= case.bound, [x[worst] for x in columns]


@each_dtype
@each_case
def test_zeros_infinities_and_nans(case, dtype, monkeypatch):
    """Wherever an argument or a result is one of these, float64 PyTorch is the reference."""
    columns, got = results(case, dtype)
    if case.name == "logsigmoid":  # it is never positive, but PyTorch's underflows to +0
        assert np.signbit(got[~np.isnan(got)]).all()
        got = got + 0.0
    with np.errstate(all="ignore"):
        want = eager(case, [x.astype(np.float64) for x in columns]).astype(dtype)
    is_special = np.any([~np.isfinite(x) | (x == 0) for x in columns], axis=0)
    is_exact = ~np.isfinite(want) | (want == 0)
    assert_same(got[is_special & is_exact], want[is_special & is_exact])
    rest = is_special & ~is_exact
    np.testing.assert_allclose(got[rest], want[rest], rtol=2 * np.finfo(dtype).eps)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # on AVX2 its gelu(-20) is +0
    want = eager(case, columns)
    both_zero = (got == 0) & (want == 0)
    assert_same(got[both_zero], want[both_zero])


@each_dtype
@pytest.mark.parametrize("name", list(isa.available())[1:])
def test_same_bits_on_every_instruction_set(name, dtype):
    found = everything(dtype, isa.available()[name])
    for case in CASES:
        assert_same(found[str(case)][1], results(case, dtype)[1])


@each_dtype
@each_case
def test_same_bits_in_any_lane_and_company(case, dtype):
    """Sorting puts rare arguments in vectors of their own, and shuffling puts them everywhere."""
    columns, want = results(case, dtype)
    shuffled = np.random.default_rng(0).permutation(len(want))
    for order in (np.argsort(np.abs(columns[0])), shuffled):
        assert_same(case.call(lw, *(lw.asarray(x[order]) for x in columns)), want[order])


@each_dtype
def test_same_bits_with_one_lane(dtype):
    @tensor_jit
    def scalars(xs):
        return [case.call(lw, *x) for case, x in zip(CASES, xs)]

    found = [results(case, dtype) for case in CASES]
    for k in range(0, 700, 11):
        got = scalars([[x[k, ...] for x in columns] for columns, _ in found])
        assert_same(np.array([np.asarray(y) for y in got]), np.array([y[k] for _, y in found]))


@pytest.mark.parametrize(
    ("dtype", "hardest"),
    [("float32", 16367173 * 2.0**72), ("float64", 6381956970095103 * 2.0**797)],
)
def test_arguments_nearest_to_multiples_of_a_right_angle(dtype, hardest):
    """The numerators of the convergents of pi / 2**k, at every scale."""
    info, found = np.finfo(dtype), [hardest]
    with mp.workprec(1400):
        for exponent in [*range(-info.nmant, 12), *range(12, info.maxexp - info.nmant - 1, 7)]:
            rest, before, mantissa = mp.frac(mp.ldexp(2 / mp.pi, exponent)), 0, 1
            while (longer := int(1 / rest) * mantissa + before) < 2 ** (info.nmant + 1):
                rest, before, mantissa = mp.frac(1 / rest), mantissa, longer
            found.append(mantissa * 2.0**exponent)
    x = np.array(found, dtype)
    for case in (case for case in CASES if case.name in ("sin", "cos", "tan")):
        got = np.asarray(case.call(lw, lw.asarray(x)))
        assert errors(case, [x], exact_values(case, [x]), got).max() <= case.bound


@each_dtype
def test_results_that_are_integers_are_exact(dtype):
    def floats(numbers):
        return lw.asarray(np.array(numbers, np.float64).astype(dtype))

    info = np.finfo(dtype)
    twos, tens = range(info.minexp - info.nmant, info.maxexp), range(-37, 39)
    assert_same(lw.log2(floats([2.0**k for k in twos])), floats(twos))
    assert_same(lw.exp2(floats(twos)), floats([2.0**k for k in twos]))
    assert_same(lw.log10(floats([float(f"1e{k}") for k in tens])), floats(tens))
    pairs = itertools.product(range(-200, 201), range(1, 54))
    bases, exponents = zip(*[(x, y) for x, y in pairs if abs(x**y) < 2 ** (info.nmant + 1)])
    want = floats([x**y for x, y in zip(bases, exponents)])
    assert_same(lw.pow(floats(bases), floats(exponents)), want)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float64", 1e-13)])
@pytest.mark.parametrize("case", [case for case in CASES if case.name == "gelu"], ids=str)
def test_gelu_keeps_its_negative_tail(case, dtype, tolerance):
    end = -5.2 if dtype == "float32" and not case.options else -9.9
    x = np.linspace(end, -1, 300, dtype=dtype)
    want = np.array(exact_values(case, [x]), np.float64)
    np.testing.assert_allclose(case.call(lw, lw.asarray(x)), want, rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_half_types_round_the_float32_result_once(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    cases = [case for case in CASES if case.name in ("expm1", "softplus", "elu", "logit", "gelu")]

    @tensor_jit
    def both(x):
        return [(case.call(lw, x), case.call(lw, x.float()).to(x.dtype)) for case in cases]

    for got, want in both(x):
        assert_same(got, want)


@pytest.mark.parametrize("case", [case for case in CASES if case.bound > 2], ids=str)
def test_looser_bounds_are_no_worse_than_pytorch(case):
    """On ordinary arguments, where PyTorch neither overflows nor flushes."""
    for dtype in DTYPES:
        x = np.random.default_rng(0).uniform(-8, 8, 1500).astype(dtype)
        exact = exact_values(case, [x])
        ours, theirs = np.asarray(case.call(lw, lw.asarray(x))), eager(case, [x])
        limit = max(2, errors(case, [x], exact, theirs).max())
        assert errors(case, [x], exact, ours).max() <= limit
