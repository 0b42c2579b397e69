"""Fused kernels, reductions, indexing and products on a GPU, beside a copy and eager PyTorch.

LANEWISE_TEST_DEVICE names the device, by default "cuda". PyTorch races only on CUDA.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks.harness import duration, measure
from lanewise.runtime import gpu

SIDE = int(os.environ.get("SIDE", "8192"))  # 256 MiB of float32, which no cache holds
CALLS = 8  # between waits, so that the wait's own latency is small beside them
TARGET = 0.8  # of a copy's bandwidth, for the elementwise rows

Case = tuple[str, Callable[..., Any], list[np.ndarray]]


def elementwise(rng: np.random.Generator, side: int) -> Iterator[Case]:
    a, b = rng.uniform(0.5, 2, (2, side, side)).astype(np.float32)
    yield "`a * b + 1`", lambda a, b: a * b + 1, [a, b]
    yield "`a * b + 1`, float16", lambda a, b: a * b + 1, [a.astype("f2"), b.astype("f2")]
    yield "`expm1`", lambda a: a.expm1(), [a]
    yield "`log1p`", lambda a: a.log1p(), [a]
    yield "`a * tanh(log1p(exp(a)))`", lambda a: a * a.exp().log1p().tanh(), [a]
    yield "`remainder` of clamps", lambda a, b: a.maximum(b).minimum(3 * b) % (0.75 * b), [a, b]
    yield "a row added to each", lambda a, row: a + row, [a, b[0]]
    yield "a transposed operand", lambda a, b: a + b.T, [a, b]


def others(rng: np.random.Generator, side: int) -> Iterator[Case]:
    a = rng.uniform(0.5, 2, (side, side)).astype(np.float32)
    index, corner = rng.integers(0, side, side), a[: side // 4, : side // 4].copy()
    yield "`sum`", lambda a: a.sum(), [a]
    yield "`sum`, last dim", lambda a: a.sum(1), [a]
    yield "`sum`, first dim", lambda a: a.sum(0), [a]
    yield "`softmax`, last dim", lambda a: a.softmax(1), [a]
    yield "`cumsum`, last dim", lambda a: a.cumsum(1), [a]
    yield "`index_select`", lambda a, index: a.index_select(0, index), [a, index]
    yield "`index_add`", lambda a, index: a.index_add(0, index, a), [a, index]
    yield f"`matmul`, {side // 4}³", lambda a: a @ a, [corner]


def _repeated(call: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[], None]:
    def run() -> None:
        for _ in range(CALLS):
            call()
        wait()

    return run


def torch_on(device: str) -> Any:
    if not device.startswith("cuda") or importlib.util.find_spec("torch") is None:
        return None
    import torch

    return torch if torch.cuda.is_available() else None


def _row(case: Case, device: str, copied: Any) -> tuple[str, float]:
    """The line to print, and the share of a copy's bandwidth."""
    name, function, arrays = case
    compiled, ours = lw.jit(function, strict=True), [lw.asarray(x, device=device) for x in arrays]
    result = np.asarray(compiled(*ours))
    np.testing.assert_allclose(result, compiled(*map(lw.asarray, arrays)), rtol=1e-4)
    contenders = {
        "ours": _repeated(lambda: compiled(*ours), lw.synchronize),
        "copy": _repeated(copied.copy, lw.synchronize),
    }
    if torch := torch_on(device):
        theirs = [torch.from_numpy(x).to(device) for x in arrays]
        np.testing.assert_allclose(result, function(*theirs).cpu(), rtol=2e-3, atol=1e-6)
        wait = lambda: torch.cuda.synchronize(device)  # noqa: E731
        contenders["torch"] = _repeated(lambda: function(*theirs), wait)
    times = {who: seconds / CALLS for who, seconds in measure(contenders).items()}
    rate = sum(x.nbytes for x in (*arrays, result)) / times["ours"]
    share = rate / (2 * copied.size * copied.itemsize / times["copy"])
    peer = duration(times["torch"]) if torch else ""
    return (
        f"| {name} | {duration(times['ours'])} | {peer} | {rate / 1e9:.3g} | {share:.0%} |",
        share,
    )


def chosen_device() -> str | None:
    try:
        return gpu.canonical(os.environ.get("LANEWISE_TEST_DEVICE", "cuda"))
    except lw.DeviceError as error:
        print(f"\nThe GPU suite did not run: {error}")
        return None


def main() -> None:
    if (device := chosen_device()) is None:
        return
    driver, rng = gpu.get(device).driver, np.random.default_rng(0)
    copied = lw.ones(SIDE, SIDE, device=device)._array
    for title, cases in (("Elementwise", elementwise), ("Other work", others)):
        print(f"\n### {title} on {driver.hardware}, {SIDE} x {SIDE}\n")
        print("| Work | Lanewise | Eager PyTorch | GB/s | Of a copy's |\n|---|---|---|---|---|")
        shares = []
        for case in cases(rng, SIDE):
            line, share = _row(case, device, copied)
            print(line, flush=True)
            shares.append(share)
        if cases is elementwise:
            met = sum(share >= TARGET for share in shares)
            print(f"\n{met} of {len(shares)} reach {TARGET:.0%} of a copy's bandwidth.")
