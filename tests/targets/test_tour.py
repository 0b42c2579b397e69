"""One case of each schedule and kernel, with no reference but NumPy.

It is short enough to run under emulation, which `make test-platforms` does.
"""

import platform

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from numpy.lib.stride_tricks import sliding_window_view

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.targets.cpu import isa
from tests.support import BFLOAT16, assert_same, fenced, sample
from tests.support.saved_programs import VERSION_2

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return fenced(RNG.standard_normal(shape).astype(dtype), "end")


def small(*shape, dtype=np.float32):
    """Whole numbers, whose sums and products are exact in any order."""
    return fenced(RNG.integers(0, 9, shape).astype(dtype), "end")


def relax(a):
    for _ in range(40):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
    return a


def peaks(a):
    found, level = [], 0.0
    for i in range(len(a)):
        level = 0.9 * level + a[i]
        if level > 4:
            found.append(i)
        elif level < -7:
            break
    return np.array(found)


def substitute(lower, b):
    for i in range(len(b)):
        b[i] = (b[i] - lower[i, :i] @ b[:i]) % 7
    return b


def lay_out(picture):
    return np.ascontiguousarray(picture.transpose(2, 0, 1))


EXACT = {
    "tails": (lambda a, b: a * b + 1, floats(3, 37), floats(37)),
    "half floats": (lambda a: (a * a).astype(np.float64), floats(67, dtype=np.float16)),
    "integer division": (lambda a: a // (a % 5 + 1), small(67, dtype=np.int16)),
    "small strides": (lambda a: a[::2] + a[1::2], floats(70_002)),
    "wide strides": (lambda a: a[::11] + 1, floats(1000)),
    "short rows": (lambda a: a - a.max(1, keepdims=True), floats(30_001, 3)),
    "pixels to planes": (lay_out, small(151, 203, 3, dtype=np.uint8)),
    "transposed": (lambda a, b: a + b.T, floats(131, 257), floats(257, 131)),
    "sums": (lambda a: (a.sum(), a.sum(0)), small(67, 4099)),
    "argmax": (lambda a: a.argmax(1), floats(3, 5003)),
    "scan": (lambda a: a.cumsum(), small(300_001)),
    "mask": (lambda a: a[a > 0], floats(1003)),
    "product": (lambda a, b: a @ b, small(67, 131), small(131, 53)),
    "thin product": (lambda a, b: a @ b, small(30_001, 3), small(3, 3)),
    "loop of arrays": (relax, floats(203)),
    "loop of scalars": (peaks, floats(999, dtype=np.float64)),
    "loop of late sizes": (substitute, small(50, 50), small(50)),
    "short medians": (lambda a: np.median(a, axis=0), floats(9, 67)),
    "medians": (lambda a: np.median(a, axis=1), floats(9, 501)),
    "sort": (np.sort, floats(3001)),
}


@pytest.mark.parametrize("name", EXACT)
def test_jit_gives_numpys_bits(name, set_threads):
    function, *arguments = EXACT[name]
    want = function(*(a.copy() for a in arguments))
    set_threads(2)
    got = lw.jit(function, strict=True)(*(fenced(a, "end") for a in arguments))
    for ours, theirs in zip(got, want) if isinstance(want, tuple) else [(got, want)]:
        assert_same(ours, theirs)


def test_features_are_those_that_numpy_finds():
    on_arm = platform.machine() in ("aarch64", "arm64")
    names = {"dotprod": "ASIMDDP", "fullfp16": "ASIMDHP"} if on_arm else {"avx2": "AVX2"}
    found = next(iter(isa.available().values())).features
    assert {x for x in names if x in found} == {x for x in names if __cpu_features__[names[x]]}


def test_math():
    a = floats(67)
    got = lw.jit(lambda a: np.tanh(np.exp(a)), strict=True)(a)
    np.testing.assert_allclose(got, np.tanh(np.exp(a.astype(float))), rtol=5e-7)


@pytest.mark.parametrize("half", [np.float16, BFLOAT16])
def test_casts_to_half_types(half):
    a = sample(RNG, 203, np.float32, edges=0.3)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same(lw.asarray(a).to(half), a.astype(half))


def test_bfloat16_products_round_once():
    a, b = floats(13, 300, dtype=BFLOAT16), floats(300, 37, dtype=BFLOAT16)
    got, a, b = np.asarray(lw.matmul(a, b)).astype(float), a.astype(float), b.astype(float)
    assert (abs(got - a @ b) <= 2**-8 * abs(a @ b) + 165 * 2**-23 * (abs(a) @ abs(b))).all()


def test_filters():
    picture = sample(RNG, (40, 67), np.uint8)
    windows = sliding_window_view(np.pad(picture, 7, "edge"), (15, 15))
    assert_same(lnp.maximum_filter(picture, 15, mode="nearest"), windows.max((2, 3)))
    middles = np.median(windows, (2, 3)).astype(np.uint8)
    assert_same(lnp.median_filter(picture, 15, mode="nearest"), middles)


def test_groups():
    labels, values = small(500, dtype=np.int64), floats(500)
    want = [np.median(values[labels == key]) for key in range(9)]
    assert_same(lnp.groupby(labels).median(values), want)


def test_clipping():
    frames = small(19, 37)
    frames[3] = 5000
    mean, median, _ = lnp.sigma_clipped_stats(frames, sigma=4, axis=0)
    np.testing.assert_allclose(mean, np.delete(frames, 3, 0).mean(0), rtol=1e-6)
    np.testing.assert_array_equal(median, np.median(np.delete(frames, 3, 0), 0))


def test_a_session_of_a_quantised_decoder():
    session = lw.load(VERSION_2).start()
    with np.load(VERSION_2.with_suffix(".npz")) as recorded:
        for start, end in (0, 4), (4, 5):
            logits = session(recorded["ids"][:, start:end])
            np.testing.assert_allclose(logits, recorded["logits"][:, end - 1], atol=0.05)


def test_a_failed_check_leaves_the_arguments_alone():
    a = lw.asarray([4, 5])
    with pytest.raises(ZeroDivisionError):
        lw.jit(lambda a, b: a.add_(1) // b)(a, lw.asarray([1, 0]))
    assert a.tolist() == [4, 5]
