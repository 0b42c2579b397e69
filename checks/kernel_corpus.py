"""Calls that between them reach every family of the CPU's kernels, by the public API alone."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lanewise as lw
import lanewise.numpy as lnp

CASES: dict[str, Callable[[], None]] = {}


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def array(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def tensor(*shape: int, dtype: str = "float32") -> lw.Tensor:
    return lw.asarray(array(*shape, dtype=dtype))


@case
def eager() -> None:
    x, index = tensor(100, 100), tensor(100, dtype="int64")
    x + x.T, x.exp(), index // 3, x.to(lw.bfloat16), x.sum(0), x.sum(1), x.sum(), x.argmax(1)
    x.softmax(-1), x.cumsum(0), x.cumsum(1), x[index], x[x > 50], lw.cat([x, x], 1)
    x.index_add(0, index, x), lw.pad(x, (1, 2))
    x[1:3] = 0


@case
def fused() -> None:
    @lw.jit
    def normalise(x: lw.Tensor, scale: float) -> lw.Tensor:
        centred = x - x.mean("column")
        return (centred * scale / (centred * centred).mean("column").sqrt()).tanh()

    @lw.jit
    def step(x: lw.Tensor) -> None:
        x[1:-1] += 0.25 * (x[2:] + x[:-2])

    normalise(lw.asarray(array(30, 50), names=("row", "column")), 2.0)
    step(tensor(30, 50))
    lw.jit(lambda x: np.where(x > 3, np.sqrt(x), 0).sum(axis=0))(array(30, 50))


@case
def gradients() -> None:
    def loss(weight: lw.Tensor, x: lw.Tensor) -> lw.Tensor:
        return (x @ weight).relu().log_softmax(-1).sum()

    lw.grad(loss)(tensor(20, 10), tensor(30, 20))
    lw.grad(lambda x: x.median(1).values.sum())(tensor(30, 9))


@case
def selection() -> None:
    for shape in (64, 9), (64, 200), (4, 2000), (1, 40000):
        lnp.median(array(*shape), axis=1)
    lnp.nanquantile(array(4, 2000), np.linspace(0, 1, 20), axis=1)
    tensor(25, 64, dtype="uint8").nanmedian(0, nodata=7)
    tensor(4, 2000).quantile(0.3, 1), tensor(4, 2000).kthvalue(5, 1)
    lw.jit(lambda x: x.unfold(1, 5, 1).median(-1).values)(tensor(20, 100))


@case
def sorting() -> None:
    for shape in (64, 9), (64, 40), (8, 500), (1, 40000):
        lnp.sort(array(*shape))
    lnp.sort(array(8, 3000, dtype="uint8")), lnp.sort(array(1, 40000, dtype="uint8"))
    tensor(8, 500).sort(descending=True), tensor(8, 500).topk(5)


@case
def modes() -> None:
    for shape in (64, 9), (8, 500), (1, 40000):
        tensor(*shape, dtype="int32").mode()
    tensor(8, 500).nanmode(), tensor(1, 40000, dtype="uint8").mode()


@case
def windows() -> None:
    image, line = array(64, 64, dtype="uint8"), array(4, 2000)
    lnp.median_filter(image, 3), lnp.median_filter(image, 11), lnp.median_filter(array(64, 64), 11)
    lnp.mode_filter(image, 3), lnp.mode_filter(image, 11), lnp.median_filter(line, (1, 51))
    lnp.minimum_filter(image, 11), lnp.percentile_filter(image, 30, 3, nodata=0)
    lnp.move_median(line, 20), lnp.move_quantile(line, 20, q=0.3), lnp.move_median(line, 1000)


@case
def products() -> None:
    for m, k, n in (40, 50, 70), (40, 50, 4), (1, 100, 200), (200, 100, 2), (8, 9000, 8), (1, 9, 9):
        tensor(m, k) @ tensor(k, n)
    tensor(3, 20, 30, dtype="int32") @ tensor(3, 30, 20, dtype="int32")
    tensor(40, 50).to(lw.bfloat16) @ tensor(50, 70).to(lw.bfloat16)
    lw.jit(lambda a, b: (a @ b.T + 1).relu())(tensor(40, 50), tensor(70, 50))


@case
def backend() -> None:
    import torch
    from torch import nn

    network = nn.Sequential(
        nn.Conv2d(3, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 32, 3, groups=32),
        nn.Conv2d(32, 32, 3, groups=16), nn.AvgPool2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    ).eval()  # fmt: skip
    with torch.no_grad():
        for freeze in (False, True):
            options = {"freeze": freeze, "strict": True}
            torch.compile(network, backend="lanewise", options=options)(torch.ones(1, 3, 128, 128))


@case
def saved() -> None:
    import torch

    class Attention(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.linear, self.norm = torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            heads = self.linear(x).unflatten(-1, (4, 16)).transpose(1, 2)
            attend = torch.nn.functional.scaled_dot_product_attention
            heads = attend(heads, heads, heads, heads @ heads.mT > 0)
            return self.norm(attend(heads, heads, heads, is_causal=True).transpose(1, 2).flatten(2))

    dims = {"x": {1: torch.export.Dim("length", max=128)}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "attention.lw")
        lw.from_torch(Attention().eval(), (torch.ones(1, 8, 64),), dynamic_shapes=dims).save(path)
        program = lw.load(path)
        for length in (1, 40):
            program(array(1, length, 64))
