"""Unchanged NumPy programs under `lw.jit`, beside NumPy, Numba, JAX and `torch.compile`.

Each contender runs each program in a process of its own, since some never finish compiling.
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.harness import duration, wait
from benchmarks.programs import FAMILIES, PROGRAMS
from benchmarks.programs.answers import answer, assert_same_answer

PEERS = ("numba", "jax", "torch")
_SECONDS = 60  # for a process


def _compiled(contender: str, function: Any) -> Callable[..., Any]:
    if contender == "lanewise":
        import lanewise

        return lanewise.jit(function)
    if contender == "numba":
        import numba.extending

        for helper in list(function.__globals__.values()):
            if isinstance(helper, types.FunctionType) and helper.__module__ == function.__module__:
                numba.extending.register_jitable(helper)
        return numba.njit(function)
    if contender == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted = jax.jit(function)
        return lambda *arguments: jax.block_until_ready(jitted(*arguments))
    import torch

    return torch.compile(function)


def _median_time(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    wait()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 30):
        own = copy.deepcopy(arguments)
        start = time.perf_counter()
        function(*own)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _measure(contender: str, name: str) -> dict[str, float]:
    plain, make = PROGRAMS[name]
    arguments, compiled = make(np.random.default_rng(0)), _compiled(contender, plain)
    start = time.perf_counter()
    got = answer(compiled, arguments)
    first, own = time.perf_counter() - start, _median_time(compiled, arguments)
    assert_same_answer(got, answer(plain, arguments))
    return {"first": first, "own": own, "numpy": _median_time(plain, arguments)}


def _in_process(contender: str, name: str) -> dict[str, float] | None:
    """None if it fails, gives another answer, or runs out of time."""
    command = [sys.executable, "-m", __spec__.name, name, "--worker", contender]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"LANEWISE_CACHE_DIR": cache}
        try:
            output = subprocess.run(
                command, capture_output=True, check=True, timeout=_SECONDS, env=environment
            )
        except subprocess.SubprocessError:
            return None
    return json.loads(output.stdout.splitlines()[-1])


def _race(title: str, names: Sequence[str], peers: Sequence[str]) -> None:
    ratios: dict[str, list[float]] = {contender: [] for contender in ("lanewise", *peers)}
    print(f"\n### {title}\n\n| Program | NumPy | First call | {' | '.join(ratios)} |")
    print("|---" * (3 + len(ratios)) + "|")
    for name in names:
        results = {contender: _in_process(contender, name) for contender in ratios}
        ours = results["lanewise"]
        assert ours, f"Lanewise fails on {name}"
        cells = [name, duration(ours["numpy"]), duration(ours["first"])]
        for contender, result in results.items():
            if result:
                ratios[contender].append(result["numpy"] / result["own"])
            cells.append(
                f"{duration(result['own'])} ({ratios[contender][-1]:.1f})" if result else ""
            )
        print(f"| {' | '.join(cells)} |", flush=True)
    for contender, own in ratios.items():
        speed = (
            f", {statistics.geometric_mean(own):.1f} times NumPy (lowest {min(own):.2f})"
            if own
            else ""
        )
        print(f"\n{contender}: {len(own)} of {len(names)}{speed}")


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite_numpy", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"programs, or any of {', '.join(FAMILIES)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        return print(json.dumps(_measure(options.worker, *options.names)))
    for family, programs in FAMILIES.items():
        chosen = [x for x in programs if not options.names or {x, family} & {*options.names}]
        if chosen:
            _race(family, chosen, options.peers)


if __name__ == "__main__":
    main(sys.argv[1:])
