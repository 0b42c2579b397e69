"""What a call costs besides its kernels: dispatch, new sizes, large arguments, a busy machine."""

from __future__ import annotations

import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.first_calls import library_named
from benchmarks.harness import Row, duration, measure, race, report


def _three_operators(library: str) -> tuple[Callable[..., Any], Callable[[Any], Any]]:
    xp, jit = library_named(library)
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


_GAIN = 0.5


def _with_globals(a: Any, b: Any) -> Any:
    return np.maximum(a * _GAIN, np.abs(b))


def report_overhead() -> None:
    """The kernels are so small that a call is all overhead."""
    import lanewise as lw

    a, b = np.random.default_rng(0).integers(-9, 9, (2, 8)).astype(np.float32)
    print("\n### A call of a pure function on 8 elements\n")
    print("| Function | `jit` | With `strict` | Plain |\n|---|---|---|---|")
    for name, function, args in [
        ("`a * b + a` of NumPy's arrays", lambda a, b: a * b + a, (a, b)),
        ("the same of tensors", lambda a, b: a * b + a, (lw.asarray(a), lw.asarray(b))),
        ("the same of an array and a float", lambda a, b: a * b + a, (a, 2.5)),
        ("`np.maximum(a * GAIN, np.abs(b))`, with globals", _with_globals, (a, b)),
    ]:
        forms = {"jit": lw.jit(function), "strict": lw.jit(function, strict=True), "": function}
        for form in forms.values():
            np.testing.assert_array_equal(form(*args), function(*args))
        times = measure({key: partial(form, *args) for key, form in forms.items()})
        print(f"| {name} | {' | '.join(map(duration, times.values()))} |", flush=True)


def _write_row(table: Any, row: Any, position: int) -> Any:
    table[position] = row
    return table[position - 3 : position + 1].sum(0)


def report_row_writes() -> None:
    import lanewise as lw

    write, row = lw.jit(_write_row, strict=True), np.ones(1024, np.float32)
    print("\n### Writing one row of an argument, and reading four\n")
    print("| Argument | Of 33 kB | Of 33 MB | Ratio |\n|---|---|---|---|")
    for name, convert in ("a NumPy array", np.asarray), ("a tensor", lw.asarray):
        calls = {}
        for rows in (8, 8192):
            table = np.full((rows, 1024), 2, np.float32)
            calls[f"{rows} rows"] = call = partial(write, convert(table), convert(row), 5)
            np.testing.assert_array_equal(call(), 7 * row)
            np.testing.assert_array_equal(table[5], row)
        small, large = measure(calls).values()
        print(f"| {name} | {duration(small)} | {duration(large)} | {large / small:.2f} |")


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
    report("Call overhead under jit", call_rows())
    report_overhead()
    report_row_writes()
    report_contention()
