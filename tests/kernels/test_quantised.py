"""Products by quantised weights. Where the CPU lacks an instruction, its definition stands in."""

from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir import lang
from lanewise.kernels.quantised import tile
from lanewise.kernels.quantised.scheme import Scheme
from lanewise.ops import TABLE
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from lanewise.tensor.api.derive import derive
from tests.support import BFLOAT16, fenced, using_isa

linear, dequantise = (derive(lw.Tensor, TABLE[name]) for name in ("quantised_linear", "dequantise"))


def dot_by_definition(x, y, total):
    x = x.bitcast(lw.uint32 if lang.machine().byte_dot == "mixed" else lw.int32)
    for shift in (0, 8, 16, 24):
        a, b = ((words << shift >> 24).bitcast(lw.int32) for words in (x, y.bitcast(lw.int32)))
        total += a * b
    return total


@pytest.fixture(params=["host", "mixed 64", "signed 16", "none 16"])
def each_scheme(request, monkeypatch):
    """The host's own, and those of VNNI with AVX-512, of Arm's sdot, and of a CPU with neither."""
    host = isa.host()
    if request.param != "host":
        kind, size = request.param.split()
        kind = None if kind == "none" else kind
        host = replace(host, machine=replace(host.machine, byte_dot=kind, vector_bytes=int(size)))
        monkeypatch.setattr(lang, "dot_bytes", dot_by_definition)
    with using_isa(host):
        yield
    tile._routine.cache_clear()


def weight(bits, columns, length):
    """The codes, the scales, and the matrix that they stand for."""
    rng, blocks = np.random.default_rng(length), -(-length // 32)
    whole = rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (columns, blocks, 32))
    whole[0] = -(2 ** (bits - 1))  # the sums that come closest to overflowing
    whole[1:2] = 2 ** (bits - 1) - 1
    scales = rng.choice([-0.5, 0.25, 1, 2], (columns, blocks))
    codes = whole.astype(np.int8)
    if bits == 4:
        codes = (whole[..., :16] + 8 + 16 * (whole[..., 16:] + 8)).astype(np.uint8)
    matrix = (whole * scales[..., None]).reshape(columns, -1)[:, :length]
    return fenced(codes, "end"), fenced(scales.astype(BFLOAT16), "end"), matrix


@pytest.mark.parametrize("bits", [8, 4])
def test_products_are_within_half_a_step_of_each_activation(each_scheme, bits):
    for rows, columns, length in [(1, 35, 96), (2, 3, 64), (11, 70, 45), (103, 33, 130)]:
        codes, scales, matrix = weight(bits, columns, length)
        x = np.random.default_rng(rows).standard_normal((rows, length)).astype(np.float32)
        x[0], x[1:2, 5] = -1, 1000
        found = np.asarray(linear(fenced(x, "end"), codes, scales, None))
        peaks = np.maximum.reduceat(np.abs(x), range(0, length, 32), 1).repeat(32, 1)[:, :length]
        # Where the error is random, it is far below its bound of one step in 63 for each term.
        spread = np.sqrt(np.square(peaks / 127) @ np.square(matrix).T)
        assert (np.abs(found - x @ matrix.T)[1:] <= 2.5 * spread[1:]).all()
        np.testing.assert_allclose(found[0], x[0] @ matrix.T, rtol=0.004)

        # These need no rounding: neighbours have opposite signs, and a block has one magnitude.
        rng = np.random.default_rng(0)
        signs = np.kron(rng.choice([-1, 1], (rows, 80)), [1, -1])
        x = (signs * rng.integers(1, 9, (rows, 5)).repeat(32, 1))[:, :length].astype(np.float32)
        np.testing.assert_allclose(linear(x, codes, scales, None), x @ matrix.T, 1e-5, 0.02)


def test_no_sum_of_int16_overflows(each_scheme):
    """The extreme weights meet activations of one sign, some of which round up together."""
    codes, scales, matrix = weight(8, 35, 96)
    x = np.random.default_rng(0).uniform(1, 1.03, (103, 96)).astype(np.float32)
    x[::2] *= -1
    found = np.asarray(linear(x, codes, scales, None))
    assert (np.abs(found - x @ matrix.T) <= 0.02 * np.abs(x) @ np.abs(matrix).T).all()


def test_zeros_tiny_numbers_and_nans_stay_in_their_rows():
    codes, scales, matrix = weight(8, 5, 64)
    x = np.ones((6, 64), np.float32) * np.float32([[0], [1e-44], [1e-30], [1e33], [1], [1]])
    x[4, 3], x[5, 40] = np.nan, np.inf
    found = np.asarray(linear(x, codes, scales, None))
    np.testing.assert_allclose(found[:4], x[:4] @ matrix.T, rtol=0.004, atol=1e-37)
    assert not np.isfinite(found[4:]).any()


@pytest.mark.parametrize("bits", [8, 4])
def test_dequantising_is_exact(bits):
    codes, scales, matrix = weight(bits, 3, 45)
    assert np.array_equal(dequantise(codes, scales, 45), matrix)
    with pytest.raises(lw.ShapeError, match="rows of 65"):
        dequantise(codes, scales, 65)


AVX2 = isa.Isa(isa.AVX2, isa.ZEN4.triple, "x86-64", ("avx2", "fma"))
AVX_VNNI = replace(
    AVX2, machine=replace(isa.AVX2, byte_dot="mixed"), features=(*AVX2.features, "avxvnni")
)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (isa.ZEN4, "vpdpbusd"),
        (AVX_VNNI, "vpdpbusd"),
        (replace(isa.ZEN4, machine=isa.AVX512), "vpmaddubsw"),
        (AVX2, "vpmaddubsw"),
        (isa.aarch64(isa.AARCH64.triple, ("dotprod",)), "sdot"),
    ],
)
def test_each_step_is_one_instruction(target, instruction, bits):
    with lang.function("tile", target.machine) as function:
        words, size = lang.pointer_argument(lw.int32), lang.argument()
        scheme = Scheme(target.machine, bits)
        tile.multiply(scheme, [words], size, words, size, words.cast(lw.float32), size)
    assert native.assembly(print_module(function, target), target).count(instruction) == 2 * 8
