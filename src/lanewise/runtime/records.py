"""Structures of 64-bit words that Python fills in and the runtime's native code reads."""

from __future__ import annotations

import ctypes
from typing import Any

from lanewise.ir.kernel import Watch


def c_function(name: str, library: ctypes.CDLL = ctypes.pythonapi) -> int:
    """The address of a C function. CPython's own are the same on every operating system."""
    address = ctypes.cast(getattr(library, name), ctypes.c_void_p).value
    assert address is not None
    return address


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_FASTCALL = 0x80
keep_forever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(c_function("Py_IncRef"))


def builtin_function(name: bytes, address: int) -> Any:
    """Of native code that follows CPython's METH_FASTCALL. A call through ctypes costs far more."""
    keep_forever(definition := _MethodDefinition(name, address, _FASTCALL))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return new(c_function("PyCFunction_NewEx"))(ctypes.addressof(definition), None, None)


class Interpreter:
    """What native code needs of this process. It starts with the addresses of functions."""

    SAVE_THREAD, RESTORE_THREAD, CHECK_SIGNALS, THREAD_IDENT, CLOCK, ATTEND = range(6)
    ALLOCATE, FREE, ADVISE, FROM_INT, TO_INT, MAIN_THREAD, SPARES = range(6, 13)
    SLOTS = 10  # of spare blocks, the last for up to 128 MiB
    WORDS = SPARES + SLOTS


class Job:
    """One kernel over a range of items. The runner fills it in, and the pool's threads read it.

    One record serves a whole call. It starts with the caller's `Watch`, and what only that uses.
    """

    THREAD_STATE, FLOAT_MODE, LOOKED_AT = range(Watch.WORDS, Watch.WORDS + 3)
    COMMITS = 8  # the caller's arrays are being written, so signals must wait
    KERNEL, ARGUMENTS, ITEMS, GRAIN, SCRATCH, SCRATCH_BYTES, THREADS = range(16, 23)
    MOST_ITEMS = 23  # that a thread claims at once, unless one chunk has more
    INTERPRETER, STOPPED, WORDS = range(24, 27)


class Pool:
    """What threads share. Words that change often have a cache line to themselves."""

    SHARE, ACQUIRE_LOCK, RELEASE_LOCK, YIELD = range(4)  # function addresses
    BUSY = 16  # some caller owns the pool
    CALLERS = 24  # how many are in a large job, with the pool or without
    JOB, STATUS = 32, 33
    TICKET = 48  # the chunks that nobody has taken yet
    PENDING = 64  # the chunks that are not finished
    SEATS = 80


class Loan:
    """What a pool of borrowed threads has besides, in words that a `Pool` leaves free."""

    PARALLEL, THREAD_NUMBER, CLOCK, MEMBER, OWN_POOL = range(4, 9)  # addresses
    IDLE_SINCE, BARRED_UNTIL = 17, 18


class Seat:
    """One thread's part of the pool. Seat 0 is the caller's."""

    ASLEEP, LOCK, NUMBER, POOL = range(4)
    WORDS = 16


class State:
    """One run of a module. The address of each block follows, and then the frames."""

    INTERPRETER, RELEASES_GIL, PAUSES, BLOCKS = range(4)
    NEXT = 4  # the address of the next instruction, or 0 once the run has ended
    FRAME = 5  # where the current one starts
    ARRAYS, FIRST_ARRAY = 6, 7  # how many addresses are still to be read, and where they go
    LAUNCHES, COMMITS = 8, 9
    SITE, FAULT = 10, 11  # why the runner has returned
    ENTERED = 12  # the site of the last ENTER
    WORDS = 13
    NO_MEMORY = -1  # as a fault, whose site is then the number of bytes


MAX_ARGUMENTS = 2048
ALIGNMENT = 64
HUGE_PAGES_FROM = 1 << 22  # bytes, as in NumPy. They spare most of the faults on fresh memory.
FAULT_BITS = 16  # of the code that a kernel returns
