"""Spectrograms and other work on complex numbers, which are pairs of floats inside a graph."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import lanewise as lw
from tests.programs.test_control import reloaded
from tests.programs.test_import import Calls, same
from tests.support.backend import assert_like_eager, compiled, randn


class LogMel(nn.Module):
    """The front end of Whisper."""

    def __init__(self):
        super().__init__()
        self.register_buffer("filters", randn(8, 201).abs())

    def forward(self, audio):
        spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400), return_complex=True)
        levels = (self.filters @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (levels.maximum(levels.max() - 8) + 4) / 4


def test_a_spectrogram_is_saved(tmp_path):
    program = reloaded(model := LogMel(), (randn(2, 1600),), [{0: Dim.AUTO, 1: Dim.AUTO}], tmp_path)
    same(program(audio := randn(3, 2500)), model(audio))


def test_a_transform_along_a_dynamic_dim(tmp_path):
    def function(x):
        return torch.fft.irfft(torch.fft.rfft(x, 2 * x.shape[0]) ** 2)

    program = reloaded(Calls(function), (randn(10),), [({0: Dim.DYNAMIC},)], tmp_path)
    same(program(x := randn(13)), function(x))


def test_a_spectrogram_is_inverted(tmp_path):
    def function(x):
        z = torch.stft(x, 16, 4, window=torch.hann_window(16), return_complex=True)
        return torch.istft((z**2 + 1j).sqrt().log(), 16, 4, window=torch.hann_window(16))

    program = reloaded(Calls(function), (randn(64),), [({0: Dim.AUTO},)], tmp_path)
    same(program(audio := randn(100)), function(audio))


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(20, 3), randn(20, 3)))

    def forward(self, x):
        pairs = torch.view_as_complex(x.reshape(-1, 3, 2))
        own = torch.polar(torch.ones_like(pairs.real), pairs.angle()).conj()
        return torch.view_as_real(pairs * self.turns[: x.shape[0]] + 2j / own).flatten(1)


def test_rotary_embeddings(tmp_path):
    program = reloaded(model := Rotary(), (randn(4, 6),), [{0: Dim("n", max=20)}], tmp_path)
    same(program(x := randn(7, 6)), model(x))
    assert_like_eager(model, x, run=compiled(model))
    with pytest.raises(lw.UnsupportedError, match="output is complex; return its view_as_real"):
        lw.from_torch(Calls(torch.view_as_complex), randn(3, 2))


@pytest.mark.parametrize("length", [1, 45, 257])
def test_a_transform_of_any_length(length):
    def function(x):
        spectrum = torch.fft.rfft(x, dim=0, norm="ortho")
        return spectrum, torch.fft.irfft(spectrum * 1j, length, dim=0)

    x = randn(length, 3, dtype=torch.float64)
    assert_like_eager(function, x, rtol=1e-13, atol=1e-13)


def test_transforms_have_gradients():
    assert_like_eager(
        lambda x: torch.fft.rfft2(x).abs(), randn(3, 6).requires_grad_(), atol=1e-4, rtol=1e-4
    )
