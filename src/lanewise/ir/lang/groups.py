"""What only GPUs have. Each thread of a work-group runs the kernel, with one lane."""

from __future__ import annotations

from lanewise.ir.dtypes import DType, int64, uint64
from lanewise.ir.kernel import VOID, Instruction, Type
from lanewise.ir.lang.builder import at_entry, current
from lanewise.ir.lang.memory import Pointer
from lanewise.ir.lang.values import Val


def group_number() -> Val:
    """Which of a launch's groups this is. They run in any order, and cannot wait for each other."""
    return current().pure(Val, "group_number", Type(int64))


def thread_number() -> Val:
    """Which of its group's threads this is."""
    return current().pure(Val, "thread_number", Type(int64))


def shared(dtype: DType, count: int) -> Pointer:
    """Uninitialised memory that a group's threads share: OpenCL's local, CUDA's shared."""
    with at_entry():
        return current().emit(Pointer, "shared", Type(dtype, pointer=True), attr=count)


def high_product(a: Val, b: Val) -> Val:
    """The upper half of the product of two uint64."""
    return current().pure(Val, "high_product", Type(uint64), a, b)


def barrier() -> None:
    """Wait for the whole group, and see all that it wrote. Every thread must come here, or none."""
    current().emit(Instruction, "barrier", VOID)
