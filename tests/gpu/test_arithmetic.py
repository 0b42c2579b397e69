"""The rules of arithmetic hold on the device: elementwise results have the CPU's very bits."""

import os

import numpy as np
import pytest

import lanewise as lw
from lanewise.targets.gpu.requirements import EXACT_DIVISION, FLOAT64
from tests.support import ALL, FLOATS, INTEGERS, assert_same, edge_values, sample, tensor_jit
from tests.support.devices import limited, run_on

UNARY = [
    "exp", "expm1", "log", "log1p", "exp2", "log10", "sin", "cos", "tan", "asin", "atan", "tanh",
    "asinh", "erf", "erfc", "erfinv", "lgamma", "sigmoid", "gelu", "sqrt", "rsqrt", "round",
    "floor", "frac", "sign", "neg",
]  # fmt: skip
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum", "remainder", "floor_divide", "lt", "ne"]
SOME = ALL if os.environ.get("EVERY_CASE") else []


def pairs(dtype, count=3000):
    """Every two edge values, and then random ones."""
    rng, edges = np.random.default_rng(0), edge_values(dtype)
    bits = rng.integers(0, 256, (2, count * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    bits = bits.view(np.uint8) > 127 if dtype == np.bool_ else bits
    grid = np.reshape(np.meshgrid(edges, edges), (2, -1))
    return tuple(
        np.concatenate([grid, sample(rng, (2, count), dtype), bits], axis=1)[:, : 2 * count]
    )


def assert_as_on_cpu(device, function, *arguments):
    function = tensor_jit(function)
    got, want = run_on(device, function, *arguments), function(*arguments)
    for name in want:
        try:
            assert_same(got[name], want[name])
        except AssertionError as error:
            error.add_note(str(name))
            raise


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(device, dtype):
    def everything(a, b):
        is_wide = a.element_size() > 2 or SOME
        binary = [*BINARY, "copysign", *["pow", "atan2", "hypot"] * bool(is_wide)]
        results = {name: getattr(lw, name)(a) for name in UNARY[: None if is_wide else 1]}
        return results | {name: getattr(lw, name)(a, b) for name in binary} | {"fma": a * b + a}

    assert_as_on_cpu(device, everything, *pairs(dtype))


@pytest.mark.parametrize("dtypes", [INTEGERS[:4], INTEGERS[4:]], ids=["signed", "unsigned"])
def test_integers(device, dtypes):
    def everything(*operands):
        results = {}
        for a, b in operands:
            nonzero, a, b = b + (b == 0), a.view_as(operands[0][0]), b.view_as(operands[0][0])
            names = [*BINARY, "bitwise_left_shift", "bitwise_right_shift", "bitwise_xor"]
            results |= {(n, str(a.dtype)): getattr(lw, n)(a, nonzero) for n in names}
            results |= {
                ("abs", str(a.dtype)): abs(a)
                + (a + 1 > a)
                + a.pow(b & 7)
                + (a // -1 if a.dtype.lowest else a)
            }
        return results

    assert_as_on_cpu(device, everything, *map(pairs, dtypes))


def test_conversions(device):
    chosen = SOME or [np.dtype(x) for x in ("?", "i1", "u4", "i8", "u8", "f2", "f4", "f8")]

    def everything(*sources):
        sources = [x.view_as(sources[0]) for x in sources]
        return {
            f"{x.dtype} to {dtype}": x.to(dtype, copy=True) for x in sources for dtype in chosen
        }

    assert_as_on_cpu(device, everything, *(pairs(dtype)[0] for dtype in chosen))


def test_a_device_without_float64_or_exact_division(device):
    """Python's floats and integer division need no float64 either."""
    (a, b), (i, j) = pairs(np.float32, 200_000), pairs(np.int32, 200_000)
    a[-5000:], b[-5000:] = np.arange(5000, dtype=np.int32).view("f"), 2  # ties among subnormals
    function = tensor_jit(lambda a, b, i, j, c: (a / b, a.sqrt(), a * c, i % (j | 1)))
    with limited(device, lacks=frozenset([FLOAT64, EXACT_DIVISION])), np.errstate(all="ignore"):
        wanted = a / b, np.sqrt(a), a * np.float32(0.1), i % (j | 1)
        for got, want in zip(run_on(device, function, a, b, i, j, 0.1), wanted):
            assert_same(got, want)


def test_long_sums_stay_within_their_bound(device):
    count = 3_000_000
    total = lw.full((1,), 0.1, device=device).expand(count).sum().item()
    assert abs(total / (count * float(np.float32(0.1))) - 1) < (96 + np.log2(count)) * 2**-24


def test_a_running_product_meets_its_elements_in_order(device):
    x = np.array([0] + [1e30] * 3000, np.float32)
    assert not run_on(device, lambda x: x.cumprod(0), x).any()
