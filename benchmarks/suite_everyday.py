"""Everyday operators beside the faster of eager PyTorch and NumPy, to find where Lanewise loses.

By default each piece of work runs twice: its first variant on millions of elements, and one other
on tens of thousands.
"""

from __future__ import annotations

import argparse
import itertools
import random
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import lanewise as lw
from benchmarks.everyday import FAMILIES, Draw, Shape, Work, filled
from benchmarks.harness import Row, measure, report

_FUNCTIONAL = "pad", "avg_pool2d", "max_pool2d", "interpolate", "group_norm"
TORCH = SimpleNamespace(**vars(torch) | {name: getattr(functional, name) for name in _FUNCTIONAL})
DOORS = {
    "auto": "`jit` on tensors below a million elements, and `torch.compile` from there",
    "jit": "`jit` on tensors",
    "eager": "tensors with no `jit`",
    "numpy": "`jit` on NumPy's arrays",
    "compile": "`torch.compile`",
    "dynamic": "`torch.compile` with dynamic sizes",
}
_SMALL, _LARGE = 40_000, 4_000_000
_ALL_SIZES = [10**power for power in range(4, 9)]
_WORST = 15


@dataclass(frozen=True)
class Case:
    family: str
    work: Work
    shape: Shape
    dtype: str
    layout: str
    elements: int

    def __str__(self) -> str:
        shape = " x ".join(map(str, filled(self.shape, self.elements)))
        layout = "" if self.layout == "dense" else f", {self.layout}"
        return f"{self.family}: {self.work.name}, {shape} {self.dtype}{layout}"


def cases(options: argparse.Namespace) -> Iterator[Case]:
    for family in options.families or FAMILIES:
        for work in FAMILIES[family]:
            first, *others = itertools.product(work.shapes, work.dtypes, work.layouts)
            if options.vary:
                others = [v for v in others if sum(map(lambda a, b: a != b, v, first)) == 1]
            if options.all or options.vary:
                sizes = options.sizes or (_ALL_SIZES if options.all else [_LARGE])
                chosen = list(itertools.product([first, *others], sizes))
            elif options.sizes:
                chosen = [(first, size) for size in options.sizes]
            else:
                other = random.Random(work.name).choice(others or [first])
                chosen = [(first, _LARGE), (other, _SMALL)]
            for variant, size in chosen:
                case = Case(family, work, *variant, int(size))
                if re.search(options.k, str(case)):
                    yield case


def _ours(work: Work, door: str, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
    formula = work.formula
    if door == "numpy":
        return partial(lw.jit(lambda *args: work.in_numpy(*args), strict=True), *arrays)
    if door in ("jit", "eager"):
        function: Callable[..., Any] = lambda *args: formula(lw, *args)  # noqa: E731
        function = lw.jit(function, strict=True) if door == "jit" else function
        return partial(function, *map(lw.asarray, arrays))
    torch.compiler.reset()
    function = torch.compile(
        lambda *args: formula(TORCH, *args),
        backend="lanewise",
        dynamic=door == "dynamic",
        options={"strict": True},
    )
    return partial(function, *map(torch.from_numpy, arrays))


def _row(case: Case, door: str, seconds: float) -> Row:
    shape, work = filled(case.shape, case.elements), case.work
    arrays = work.operands(Draw(shape, case.dtype, case.layout, np.random.default_rng(0)))
    if door == "auto":
        door = "jit" if case.elements < 10**6 else "compile"
    if work.only_torch and door != "dynamic":
        door = "compile"
    ours = _ours(work, door, arrays)
    peers = {"PyTorch": partial(work.formula, TORCH, *map(torch.from_numpy, arrays))}
    if not work.only_torch:
        peers["NumPy"] = partial(work.in_numpy, *arrays)

    got, want = np.asarray(ours()), np.asarray(peers["NumPy" if door == "numpy" else "PyTorch"]())
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, str(case))
    elif not (np.array_equal(got, want) or np.allclose(got, want, 1e-3, 1e-4)):
        wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays)
        want = work.formula(TORCH, *map(torch.from_numpy, wide))  # a peer's long sums are far off
        np.testing.assert_allclose(got, want, 1e-3, 1e-4, err_msg=str(case))
    del got, want

    spinning = 0.2 if case.family == "products" else 0.02  # seconds, of OpenBLAS and of OpenMP
    pause = spinning if torch.get_num_threads() > 1 else 0
    times = measure({"lanewise": ours, **peers}, seconds, pause)
    return Row(str(case), times.pop("lanewise"), times)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.suite_everyday", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; by default all")
    parser.add_argument("-k", default="", help="only the rows whose names match this pattern")
    parser.add_argument("--sizes", nargs="+", type=float, help="numbers of elements, such as 1e6")
    parser.add_argument("--door", choices=DOORS, default="auto", help=str(DOORS))
    parser.add_argument("--vary", action="store_true", help="each shape, dtype and layout in turn")
    parser.add_argument("--all", action="store_true", help="all of their combinations: hours")
    parser.add_argument("--seconds", type=float, default=0.03, help="for each contender")
    options = parser.parse_args(arguments)
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)!r}")

    title = f"Everyday operators, through {DOORS[options.door]}"
    rows = report(title, (_row(case, options.door, options.seconds) for case in cases(options)))
    if len(rows) > _WORST:
        print("\n| Family | Geometric mean | Lowest |\n|---|---|---|")
        for family, members in itertools.groupby(rows, lambda row: row.name.partition(":")[0]):
            ratios = [row.ratio for row in members]
            print(f"| {family} | {statistics.geometric_mean(ratios):.2f} | {min(ratios):.2f} |")
        print("\n| The worst | Times the faster peer |\n|---|---|")
        for row in sorted(rows, key=lambda row: row.ratio)[:_WORST]:
            print(f"| {row.name} | {row.ratio:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
