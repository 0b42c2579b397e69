"""Keeps the memory of a run's temporaries for the next run.

The C library would hand it back to the system, as it does a result's (see `runtime.recycling`).
The process has a slot for each power of two, which holds one block of at least that size. Whoever
exchanges a block out of its slot owns it.
"""

from __future__ import annotations

import ctypes
import mmap

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.runtime import interrupts, kernel_cache
from lanewise.runtime.records import HUGE_PAGES_FROM, Interpreter

HEADER = 8  # bytes, which hold the block's size
_SMALLEST = 17  # as a power of two: 128 KiB, below which glibc keeps memory by itself
# A slot starts with 0, and takes no block until one has come before: most calls never repeat.
_OPEN = 1


def _slot(interpreter: Pointer, size: Val) -> tuple[Pointer, Val]:
    """And whether there is one for this size."""
    number = 63 - _SMALLEST - lang.leading_zeros(size).to(int64)
    return interpreter + Interpreter.SPARES + number, (number >= 0) & (number < Interpreter.SLOTS)


def _free(interpreter: Pointer, address: Val) -> None:
    lang.call(interpreter[Interpreter.FREE], lang.select(address == _OPEN, 0, address))


def size_of(address: Val) -> Val:
    return lang.pointer_to(address, int64)[0]


def take(interpreter: Pointer, size: Val) -> Val:
    """The address of a block of at least so many bytes, its header included, or 0."""
    (slot, exists), address = _slot(interpreter, size), Var(0)
    with lang.when(exists), lang.when(slot.atomic("load") > _OPEN):
        with lang.when((spare := slot.atomic("exchange", _OPEN)) > _OPEN):
            with lang.when(size_of(spare) >= size):
                address.value = spare
            with lang.otherwise():
                _free(interpreter, spare)
    with lang.when(address.value == 0):
        address.value = fresh = lang.call(interpreter[Interpreter.ALLOCATE], size)
        with lang.when(fresh != 0):
            if hasattr(mmap, "MADV_HUGEPAGE"):
                with lang.when(size >= HUGE_PAGES_FROM):
                    pages = (fresh | mmap.PAGESIZE - 1) + 1, size - mmap.PAGESIZE
                    advice = lang.const(mmap.MADV_HUGEPAGE, int32)
                    lang.call(interpreter[Interpreter.ADVISE], *pages, advice, returns=int32)
            lang.pointer_to(fresh, int64)[0] = size
    return address.value


def give_back(interpreter: Pointer, address: Val) -> None:
    """The exchange releases what this run has written there to the run that takes it next."""
    (slot, exists), unwanted = _slot(interpreter, size_of(address)), Var(address)
    with lang.when(exists), lang.when(slot.atomic("compare_exchange", 0, _OPEN) != 0):
        unwanted.value = slot.atomic("exchange", address)
    _free(interpreter, unwanted.value)


def _empty(machine: Machine) -> Function:
    with lang.function("empty", machine) as function:
        interpreter = lang.pointer_argument(int64)
        with lang.loop(0, Interpreter.SLOTS) as number:
            _free(interpreter, (interpreter + Interpreter.SPARES + number).atomic("exchange", 0))
    return function


def routine() -> int:
    return kernel_cache.routine_address(_empty)


def release() -> None:
    """Other threads may be running, so this too must exchange."""
    words = interrupts.INTERPRETER
    if any(words[Interpreter.SPARES :]):
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine())(words)
