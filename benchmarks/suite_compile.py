"""What compiling costs: starting up, a first call, and graphs of ten times the usual size."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks import large_graphs
from benchmarks.first_calls import cold_rows
from benchmarks.harness import duration, measure, report

_FAMILIES = {family.__name__: family for family in (*large_graphs.FAMILIES, large_graphs.halving)}


def _first_call(name: str, size: int) -> float:
    """Runs in a new process, once the runtime's own routines are compiled."""
    import lanewise as lw
    from lanewise.tracing import tree

    lw.neg(np.ones(1 << 20, np.int8))
    if name in _FAMILIES:
        function, *arguments = _FAMILIES[name](size)
        compiled = lw.jit(lambda *tensors: function(lw, *tensors), strict=True)
        call = partial(compiled, *tree.map_leaves(lw.asarray, arguments))
    elif name == "scan":
        weight, xs = np.eye(64, dtype=np.float32), np.ones((size, 8, 64), np.float32)
        call = partial(lw.scan, lambda h, x: ((h @ weight + x).tanh(),) * 2, xs[0], xs)
    else:
        lengths = [k % 50 + 1 if name == "cat" else 4 for k in range(size)]
        call = partial(getattr(lw, name), [lw.asarray(np.ones(n, np.float32)) for n in lengths])
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _cold(name: str, size: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __name__, name, str(size)]
        environment = os.environ | {"LANEWISE_CACHE_DIR": cache}
        return float(json.loads(subprocess.check_output(command, env=environment)))


def report_start() -> None:
    programs = ["import numpy", "import lanewise", "import lanewise as lw; lw.ones(3).sum()"]
    with tempfile.TemporaryDirectory() as bytecode:  # as an installed package has
        environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, check=True, env=environment)
        times = measure({code: partial(run, [sys.executable, "-c", code]) for code in programs}, 3)
    print("\n### A new process\n\n| Program | Time | Over NumPy's import |\n|---|---|---|")
    for code, seconds in times.items():
        print(f"| `{code}` | {duration(seconds)} | {seconds / times[programs[0]]:.1f} |")


def report_first_calls() -> None:
    print("\n### First call, cold cache\n\n| Work | Time |\n|---|---|")
    for title, name, size in [
        ("`y = y[:n // 2] + y[n // 2:]`, 12 levels under `jit`", "halving", 12),
        ("a recurrence of 400 steps by `scan`", "scan", 400),
        ("the same of 40,000 steps", "scan", 40_000),
        ("eager `stack` of 3,000 small tensors", "stack", 3000),
        ("eager `cat` of 3,000 small tensors of 50 lengths", "cat", 3000),
    ]:
        print(f"| {title} | {duration(_cold(name, size))} |", flush=True)


def report_growth() -> None:
    print("\n### First call at ten times the size\n")
    print("| Graph | Steps | Time | At ten times | Ratio |\n|---|---|---|---|---|")
    for family, size in large_graphs.FAMILIES.items():
        name = family.__name__
        usual, large = _cold(name, size), _cold(name, 10 * size)
        cells = (
            name.replace("_", " "),
            size,
            duration(usual),
            duration(large),
            f"{large / usual:.1f}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    report_start()
    report_first_calls()
    report_growth()
    report("First call, cold cache, 1,024 x 1,024 float32", cold_rows())


if __name__ == "__main__":
    print(_first_call(sys.argv[1], int(sys.argv[2])))
