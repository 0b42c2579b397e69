"""Whole models, in strict mode."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randint, randn


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, 32, padding_idx=0), nn.Embedding(64, 32)
        self.block = nn.TransformerEncoderLayer(
            32, 4, 64, dropout=0, activation="gelu", batch_first=True, norm_first=True
        )
        self.head = nn.Linear(32, 50)

    def forward(self, tokens):
        length = tokens.shape[1]
        x = self.tokens(tokens) + self.places(torch.arange(length))
        hidden = torch.ones(length, length, dtype=torch.bool).triu(1)
        return self.head(self.block(x, hidden, is_causal=True)).transpose(1, 2)


def transformer():
    tokens = randint(0, 50, 4, 13)
    return Transformer(), tokens[:, :-1], tokens[:, 1:]


def cnn():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 12, 3, stride=2, groups=2),
        nn.GroupNorm(3, 12),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(48, 5),
    )
    return model, randn(6, 3, 16, 16), randint(0, 5, 6)


def train(model, wrap, inputs, labels, steps):
    loss_of = wrap(lambda: F.cross_entropy(model(inputs), labels))
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5), []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = loss_of()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


@pytest.fixture(params=[transformer, cnn])
def task(request):
    torch.manual_seed(0)
    return request.param()


def test_twenty_steps_follow_eager(task):
    model, inputs, labels = task
    twin = copy.deepcopy(model)
    want = train(twin, lambda f: f, inputs, labels, 20)
    with counting() as grown:
        got = train(model, compiled, inputs, labels, 20)
    assert want[-1] < 0.8 * want[0] and grown["fallbacks"] == 0
    assert got == pytest.approx(want, rel=1e-4)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-3, atol=1e-4)


def test_training_under_autocast(task):
    def autocast(function):
        return torch.autocast("cpu", torch.bfloat16)(function)

    model, inputs, labels = task
    want = train(copy.deepcopy(model), autocast, inputs, labels, 5)
    got = train(model, lambda f: autocast(compiled(f)), inputs, labels, 5)
    assert got == pytest.approx(want, rel=1e-2)


def test_channels_last_inference():
    torch.manual_seed(0)
    model, images, _ = cnn()
    features = model[:7].eval().requires_grad_(False).to(memory_format=torch.channels_last)
    assert_like_eager(features, images.contiguous(memory_format=torch.channels_last))


def test_new_lengths_of_a_transformer_compile_nothing():
    torch.manual_seed(0)
    model = Transformer().requires_grad_(False)
    run = compiled(model, dynamic=True)
    for batch, length in [(2, 20), (3, 21), (8, 64)]:  # matrix products have size classes
        assert_like_eager(model, randint(0, 50, batch, length), run=run)
    with counting() as grown:
        for batch, length in [(2, 22), (5, 40), (7, 63)]:
            assert_like_eager(model, randint(0, 50, batch, length), run=run)
    assert grown["compiles"] == 0


def test_models_of_one_shape_keep_their_own_weights():
    torch.compiler.reset()
    x, options = randn(3, 4), {"strict": True, "freeze": True}
    for model in (nn.Linear(4, 5), nn.Linear(4, 5)):
        with torch.no_grad():
            got = torch.compile(model, backend="lanewise", options=options)(x)
            torch.testing.assert_close(got, model(x))


@pytest.mark.parametrize("foreach", [False, True])
def test_a_compiled_optimiser(foreach):
    def optimised(wrap):
        weights = [nn.Parameter(randn(5, 3)), nn.Parameter(randn(7))]
        optimiser = torch.optim.AdamW(weights, lr=0.1, foreach=foreach)

        @wrap
        def step():
            nn.utils.clip_grad_norm_(weights, 1.0, foreach=foreach)
            optimiser.step()

        for seed in (1, 2, 3):
            for weight in weights:
                weight.grad = randn(*weight.shape, seed=seed)
            step()
        return weights

    torch.testing.assert_close(optimised(compiled), optimised(lambda f: f))


@pytest.mark.parametrize("dim", [0, 1])
def test_weight_norm(dim):
    v = randn(5, 19).requires_grad_()
    g = randn(*v.sum(1 - dim, keepdim=True).shape, seed=1).requires_grad_()
    assert_like_eager(torch._weight_norm, v, g, dim)


@pytest.mark.parametrize("leaves_the_region", [False, True])
def test_activations_are_saved_with_their_channels_last(leaves_the_region):
    def f(x, w):
        y = torch.nn.functional.conv2d(x, w, stride=2, padding=1)
        # PyTorch runs the gradient of i0e, on a view that needs the traced strides.
        return torch.special.i0e(y.view(2, -1)) if leaves_the_region else y.sin()

    layouts = []
    args = randn(2, 3, 6, 7).requires_grad_(), randn(9, 3, 3, 3, seed=1).requires_grad_()
    run = compiled(f, strict=not leaves_the_region)
    assert_like_eager(f, *args, run=run, rtol=1e-4, atol=1e-4)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: layouts.append(x.stride()), print):
        run(*args)
    assert leaves_the_region or (108, 1, 36, 9) in layouts
