"""The first call of a fused function beside XLA's, in new processes with empty caches."""

from __future__ import annotations

import importlib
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
_COMPILERS = {"lanewise": "lanewise.compiler.pipeline", "XLA": "jaxlib.xla_client"}
_SETUP = "setup"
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
    """Runs in a new process. A call is timed with the compiler imported and the data in place.

    What comes before is timed too, since the two libraries put off different things.
    """
    data = np.random.default_rng(0).uniform(0.5, 2, (2, 1024, 1024)).astype(np.float32)
    began = time.perf_counter()
    xp, jit = library_named(library)
    importlib.import_module(_COMPILERS[library])
    a, b = map(xp.asarray, data)
    times = {_SETUP: time.perf_counter() - began}
    for name in [*FUSED][start:] + [*FUSED][:start]:
        function = jit(lambda a, b, name=name: FUSED[name](xp, a, b))
        began = time.perf_counter()
        result = np.asarray(function(a, b))
        times[name] = time.perf_counter() - began
        np.testing.assert_allclose(result, FUSED[name](np, *data), rtol=1e-4, atol=1e-6)
    return times


def _in_new_process(library: str, start: int, bytecode: str) -> dict[str, float]:
    """With bytecode, as an installed package has."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, library, str(start)]
        environment = os.environ | {"LANEWISE_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu"}
        environment |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        times: dict[str, float] = json.loads(subprocess.check_output(command, env=environment))
    return times


def _samples(library: str, start: int, bytecode: str) -> Iterator[tuple[str, float]]:
    times = _in_new_process(library, start, bytecode)
    setup = times.pop(_SETUP)
    for order, (name, seconds) in enumerate(times.items()):
        yield f"{name}, {'a later' if order else 'the first'} compile of a process", seconds
        if not order:
            yield f"{name}, the first, with the imports", setup + seconds


def cold_rows(processes: int = _PROCESSES) -> Iterator[Row]:
    samples: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as bytecode:
        for library in _COMPILERS:
            _in_new_process(library, 0, bytecode)  # writes it
        for _, start, library in itertools.product(range(processes), range(len(FUSED)), _COMPILERS):
            for row, seconds in _samples(library, start, bytecode):
                samples.setdefault(row, {}).setdefault(library, []).append(seconds)
    for row, times in sorted(samples.items()):
        yield Row(
            row, statistics.median(times["lanewise"]), {"XLA": statistics.median(times["XLA"])}
        )


if __name__ == "__main__":
    print(json.dumps(_first_calls(sys.argv[1], int(sys.argv[2]))))
