"""How native code leaves Python and stays in touch with it: the GIL, signals, and the float mode.

Kernels call `attend` every so many instructions (see `targets.cpu.checkpoints`). On the main thread
that runs Python's signal handlers in mid-kernel, while the workers carry on. If a handler returns,
so does `attend`, and nothing is lost. If it raises, each thread leaves its kernel at its next call.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.ir.kernel import Function, Machine, Watch
from lanewise.ir.lang import Pointer, Val
from lanewise.runtime import kernel_cache
from lanewise.runtime.records import Interpreter, Job, c_function

ALLOWANCE = 1 << 20  # instructions: 0.1 ms of arithmetic, or 20 ms of cache misses
# Between looks at signals. Each takes the GIL, which a busy Python thread keeps for 5 ms.
PATIENCE_MICROSECONDS = 50_000

_TIME_UTC = 1


@contextmanager
def native_call(interpreter: Pointer, releases_gil: Val) -> Iterator[Pointer]:
    """The body of a function that Python calls with the GIL held. Yields its one `Job` record.

    Leave the block once `is_stopped`: a handler's exception is then set, for Python to raise.
    """
    job = lang.local(int64, Job.WORDS)
    job[Job.INTERPRETER], job[Watch.ATTEND] = interpreter.address(), interpreter[Interpreter.ATTEND]
    job[Watch.ALLOWANCE], job[Watch.JOB] = ALLOWANCE, job.address()
    for field in (Job.COMMITS, Job.STOPPED, Job.THREAD_STATE, Job.LOOKED_AT):
        job[field] = 0
    with lang.when(releases_gil):
        job[Job.THREAD_STATE] = lang.call(interpreter[Interpreter.SAVE_THREAD])
    job[Job.FLOAT_MODE] = lang.swap_float_mode(0)
    yield job
    lang.swap_float_mode(job[Job.FLOAT_MODE])
    with lang.when(job[Job.THREAD_STATE] != 0):
        lang.call(interpreter[Interpreter.RESTORE_THREAD], job[Job.THREAD_STATE])


def is_stopped(job: Pointer) -> Val:
    """The flag guards no data. It is atomic so that each look is a new one."""
    return (job + Job.STOPPED).atomic("load") != 0


def pay(job: Pointer, instructions: lang.Operand) -> None:
    """A checkpoint of the caller's between kernels, for a loop whose rounds may launch nothing."""
    job[Watch.ALLOWANCE] = left = job[Watch.ALLOWANCE] - instructions
    with lang.when(left < 0, rare=True):
        lang.call(job[Watch.ATTEND], job)


def helper_watch(job: Pointer) -> Pointer:
    """The watch of a thread other than the caller."""
    watch = lang.local(int64, Watch.WORDS)
    watch[Watch.ALLOWANCE], watch[Watch.JOB] = ALLOWANCE, job.address()
    watch[Watch.ATTEND] = lang.pointer_to(job[Job.INTERPRETER], int64)[Interpreter.ATTEND]
    return watch


def _microseconds(interpreter: Pointer) -> Val:
    time = lang.local(int64, 2)
    lang.call(interpreter[Interpreter.CLOCK], time, lang.const(_TIME_UTC, int32), returns=int32)
    return time[0] * 1_000_000 + (time + 1).cast(int32)[0].to(int64) // 1000


def _run_handlers(job: Pointer, interpreter: Pointer) -> None:
    """They run in the caller's own float mode, and may change it."""
    lang.swap_float_mode(job[Job.FLOAT_MODE])
    lang.call(interpreter[Interpreter.RESTORE_THREAD], job[Job.THREAD_STATE])
    raised = lang.call(interpreter[Interpreter.CHECK_SIGNALS], returns=int32) != 0
    (job + Job.STOPPED).atomic("exchange", raised.to(int64))
    lang.call(interpreter[Interpreter.SAVE_THREAD])
    job[Job.FLOAT_MODE] = lang.swap_float_mode(0)


def _is_main(interpreter: Pointer) -> Val:
    """Only the main thread has handlers. Another that took the GIL at exit would die mid-job."""
    ident = int32 if ctypes.sizeof(ctypes.c_ulong) == 4 else int64
    thread = lang.call(interpreter[Interpreter.THREAD_IDENT], returns=ident)
    return thread == interpreter[Interpreter.MAIN_THREAD].to(ident)


def listen_at_once(job: Pointer) -> None:
    """Run the handlers of pending signals, unless the call is too short to free the GIL."""
    interpreter = lang.pointer_to(job[Job.INTERPRETER], int64)
    with lang.when(job[Job.THREAD_STATE] != 0), lang.when(_is_main(interpreter)):
        _run_handlers(job, interpreter)


def _listen(job: Pointer) -> None:
    interpreter = lang.pointer_to(job[Job.INTERPRETER], int64)
    with lang.when(job[Job.THREAD_STATE] == 0):  # the call is longer than it was thought to be
        job[Job.THREAD_STATE] = lang.call(interpreter[Interpreter.SAVE_THREAD])
    with lang.when(_is_main(interpreter) & (job[Job.COMMITS] == 0)):
        now = _microseconds(interpreter)
        job[Job.LOOKED_AT] = last = lang.select(job[Job.LOOKED_AT] == 0, now, job[Job.LOOKED_AT])
        with lang.when(abs(now - last) >= PATIENCE_MICROSECONDS):  # the clock may be set back
            _run_handlers(job, interpreter)
            job[Job.LOOKED_AT] = _microseconds(interpreter)


def attend(machine: Machine) -> Function:
    """attend(watch): whether to stop. If so the allowance stays spent, and outer loops ask too."""
    with lang.function("attend", machine) as function:
        watch = lang.pointer_argument(int64)
        job = lang.pointer_to(watch[Watch.JOB], int64)
        with lang.when((watch.address() == job.address()) & ~is_stopped(job)):
            _listen(job)
        stops = is_stopped(job)
        watch[Watch.ALLOWANCE] = lang.select(stops, -1, ALLOWANCE)
        lang.return_(stops)
    return function


INTERPRETER = (ctypes.c_int64 * Interpreter.WORDS)()


def _note_main_thread() -> None:
    INTERPRETER[Interpreter.MAIN_THREAD] = threading.main_thread().ident or 0


if hasattr(os, "register_at_fork"):  # after `threading`'s own, which names the new main thread
    os.register_at_fork(after_in_child=_note_main_thread)


@functools.cache
def interpreter_address() -> int:
    """The address of this process's `Interpreter` record."""
    library, clock = ("ucrtbase", "_timespec64_get") if os.name == "nt" else (None, "timespec_get")
    INTERPRETER[Interpreter.CLOCK] = c_function(clock, ctypes.CDLL(library))
    INTERPRETER[Interpreter.ALLOCATE] = c_function("PyMem_RawMalloc")
    INTERPRETER[Interpreter.FREE] = c_function("PyMem_RawFree")
    if hasattr(mmap, "MADV_HUGEPAGE"):
        INTERPRETER[Interpreter.ADVISE] = c_function("madvise", ctypes.CDLL(library))
    INTERPRETER[Interpreter.FROM_INT] = c_function("PyLong_AsLongLong")
    INTERPRETER[Interpreter.TO_INT] = c_function("PyLong_FromLongLong")
    INTERPRETER[Interpreter.SAVE_THREAD] = c_function("PyEval_SaveThread")
    INTERPRETER[Interpreter.RESTORE_THREAD] = c_function("PyEval_RestoreThread")
    INTERPRETER[Interpreter.CHECK_SIGNALS] = c_function("PyErr_CheckSignals")
    INTERPRETER[Interpreter.THREAD_IDENT] = c_function("PyThread_get_thread_ident")
    INTERPRETER[Interpreter.ATTEND] = kernel_cache.routine_address(attend)
    _note_main_thread()
    return ctypes.addressof(INTERPRETER)
