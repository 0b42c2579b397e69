"""Single convolutions and a training step, in PyTorch's usual layout and with nothing frozen."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from benchmarks.harness import Row, race, report


class _Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 4
        self.path = nn.Sequential(
            *(nn.Conv2d(channels, narrow, 1, bias=False), nn.BatchNorm2d(narrow), nn.ReLU()),
            *(nn.Conv2d(narrow, narrow, 3, 1, 1, bias=False), nn.BatchNorm2d(narrow), nn.ReLU()),
            *(nn.Conv2d(narrow, channels, 1, bias=False), nn.BatchNorm2d(channels)),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.path(x) + x).relu()


def _small_resnet() -> nn.Module:
    stem = (
        nn.Conv2d(3, 128, 7, 2, 3, bias=False),
        nn.BatchNorm2d(128),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    )
    down = nn.Conv2d(128, 256, 3, 2, 1, bias=False), nn.BatchNorm2d(256), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10)
    return nn.Sequential(*stem, _Bottleneck(128), *down, _Bottleneck(256), _Bottleneck(256), *head)


LAYERS = {
    "3x3, 128 channels": (partial(nn.Conv2d, 128, 128, 3, 1, 1), (8, 128, 28, 28)),
    "3x3, stride 2": (partial(nn.Conv2d, 128, 256, 3, 2, 1), (8, 128, 28, 28)),
    "1x1, 512 to 128": (partial(nn.Conv2d, 512, 128, 1), (8, 512, 28, 28)),
    "7x7 stem": (partial(nn.Conv2d, 3, 64, 7, 2, 3), (4, 3, 224, 224)),
    "16x16 patches": (partial(nn.Conv2d, 3, 768, 16, 16), (4, 3, 224, 224)),
    "3x3, 32 groups": (partial(nn.Conv2d, 256, 256, 3, 1, 1, groups=32), (8, 256, 28, 28)),
    "3x3 depthwise": (partial(nn.Conv2d, 144, 144, 3, 1, 1, groups=144), (8, 144, 28, 28)),
    "3x3 to 3 channels": (partial(nn.Conv2d, 64, 3, 3, 1, 1), (1, 64, 128, 128)),
    "5x5 on one channel": (partial(nn.Conv2d, 1, 1, 5, 1, 2), (1, 1, 512, 512)),
    "1-D, dilated": (partial(nn.Conv1d, 128, 128, 3, 1, 4, 4), (2, 128, 3000)),
    "3-D": (partial(nn.Conv3d, 32, 32, 3, 1, 1), (1, 32, 16, 32, 32)),
    "4x4 transposed, stride 2": (partial(nn.ConvTranspose2d, 128, 64, 4, 2, 1), (4, 128, 28, 28)),
    "ResNet of 11 convolutions": (_small_resnet, (8, 3, 112, 112)),
}


def _call(model: Any, x: torch.Tensor, *, trains: bool) -> list[torch.Tensor]:
    with torch.set_grad_enabled(trains):
        y = model(x)
    wanted = [x] * x.requires_grad + [*model.parameters()]
    return [y, *torch.autograd.grad(y, wanted, y.detach())] if trains else [y]


def _error(found: list[torch.Tensor], exact: list[torch.Tensor]) -> float:
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(found, exact, strict=True))


def _check(found: list[torch.Tensor], eager: list[torch.Tensor], exact: list[torch.Tensor]) -> None:
    """One rounding can flip a ReLU and so move gradients, in eager too. Float64 is the judge."""
    assert _error(found, exact) <= max(1e-3, _error(eager, exact))


def rows(names: Sequence[str], *, trains: bool) -> Iterator[Row]:
    for name in names:
        torch.compiler.reset()
        torch.manual_seed(0)
        make, shape = LAYERS[name]
        model, x = make().train(trains), torch.randn(shape, requires_grad=trains and shape[1] > 3)
        compiled = torch.compile(model, backend="lanewise", options={"strict": True})
        ours, eager = (partial(_call, m, x, trains=trains) for m in (compiled, model))
        exact = _call(copy.deepcopy(model).double(), x.double(), trains=trains)
        yield race(name, ours, {"eager": eager}, partial(_check, eager=eager(), exact=exact))


def main(words: Sequence[str] = ()) -> None:
    names = [name for name in LAYERS if not words or any(word in name for word in words)]
    report("Convolution", rows(names, trains=False))
    report("Convolution and its gradients", rows(names, trains=True))


if __name__ == "__main__":
    main(sys.argv[1:])
