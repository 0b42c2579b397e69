"""Loops, branches, variables and calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.errors import CompilerBugError
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.kernel import VOID, Function, Instruction, Type
from lanewise.ir.lang.builder import current
from lanewise.ir.lang.values import Operand, Val, as_value, const, splat


class Var:
    """A register that loops and branches may change: `total.value += x`."""

    def __init__(self, initial: Operand) -> None:
        initial = as_value(initial)
        self._cell = current().emit(Val, "var", initial.type, initial)

    @property
    def value(self) -> Val:
        return current().emit(Val, "read", self._cell.type, self._cell)

    @value.setter
    def value(self, new: Operand) -> None:
        dtype, lanes, _ = self._cell.type
        new = splat(new, lanes) if isinstance(new, Val) else const(new, dtype, lanes)
        current().emit(Instruction, "write", VOID, self._cell, new)


@contextmanager
def _nested(op: str, kind: str, *args: Instruction, attr: object = None) -> Iterator[Val]:
    """A block owned by a new instruction, which is appended last so that values can be hoisted."""
    builder = current()
    outer = builder.blocks[-1]
    with builder.block(kind) as body:
        owner = builder.detached(Val, op, Type(int64) if op == "for" else VOID, args, attr, body)
        owner.bodies = (body,)
        yield owner
    outer.instructions.append(owner)


@contextmanager
def loop(start: Operand, stop: Operand, step: Operand = 1, *, brief: bool = False) -> Iterator[Val]:
    """`for i in range(start, stop, step)` over int64, with a positive step.

    A kernel can be stopped within any loop. A `brief` one is spared the cost of that: it promises
    no more than some hundreds of rounds, for a reason that its bounds do not show.
    """
    bounds = (as_value(x).to(int64) for x in (start, stop, step))
    with _nested("for", "loop", *bounds, attr="brief" if brief else None) as index:
        yield index


@contextmanager
def forever(*, brief: bool = False) -> Iterator[None]:
    """`while True`. Leave it with `break_if`."""
    with _nested("forever", "loop", attr="brief" if brief else None):
        yield


@contextmanager
def when(condition: Val, *, rare: bool = False) -> Iterator[None]:
    """`if condition`, on a scalar. A `rare` branch is laid out away from the hot path."""
    with _nested("if", "branch", condition, attr="rare" if rare else None):
        yield


@contextmanager
def otherwise() -> Iterator[None]:
    """The `else` of the `when` block that has just ended."""
    outer = current().blocks[-1].instructions
    branch = outer.pop()  # what this block emits `at_entry` must come before it
    if branch.op != "if" or len(branch.bodies) != 1:
        raise CompilerBugError("`otherwise` must directly follow a `when` block")
    with current().block("branch") as body:
        yield
    branch.bodies += (body,)
    outer.append(branch)


def break_if(condition: Val) -> None:
    """Leave the innermost loop."""
    with when(condition):
        current().emit(Instruction, "break", VOID)


def return_(result: Operand = 0) -> None:
    current().emit(Instruction, "return", VOID, as_value(result).to(int64))


def argument(dtype: DType = int64, lanes: int = 1) -> Val:
    """The next argument of the function being built."""
    builder = current()
    value = builder.detached(Val, "argument", Type(dtype, lanes), (), None, builder.blocks[0])
    builder.function.arguments.append(value)
    return value


def invoke(callee: Function, *args: Instruction | int) -> Val:
    """Call another function of the kernel language, whose code then exists only once."""
    values = [const(arg) if isinstance(arg, int) else arg for arg in args]
    if [value.type for value in values] != [expected.type for expected in callee.arguments]:
        raise CompilerBugError(f"the arguments do not match those of {callee.name}")
    return current().emit(Val, "invoke", Type(int64), *values, attr=callee)


def call(address: Val, *args: Instruction, returns: DType = int64) -> Val:
    """Call the C function at an address."""
    return current().emit(Val, "call", Type(returns), address, *args)


def swap_float_mode(mode: Operand) -> Val:
    """Set how this thread rounds, flushes and traps, and return how it did. 0 is IEEE's default."""
    mode, before = as_value(mode), current().emit(Val, "float_mode", Type(int64))
    with when(before != mode, rare=True):
        current().emit(Instruction, "set_float_mode", VOID, mode)
    return before


def fetch_code_anew() -> None:
    """Arm may run instructions that it fetched before another core wrote them, unless told."""
    current().emit(Instruction, "fetch_anew", VOID)


def pause() -> None:
    """Tell the processor that this is a spin loop."""
    current().emit(Instruction, "pause", VOID)
