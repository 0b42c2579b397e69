"""permute, compress, partition and append, for every width and lane count on every machine."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, float32, int16, int64, uint8
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import assert_same, fenced

DTYPES = [uint8, int16, float32, int64]
ROW = 128


def runnable():
    targets = dict(isa.available())
    if isa.host().is_x86:
        targets["baseline"] = isa.baseline_x86(isa.host().triple)
    if "avx512" in targets:
        targets["first avx512"] = replace(targets["avx512"], machine=isa.AVX512)
    return targets


def build(target, dtype, second, cases, emit):
    """A kernel that writes a row of its output for each case."""
    with lang.function("test", target.machine) as kernel:
        data, other, out = (lang.pointer_argument(d) for d in (dtype, second, dtype))
        for row, case in enumerate(cases):
            emit(data, other + row * ROW, out + row * ROW, *case)
    return native.object_code(print_module(kernel, target), target)


def run(library, data, other):
    out = np.zeros(other.shape, data.dtype)
    call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)(library.address)
    call(data.ctypes.data, other.ctypes.data, out.ctypes.data)
    return out


LOOK_UPS = [(1, 4), (2, 2), (4, 1), (4, 16), (8, 8), (16, 4), (16, 64), (32, 32), (128, 16)]


def look_up(data, positions, out, entries, lanes):
    out.store(lang.permute(data.load(entries), positions.load(lanes)))


PACKINGS = [
    (how, lanes) for how in ("compress", "partition", "append") for lanes in (1, 2, 4, 8, 16, 64)
]


def pack(data, flags, out, how, lanes):
    x, mask = data.load(lanes), flags.load(lanes)
    if how == "append":
        out[ROW - 1] = lang.append(out, x, mask).to(out.dtype)
    else:
        out.store(getattr(lang, how)(x, mask))


@pytest.mark.parametrize("name", runnable())
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_permute(name, dtype):
    target, rng = runnable()[name], np.random.default_rng(0)
    library = native.Library(build(target, dtype, uint8, LOOK_UPS, look_up), target)
    for _ in range(10):
        data = rng.integers(0, 1 << 62, ROW).astype(dtype)
        positions = np.array([rng.integers(0, entries, ROW) for entries, _ in LOOK_UPS], np.uint8)
        for (_, lanes), wanted, got in zip(LOOK_UPS, positions, run(library, data, positions)):
            np.testing.assert_array_equal(got[:lanes], data[wanted[:lanes]])


@pytest.mark.parametrize("name", runnable())
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_packing_by_mask(name, dtype):
    target, rng = runnable()[name], np.random.default_rng(0)
    library = native.Library(build(target, dtype, bool_, PACKINGS, pack), target)
    for density in np.linspace(0, 1, 20):
        data = rng.integers(0, 1 << 62, ROW).astype(dtype)
        masks = rng.random((len(PACKINGS), ROW)) < density
        for (how, lanes), mask, got in zip(PACKINGS, masks, run(library, data, masks)):
            want = data[np.argsort(~mask[:lanes], kind="stable")]
            known = lanes if how == "partition" else mask[:lanes].sum()
            np.testing.assert_array_equal(got[:known], want[:known])
            assert how != "append" or got[-1] == known


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_they_compile_for_arm(dtype):
    assert build(isa.AARCH64, dtype, uint8, LOOK_UPS, look_up)
    assert build(isa.AARCH64, dtype, bool_, PACKINGS, pack)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16"])
def test_narrow_elements_at_small_strides(each_isa, dtype):
    data = np.random.default_rng(0).integers(0, 99, 1300).astype(dtype)
    for stride in range(2, 11):
        for side in ("start", "end"):
            x = fenced(data[: 127 * stride + 1], side)[::stride]
            assert_same(lw.asarray(x).clone(), x)
            assert_same(lw.asarray(x).float(), x.astype(np.float32))
