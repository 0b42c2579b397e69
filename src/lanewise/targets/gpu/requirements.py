"""What a kernel needs of a device."""

from __future__ import annotations

from lanewise.ir.dtypes import float64
from lanewise.ir.kernel import Function, Machine, walk

FLOAT64, LONG_ATOMICS = "float64", "64-bit atomics"
EXACT_DIVISION = "exact float32 division"  # and square root; kernels make up for its lack


def features(kernel: Function) -> set[str]:
    """The optional features that a kernel uses."""
    found = set()
    for i in [*kernel.arguments, *walk(kernel.entry)]:
        if any(value.type.dtype is float64 for value in (i, *i.args)):
            found.add(FLOAT64)
        if i.op == "atomic" and i.type.dtype.bits == 64:
            found.add(LONG_ATOMICS)
    return found


def shortfall(kernel: Function, machine: Machine) -> str | None:
    """What a machine lacks to run a kernel, if anything."""
    shared = sum(i.attr * i.type.dtype.itemsize for i in walk(kernel.entry) if i.op == "shared")
    if shared > machine.shared_bytes:
        return f"{shared} bytes of local memory"
    if kernel.group_size > machine.group_size:
        return f"work-groups of {kernel.group_size}"
    if 8 * (sum(a.type.pointer for a in kernel.arguments) + 1) > machine.argument_bytes:
        return "room for so many arguments"
    return min(features(kernel) & machine.lacks, default=None) if machine.lacks else None
