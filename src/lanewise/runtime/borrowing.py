"""Runs jobs on another library's OpenMP threads, which would keep the pool's own off the cores.

OpenMP's threads spin for milliseconds after their work. A worker that wakes beside one gets half a
core, and is descheduled with a chunk in hand. OpenMP's barrier, though, waits even for a thread
that has no work and no core. So jobs go back to the pool while such waits would add up.
"""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from pathlib import Path

from lanewise.ir import lang
from lanewise.ir.dtypes import float64, int32, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.runtime import kernel_cache, pool_code, process, threads
from lanewise.runtime.records import Job, Loan, c_function
from lanewise.runtime.runner import run_job

_PENALTY = 20  # a wait in vain bars OpenMP for this many times as long, so it costs 5% at most
# In nanoseconds.
_USUAL_WAIT = 20_000  # what a barrier takes when every thread has a core
_CREDIT = 200_000_000  # of the bar, so that a lone hiccup costs nothing more
_SPINS = 32 * pool_code.SPINS  # the caller stays awake about as long as OpenMP's would
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags


def _nanoseconds(loan: Pointer) -> Val:
    return (lang.call(loan[Loan.CLOCK], returns=float64) * 1e9).to(int64)


def _member(machine: Machine) -> Function:
    """member(loan): what each of OpenMP's threads does. The caller is number 0."""
    with lang.function("member", machine) as function:
        loan = lang.pointer_argument(int64)
        number = lang.call(loan[Loan.THREAD_NUMBER], returns=int32).to(int64)
        mode = lang.swap_float_mode(0)
        with lang.when(number == 0):
            pool_code.run_chunks(loan, number, is_caller=True)
            pool_code.await_chunks(loan, _SPINS)  # OpenMP's barrier is deaf to signals
            loan[Loan.IDLE_SINCE] = _nanoseconds(loan)
        with lang.otherwise():
            pool_code.run_chunks(loan, number, is_caller=False)
        lang.swap_float_mode(mode)
    return function


def _share(machine: Machine) -> Function:
    """share(loan, job): as a pool's, with OpenMP's threads unless they are barred."""
    with lang.function("share", machine) as function:
        loan, job, status = lang.pointer_argument(int64), lang.pointer_argument(int64), Var(0)
        with lang.when(_nanoseconds(loan) >= loan[Loan.BARRED_UNTIL]):
            pool_code.offer(loan, job)
            default = lang.const(0, int32)  # a team of another size would stop or start threads
            lang.swap_float_mode(job[Job.FLOAT_MODE])  # for threads that this starts to inherit
            lang.call(loan[Loan.PARALLEL], loan[Loan.MEMBER], loan, default, default)
            lang.swap_float_mode(0)
            status.value = pool_code.status_of(loan)
            now = _nanoseconds(loan)
            waited = lang.greater(now - loan[Loan.IDLE_SINCE] - _USUAL_WAIT, 0)
            since = lang.greater(loan[Loan.BARRED_UNTIL], now - _CREDIT)
            loan[Loan.BARRED_UNTIL] = since + _PENALTY * waited
        with lang.otherwise():
            status.value = run_job(job, lang.pointer_to(loan[Loan.OWN_POOL], int64))
        lang.return_(status.value)
    return function


def _is_forked(processes: Path = Path("/proc")) -> bool:
    """There OpenMP would wait for ever for its parent's threads. Only Linux can rule that out.

    The fork may have come before this module was imported, so the system is asked too.
    """
    try:
        flags = int((processes / "self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        return True
    if flags == 0:  # gVisor has none. Only a fork has the addresses that its parent started with.
        with suppress(OSError):
            own, parents = (processes / name / "auxv" for name in ("self", str(os.getppid())))
            return process.saw_fork or own.read_bytes() == parents.read_bytes()
    return process.saw_fork or bool(flags & _FORKED_WITHOUT_EXEC)


class _Loan(threads.PoolRecord):
    """It has a pool's form, so the runner takes it for one."""

    def __init__(self, openmp: ctypes.CDLL, own_pool: int) -> None:
        super().__init__(_share)
        words = self.words
        words[Loan.MEMBER] = kernel_cache.routine_address(_member)
        words[Loan.OWN_POOL] = own_pool
        words[Loan.PARALLEL] = c_function("GOMP_parallel", openmp)
        words[Loan.THREAD_NUMBER] = c_function("omp_get_thread_num", openmp)
        words[Loan.CLOCK] = c_function("omp_get_wtime", openmp)
        if os.environ.get("OMP_WAIT_POLICY", "").strip().lower() == "passive":  # none spins
            words[Loan.BARRED_UNTIL] = int(int64.highest)


_loans: dict[str, _Loan | None] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loans.clear)


def ready(lender: str) -> tuple[int, int]:
    """As `threads.ready`, beside the loaded library at this path, which may link to OpenMP."""
    pool, count = threads.ready()
    if count > 1 and lender not in _loans:
        lends = not _is_forked() and hasattr(library := ctypes.CDLL(lender), "GOMP_parallel")
        _loans.setdefault(lender, _Loan(library, pool) if lends else None)
    loan = _loans.get(lender)
    return loan.address if loan else pool, count
