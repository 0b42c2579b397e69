"""The machine that runs a module's steps, in one call from Python. See `runtime.module`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lanewise.ir import lang
from lanewise.ir.dtypes import float64, int64, uint8
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.runtime import interrupts, kernel_cache, pool_code, spare_blocks
from lanewise.runtime.buffers import ARRAY_DATA
from lanewise.runtime.module import Arena, Header, Op
from lanewise.runtime.records import (
    ALIGNMENT,
    MAX_ARGUMENTS,
    Interpreter,
    Job,
    Pool,
    State,
    builtin_function,
)

# All in estimated cycles.
WORTH_SHARING = 36_000
_CHUNK = 12_000
_CLAIM = 400_000  # at most: each costs up to 1,000, but a slow thread holds up all that it took

_ROUND = 200  # the instructions that a loop's round counts as, besides its kernels'

# Asking an array for its address costs Python more than a small kernel takes, so the runner reads
# it, as the C macros PyTuple_GET_ITEM and PyArray_DATA do.
_FIRST_ITEM = tuple.__basicsize__ // 8


def _data(arrays: Pointer, slot: lang.Operand) -> Val:
    return lang.pointer_to(arrays[_FIRST_ITEM + slot], int64)[ARRAY_DATA]


def run_job(job: Pointer, pool: Pointer) -> Val:
    """Share the job if it is large and the pool is free. A second caller works by itself.

    Other callers take up cores too, so they count against the threads that a job is shared among.
    The status means nothing if the job `is_stopped`.
    """
    owned, status, threads = Var(0), Var(0), job[Job.THREADS]
    is_large = (threads > 1) & (job[Job.GRAIN] < job[Job.ITEMS])
    with lang.when(is_large):
        # `CALLERS` is only a count. `BUSY` is a lock, which hands the pool's words to each owner.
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


class _Instruction:
    """Builds the code that carries out one instruction. Each method is that of its `Op`."""

    def __init__(self, state: Pointer, job: Pointer, pool: Pointer, next_: Var, frame: Var) -> None:
        self._state, self._job, self._pool, self._next, self._frame = state, job, pool, next_, frame
        self._words = lang.pointer_to(next_.value, int64)
        self._registers = lang.pointer_to(frame.value, int64)

    def carry_out(self) -> None:
        """The commonest come first."""
        names = sorted((name for name in vars(Op) if name.isupper()), key=vars(Op).__getitem__)
        op = self._words[0]

        def among(name: str, *rest: str) -> None:
            with lang.when(op == getattr(Op, name)):
                getattr(self, name.lower())()
            if rest:
                with lang.otherwise():
                    among(*rest)

        among(*names)

    def _read(self, operand: lang.Operand) -> Val:
        return self._registers[self._words[operand]]

    def _give(self, result: Val, length: int) -> None:
        self._registers[self._words[1]] = result
        self._advance(length)

    def _advance(self, distance: lang.Operand) -> None:
        self._next.value = (self._words + distance).address()

    def _copy_places(self, count: int, target: Pointer) -> None:
        """These end an instruction, after the operand that counts them."""
        with lang.loop(0, self._words[count]) as k:
            target[k] = self._read(count + 1 + 2 * k) + self._read(count + 2 + 2 * k)
        self._advance(count + 1 + 2 * self._words[count])

    def _return_if(self, condition: Val, site: Val, fault: lang.Operand) -> None:
        self._state[State.SITE], self._state[State.FAULT] = site, fault
        lang.break_if(condition)

    def multiply_add(self) -> None:
        self._give(self._read(2) * self._read(3) * self._words[4] + self._read(5), 6)

    def positive(self) -> None:
        self._give(lang.greater(self._read(2), 0), 3)

    def divide(self) -> None:
        a, b = self._read(2), self._read(3)
        sign = a >> 63  # flipping a negative number's bits, and the quotient's, rounds it down
        self._give(lang.select(b > 0, (a ^ sign) // lang.greater(b, 1) ^ sign, 0), 4)

    def volume(self) -> None:
        a, b, limit = self._read(2), self._read(3), self._words[4]
        fits = a.to(float64) * b.to(float64) < limit.to(float64)
        self._give(lang.select(fits, a * b, limit), 5)

    def load(self) -> None:
        source, number = lang.pointer_to(self._read(2) + self._read(3), uint8), Var(0)
        with lang.when(self._words[4] != 0):
            number.value = (source[0] != 0).to(int64)
        with lang.otherwise():
            number.value = source.cast(int64)[0]
        self._give(number.value, 5)

    def jump(self) -> None:
        self._advance(lang.select(self._read(1) < 0, self._words[2], 3))

    def go_to(self) -> None:
        """Another thread may be linking. This acquires the size class that it has published."""
        self._next.value = (self._words + 1).atomic("load")
        lang.fetch_code_anew()

    def enter(self) -> None:
        distance = self._read(2)
        callee = self._registers + distance
        self._state[State.ENTERED] = self._words[1]
        callee[Header.ZERO], callee[Header.ONE], callee[Header.CALLER] = 0, 1, distance
        self._copy_places(5, callee + self._words[4])
        self._registers[Header.RESUME], self._frame.value = self._next.value, callee.address()
        start = (self._words + self._words[3]).address()
        self._next.value = lang.select(self._words[3] == 0, callee[Header.RESUME], start)

    def leave(self) -> None:
        """The outermost frame is its own caller."""
        distance = self._registers[Header.CALLER]
        caller = self._registers + -distance
        caller[Header.WORDS], caller[Header.CYCLES] = self._read(1), self._read(2)
        self._registers[Header.RESUME] = (self._words + 3).address()
        self._next.value = lang.select(distance == 0, 0, caller[Header.RESUME])
        self._frame.value = caller.address()
        lang.break_if(distance == 0)

    def ask(self) -> None:
        self._advance(2)
        self._return_if(self._words[0] == Op.ASK, self._words[1], 0)

    def poll(self) -> None:
        """Kernels that write the caller's memory are deaf, so such a round is listened after."""
        was_deaf = self._state[State.COMMITS] != 0
        self._state[State.COMMITS] = self._job[Job.COMMITS] = 0
        interrupts.pay(self._job, lang.select(was_deaf, interrupts.ALLOWANCE + 1, _ROUND))
        self._advance(1)
        lang.break_if(interrupts.is_stopped(self._job))

    def reserve(self) -> None:
        """The blocks of size classes come first, and serve each in its turn."""
        interpreter = lang.pointer_to(self._state[State.INTERPRETER], int64)
        number = self._words[4] + lang.select(self._registers[Header.CALLER] == 0, Arena.LATE, 0)
        block, room = self._state + State.WORDS + number, Var(0)
        threads = lang.lesser(self._read(3), self._job[Job.THREADS])
        size = self._read(2) * threads + spare_blocks.HEADER + ALIGNMENT
        with lang.when(block[0] != 0):
            room.value = spare_blocks.size_of(block[0])
        with lang.when(size > room.value):
            lang.call(interpreter[Interpreter.FREE], block[0])
            wanted = size + (room.value >> 1)  # in a loop it may grow in every round
            block[0] = address = spare_blocks.take(interpreter, wanted)
            self._return_if(address == 0, size, State.NO_MEMORY)
        self._give((block[0] + spare_blocks.HEADER + ALIGNMENT - 1) & -ALIGNMENT, 5)

    def listen(self) -> None:
        self._advance(1)
        with lang.when(self._state[State.LAUNCHES] > 0):
            interrupts.listen_at_once(self._job)
        lang.break_if(interrupts.is_stopped(self._job))

    def launch(self) -> None:
        state, job = self._state, self._job
        items, cycles = self._read(4), lang.greater(self._read(5), 1)
        self._copy_places(8, lang.pointer_to(job[Job.ARGUMENTS], int64))
        with lang.when(items > 0):
            job[Job.KERNEL] = self._words[self._words[2]]
            job[Job.ITEMS] = job[Job.GRAIN] = items
            with lang.when(items > (WORTH_SHARING - 1) // cycles):
                job[Job.GRAIN] = lang.greater(_CHUNK // cycles, 1)
                job[Job.MOST_ITEMS] = _CLAIM // cycles
            job[Job.SCRATCH], job[Job.SCRATCH_BYTES] = self._read(6), self._read(7)
            state[State.COMMITS] = job[Job.COMMITS] = state[State.COMMITS] | self._words[3]
            state[State.LAUNCHES] += 1
            fault = run_job(job, self._pool)
            returns = (fault | state[State.PAUSES] != 0) | interrupts.is_stopped(job)
            self._return_if(returns, self._words[1], fault)


def build(machine: Machine) -> Function:
    """run((state, *arrays), pool, threads): the number of launches, or -1 if it has not ended.

    It is a built-in function of Python, so it is entered, and returns, with the GIL held.
    """
    with lang.function("run", machine) as function:
        _, arguments, _ = lang.argument(), lang.pointer_argument(int64), lang.argument()
        arrays = lang.pointer_to(arguments[0], int64)
        state = lang.pointer_to(_data(arrays, 0), int64)
        with lang.loop(0, state[State.ARRAYS]) as slot:
            state[state[State.FIRST_ARRAY] + slot] = _data(arrays, slot + 1)
        state[State.ARRAYS] = 0
        next_, frame = Var(state[State.NEXT]), Var((state + state[State.FRAME]).address())
        interpreter = lang.pointer_to(state[State.INTERPRETER], int64)
        address, threads = (
            lang.call(interpreter[Interpreter.FROM_INT], arguments[k]) for k in (1, 2)
        )
        pool = lang.pointer_to(address, int64)
        with interrupts.native_call(interpreter, state[State.RELEASES_GIL] != 0) as job:
            job[Job.ARGUMENTS] = lang.local(int64, MAX_ARGUMENTS).address()
            job[Job.THREADS] = threads
            with lang.forever():
                _Instruction(state, job, pool, next_, frame).carry_out()
            state[State.NEXT], state[State.FRAME] = next_.value, frame.value - state.address() >> 3
            with lang.loop(0, lang.select(next_.value == 0, state[State.BLOCKS], 0)) as block:
                with lang.when((address := state[State.WORDS + block]) != 0):
                    spare_blocks.give_back(interpreter, address)
        result = Var(0)  # which tells Python to raise
        with lang.when(~interrupts.is_stopped(job)):
            launches = lang.select(next_.value == 0, state[State.LAUNCHES], -1)
            result.value = lang.call(interpreter[Interpreter.TO_INT], launches)
        lang.return_(result.value)
    return function


@functools.cache
def runner(*, optimise: bool = False) -> Callable[[tuple[Any, ...], int, int], int]:
    """Either can go on with the other's run. Only a loop repays the time that optimising takes."""
    address = kernel_cache.routine_address(build, optimise=optimise)
    return builtin_function(b"run", address)  # type: ignore[no-any-return]
