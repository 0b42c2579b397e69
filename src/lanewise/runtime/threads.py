"""How many threads kernels use, and the workers themselves."""

from __future__ import annotations

import ctypes
import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from lanewise.errors import ArgumentError, DTypeError
from lanewise.ir.kernel import Function, Machine
from lanewise.runtime import kernel_cache, pool_code, process
from lanewise.runtime.records import Pool, Seat, c_function, keep_forever
from lanewise.targets.cpu import native

MAX_THREADS = 1024

_word = ctypes.c_ssize_t
_new_lock = ctypes.CFUNCTYPE(_word)(c_function("PyThread_allocate_lock"))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, _word, ctypes.c_int)(c_function("PyThread_acquire_lock"))
_start = ctypes.PYFUNCTYPE(ctypes.c_long, _word, _word)(c_function("PyThread_start_new_thread"))


class PoolRecord:
    """A `Pool` in memory."""

    def __init__(self, share: Callable[[Machine], Function]) -> None:
        self.words = (ctypes.c_int64 * (Pool.SEATS + MAX_THREADS * Seat.WORDS))()
        self.address = ctypes.addressof(self.words)
        self.words[Pool.SHARE] = kernel_cache.routine_address(share)
        self.words[Pool.ACQUIRE_LOCK] = c_function("PyThread_acquire_lock_timed")
        self.words[Pool.RELEASE_LOCK] = c_function("PyThread_release_lock")
        system, name = ("kernel32", "SwitchToThread") if os.name == "nt" else (None, "sched_yield")
        self.words[Pool.YIELD] = c_function(name, ctypes.CDLL(system))
        self.furnish(0)

    def furnish(self, number: int) -> int:
        """Make a seat ready for its thread, and return its address."""
        seat = Pool.SEATS + number * Seat.WORDS
        self.words[seat + Seat.LOCK] = lock = _new_lock()
        _acquire(lock, 1)  # from now on it is a semaphore that the seat's thread sleeps on
        self.words[seat + Seat.NUMBER], self.words[seat + Seat.POOL] = number, self.address
        return self.address + 8 * seat


class _Workers(PoolRecord):
    """Native threads that never touch the interpreter, so exit need not wait for them."""

    def __init__(self) -> None:
        super().__init__(pool_code.share)
        self.serve = kernel_cache.routine_address(pool_code.serve)
        self.seats = 1
        keep_forever(self)  # workers outlive even the interpreter's teardown

    def grow(self, count: int) -> None:
        while self.seats < count:
            seat = self.furnish(self.seats)
            self.seats += 1  # first, so that Ctrl-C cannot leave two threads in one seat
            _start(self.serve, seat)  # if the system refuses, the others take its chunks


_count: int | None = None
_workers: _Workers | None = None
_is_alone = ContextVar("is_alone", default=False)


def _forget_workers() -> None:
    global _workers
    _workers = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def ready() -> tuple[int, int]:
    """The pool's address and the thread count, with that many threads started."""
    global _workers
    count = _count or get_num_threads()
    if count == 1 or _is_alone.get():
        return 0, 1
    if _workers is None or _workers.seats < count:
        with native.LOCK:
            _workers = _workers or _Workers()
            _workers.grow(count)
    return _workers.address, count


@contextmanager
def alone() -> Iterator[None]:
    """Keep kernels on the calling thread, whose scheduler has other work for the other cores."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def set_num_threads(count: int) -> None:
    """Set how many threads a kernel may use, the calling one included. Results do not change."""
    global _count
    if not hasattr(count, "__index__"):
        raise DTypeError(f"set_num_threads: count must be an integer, not {count!r}")
    if not 1 <= count <= MAX_THREADS:
        raise ArgumentError(f"set_num_threads: count must be 1 to {MAX_THREADS}, not {count}")
    _count = operator.index(count)


def get_num_threads() -> int:
    """Return how many threads a kernel may use.

    It starts as `LANEWISE_NUM_THREADS`, or else as the number of CPUs that the process's affinity
    and its container's quota allow, and at most `OMP_NUM_THREADS`.
    """
    if _count is None:
        setting = os.environ.get("LANEWISE_NUM_THREADS", "").strip()
        if setting and not (setting.isdecimal() and 1 <= int(setting) <= MAX_THREADS):
            raise ArgumentError(f"LANEWISE_NUM_THREADS must be 1 to {MAX_THREADS}, not {setting!r}")
        share = int(process.SHARE) if process.SHARE.isdecimal() else 0
        set_num_threads(int(setting) if setting else min(usable_cpus(), share or MAX_THREADS))
    assert _count is not None
    return 1 if _is_alone.get() else _count


def usable_cpus(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_THREADS, *map(math.ceil, _quotas(root)))


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limits of this process's control groups and their ancestors (Linux, v1 and v2)."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape")
    except OSError:
        return
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for ancestor in (PurePosixPath(group), *PurePosixPath(group).parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor.relative_to("/")
            with suppress(OSError, ValueError):  # no such controller, or the limit is "max"
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield quota / period
