"""The thread pool's native code, in the kernel language.

Threads claim chunks from one atomic ticket, and read the job only once they hold a chunk of it.
So nobody waits for a worker that is late, asleep or descheduled without work in hand.

Every atomic is sequentially consistent, which on Arm costs no more than acquiring and releasing.
The comments say what each orders, since a test on x86 or in an emulator cannot show that.
"""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64, uint8
from lanewise.ir.kernel import Function, Machine, Watch
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.runtime import interrupts
from lanewise.runtime.records import FAULT_BITS, Job, Pool, Seat

# A ticket is (most, threads, first, end). The caller takes turns from the front and workers from
# the back, so that consecutive kernels tend to find their data in the same core's cache. The second
# half of the turns has its chunks in reverse, so that workers too read forwards, as prefetchers do.
_FIELD, _THREADS_FIELD = 20, 12
_FIELD_MASK = (1 << _FIELD) - 1
_MAX_CHUNKS = 1 << 17  # those of a job that has failed or been stopped are skipped one by one

# A pause takes 15 to 50 ns, so a thread stays ready for 100 us or so. That bridges the Python code
# between two kernels, and waking a sleeper takes about half as long.
SPINS = 4096
_SPINS_PER_YIELD = 256


def _seat(pool: Pointer, number: lang.Operand) -> Pointer:
    return pool + Pool.SEATS + lang.as_value(number) * Seat.WORDS


def _fields(ticket: Val) -> tuple[Val, Val, Val]:
    threads = (ticket >> 2 * _FIELD) & (1 << _THREADS_FIELD) - 1
    return threads, (ticket >> _FIELD) & _FIELD_MASK, ticket & _FIELD_MASK


def _turns_to_claim(ticket: Val) -> Val:
    """Half a thread's share of what is left, so that claims are few and the last ones short."""
    threads, first, end = _fields(ticket)
    most = ticket >> 2 * _FIELD + _THREADS_FIELD
    return lang.greater(lang.lesser((end - first) // (2 * threads), most), 1)


def _has_chunk(ticket: Val, number: Val) -> Val:
    threads, first, end = _fields(ticket)
    return (first < end) & (number < threads)


def _wake(pool: Pointer, number: lang.Operand) -> None:
    """The caller has changed what the sleeper waits for. See `_wait_until`."""
    seat = _seat(pool, number)
    with lang.when((seat + Seat.ASLEEP).atomic("load") != 0, rare=True):
        with lang.when((seat + Seat.ASLEEP).atomic("exchange", 0) != 0):
            lang.call(pool[Pool.RELEASE_LOCK], seat[Seat.LOCK])


def _wait_until(
    ready: Callable[[], Val], pool: Pointer, seat: Pointer, limit: int, job: Pointer | None = None
) -> None:
    """Spin, then sleep. A worker offers its core meanwhile, and a `job`'s caller heeds signals."""
    spins = Var(0)
    with lang.forever():
        lang.break_if(ready())
        lang.pause()
        spins.value += 1
        if job is None:
            with lang.when(spins.value % _SPINS_PER_YIELD == 0):
                lang.call(pool[Pool.YIELD], returns=int32)
        with lang.when(spins.value == limit):
            spins.value = 0
            # This writes the flag and reads the condition, and a waker does the reverse. Only one
            # order over all four accesses makes sure that at least one of the two sees the other.
            asleep = Var((seat + Seat.ASLEEP).atomic("exchange", 1) | 1)
            with lang.when(ready()):  # whoever clears the flag owes, or is spared, one release
                asleep.value = (seat + Seat.ASLEEP).atomic("exchange", 0) ^ 1
            with lang.when(asleep.value != 0):
                _sleep(pool, seat, job)


def _sleep(pool: Pointer, seat: Pointer, job: Pointer | None) -> None:
    timeout = lang.const(-1 if job is None else interrupts.PATIENCE_MICROSECONDS // 4)
    arguments = seat[Seat.LOCK], timeout, lang.const(0, int32)
    with lang.forever():
        lang.break_if(lang.call(pool[Pool.ACQUIRE_LOCK], *arguments, returns=int32) != 0)
        if job is not None:
            lang.call(job[Watch.ATTEND], job)


def call_kernel(job: Pointer, begin: Val, end: Val, thread: Val, watch: Pointer) -> Val:
    scratch = lang.pointer_to(job[Job.SCRATCH], uint8) + thread * job[Job.SCRATCH_BYTES]
    return lang.call(job[Job.KERNEL], job[Job.ARGUMENTS], begin, end, scratch, watch)


def _run_turns(pool: Pointer, first: Val, end: Val, number: Val, *, is_caller: bool) -> None:
    """The earliest chunk that fails gives the status, as if one thread had run them in order."""
    job, status = lang.pointer_to(pool[Pool.JOB], int64), pool + Pool.STATUS
    half, turn = (chunks := _chunks(job)) >> 1, Var(first)
    with lang.forever():
        lang.break_if(turn.value == end)
        is_forwards = turn.value < half
        count = lang.select(is_forwards, lang.lesser(end, half), end) - turn.value
        chunk = lang.select(is_forwards, turn.value, half + chunks - end)
        precedence = _FIELD_MASK - chunk << FAULT_BITS
        with lang.when((status.atomic("load") < precedence) & ~interrupts.is_stopped(job)):
            stop = lang.lesser((chunk + count) * job[Job.GRAIN], job[Job.ITEMS])
            watch = job if is_caller else interrupts.helper_watch(job)
            fault = call_kernel(job, chunk * job[Job.GRAIN], stop, number, watch)
            with lang.when(fault != 0, rare=True):
                status.atomic("max", precedence | fault)  # `PENDING` then publishes it
        turn.value += count


def run_chunks(pool: Pointer, number: Val, *, is_caller: bool) -> None:
    with lang.forever():
        ticket = (pool + Pool.TICKET).atomic("load")
        lang.break_if(~_has_chunk(ticket, number))
        count = _turns_to_claim(ticket)
        taken = ticket + (count << _FIELD if is_caller else -count)
        with lang.when((pool + Pool.TICKET).atomic("compare_exchange", ticket, taken) == ticket):
            # That has acquired what `offer` released: the job, and all that earlier kernels wrote.
            threads, first, end = _fields(ticket)
            with lang.loop(2 * number + 1, lang.lesser(2 * number + 3, threads)) as helper:
                _wake(pool, helper)  # each wakes two more, so no one pays for all the system calls
            if not is_caller:
                lang.fetch_code_anew()  # another thread has linked it, perhaps where other code was
            start = first if is_caller else end - count
            _run_turns(pool, start, start + count, number, is_caller=is_caller)
            # This releases the chunks' results. The caller acquires all of them by reading a zero,
            # since each update continues the release of the one before.
            was_last = (pool + Pool.PENDING).atomic("add", -count) == count
            if not is_caller:
                with lang.when(was_last):
                    _wake(pool, 0)


def _chunks(job: Pointer) -> Val:
    return (job[Job.ITEMS] + job[Job.GRAIN] - 1) // job[Job.GRAIN]


def offer(pool: Pointer, job: Pointer) -> None:
    job[Job.GRAIN] = grain = lang.greater(job[Job.GRAIN], job[Job.ITEMS] // _MAX_CHUNKS)
    chunks = _chunks(job)
    pool[Pool.JOB], pool[Pool.STATUS], pool[Pool.PENDING] = job.address(), 0, chunks
    threads = lang.lesser(job[Job.THREADS], chunks)
    limits = job[Job.MOST_ITEMS] // grain << _THREADS_FIELD | threads
    # No thread holds a chunk, so the plain stores above race with nothing. This releases them.
    (pool + Pool.TICKET).atomic("exchange", limits << 2 * _FIELD | chunks)


def await_chunks(pool: Pointer, spins: int = SPINS) -> None:
    """Have the caller wait until every chunk is finished."""
    job, pending = lang.pointer_to(pool[Pool.JOB], int64), pool + Pool.PENDING
    _wait_until(lambda: pending.atomic("load") == 0, pool, _seat(pool, 0), spins, job)


def status_of(pool: Pointer) -> Val:
    """After `await_chunks`, which has acquired it."""
    return pool[Pool.STATUS] & (1 << FAULT_BITS) - 1


def share(machine: Machine) -> Function:
    """share(pool, job): run a job on the caller and the workers, and return its status."""
    with lang.function("share", machine) as function:
        pool, job = lang.pointer_argument(int64), lang.pointer_argument(int64)
        offer(pool, job)
        run_chunks(pool, lang.const(0), is_caller=True)
        await_chunks(pool)
        lang.return_(status_of(pool))
    return function


def serve(machine: Machine) -> Function:
    """serve(seat): a worker's whole life."""
    with lang.function("serve", machine) as function:
        seat = lang.pointer_argument(int64)
        pool, number = lang.pointer_to(seat[Seat.POOL], int64), seat[Seat.NUMBER]
        ticket = pool + Pool.TICKET
        lang.swap_float_mode(0)  # a thread inherits that of the one that starts it
        with lang.forever():
            _wait_until(lambda: _has_chunk(ticket.atomic("load"), number), pool, seat, SPINS)
            run_chunks(pool, number, is_caller=False)
    return function
