"""The kernel language: small functions are built, compiled and run."""

import ctypes
import itertools
import operator

import numpy as np
import pytest

from lanewise.errors import CompilerBugError
from lanewise.ir import lang
from lanewise.ir.dtypes import as_dtype, float16, float32, int8, int32, int64, uint8
from lanewise.ir.kernel import format_function, walk
from lanewise.runtime import kernel_cache
from lanewise.targets.cpu import isa
from tests.support import assert_same, fenced, sample


def compiled(body, *dtypes):
    """`body` takes a pointer for each dtype, and an int64 for each None."""
    with lang.function("test", isa.host().machine) as function:
        result = body(
            *(lang.pointer_argument(as_dtype(d)) if d else lang.argument() for d in dtypes)
        )
        lang.return_(0 if result is None else result)
    library = kernel_cache.link(kernel_cache.compile_kernel(function, isa.host()))

    def call(*args):
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in args]
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(args)))(library.address)(*words)

    return call


def ops_in(block):
    return [instruction.op for instruction in walk(block)]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_integer_instructions_agree_with_numpy_and_with_their_folded_forms(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    names = ["add", "sub", "mul", "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne"]
    pairs = [(getattr(operator, name),) * 2 for name in names]
    pairs += [(lang.lesser, np.minimum), (lang.greater, np.maximum)]
    pairs += [
        (f,) * 2
        for f in (
            lambda a, b: a << (b & 7),
            lambda a, b: a >> (b & 7),
            lambda a, b: ~a,
            lambda a, b: -a,
            lambda a, b: abs(a),
        )
    ]
    unsigned = lambda a: [int(x) % 2**bits for x in a]  # noqa: E731
    pairs += [
        (lambda a, b: lang.popcount(a), lambda a, b: [x.bit_count() for x in unsigned(a)]),
        (
            lambda a, b: lang.leading_zeros(a),
            lambda a, b: [bits - x.bit_length() for x in unsigned(a)],
        ),
        (
            lambda a, b: lang.trailing_zeros(a),
            lambda a, b: [(~x & x - 1 & 2**bits - 1).bit_count() for x in unsigned(a)],
        ),
    ]
    info = np.iinfo(dtype)
    values = np.array([0, 1, 5, info.max], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values - values[1], ~values[::-1] + values[1]))

    def body(x, y, out):
        for row, (function, _) in enumerate(pairs):
            (out + 48 * row).store(function(x.load(16), y.load(16)).to(x.dtype))
            for k in range(16):
                first, second = (lang.const(int(v[k]), x.dtype) for v in (a, b))
                out[48 * row + 16 + k] = function(first, second).to(x.dtype)
                out[48 * row + 32 + k] = function(x[k], second).to(x.dtype)

    out = np.zeros((len(pairs), 3, 16), dtype)
    compiled(body, dtype, dtype, dtype)(a, b, out)
    for got, (_, reference) in zip(out, pairs):
        assert_same(got, np.broadcast_to(np.array(reference(a, b), dtype), (3, 16)))


def test_float_instructions(each_isa):
    x = np.float32([0.5, -0.5, 1.5, 2.5, -0.0, 1e30, np.inf, np.nan])
    pairs = [
        (lang.floor, np.floor), (lang.ceil, np.ceil), (lang.trunc, np.trunc),
        (lang.round_even, np.rint), (lang.sqrt, np.sqrt), (operator.neg, np.negative),
        (lambda v: lang.copysign(2.0, v), lambda v: np.copysign(2, v)),
        (lambda v: lang.lesser(v, 0.0), lambda v: np.where(v < 0, v, 0)),
        (lambda v: lang.greater(0.0, v), lambda v: np.where(v < 0, 0, v)),
        (lambda v: v * 0 + 0, lambda v: v * 0 + 0),
        (lambda v: lang.fma(v, 0.1, -(v * 0.1)),
         lambda v: v * np.float64(np.float32(0.1)) - v * 0.1),
    ]  # fmt: skip

    def body(source, out):
        for row, (function, _) in enumerate(pairs):
            (out + 8 * row).store(function(source.load(8)))

    out = np.zeros((len(pairs), 8), np.float32)
    compiled(body, float32, float32)(x, out)
    with np.errstate(invalid="ignore"):
        assert_same(out, np.float32([reference(x) for _, reference in pairs]))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
@pytest.mark.parametrize("stride", [1, -1, 3])
def test_masked_lanes_touch_no_memory(dtype, stride, each_isa):
    rng, lanes = np.random.default_rng(0), isa.host().machine.lanes(as_dtype(dtype))

    def body(source, copy, loaded, gathered, scattered, count):
        mask, offsets = lang.first_lanes(count, lanes), lang.iota(lanes) * stride
        value = source.load(lanes, mask, stride)
        copy.store(value, mask, stride)
        loaded.store(value)
        gathered.store(source.gather(offsets, mask))
        scattered.scatter(offsets, value, mask)

    run = compiled(body, *[dtype] * 5, None)
    for count, side in itertools.product([-1, 0, 1, lanes - 1, lanes, 1000], ["start", "end"]):
        active = min(max(count, 0), lanes)
        memory = sample(rng, max((active - 1) * abs(stride) + 1, 0), dtype)
        source, copy, scattered = (
            fenced(m, side)[::stride] for m in (memory, *np.zeros_like([memory] * 2))
        )
        loaded, gathered = np.ones((2, lanes), dtype)
        run(source, copy, loaded, gathered, scattered, count)
        for got in (copy, scattered):
            assert_same(got, source)
        for got in (loaded, gathered):
            assert_same(got, np.pad(source, (0, lanes - active)))


def test_across_lanes(each_isa):
    def body(source, out):
        x = source.load(16)
        out.store(lang.shuffle(lang.reverse(x), range(0, 32, 2), x))
        odd = x & 1 == 1
        summary = [lang.fold_lanes(operator.add, x), lang.lane(x, source[0]), lang.mask_bits(odd)]
        summary += [
            lang.count_lanes(odd),
            lang.any_lane(odd),
            lang.all_lanes(odd),
            lang.all_lanes(x > 0),
        ]
        for place, value in enumerate(summary, 16):
            out[place] = value.to(int32)

    x, out = np.arange(3, 19, dtype=np.int32), np.zeros(23, np.int32)
    compiled(body, int32, int32)(x, out)
    assert out.tolist() == [*x[::-2], *x[::2], x.sum(), 6, 0x5555, 8, 1, 0, 1]


def test_loops_branches_and_variables():
    def collatz(start, stop):
        total = lang.Var(0)
        with lang.loop(start, stop, 3) as first:
            with lang.when(first == 100):
                lang.return_(-total.value)
            n = lang.Var(first)
            with lang.forever():
                lang.break_if(n.value == 1)
                with lang.when(n.value % 2 == 0):
                    n.value //= 2
                with lang.otherwise():
                    n.value = 3 * n.value + 1
                    total.value += 1
            lang.break_if(total.value > 2000)
        return total.value

    def reference(start, stop):
        total = 0
        for n in range(start, stop, 3):
            if n == 100:
                return -total
            while n != 1:
                n, total = (3 * n + 1, total + 1) if n % 2 else (n // 2, total)
            if total > 2000:
                break
        return total

    run = compiled(collatz, None, None)
    for bounds in [(5, 5), (9, 2), (7, 8), (2, 30), (1, 200), (2, 10**6)]:
        assert run(*bounds) == reference(*bounds)


def test_a_division_is_not_lifted_out_of_a_loop_that_may_not_run():
    def body(count, divisor):
        total = lang.Var(0)
        with lang.loop(0, count):
            total.value += 100 // divisor
        return total.value

    run = compiled(body, None, None)
    assert (run(0, 0), run(2, -7)) == (0, -28)


def test_functions_tables_local_memory_and_atomics():
    with lang.function("square", isa.host().machine) as square:
        lang.return_(lang.table([k * k for k in range(10)], uint8)[lang.argument()])

    def body(out):
        staged = lang.local(int64, 10)
        with lang.loop(0, 10) as i:
            staged[9 - i] = lang.invoke(square, i)
        steps = [
            ("add", staged[0]),
            ("max", 5),
            ("compare_exchange", 0, 1),
            ("compare_exchange", 82, 3),
            ("exchange", 4),
            ("load",),
        ]
        for place, step in enumerate(steps, 1):
            out[place] = out.atomic(*step)

    out = np.ones(7, np.int64)
    compiled(body, int64)(out)
    assert out.tolist() == [4, 1, 82, 82, 82, 3, 4]


def test_values_are_shared_lifted_out_of_loops_and_dropped_if_unused():
    with lang.function("test", isa.host().machine) as function:
        data, x = lang.pointer_argument(float32), lang.argument(float32)
        with lang.loop(0, 8) as i:
            data[i] = data[i] * lang.sqrt(x) + lang.sqrt(x)
            lang.floor(data[i])
            with lang.when(i == 3, rare=True):
                data[i] = x / 3
    *ahead, loop = function.entry.instructions
    assert [instruction.op for instruction in ahead] == ["sqrt"]
    assert ops_in(loop.bodies[0]) == [
        "offset",
        "load",
        "mul",
        "add",
        "store",
        "eq",
        "if",
        "div",
        "store",
    ]
    assert "if v" in format_function(function)


def uses_a_value_after_its_block():
    with lang.loop(0, 2) as i:
        pass
    return i + 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: lang.argument(int8) + lang.argument(int32), "different types"),
        (lambda: lang.argument(int8, 2) + lang.argument(int8, 4), "lanes"),
        (lambda: lang.argument(float16) * 2, "only stored"),
        (lambda: lang.argument(float32) >> 1, "not defined"),
        (lambda: lang.argument() * 0.5, "not a value"),
        (lambda: bool(lang.argument() > 0), "truth value"),
        (lambda: lang.break_if(lang.argument(int8, 4) > 0), "scalar condition"),
        (lambda: lang.pointer_argument(int8).store(lang.argument()), "storing"),
        (lambda: setattr(lang.Var(0), "value", lang.argument(int8)), "changes the type"),
        (uses_a_value_after_its_block, "has ended"),
    ],
)
def test_a_mistake_is_caught_as_it_is_built(mistake, words):
    with pytest.raises(CompilerBugError, match=words), lang.function("test", isa.host().machine):
        mistake()
