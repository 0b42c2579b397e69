"""`Program.quantize`, against the float model."""

import numpy as np
import pytest
import safetensors.numpy
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import lanewise as lw
from lanewise.transforms import rounding
from tests.support.saved_programs import dense_layers, put_together, random_floats, take_apart

ERRORS = {"int8": 0.015, "int4": 0.16}  # relative to the whole result, after several layers


def error(ours, theirs):
    ours, theirs = np.asarray(ours).astype(float), torch.as_tensor(theirs).double().numpy()
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


class Tied(nn.Module):
    """Each way in which a model spells a linear layer, and two matrices that have to stay."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(70, 64), nn.Parameter(torch.randn(9, 64))
        self.first, self.narrow = nn.Linear(64, 80), nn.Linear(4, 64)
        self.pair = nn.Parameter(torch.randn(128, 80) / 9)
        self.upright, self.also_summed = (nn.Parameter(torch.randn(64, 64) / 8) for _ in range(2))

    def forward(self, ids):
        x = self.words(ids) + self.places[torch.arange(ids.shape[1])]
        x = x + self.narrow(x[..., :4]) + x @ self.also_summed + self.also_summed.mean(0)
        hidden = F.gelu(self.first(x.transpose(0, 1))).transpose(0, 1)
        a, b = (F.linear(hidden, half) for half in self.pair.chunk(2))
        return F.linear((x + a - b) @ self.upright, self.words.weight)


@pytest.fixture(scope="module")
def tied():
    torch.manual_seed(0)
    model, shapes = Tied().eval().requires_grad_(False), ({0: Dim("batch"), 1: Dim("n", max=9)},)
    return model, lw.from_torch(model, torch.randint(70, (2, 5)), None, shapes)


@pytest.mark.parametrize("to", ERRORS)
def test_layers_and_tables_shrink_and_keep_their_answers(tied, to, tmp_path):
    (model, program), steps = tied, []
    small = program.quantize(to, lambda *step: steps.append(step))
    assert (small.inputs, small.outputs, small.dims) == (
        program.inputs,
        program.outputs,
        program.dims,
    )
    assert steps == [(done, 6) for done in range(1, 7)]
    small.save(tmp_path / "m.lw")
    weights = safetensors.numpy.load_file(tmp_path / "m.lw")
    wide = {name for name, x in weights.items() if x.ndim == 2 and x.dtype == np.float32}
    assert wide == {"narrow.weight", "also_summed"}
    assert weights["words.weight.codes"].shape == (70, 2, 32)
    assert weights["first.weight.codes"].shape == (80, 2, 32 if to == "int8" else 16)
    assert take_apart((tmp_path / "m.lw").read_bytes())[0]["__metadata__"]["version"] == "1"
    ids = torch.randint(70, (3, 9))
    assert 0 < error(lw.load(tmp_path / "m.lw")(ids), model(ids)) < ERRORS[to]
    with pytest.raises(lw.BoundsError):
        small(ids + 70)


def test_half_types_keep_their_dtype():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(9, 40), nn.Linear(40, 7)).bfloat16().requires_grad_(False)
    found = lw.from_torch(model, ids := torch.arange(9)).quantize("int8")(ids)
    assert found.dtype is lw.bfloat16
    assert error(found, model(ids)) < ERRORS["int8"]


def layers(tmp_path, *weights):
    (tmp_path / "m.lw").write_bytes(put_together(*dense_layers(weights)))
    return lw.load(tmp_path / "m.lw")


def test_an_outlying_channel_costs_only_its_own_block_and_the_epilogue_is_fused(tmp_path):
    weight, x = random_floats(16, 256), random_floats(3, 256, seed=1)
    weight[:, :32], x[:, 7] = 0, 1e4
    small = layers(tmp_path, weight).quantize("int8")
    assert error(small(x), np.tanh(x @ weight.T)) < ERRORS["int8"]
    before = lw.counters()["launches"]
    small(x)
    assert lw.counters()["launches"] - before == 2  # rounding, and the product with its tanh
    assert small(x[:0]).shape == (0, 16)


def test_what_cannot_be_quantised_is_an_error(tmp_path):
    program = layers(tmp_path, random_floats(4, 32))
    with pytest.raises(lw.ArgumentError, match='"int8" or "int4", not \'int2\''):
        program.quantize("int2")
    with pytest.raises(lw.ArgumentError, match="quantised already"):
        program.quantize("int8").quantize("int4")
    with pytest.raises(lw.ArgumentError, match="nothing to quantise"):
        layers(tmp_path, np.full((4, 32), np.inf, np.float32)).quantize("int8")


@pytest.mark.parametrize("size", [0, 1e-42, 1e-20, 1, 1e37])
def test_rounding_beats_the_plain_scale_at_any_magnitude(size):
    matrix = random_floats(50, 64) * np.float32(size)
    codes, scales = rounding.quantised(matrix, 8)
    blocks = matrix.reshape(50, 2, 32).astype(float)
    step = np.abs(blocks).max(-1, keepdims=True) / 127 + 1e-300
    ours, plain = codes * scales.astype(float)[..., None], np.rint(blocks / step) * step
    assert np.linalg.norm(ours - blocks) <= max(0.95 * np.linalg.norm(plain - blocks), 1e-38)
