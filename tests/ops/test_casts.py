"""Conversions between all dtypes."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import (
    ALL,
    FLOATS,
    assert_same,
    edge_values,
    fenced,
    from_torch,
    sample,
    tensor_jit,
    to_torch,
)

HALVES = FLOATS[:2]


@tensor_jit
def to_every_dtype(x):
    return [x.to(dtype) for dtype in ALL]


def every_value(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def inputs(dtype):
    if dtype in HALVES:
        return every_value(dtype)
    rng = np.random.default_rng(0)
    values = [edge_values(dtype), sample(rng, 3001, dtype)]
    if dtype in FLOATS:
        powers = (2.0 ** np.arange(66)).astype(dtype)
        values += [powers, -powers, np.nextafter(powers, 0), -np.nextafter(powers, 0)]
    return np.concatenate(values)


@pytest.mark.parametrize("source", ALL, ids=str)
def test_every_pair(source, each_target):
    x = inputs(source)
    for target, got in zip(ALL, to_every_dtype(fenced(x, "end"))):
        defined = np.ones(x.shape, bool)
        if source in FLOATS and target.kind in "iu":
            info = np.iinfo(target)
            with np.errstate(invalid="ignore"):
                whole = np.trunc(x.astype(float))
            defined = (whole >= float(info.min)) & (whole < float(info.max + 1))
        want = from_torch(to_torch(x).to(to_torch(np.empty(0, target)).dtype))
        assert_same(np.asarray(got)[defined], want[defined])


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_rounding_at_every_boundary_between_halves(half, each_target):
    with np.errstate(all="ignore"):
        values = np.sort(every_value(half).astype(float))
        beyond = 2.0 ** (16 if half == np.float16 else 128)
        values = np.clip(values[~np.isnan(values)], -beyond, beyond)
        ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
        nans = np.uint32([0x7F80_0001, 0xFFFF_FFFF, 0x7FFF_8000]).view(np.float32)
        x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), nans])
        assert_same(lw.asarray(x).to(half), x.astype(half))


def test_floats_that_do_not_fit_an_integer_give_the_same_on_every_machine(each_target):
    x = np.array([np.nan, np.inf, -np.inf, 1e30, 300.5, -1.5])
    low32, low64 = -(2**31), -(2**63)
    results = tensor_jit(lambda x: (x.to(lw.uint8), x.to(lw.int32), x.to(lw.int64)))(x)
    assert [result.tolist() for result in results] == [
        [0, 0, 0, 0, 44, 255],
        [low32] * 4 + [300, -1],
        [low64] * 4 + [300, -1],
    ]


def test_any_nonzero_byte_is_true():
    flags = lw.asarray(np.uint8([0, 1, 2, 255]).view(bool))
    assert flags.int().tolist() == [0, 1, 1, 1]
    assert (~flags).tolist() == [True, False, False, False]
    assert flags.sum().item() == 3


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_integers_round_once(dtype, each_target):
    """Beside a tie of float32 or float64, where rounding in two steps would go the wrong way."""
    ties = [
        (1 << top) + (odd << top - precision) + side
        for top in range(24, 64)
        for precision in (24, 53)
        for odd in (1, 3)
        for side in (-1, 0, 1)
        if top >= precision
    ]
    x = np.array(ties, np.uint64).view(dtype)
    x = np.concatenate([x, -x])
    singles, doubles = tensor_jit(lambda x: (x.to(lw.float32), x.to(lw.float64)))(x)
    assert_same(singles, x.astype(np.float32))
    assert_same(doubles, x.astype(np.float64))
