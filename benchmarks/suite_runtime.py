"""What a call costs besides its kernels: compiling, dispatch, new sizes and a busy machine."""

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

from benchmarks.harness import Row, duration, measure, race, report

_PROCESSES = 5
FUSED: dict[str, Callable[..., Any]] = {
    "`a * tanh(log1p(exp(a)))`": lambda xp, a, b: a * xp.tanh(xp.log1p(xp.exp(a))),
    "`remainder(minimum(maximum(a, b), 3b), 0.7b)`": lambda xp, a, b: xp.remainder(
        xp.minimum(xp.maximum(a, b), 3 * b), 0.7 * b
    ),
    "`exp(a - amax(a, 1)).sum(1)`": lambda xp, a, b: xp.exp(a - xp.amax(a, 1)[:, None]).sum(1),
}


def _library(name: str) -> tuple[Any, Any]:
    """A library's operators, and its `jit`."""
    if name == "XLA":
        import jax

        return jax.numpy, jax.jit
    import lanewise as lw

    return lw, lw.jit


def _first_calls(library: str, start: int) -> dict[str, float]:
    """Runs in a new process. The clock starts after the imports, with the data in place."""
    xp, jit = _library(library)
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


def _three_operators(library: str) -> tuple[Callable[..., Any], Callable[[Any], Any]]:
    xp, jit = _library(library)
    return jit(lambda a, b: xp.maximum(a * b + a, b)), xp.asarray


def call_rows() -> Iterator[Row]:
    (ours, as_tensor), (xla, as_jax) = map(_three_operators, ("lanewise", "XLA"))
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 64)).astype(np.float32)
    x, y, u, v = as_tensor(a), as_tensor(b), as_jax(a), as_jax(b)

    def check(result: Any) -> None:
        np.testing.assert_array_equal(result, np.maximum(a * b + a, b))

    yield race(
        "three operators on 64 elements",
        lambda: ours(x, y),
        {"XLA": lambda: xla(u, v).block_until_ready()},
        check,
    )
    yield race(
        "the same on NumPy arrays",
        lambda: ours(a, b),
        {"XLA": lambda: xla(a, b).block_until_ready()},
        check,
    )
    ones = np.ones(100_000, np.float32)
    lengths, xla_lengths = itertools.cycle(range(65, 2065)), itertools.count(65)

    def call(function: Callable[..., Any], length: int) -> Any:
        return np.asarray(function(ones[:length], ones[:length]))

    yield race(
        "the same with a new length",  # far more lengths than are remembered
        lambda: call(ours, next(lengths)),
        {"XLA": lambda: call(xla, next(xla_lengths))},
        lambda result: np.testing.assert_array_equal(result, np.full(65, 2)),
    )


def _mean_time(function: Callable[[], Any], seconds: float = 0.4) -> float:
    """A median would hide the calls that wait for a descheduled thread."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        function()
        calls += 1
    return elapsed / calls


def report_contention() -> None:
    import lanewise as lw

    threads = lw.get_num_threads()
    kernel = lw.jit(lambda a: lw.log1p(a * a))
    print("\n### With another process hogging a core\n")
    print(f"| `log1p(a * a)` | One thread | {threads} threads | With the hog | Over one thread |")
    print("|---|---|---|---|---|")
    for power in (15, 17, 20, 23):
        x = lw.asarray(np.ones(2**power, np.float32))
        times = []
        for count, hogs in [(1, 0), (threads, 0), (threads, 1)]:
            lw.set_num_threads(count)
            kernel(x)
            spin = "print(flush=True)\nwhile True: pass" if hogs else "print()"
            with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as hog:
                try:
                    hog.stdout.readline()
                    times.append(_mean_time(lambda x=x: kernel(x)))
                finally:
                    hog.kill()
        cells = " | ".join(map(duration, times))
        print(f"| 2^{power} elements, mean | {cells} | {times[2] / times[0]:.2f} |", flush=True)


def main() -> None:
    report("First call, cold cache, 1,024 x 1,024 float32", cold_rows())
    report("Call overhead under jit", call_rows())
    report_contention()
    start = {
        "import lanewise": lambda: subprocess.run(
            [sys.executable, "-c", "import lanewise"], check=True
        )
    }
    print(f"\nStarting Python and importing Lanewise takes {duration(*measure(start).values())}.")


if __name__ == "__main__":
    print(json.dumps(_first_calls(sys.argv[1], int(sys.argv[2]))))
