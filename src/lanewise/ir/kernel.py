"""The kernel language's data: typed SSA instructions in nested blocks. `ir.lang` builds them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from lanewise.errors import CompilerBugError
from lanewise.ir.dtypes import DType, bool_


@dataclass(frozen=True)
class Machine:
    """What a kernel may ask about the device that it is written for."""

    name: str
    vector_bytes: int
    registers: int  # vector registers
    masked_bytes: int | None  # narrowest element with a masked load instruction
    gather_bytes: int | None  # narrowest element with a gather instruction
    compress_bytes: int | None  # narrowest element with a compress instruction
    has_mask_registers: bool  # masks are free on stores too, and scatters exist
    has_float16: bool  # converts between float16 and float32
    permute_bytes: int | None = 1  # narrowest element that can move anywhere in a register
    has_scale: bool = False  # multiplies by a power of two in one instruction
    has_popcount: bool = True  # counts the bits of a scalar in one instruction
    has_bfloat16_dot: bool = False  # and it is faster than multiplying float32
    # Whether it sums the products of four bytes at once, "mixed" in sign or both "signed", or else
    # those of "pairs" of bytes, which are mixed.
    byte_dot: str | None = None
    cache_bytes: int = 0  # of all its last-level caches, if it has stores that go past them
    group_size: int = 0  # threads in a work-group. This and what follows are a GPU's.
    shared_bytes: int = 0  # of a work-group
    argument_bytes: int = 0  # of a kernel
    lacks: frozenset[str] = frozenset()  # see `targets.gpu.requirements`

    @property
    def is_gpu(self) -> bool:
        return self.group_size > 0

    def lanes(self, dtype: DType) -> int:
        """How many elements of `dtype` fill a register."""
        return self.vector_bytes // dtype.itemsize


class Type(NamedTuple):
    """A scalar (one lane), a vector, or a pointer to elements of `dtype`."""

    dtype: DType
    lanes: int = 1
    pointer: bool = False

    def __str__(self) -> str:
        return f"{self.dtype}{'*' * self.pointer}" + (f"x{self.lanes}" if self.lanes > 1 else "")


@dataclass(eq=False, slots=True)
class Block:
    kind: str  # "entry", "loop" or "branch"
    depth: int
    instructions: list[Instruction] = field(default_factory=list)
    is_open: bool = True


class Instruction:
    """One operation, and the value that it defines if it has a type."""

    __slots__ = ("args", "attr", "block", "bodies", "number", "op", "type")

    def __init__(
        self, op: str, type: Type, args: tuple[Instruction, ...], attr: Any, number: int, at: Block
    ) -> None:
        self.op, self.type, self.args, self.attr = op, type, args, attr
        self.number, self.block = number, at
        self.bodies: tuple[Block, ...] = ()


VOID = Type(bool_, 0)


@dataclass(eq=False)
class Function:
    name: str
    arguments: list[Instruction]
    entry: Block
    group_size: int = 0  # on a GPU, the threads that run it together
    is_kernel: bool = False  # on a CPU: it takes a `Watch` after its arguments, and can be stopped
    is_serial: bool = False  # it is a user's loop, full of branches, which LLVM should simplify


class Watch:
    """The first words of a record that each thread gives its kernels, for their checkpoints."""

    ALLOWANCE, ATTEND, JOB, WORDS = range(4)  # `ATTEND(watch)` says whether to stop


# Operands and result all have one type.
UNIFORM = frozenset({
    "add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr", "min", "max",
    "neg", "abs", "sqrt", "fma", "floor", "ceil", "trunc", "round", "copysign",
    "popcount", "leading_zeros", "trailing_zeros",
})  # fmt: skip
COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
FLOAT_ONLY = frozenset({"sqrt", "fma", "floor", "ceil", "trunc", "round", "copysign"})
INTEGER_ONLY = frozenset(
    {"rem", "and", "or", "xor", "shl", "shr", "popcount", "leading_zeros", "trailing_zeros"}
)
# Kept even if nothing uses their value.
EFFECTS = frozenset({
    "store", "scatter", "atomic", "call", "invoke", "prefetch", "pause", "fetch_anew", "barrier",
    "stream", "set_float_mode", "for", "forever", "if", "break", "return",
})  # fmt: skip

_IS_OPEN, _TYPE = attrgetter("block.is_open"), attrgetter("type")


def walk(block: Block) -> Iterator[Instruction]:
    """Every instruction of a block and of the blocks inside it, in order."""
    pending = block.instructions[::-1]
    while pending:
        yield (instruction := pending.pop())
        for body in instruction.bodies[::-1]:
            pending += body.instructions[::-1]


def verify(instruction: Instruction) -> None:
    """Check one instruction as it is built, so that the traceback points at the kernel's line."""
    op, result, args = instruction.op, instruction.type, instruction.args
    problem = None
    if not all(map(_IS_OPEN, args)):
        problem = "uses a value from a block that has ended; carry it out in a Var"
    elif op in UNIFORM or op in COMPARISONS:
        dtype = args[0].type.dtype
        if [*map(_TYPE, args)].count(args[0].type) != len(args):
            problem = "has operands of different types"
        elif dtype.is_half or args[0].type.pointer:
            problem = "does arithmetic on a type that is only stored"
        elif op in (INTEGER_ONLY if dtype.is_floating_point else FLOAT_ONLY):
            problem = f"is not defined for {dtype}"
    elif op == "select" and (args[0].type.dtype is not bool_ or args[1].type != args[2].type):
        problem = "needs a mask and two values of one type"
    elif op == "write" and args[0].type != args[1].type:
        problem = "changes the type of a variable"
    elif op == "if" and args[0].type != Type(bool_):
        problem = "needs a scalar condition"
    elif op == "bitcast":
        source = args[0].type
        if source.dtype.bits * source.lanes != result.dtype.bits * result.lanes:
            problem = "changes the number of bits"
    if problem:
        raise CompilerBugError(f"{op}({', '.join(str(arg.type) for arg in args)}) {problem}")


def remove_dead_code(function: Function) -> None:
    """Drop what no effect depends on. This is how unread outputs come to cost nothing."""
    writes: dict[int, list[Instruction]] = {}
    pending = []
    for instruction in walk(function.entry):
        if instruction.op == "write":
            writes.setdefault(instruction.args[0].number, []).append(instruction)
        elif instruction.op in EFFECTS:
            pending.append(instruction)
    live: set[int] = set()
    while pending:
        instruction = pending.pop()
        if instruction.number not in live:
            live.add(instruction.number)
            pending += instruction.args
            pending += writes.get(instruction.number, ())

    def sweep(block: Block) -> None:
        block.instructions = [i for i in block.instructions if i.number in live]
        for instruction in block.instructions:
            for body in instruction.bodies:
                sweep(body)

    sweep(function.entry)


def format_function(function: Function) -> str:
    """The function as text, for people."""

    def name(value: Instruction) -> str:
        return repr(value.attr) if value.op == "const" else f"v{value.number}"

    def lines(block: Block) -> Iterator[str]:
        indent = "  " * (block.depth + 1)
        for i in block.instructions:
            target = "" if i.type == VOID else f"v{i.number}: {i.type} = "
            attr = i.attr.name if isinstance(i.attr, Function) else i.attr
            detail = "" if attr is None else f" [{attr}]"
            yield f"{indent}{target}{i.op} {', '.join(map(name, i.args))}{detail}".rstrip()
            for position, body in enumerate(i.bodies):
                yield from [f"{indent}else"] * position
                yield from lines(body)

    arguments = ", ".join(f"v{a.number}: {a.type}" for a in function.arguments)
    return "\n".join([f"{function.name}({arguments})", *lines(function.entry)])
