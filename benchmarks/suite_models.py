"""Whole pretrained models: steady speed, the first call, and generating text."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers

import lanewise as lw
from benchmarks import PEERS_NOTE
from benchmarks.harness import duration, measure
from benchmarks.models import CONTENDERS, DISTILGPT2, WORKLOADS, Runner, Workload

_HEADLINE = ["minilm", "distilgpt2", "resnet"]
_NEW_TOKENS = 50


def _header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n{PEERS_NOTE}| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def _each_call(runner: Runner, workload: Workload) -> list[Any]:
    return [runner(*inputs) for inputs in workload.calls]


def _check(name: str, runner: Runner, workload: Workload) -> None:
    for inputs in workload.calls:
        got, want = torch.as_tensor(runner(*inputs)), workload.model(*inputs)
        if got.dtype == torch.bfloat16:
            error = (got - want).norm() / want.norm()
            assert error < 0.05, f"{name} is off by {error:.1%}"
        else:
            torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3, msg=f"{name}: {{}}".format)


def steady(workloads: Sequence[Workload], peers: Sequence[str]) -> None:
    _header("Models: time, and its ratio to Lanewise's", "Model", "lanewise", *peers)
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for workload in workloads:
        torch.compiler.reset()
        calls = {}
        for name in ("lanewise", *peers):
            runner = CONTENDERS[name](workload)
            _check(name, runner, workload)
            calls[name] = partial(_each_call, runner, workload)
        times = measure(calls, seconds=1.5)
        for peer in peers:
            ratios[peer].append(times[peer] / times["lanewise"])
        cells = [f"{duration(times[peer])} ({ratios[peer][-1]:.2f})" for peer in peers]
        print(f"| {' | '.join([workload.name, duration(times['lanewise']), *cells])} |", flush=True)
        del workload.model
    means = [f"{statistics.geometric_mean(found):.2f}" for found in ratios.values()]
    print(f"| {' | '.join(['Geometric mean', '', *means])} |")


def first_call(workload: Workload, contender: str) -> float:
    model, inputs = workload.model, workload.calls[0]
    model(*inputs)  # reads the weights from disk
    start = time.perf_counter()
    CONTENDERS[contender](workload)(*inputs)
    return time.perf_counter() - start


def cold(workloads: Sequence[Workload], peers: Sequence[str]) -> None:
    names = ["lanewise", *(peer for peer in peers if peer.startswith("inductor"))]
    _header("First call through torch.compile, in a new process with empty caches", "Model", *names)
    for workload in workloads:
        times = []
        for name in names:
            command = [sys.executable, "-m", __spec__.name, workload.name, "--first-call", name]
            with tempfile.TemporaryDirectory() as cache:
                caches = {"LANEWISE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
                times.append(float(subprocess.check_output(command, env=os.environ | caches)))
        print(f"| {workload.name} | {' | '.join(map(duration, times))} |", flush=True)


def generation() -> None:
    prompt = transformers.AutoTokenizer.from_pretrained(DISTILGPT2)(
        "The history of the tensor compiler begins", return_tensors="pt"
    )
    settings = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS, "pad_token_id": 0}
    calls = {}
    for name in ("eager", "lanewise", "lanewise-unfrozen"):
        model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2).eval()
        if name != "eager":
            options = {"strict": True, "freeze": name == "lanewise"}
            model.forward = torch.compile(model.forward, backend="lanewise", options=options)
        calls[name] = partial(model.generate, **prompt, **settings, do_sample=False)
        assert torch.equal(calls[name](), calls["eager"]()), f"{name} gives other tokens"
    before = lw.counters()["compiles"]
    times = measure(calls, seconds=3)
    assert lw.counters()["compiles"] == before
    _header(f"distilgpt2 generates {_NEW_TOKENS} tokens with its cache", *times)
    print(f"| {' | '.join(map(duration, times.values()))} |")


@torch.no_grad()
def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite_models", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    peers = [name for name in CONTENDERS if name != "lanewise"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parts = ["steady", "cold", "generation"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--first-call", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if unknown := set(options.models).difference(WORKLOADS):
        parser.error(f"there is no model {min(unknown)!r}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if options.first_call:
        return print(first_call(WORKLOADS[options.models[0]], options.first_call))
    if "steady" in options.parts:
        names = options.models or [*_HEADLINE, "minilm-padded"]
        steady([WORKLOADS[name] for name in names], options.peers)
    if "cold" in options.parts:
        cold([WORKLOADS[name] for name in options.models or _HEADLINE], options.peers)
    if "generation" in options.parts:
        generation()


if __name__ == "__main__":
    main(sys.argv[1:])
