"""Order statistics on a GPU, beside eager PyTorch there and a plain read.

LANEWISE_TEST_DEVICE names the device, by default "cuda". PyTorch races only on CUDA. ELEMENTS
lowers the size of every case, for a slow device.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from benchmarks.harness import duration, measure
from benchmarks.suite_gpu import chosen_device, torch_on
from lanewise.runtime import gpu

ELEMENTS = int(os.environ.get("ELEMENTS", 1 << 22))
LENGTHS = (9, 33, 64, 512, 1_024, 2_048, 2_049, 4_096, 65_536, 1 << 22)  # along the last dim
DEPTHS = (31, 365, 4_096)  # along the first
LONGEST_IN_ONE_KERNEL = 2_048  # above this, PyTorch's mode loops over rows on the host


class Work(NamedTuple):
    title: str
    dtype: str
    classes: int | None  # None for normally distributed values
    call: Callable[[Any, int], Any]  # on a tensor of either library; values come first
    target: Callable[[int], float] | None = None  # times PyTorch's speed, by the length


def _mode_target(length: int) -> float:
    return 10 if length > LONGEST_IN_ONE_KERNEL else 1


WORK = (
    Work("`mode`, uint8, 20 classes", "uint8", 20, lambda x, d: x.mode(d), _mode_target),
    Work("`mode`, int64, 1,000 classes", "int64", 1_000, lambda x, d: x.mode(d), _mode_target),
    Work("`mode`, float32, mostly distinct", "float32", None, lambda x, d: x.mode(d), _mode_target),
    Work("`median`, float32", "float32", None, lambda x, d: x.median(d), lambda _: 2),
    Work("`median`, int64, 1,000 classes", "int64", 1_000, lambda x, d: x.median(d), lambda _: 2),
    Work("`quantile(0.9)`, float32", "float32", None, lambda x, d: [x.quantile(0.9, d)]),
    Work("`topk(8)`, float32", "float32", None, lambda x, d: x.topk(8, d)),
    Work("`sort`, float32", "float32", None, lambda x, d: x.sort(dim=d, stable=True)),
)


def _shapes() -> Iterator[tuple[tuple[int, int], int]]:
    yield from (((ELEMENTS // n, n), 1) for n in LENGTHS if n <= ELEMENTS)
    yield from (((n, ELEMENTS // n), 0) for n in DEPTHS if n <= ELEMENTS)


def _times(work: Work, shape: tuple[int, int], dim: int, device: str) -> dict[str, float]:
    """Each call is waited for, since PyTorch's `mode` cannot help waiting."""
    rng = np.random.default_rng(0)
    data = rng.integers(0, work.classes, shape) if work.classes else rng.standard_normal(shape)
    data = data.astype(work.dtype)
    ours, expected = lw.asarray(data, device=device), work.call(lw.asarray(data), dim)
    for got, want in zip(work.call(ours, dim), expected, strict=True):
        np.testing.assert_array_equal(got, want)
    contenders = {
        "ours": lambda: (work.call(ours, dim), lw.synchronize()),
        "read": lambda: (ours.amax(), lw.synchronize()),
    }
    if torch := torch_on(device):
        theirs = torch.from_numpy(data).to(device)
        if "mode" not in work.title:  # on CUDA it may give another of equally frequent values
            np.testing.assert_allclose(work.call(theirs, dim)[0].cpu(), expected[0], 1e-5, 1e-6)
        contenders["torch"] = lambda: (work.call(theirs, dim), torch.cuda.synchronize(device))
    return measure(contenders, 0.15)


def main() -> None:
    if (device := chosen_device()) is None:
        return
    for work in WORK:
        print(f"\n### {work.title}, on {gpu.get(device).driver.hardware}\n")
        print("| Shape, dim | Lanewise | Eager PyTorch | Times as fast | Target | A read |")
        print("|---|---|---|---|---|---|")
        for shape, dim in _shapes():
            times, race = _times(work, shape, dim, device), ["", "", ""]
            if "torch" in times:
                ratio, target = times["torch"] / times["ours"], work.target
                verdict = ""
                if target is not None:
                    wanted = target(shape[dim])
                    verdict = f"{wanted:g}, {'met' if ratio >= wanted else 'missed'}"
                race = [duration(times["torch"]), f"{ratio:.1f}", verdict]
            name = f"{shape[0]:,} \N{MULTIPLICATION SIGN} {shape[1]:,}, {dim}"
            cells = [name, duration(times["ours"]), *race, duration(times["read"])]
            print(f"| {' | '.join(cells)} |", flush=True)
