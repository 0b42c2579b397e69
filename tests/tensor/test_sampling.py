import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats

import lanewise as lw
from tests.support import FLOATS, assert_same, counting


def raw_bits(generator, count):
    return lw.randint(0, 2**64, (count,), generator=generator, dtype=lw.uint64)


def test_the_published_answers_of_threefry(each_isa):
    for key, counter, answer in [
        (0, 0, 0x99BA4EFE_6B200159),
        (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C),
    ]:
        generator = lw.Generator(key)
        generator._drawn.fill_(counter)
        assert raw_bits(generator, 20)[0].item() == answer


def test_a_stream_does_not_depend_on_how_it_is_drawn(set_threads):
    set_threads(1)
    whole = lw.randn(300, 400, generator=lw.Generator(7))
    set_threads(3)
    generator = lw.Generator(7)
    parts = [lw.randn(n, generator=generator) for n in (3, 100_000, 0, 19_997)]
    assert_same(lw.cat(parts), whole.flatten())


@pytest.mark.parametrize("wrap", [lw.jit, lambda function: function])
def test_every_call_draws_new_numbers(wrap):
    def noise(x, generator=None):
        return lw.rand_like(x, generator=generator) + lw.randn(3, generator=generator)

    x, function = lw.zeros(2, 3, names=("N", "C")), wrap(noise)
    reference = lw.Generator(1)
    wanted = [noise(x, reference) for _ in range(3)]
    assert len({tuple(y.flatten().tolist()) for y in wanted}) == 3
    lw.manual_seed(1)
    for extra in (), (lw.Generator(1),):
        for want in wanted:
            got = function(x, *extra)
            assert got.names == ("N", "C")
            assert_same(got, want)


@pytest.mark.falls_back
def test_seeding_inside_jit():
    @lw.jit(strict=True)
    def function(seed):
        lw.manual_seed(seed)
        return lw.rand(4), lw.rand(4, generator=lw.Generator(seed))

    for seed in (3, 2**64 - 1, 3):
        for got in function(seed):
            assert_same(got, lw.rand(4, generator=lw.Generator(seed)))
    unseeded = lw.jit(lambda: lw.rand(2, generator=lw.Generator()))
    assert unseeded().tolist() != unseeded().tolist()


def test_a_gradient_sees_the_numbers_that_were_drawn():
    lw.manual_seed(2)
    gradient, reference = lw.grad(lambda x: (x * lw.rand_like(x)).sum()), lw.Generator(2)
    for _ in range(2):
        assert_same(gradient(lw.ones(5)), lw.rand(5, generator=reference))


@pytest.mark.parametrize("how", ["eager", "closure", "argument"])
def test_threads_never_share_numbers(how):
    generator = lw.Generator(3)
    closure, jitted = lw.jit(lambda: raw_bits(generator, 50_000)), lw.jit(raw_bits)
    draw = {
        "eager": lambda _: raw_bits(generator, 50_000),
        "closure": lambda _: closure(),
        "argument": lambda _: jitted(generator, 50_000),
    }[how]
    with ThreadPoolExecutor(4) as pool:
        firsts = [bits.numpy()[0] for bits in pool.map(draw, range(100))]
    reference = lw.Generator(3)
    assert sorted(firsts) == sorted(raw_bits(reference, 50_000).numpy()[0] for _ in firsts)


def test_a_refused_call_leaves_the_stream_alone():
    generator = lw.Generator(3)
    for size, options in (2**64 - 5, {}), (4, {"dtype": lw.int8}), (4, {"names": ("a", "b")}):
        with pytest.raises(lw.LanewiseError):
            lw.rand(size, generator=generator, **options)
    assert_same(raw_bits(generator, 3), raw_bits(lw.Generator(3), 3))


def test_a_pickled_generator_carries_on():
    generator = lw.Generator(4)
    lw.rand(5, generator=generator)
    twin = pickle.loads(pickle.dumps(generator))
    assert_same(lw.rand(5, generator=twin), lw.rand(5, generator=generator))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_distributions(dtype):
    options = {"generator": lw.Generator(5), "dtype": dtype}
    uniform, normal = (f(20_000, **options).numpy() for f in (lw.rand, lw.randn))
    assert uniform.dtype == normal.dtype == dtype
    uniform, normal = uniform.astype(float), normal.astype(float)
    assert uniform.min() >= 0 and uniform.max() < 1
    assert scipy.stats.kstest(uniform, "uniform").pvalue > 0.01
    assert scipy.stats.kstest(normal, "norm").pvalue > 0.01
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.03


def test_integers_are_uniform_over_any_range():
    generator = lw.Generator(6)
    for low, step in (-3, 1), (-(2**63), 2**61):  # a remainder would favour the start of the second
        drawn = lw.randint(low, low + 6 * step, (30_000,), generator=generator).tolist()
        counts = np.bincount([(number - low) // step for number in drawn])
        assert len(counts) == 6
        assert scipy.stats.chisquare(counts).pvalue > 0.01
    for bounds in {"high": 2, "size": (99,)}, {"low": 0, "high": 2, "size": (99,)}:
        assert set(lw.randint(**bounds, generator=generator, dtype=bool).tolist()) == {False, True}
    assert set(lw.randint(3, (99,), generator=generator, dtype=lw.float16).tolist()) == {0, 1, 2}


def test_randperm():
    order = lw.randperm(100, generator=lw.Generator(8)).tolist()
    assert order != sorted(order) == list(range(100))


def test_new_sizes_compile_nothing():
    lw.rand(3, 4)
    with counting() as grown:
        for n in range(5, 15):
            lw.rand(n, n + 1)
    assert grown["compiles"] == 0


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda: lw.rand(-1), lw.ShapeError),
        (lambda: lw.rand(2.5), lw.DTypeError),
        (lambda: lw.randn(2, dtype=lw.int32), lw.DTypeError),
        (lambda: lw.rand(2, generator=np.random.default_rng()), lw.DTypeError),
        (lambda: lw.randint(3, 3, (2,)), lw.ArgumentError),
        (lambda: lw.randint(0, 5), lw.DTypeError),
        (lambda: lw.randint(257, (2,), dtype=lw.uint8), lw.ScalarOverflowError),
        (lambda: lw.manual_seed(-1), lw.ArgumentError),
        (lambda: lw.Generator(1.5), lw.DTypeError),
    ],
)
def test_mistakes(call, error):
    with pytest.raises(error):
        call()
