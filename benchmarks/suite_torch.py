"""The fused kernels through `torch.compile`, beside Inductor; and `accelerate` beside eager."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import lanewise as lw
from benchmarks.harness import Row, duration, measure, race, report
from benchmarks.suite_fused import TORCH, workloads
from lanewise.torch import accelerate


def _cases() -> Iterator[tuple[str, Callable[..., Any], list[torch.Tensor]]]:
    for name, (formula, arrays) in workloads().items():
        tensors = [torch.from_dlpack(lw.asarray(array, copy=True)).clone() for array in arrays]
        torch.compiler.reset()
        yield name, lambda *args, formula=formula: formula(TORCH, *args), tensors


def _compiled(function: Callable[..., Any], backend: str) -> Callable[..., Any]:
    """Each backend gets a code object of its own, so that neither pays for the other's guards."""

    def call(*args: Any) -> Any:
        return function(*args)

    call.__code__ = call.__code__.replace()
    options = {"strict": True} if backend == "lanewise" else None
    return torch.compile(call, backend=backend, options=options)


def _first_calls(backend: str) -> dict[str, float]:
    times = {}
    for name, function, tensors in _cases():
        start = time.perf_counter()
        _compiled(function, backend)(*tensors)
        times[name] = time.perf_counter() - start
    return times


def cold_rows(cache: str) -> Iterator[Row]:
    """In a new process with empty caches. The first row includes each compiler's start."""
    environment = os.environ | {"LANEWISE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
    times = {}
    for backend in ("lanewise", "inductor"):
        command = [sys.executable, "-m", "benchmarks.suite_torch", backend]
        times[backend] = json.loads(subprocess.check_output(command, env=environment))
    for name, ours in times["lanewise"].items():
        yield Row(name, ours, {"Inductor": times["inductor"][name]})


def warm_rows() -> Iterator[Row]:
    for name, function, tensors in _cases():
        ours, theirs = (partial(_compiled(function, b), *tensors) for b in ("lanewise", "inductor"))
        want = function(*tensors)
        tolerance = {"rtol": 1e-5, "atol": 1e-4} if want.dtype == torch.float32 else {}
        check = partial(torch.testing.assert_close, expected=want, **tolerance)
        yield race(name, ours, {"Inductor": theirs}, check, limit=tensors[0].clone)


def _in_turns(compiled: Callable[[], Any], eager: Callable[[], Any]) -> tuple[float, float]:
    """The two times alone, added up, and the time of one after the other."""
    contenders = {"compiled": compiled, "eager": eager}
    times = measure(contenders | {"both": lambda: (compiled().shape, eager().shape)}, seconds=0.3)
    return times["compiled"] + times["eager"], times["both"]


def alternation() -> None:
    """After an eager operator, PyTorch's threads spin on the cores that a kernel wants.

    Inductor runs on those very threads, so its cost is that of the caches alone.
    """
    print("\n### Alternating with an eager operator\n")
    print("| Work | Each alone, added up | In turns | Cost | Inductor's cost |")
    print("|---|---|---|---|---|")
    for name, function, tensors in _cases():
        if name in ("`expm1`", "`a * tanh(log1p(exp(a)))`", "`softmax`, last dim"):
            ours, theirs = (
                _in_turns(partial(_compiled(function, backend), *tensors), tensors[0].sigmoid)
                for backend in ("lanewise", "inductor")
            )
            costs = (f"{together / apart - 1:+.0%}" for apart, together in (ours, theirs))
            print(f"| {' | '.join([name, *map(duration, ours), *costs])} |", flush=True)


def accelerated_rows() -> Iterator[Row]:
    generator = torch.Generator().manual_seed(0)
    stack, rows = (torch.randn(size, generator=generator) for size in ((31, 131_072), (64, 64)))
    classes = torch.randint(20, stack.shape, dtype=torch.uint8, generator=generator)
    for name, call in {
        "`median`, 31 x 131,072, dim 0": lambda: stack.median(0).values,
        "`mode`, uint8, the same": lambda: classes.mode(0).values,
        "`quantile(0.9)`, the same": lambda: stack.quantile(0.9, 0),
        "`topk(50)`, the same, dim 1": lambda: stack.topk(50).values,
        "`sort`, 64 x 64": lambda: rows.sort().values,
        "`topk(3)`, 64 x 64": lambda: rows.topk(3).values,
    }.items():
        want, theirs = call(), measure({"eager": call}, seconds=0.2)
        with accelerate():
            torch.testing.assert_close(call(), want)
            yield Row(name, measure({"ours": call}, seconds=0.2)["ours"], theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        report("First call through torch.compile, cold caches", cold_rows(cache))
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache  # spares compiling it all again
        report("Fused kernels through torch.compile", warm_rows())
    alternation()
    report("Eager PyTorch under accelerate()", accelerated_rows())


if __name__ == "__main__":
    print(json.dumps(_first_calls(sys.argv[1])))
