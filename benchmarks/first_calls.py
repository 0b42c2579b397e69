"""The first call of a fused function beside XLA's, in new processes with empty caches."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.harness import Row

_PROCESSES = 5
FUSED: dict[str, Callable[..., Any]] = {
    "`a * tanh(log1p(exp(a)))`": lambda xp, a, b: a * xp.tanh(xp.log1p(xp.exp(a))),
    "`remainder(minimum(maximum(a, b), 3b), 0.7b)`": lambda xp, a, b: xp.remainder(
        xp.minimum(xp.maximum(a, b), 3 * b), 0.7 * b
    ),
    "`exp(a - amax(a, 1)).sum(1)`": lambda xp, a, b: xp.exp(a - xp.amax(a, 1)[:, None]).sum(1),
}


def library_named(name: str) -> tuple[Any, Any]:
    """A library's operators, and its `jit`."""
    if name == "XLA":
        import jax

        return jax.numpy, jax.jit
    import lanewise as lw

    return lw, lw.jit(strict=True)


def _first_calls(library: str, start: int) -> dict[str, float]:
    """Runs in a new process. The clock starts after the imports, with the data in place."""
    xp, jit = library_named(library)
    data = np.random.default_rng(0).uniform(0.5, 2, (2, 1024, 1024)).astype(np.float32)
    a, b = map(xp.asarray, data)
    times = {}
    for name in [*FUSED][start:] + [*FUSED][:start]:
        function = jit(lambda a, b, name=name: FUSED[name](xp, a, b))
        began = time.perf_counter()
        result = np.asarray(function(a, b))
        times[name] = time.perf_counter() - began
        np.testing.assert_allclose(result, FUSED[name](np, *data), rtol=1e-4, atol=1e-6)
    return times


def _in_new_process(library: str, start: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, library, str(start)]
        environment = os.environ | {"LANEWISE_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu"}
        times: dict[str, float] = json.loads(subprocess.check_output(command, env=environment))
    return times


def cold_rows(processes: int = _PROCESSES) -> Iterator[Row]:
    samples: dict[str, dict[str, list[float]]] = {}
    for _, start, library in itertools.product(
        range(processes), range(len(FUSED)), ("lanewise", "XLA")
    ):
        for order, (name, seconds) in enumerate(_in_new_process(library, start).items()):
            row = f"{name}, {'a later' if order else 'the first'} compile of a process"
            samples.setdefault(row, {}).setdefault(library, []).append(seconds)
    for row, times in sorted(samples.items()):
        yield Row(
            row, statistics.median(times["lanewise"]), {"XLA": statistics.median(times["XLA"])}
        )


if __name__ == "__main__":
    print(json.dumps(_first_calls(sys.argv[1], int(sys.argv[2]))))
