"""Padding, by itself and fused under windows and reductions."""

import itertools

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import lanewise as lw
from tests.support import assert_same, fenced, laid_out, sample, tensor_jit

IN_NUMPY = {
    "constant": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "replicate": "edge",
    "circular": "wrap",
}


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_every_width_as_in_pytorch(mode):
    for length, before, after in itertools.product([1, 4], range(-5, 6), range(-5, 6)):
        array = fenced(np.arange(1.0, 2 * length + 1).reshape(2, length), "end")
        kept = length + min(before, 0) + min(after, 0)
        try:
            want = torch.nn.functional.pad(torch.tensor(array), (before, after), mode).numpy()
        except RuntimeError:
            want = None
        if mode in ("reflect", "replicate") and length + before + after == 0:
            continue  # PyTorch refuses an empty result in just these modes
        # Wrapping around more than once is an error that PyTorch misses after a cut.
        if want is None or (mode == "circular" and max(before, after, 0) > kept):
            with pytest.raises(lw.ShapeError):
                lw.pad(array, (before, after), mode)
        else:
            assert_same(lw.pad(array, (before, after), mode), want)


@pytest.mark.parametrize("mode", IN_NUMPY)
def test_fused_under_windows_and_reductions(mode, each_target):
    @tensor_jit
    def filtered(x):
        padded = (x + 1).pad((2, 2, 1, 1), mode)
        windows = padded.unfold(0, 3, 1).unfold(1, 5, 1)
        return (
            windows.amax((2, 3)),
            x.pad((2, 1, 0, 1), mode).sum(1),
            x.pad((1, 2), mode)[:, ::-1] * 2,
        )

    rng = np.random.default_rng(0)
    for shape, side in itertools.product([(2, 3), (5, 16), (3, 63), (40, 301)], ["start", "end"]):
        array = fenced(sample(rng, shape, np.int16), side)
        largest, sums, flipped = filtered(array)
        padded = np.pad(array + 1, ((1, 1), (2, 2)), IN_NUMPY[mode])
        assert_same(largest, sliding_window_view(padded, (3, 5)).max((2, 3)))
        assert_same(sums, np.pad(array, ((0, 1), (2, 1)), IN_NUMPY[mode]).sum(1))
        assert_same(flipped, np.pad(array, ((0, 0), (1, 2)), IN_NUMPY[mode])[:, ::-1] * 2)


@pytest.mark.parametrize("seed", range(40))
def test_pads_of_pads_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["bool", "uint8", "float16", "float32", "int64"])
    want = array = laid_out(rng, sample(rng, rng.choice([4, 5, 37], rng.integers(1, 4)), dtype))
    steps = []
    for mode in rng.choice(list(IN_NUMPY), 2).tolist():
        widths = rng.integers(0, 4, (array.ndim, 2)) * (rng.random((array.ndim, 1)) < 0.7)
        widths *= 9 if mode in ("symmetric", "replicate") and array.ndim == 1 else 1
        value = {"constant_values": 1} if mode == "constant" else {}
        want = np.pad(want, widths, IN_NUMPY[mode], **value)
        steps.append((widths[::-1].ravel().tolist(), mode, value.get("constant_values")))
    assert_same(tensor_jit(lambda x, a, b: x.pad(*a).pad(*b))(array, *steps), want)


def test_dims_values_and_empty_input():
    x = lw.asarray(np.ones((2, 3), np.int8), names=("y", "x"))
    padded = x.pad((1, 0), value=-3, dim="y")
    assert (padded.names, padded.tolist()) == (("y", "x"), [[-3] * 3, [1] * 3, [1] * 3])
    assert not np.shares_memory(x.pad((0, 0)), x)
    assert not np.shares_memory(x.pad((-1, 0)), x)
    assert lw.pad(np.zeros((0, 2)), (0, 0, 1, 0), value=5).tolist() == [[5, 5]]
    for arguments, error in [
        (((1,),), lw.ShapeError),
        (((1, 1) * 3,), lw.ShapeError),
        (((1, 1), "mirror"), lw.ArgumentError),
        (((1, 1), "reflect", 2), lw.ArgumentError),
        (((1, 1), "constant", 300), lw.ScalarOverflowError),
    ]:
        with pytest.raises(error):
            x.pad(*arguments)
