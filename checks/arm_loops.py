"""Counts the instructions of some inner loops on Arm, and how many of them touch the stack.

Each call runs here with kernels that are written for Arm's registers, and those are then compiled
for Arm. So this needs no such machine, and says nothing of its speed.

    python -m checks.arm_loops [name ...] [--show]
"""

import argparse
import re
from dataclasses import replace

import numpy as np

import lanewise as lw
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import kernels_built, using_isa

# Each with an instruction that tells its loop from the others.
CALLS = {
    "a + 2 * b": (lambda a: a + 2 * a.flip(0), "fadd"),
    "every other element": (lambda a: a[:, ::2] + 1, "fadd"),
    "every 11th element": (lambda a: a[:, ::11] + 1, "fadd"),
    "a * tanh(exp(a))": (lambda a: a * a.exp().tanh(), "fmla"),
    "sum": (lambda a: a.sum(1), "fadd"),
    "matrix product": (lambda a: a[:, :64] @ a[:, 64:1024].clone(), "fmla"),
    "a[a > 0.5]": (lambda a: a[a > 0.5], "tbl"),
    "median": (lambda a: a.median(1), "tbl"),
    "sort": (lambda a: a.sort(1).values, "tbl"),
}
_JUMP = re.compile(r"(?:b|b\.\w+|[ct]bn?z) .*?(\.LBB\w+)$")


def loops_of(assembly):
    """The instructions from each label to the first jump back to it, if they call nothing."""
    lines = [" ".join(line.partition("//")[0].split()) for line in assembly.splitlines()]
    labels = {}
    for position, line in enumerate(lines):
        if line.startswith(".LBB"):
            labels[line[:-1]] = position
        elif (jump := _JUMP.match(line)) and jump[1] in labels:
            loop = [x for x in lines[labels.pop(jump[1]) : position + 1] if x and x[0] != "."]
            labels.clear()
            if not any(x.startswith("blr") for x in loop):
                yield loop


def hottest_loop(function, mark):
    a = lw.asarray(np.random.default_rng(0).random((64, 5000), np.float32))
    host = replace(isa.available()["generic"], machine=isa.AARCH64.machine)
    with using_isa(host), kernels_built() as kernels:
        lw.jit(function)(a)
    texts = (native.assembly(print_module(x, isa.AARCH64), isa.AARCH64) for x in kernels)
    loops = (loop for text in texts for loop in loops_of(text))
    return max(loops, key=lambda loop: (sum(x.startswith(mark) for x in loop), -len(loop)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CALLS])
    parser.add_argument("--show", action="store_true", help="print each loop")
    options = parser.parse_args()
    print("| Inner loop, float32 | Instructions | Of those, on the stack |\n|---|---|---|")
    for name in options.names:
        loop = hottest_loop(*CALLS[name])
        print(f"| `{name}` | {len(loop)} | {sum('[sp' in x for x in loop)} |")
        print(*(f"    {x}\n" for x in loop if options.show), sep="", end="")


if __name__ == "__main__":
    main()
