"""The native loop that runs all of a plan's launches in one call from Python."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.runtime import interrupts, kernel_cache, pool_code
from lanewise.runtime.device_array import DeviceArray
from lanewise.runtime.records import ALIGNMENT, FAULT_BITS, MAX_ARGUMENTS, Job, Plan, Pool, Step
from lanewise.targets.cpu import isa

# Asking an array for its address costs Python more than a small kernel takes, so the runner reads
# it, as the C macros PyTuple_GET_ITEM and PyArray_DATA do.
_FIRST_ITEM = tuple.__basicsize__ // 8
_ARRAY_DATA = object.__basicsize__ // 8


def address_of(array: object) -> int:
    if type(array) is DeviceArray:
        return array.address
    return ctypes.c_size_t.from_address(id(array) + 8 * _ARRAY_DATA).value


# Stands in for an array whose memory another library owns: ctypes keeps its address in that place.
memory_at: Callable[[int], object] = (ctypes.c_char * 0).from_address


def _data(arrays: Pointer, slot: Val) -> Val:
    return lang.pointer_to(arrays[_FIRST_ITEM + slot], int64)[_ARRAY_DATA]


def _resolve_arguments(step: Pointer, arrays: Pointer, arena: Val, arguments: Pointer) -> None:
    with lang.loop(0, step[Step.ARGUMENTS]) as i:
        slot, addend = step[Step.WORDS + 2 * i], step[Step.WORDS + 2 * i + 1]
        base = Var(lang.select(slot == Step.IN_ARENA, arena, 0))
        with lang.when(slot >= 0):
            base.value = _data(arrays, slot)
        arguments[i] = base.value + addend


def run_job(job: Pointer, pool: Pointer) -> Val:
    """Share the job if it is large and the pool is free. A second caller works by itself.

    Other callers take up cores too, so they count against the threads that a job is shared among.
    The status means nothing if the job `is_stopped`.
    """
    owned, status, threads = Var(0), Var(0), job[Job.THREADS]
    is_large = (threads > 1) & (job[Job.GRAIN] < job[Job.ITEMS])
    with lang.when(is_large):
        job[Job.THREADS] = spare = threads - (pool + Pool.CALLERS).atomic("add", 1)
        with lang.when(spare > 1):
            owned.value = (pool + Pool.BUSY).atomic("exchange", 1) ^ 1
    with lang.when(owned.value != 0):
        status.value = lang.call(pool[Pool.SHARE], pool, job)
        (pool + Pool.BUSY).atomic("exchange", 0)
    with lang.otherwise():
        status.value = pool_code.call_kernel(job, lang.const(0), job[Job.ITEMS], lang.const(0), job)
    with lang.when(is_large):
        job[Job.THREADS] = threads
        (pool + Pool.CALLERS).atomic("add", -1)
    return status.value


def build(machine: Machine) -> Function:
    """run(plan, arrays, pool, threads). It is entered, and returns, with the GIL held."""
    with lang.function("run", machine) as function:
        plan, arrays, pool = (lang.pointer_argument(int64) for _ in range(3))
        threads = lang.argument()
        arguments, arena, status = lang.local(int64, MAX_ARGUMENTS), Var(0), Var(0)
        with lang.when(plan[Plan.ARENA] >= 0):
            arena.value = (_data(arrays, plan[Plan.ARENA]) + ALIGNMENT - 1) & -ALIGNMENT
        interpreter = lang.pointer_to(plan[Plan.INTERPRETER], int64)
        with interrupts.native_call(interpreter, plan[Plan.RELEASES_GIL] != 0) as job:
            job[Job.ARGUMENTS], job[Job.THREADS] = arguments.address(), threads
            job[Job.SCRATCH] = arena.value + plan[Plan.SCRATCH]
            position = Var(Plan.WORDS)
            with lang.loop(0, plan[Plan.STEPS]) as number:
                step = plan + position.value
                position.value += Step.WORDS + 2 * step[Step.ARGUMENTS]
                _resolve_arguments(step, arrays, arena.value, arguments)
                job[Job.KERNEL], job[Job.ITEMS] = step[Step.KERNEL], step[Step.ITEMS]
                job[Job.GRAIN], job[Job.SCRATCH_BYTES] = step[Step.GRAIN], step[Step.SCRATCH_BYTES]
                job[Job.COMMITS] = step[Step.COMMITS]
                fault = run_job(job, pool)
                status.value = lang.select(fault == 0, 0, number << FAULT_BITS | fault)
                lang.break_if((fault != 0) | interrupts.is_stopped(job))
        lang.return_(status.value)
    return function


@functools.cache
def runner() -> Callable[..., int]:
    library = kernel_cache.load_routine(build(isa.host().machine))
    word = ctypes.c_int64
    run = ctypes.PYFUNCTYPE(word, ctypes.c_char_p, ctypes.py_object, word, word)(library.address)
    run.library = library  # type: ignore[attr-defined]  # keeps the code mapped
    return run
