"""An explanation as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import groupby

from lanewise.explain import summary as words
from lanewise.explain.code import KernelCode
from lanewise.explain.sources import Line
from lanewise.explain.steps import Fallback, Kernel
from lanewise.explain.summary import Summary


def as_text(summary: Summary, *, code: bool) -> str:
    lines = [summary.title, summary.totals()]
    if not summary.is_short:
        lines += ["", f"{'time':>9} {'share':>6} {'count':>6} {'bytes':>9}  kernel"]
        lines += [
            f"{words.duration(kind.seconds):>9} {summary.share(kind.seconds):6.1%} "
            f"{len(kind.steps):6} {words.moved(kind.steps):>9}  "
            f"{kind.name}: {kind.operators}"
            for kind in summary.kinds()
        ]
    shown: dict[KernelCode, int] = {}
    for step in summary.steps:
        if isinstance(step, Kernel):
            lines += ["", *_kernel(step, summary), *(_code(step, shown) if code else ())]
        elif isinstance(step, Fallback):
            lines += ["", f"fallback: {step.name}, {summary.time_of(step)}", *_source(step.line)]
        else:
            lines += ["", f"graph break: {step.reason}", *_source(step.line)]
    return "\n".join(map(words.printable, lines))


def _source(line: Line) -> list[str]:
    return [f"  {line.place}  {line.text}".rstrip()] if line.place else []


def _kernel(kernel: Kernel, summary: Summary) -> Iterator[str]:
    cost = f"{summary.time_of(kernel)}, {words.traffic(kernel)}"
    yield f"kernel {kernel.number}: {kernel.name}, {cost}"
    if len(kernel.launches) > 1:
        yield f"  launches: {words.launches(kernel)}"
    if kernel.fallback:
        yield f"  a fallback: it is copied to the CPU, because {kernel.fallback}"
    if kernel.reason:
        yield f"  separate because {kernel.reason}"
    for line, operations in groupby(kernel.operations, lambda operation: operation.line):
        yield from _source(line)
        for x in operations:
            yield "    " + "  ".join(filter(None, [x.text, x.types, words.elsewhere(x, kernel)]))


def _code(kernel: Kernel, shown: dict[KernelCode, int]) -> Iterator[str]:
    for code in kernel.launches:
        if code in shown:
            yield f"  code of {code.name}: as in kernel {shown[code]}"
        else:
            shown[code] = kernel.number
            yield f"  code of {code.name}:"
            yield from textwrap.indent(code.generated, "    ").splitlines()
