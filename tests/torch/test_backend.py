import logging
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import lanewise as lw
from lanewise.runtime import threads
from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randint, randn


def test_a_chain_becomes_one_kernel():
    def f(a, b):
        return torch.remainder(torch.minimum(torch.maximum(a, b), 3 * b), 0.7 * b)

    run, args = compiled(f), (randn(67), randn(67, seed=1))
    with counting() as grown:
        assert_like_eager(f, *args, run=run, exact=True)
    assert (grown["launches"], grown["fallbacks"]) == (1, 0)


def test_views_padding_and_reductions():
    def f(x, index):
        windows = F.pad(x, (2, 1), mode="reflect").unfold(2, 3, 2)
        return windows.amax(-1), x.index_fill(1, index, 2.5).squeeze(0)[1:, ::2].mean(1), x.sum()

    assert_like_eager(f, randn(1, 5, 19), torch.tensor([3, -1]))


def test_what_is_missing_runs_in_pytorch_and_is_counted(caplog):
    def f(x):
        return torch.special.airy_ai(x * 2) + torch.linalg.inv(x - 1)

    logging.getLogger("lanewise.torch").setLevel(logging.INFO)
    run = compiled(f, strict=False)
    assert_like_eager(f, randn(4, 4), run=run)
    with counting() as grown:
        run(randn(4, 4))
    assert grown["fallbacks"] >= 2 and grown["launches"] >= 2
    assert "aten.special_airy_ai" in caplog.text and "aten.linalg_inv_ex" in caplog.text


def test_strict_lists_every_missing_operator():
    run = compiled(lambda x: torch.fft.fft(x).tan() + torch.rand_like(x))
    with pytest.raises(Exception, match=r"rand_like.*aten.tan.default \(complex\)") as caught:
        run(randn(4))
    assert isinstance(caught.value.inner_exception, lw.UnsupportedError)


@pytest.mark.parametrize(
    "settings",
    [{"mode": "max-autotune"}, {"options": {"stirct": True}}, {"options": {"strict": 1}}],
)
def test_unknown_settings_are_refused(settings):
    torch.compiler.reset()
    with pytest.raises(Exception, match="cannot take"):
        torch.compile(lambda x: x + 1, backend="lanewise", **settings)(randn(2))


def test_a_fault_raises_eagers_exception_and_writes_nothing():
    def f(x, index):
        return x.add_(1).index_fill_(0, index, 0)

    x = randn(5)
    with pytest.raises(IndexError, match="index 5 is out of bounds") as caught:
        compiled(f)(x, torch.tensor([5]))
    assert not isinstance(caught.value, lw.LanewiseError)
    assert torch.equal(x, randn(5))


def test_comparisons_wrap_a_scalar_as_eager_does():
    def f(x):
        return x < 300, x == -1, x >= 2.5

    assert_like_eager(f, randint(0, 256, 300, dtype=torch.uint8), exact=True)


def test_scalars_beyond_a_dtype_are_treated_as_in_eager():
    x = randn(20, dtype=torch.float16)
    assert_like_eager(lambda x: torch.where(x > 0, x, -1e9), x, exact=True)
    with pytest.raises(RuntimeError, match="without overflow"):
        compiled(lambda x: x.masked_fill(x > 0, -1e9))(x)


@pytest.mark.parametrize("bounds", [(-1, 110), (5, 300), (300, 400)])
@pytest.mark.parametrize("function", [torch.clamp, torch.ops.aten.hardtanh])
def test_bounds_beyond_a_dtype_follow_this_release_of_pytorch(function, bounds):
    def outcome(f):
        try:
            return f(torch.arange(256).byte()).tolist()
        except RuntimeError:
            return "refused"

    def f(x):
        return function(x, *bounds)

    assert outcome(compiled(f)) == outcome(f)


def test_an_integer_range_by_fractions_is_left_to_pytorch():
    def f():
        return torch.arange(0.5, 5, 1.5, dtype=torch.int32) + 1

    assert_like_eager(f, run=compiled(f, strict=False))


def test_writes_and_aliases():
    def f(x, y):
        x[1:, ::2] *= y[0]
        z = x + 1
        return x[0], z, z.t()[2:], y.expand(2, 3)

    x, y = randn(9, 8)[2:6, 1:].t(), randn(3)
    run = compiled(f)
    assert_like_eager(f, x, y, run=run, exact=True)
    row, z, part, repeated = run(x, y)
    assert row.data_ptr() == x.data_ptr() and repeated.data_ptr() == y.data_ptr()
    assert part.data_ptr() == z.t()[2:].data_ptr()


def test_arguments_and_results_can_still_be_resized():
    x = randn(5)
    y = compiled(lambda x: x + 1)(x)
    assert x.resize_(100).shape == y.resize_(100).shape


def test_a_lazily_negated_tensor_is_not_misread():
    x = torch.complex(randn(5), randn(5, seed=1)).conj().imag
    assert torch.equal(compiled(lambda x: x * 2 + 1, strict=False)(x), x * 2 + 1)


def test_new_lengths_compile_nothing():
    def f(x, y):
        return (x[1:].reshape(-1) * x.shape[0]).sum() + y[: int(len(y) * 0.7)] / x.shape[1]

    run = compiled(f, dynamic=True)
    assert_like_eager(f, randn(5, 7), randn(9), run=run)
    with counting() as grown:
        for n in (6, 11, 40):
            assert_like_eager(f, randn(n, n + 3), randn(2 * n), run=run)
    assert grown["compiles"] == grown["cache_hits"] == 0


def test_gradients():
    def f(a, b):
        return (torch.maximum(a, b) * a[0]).mean(1), a / b

    assert_like_eager(f, randn(3, 20).requires_grad_(), randn(20, seed=1).requires_grad_())


def test_layouts_follow_eagers_rule_where_the_tracer_does_not():
    def f(a, b):
        return (a.copysign(b) + 1)[1:], a // b

    assert_like_eager(f, randn(9, 3).t(), randn(3, 9, seed=1))


def test_arguments_that_begin_to_overlap():
    def f(a, b):
        a.add_(1)
        return b * 2

    def overlapping(function):
        x = randn(40)
        return function(x[:30], x[10:]), x

    run = compiled(f, strict=False)
    with counting() as apart:
        run(randn(30), randn(30))
        run(*randn(2, 30))
    with counting() as together:
        torch.testing.assert_close(overlapping(run), overlapping(f))
    assert not apart["fallbacks"] and together["fallbacks"]
    torch.testing.assert_close(overlapping(compiled(f)), overlapping(f))


def _slices_of_one_array():
    array = randn(100).numpy()
    return torch.from_numpy(array[10:]), torch.from_numpy(array[:90])


def _slices_of_one_tensor():
    x = randn(100)
    return x[10:], x[:90]


@pytest.mark.parametrize("arguments", [_slices_of_one_array, _slices_of_one_tensor])
def test_overlaps_that_the_tracer_cannot_see(arguments):
    def f(a, b):
        a.data.copy_(b * 2)
        return a, b + 1

    run = compiled(f, strict=False)
    run(randn(90), randn(90))
    torch.testing.assert_close(run(*arguments()), f(*arguments()))


@pytest.mark.parametrize(
    "view", [lambda x: x.view(torch.int32), lambda x: x.as_strided((999,), (1,))]
)
def test_a_write_that_reads_its_target_through_pytorchs_view(view):
    def f(x):
        return x.add_(view(x).flip(0))

    assert_like_eager(f, randn(999), exact=True)


def test_floats_that_change_between_calls():
    def f(x, scale):
        return (x * scale).clamp(max=scale / 2)

    run = compiled(f, dynamic=True)
    for scale in (0.5, -0.0, 3.25):
        assert_like_eager(f, randn(9), scale, run=run, exact=True)


def test_random_numbers_custom_operators_and_control_flow():
    @torch.library.custom_op("lanewise_tests::double", mutates_args=["x"])
    def double(x: torch.Tensor) -> None:
        x.mul_(2)

    def f(x):
        y = F.dropout(x + 1) * torch.rand_like(x)
        double(y)
        double(x)
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y - x,)) + 1

    def seeded(function):
        return lambda x: (torch.manual_seed(0), function(x))[1]

    assert_like_eager(seeded(f), randn(50), run=seeded(compiled(f, strict=False)))


def test_the_default_dtype_is_followed():
    def f(x):
        return x / 3, x.exp(), x + 0.1, x < 2.0000000001

    torch.set_default_dtype(torch.float64)
    try:
        assert_like_eager(f, randint(0, 5, 20))
    finally:
        torch.set_default_dtype(torch.float32)


def test_one_thread_of_pytorchs_means_no_workers():
    run, x, before = compiled(torch.exp), randn(1 << 20), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with mock.patch.object(threads, "ready", side_effect=AssertionError):
            torch.testing.assert_close(run(x), x.exp())
    finally:
        torch.set_num_threads(before)


def test_a_bug_in_the_compiler_costs_a_warning_unless_strict(caplog):
    with mock.patch("lanewise.tracing.cache.executable_for", side_effect=KeyError("a bug")):
        with counting() as grown:
            assert_like_eager(torch.exp, randn(3), run=compiled(torch.exp, strict=False))
        with pytest.raises(KeyError, match="a bug"):
            compiled(torch.exp)(randn(3))
    assert grown["fallbacks"] == 1 and "a bug in Lanewise" in caplog.text


def test_what_pytorchs_wrappers_do_is_not_lost():
    def switches_grad_off(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        compiled(switches_grad_off)(randn(3))
        assert not torch.is_grad_enabled()
    with torch.autocast("cpu", torch.bfloat16):
        exact = torch.autocast("cpu", enabled=False)(lambda x: F.bilinear(x, x, x[None]))
        assert_like_eager(exact, randn(4, 4), run=compiled(exact, strict=False))
    x = randn(3)
    compiled(lambda x: x.add_(1) * 2)(x)
    assert x._version == 1
