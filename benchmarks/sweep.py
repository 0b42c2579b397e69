"""Race median, mode and sort over slice lengths, kinds of data and instruction sets, and plot it.

Every case has about a million elements. The peers keep the host's best instruction set. "middle" is
the median without its indices, which also races `np.partition` and `np.sort`.
"""

from __future__ import annotations

import argparse
import hashlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import lanewise as lw
from lanewise.targets.cpu import isa

Case: TypeAlias = tuple[str, str, int]  # operator, kind of data, length
Outcome: TypeAlias = tuple[float, bytes]  # seconds, and a digest of the values

ELEMENTS = 1_000_000
LENGTHS = [2, 3, 4, 6, 10, 17, 27, 49, 65, 129, 257, 500, 769, 1500, 4000, 12_000, 33_000]
LENGTHS += [100_000, 300_000, 1_000_000]
KINDS = ("random", "sorted", "constant", "skewed")
DTYPES = {"median": "float32", "middle": "float32", "mode": "int64", "sort": "float32"}
_CLASSES = 1000
_SECONDS = 0.02
_FEWEST_CALLS = 3


def _data(case: Case, options: argparse.Namespace) -> Any:
    name, kind, length = case
    rng, shape = np.random.default_rng(length), (ELEMENTS // length, length)
    x = np.full(shape, 0.5) if kind == "constant" else rng.random(shape)
    x = np.sort(x) if kind == "sorted" else x**12 if kind == "skewed" else x
    dtype = np.dtype(options.dtype or DTYPES[name])
    if dtype.kind != "f":
        x = x * min(_CLASSES, np.iinfo(dtype).max)
    return x.astype(dtype, order="F" if options.columns else "C")


def _outcome(call: Callable[[], Any]) -> Outcome:
    values, times = np.asarray(call()[0]), []
    while len(times) < _FEWEST_CALLS or sum(times) < _SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), hashlib.sha1(values.tobytes()).digest()


def _cases(options: argparse.Namespace) -> Iterator[tuple[Case, Any]]:
    for case in product(options.operators, KINDS, options.lengths):
        yield case, _data(case, options)


def _ours(options: argparse.Namespace) -> dict[Case, Outcome]:
    middle = lw.jit(lambda x, dim: x.median(dim)[:1])
    return {
        case: _outcome(partial(getattr(lw, case[0], middle), lw.asarray(x), 1))
        for case, x in _cases(options)
    }


def _in_numpy(name: str, x: Any) -> list[Callable[[], Any]]:
    """Its median has no indices, and its argsort no values."""
    median, rank = partial(np.median, x, 1), (x.shape[1] - 1) // 2
    idioms = [lambda: np.partition(x, rank, 1)[:, rank], lambda: np.sort(x, 1)[:, rank]]
    calls = {"median": [median], "middle": [median, *idioms], "sort": [partial(np.argsort, x, 1)]}
    return calls.get(name, [])


def _fastest_peer(options: argparse.Namespace) -> dict[Case, Outcome]:
    """PyTorch gives the right values."""
    import torch

    outcomes = {
        case: _outcome(partial(getattr(torch, case[0], torch.median), torch.from_numpy(x), 1))
        for case, x in _cases(options)
    }
    for case, x in _cases(options):  # apart, since PyTorch's threads spin after each call
        seconds, digest = outcomes[case]
        others = [_outcome(call)[0] for call in _in_numpy(case[0], x)]
        outcomes[case] = min([seconds, *others]), digest
    return outcomes


def _in_own_process(function: Callable[..., Any], options: argparse.Namespace) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, (options,))


def _plot(ratios: dict[str, dict[Case, float]], options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    figure = Figure((4 * len(options.operators), 3 * len(ratios) + 0.5), layout="constrained")
    grid = figure.subplots(len(ratios), len(options.operators), sharey=True, squeeze=False)
    for row, (target, found) in zip(grid, ratios.items()):
        for axes, name in zip(row, options.operators):
            for kind in KINDS:
                axes.loglog(LENGTHS, [found[name, kind, n] for n in LENGTHS], ".-", label=kind)
            axes.axhline(1, color="black", linewidth=1)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set_title(f"{name}, {options.dtype or DTYPES[name]}, {target}")
            axes.grid(alpha=0.3)
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("Slice length")
    figure.supylabel("Times as fast as the faster of PyTorch and NumPy")
    figure.savefig(options.output, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--operators", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--dtype", help="by default float32, and int64 for mode")
    parser.add_argument("--columns", action="store_true", help="lay the slices side by side")
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS, help="plots nothing")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/sweep.png")
    options = parser.parse_args()

    peer, ratios = _in_own_process(_fastest_peer, options), {}
    print("| Operator | Instruction set | Geometric mean | Lowest | At |\n|---|---|---|---|---|")
    for target in list(isa.available())[:2]:
        os.environ["LANEWISE_ISA"] = target
        ours = _in_own_process(_ours, options)
        if wrong := [case for case in ours if ours[case][1] != peer[case][1]]:
            raise AssertionError(f"with {target}, values differ from PyTorch's in {wrong}")
        found = ratios[target] = {case: peer[case][0] / ours[case][0] for case in ours}
        for name in options.operators:
            own = {case: ratio for case, ratio in found.items() if case[0] == name}
            mean, worst = statistics.geometric_mean(own.values()), min(own, key=own.__getitem__)
            print(
                f"| {name} | {target} | {mean:.1f} | {own[worst]:.1f} | {worst[1]}, {worst[2]:,} |"
            )
    if options.lengths is LENGTHS:
        _plot(ratios, options)


if __name__ == "__main__":
    main()
