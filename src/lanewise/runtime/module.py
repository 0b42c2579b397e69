"""A compiled function, as plain data: object code, and the steps that run it.

The steps are code for the runner, a small machine whose registers hold sizes and addresses. That
code has two parts. The first runs when a module is bound to the numbers of a call: it checks the
module's guards, does all the size arithmetic that needs no data, and picks size classes. The second
runs in every call, on a copy of the registers that the first has left.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from lanewise.errors import LanewiseError
from lanewise.ir.dtypes import DType

if TYPE_CHECKING:
    from lanewise.ir.sealed import Sealed

Register: TypeAlias = int
Place: TypeAlias = tuple[Register, Register]  # an address, or any other word, as a sum of two


class Op:
    """The runner's instructions. Operands are registers, but for those that are in capitals.

    A DISTANCE counts words from the start of its instruction.
    """

    MULTIPLY_ADD = 0  # result, a, b, WEIGHT, c: a * b * WEIGHT + c, wrapping
    LAUNCH = 1  # SITE, DISTANCE to a kernel's address, IS_DEAF, items, cycles, scratch, its bytes
    #             for one thread, COUNT, and that many places. If deaf, signals wait for a POLL.
    JUMP = 2  # a, DISTANCE: if a is negative
    ENTER = 3  # SITE, frame, DISTANCE, FIRST, COUNT, and that many places: see `Header`
    LEAVE = 4  # words, cycles: see `Header`
    POSITIVE = 5  # result, a: max(a, 0)
    DIVIDE = 6  # result, a, b: a // b, or 0 unless b is positive
    VOLUME = 7  # result, a, b, LIMIT: min(a * b, LIMIT), with no wrapping
    RESERVE = 8  # result, bytes, items, BLOCK: room for each thread that could take an item
    LOAD = 9  # result, place, IS_BOOL
    GO_TO = 10  # ADDRESS: in the code of another module
    POLL = 11  # a loop is between rounds, so signal handlers may run
    ASK = 12  # SITE: return to Python, which does what the site says and resumes
    LISTEN = 13  # the first final write is next, so pending signals can still fail the call whole


class Header:
    """The registers that every module starts with. Its parameters follow, and then its arrays.

    A size class is a module of its own, whose frame lies a number of words after its caller's.
    ENTER fills its registers from FIRST on, and goes to DISTANCE, or for 0 to where the frame last
    left off. LEAVE goes back, and tells the caller how large the frame is and how long it will run.
    Its last parameter is its caller's THREADS, which may shape its work but no result.
    """

    ZERO, ONE, OWNER, CALLER, RESUME, WORDS, CYCLES, THREADS, PARAMETERS = range(9)
    CASE_WORDS = 8192  # the most that a size class may take


class Links:
    """The words that loading fills in. All but the first count from `Module.links`."""

    OWNER = 4  # the WEIGHT of the first instruction
    NEXT = 1  # of the GO_TO that a failed guard jumps to
    UNFIT = 2  # an ASK, which is where that leads unless the module is a size class
    KERNELS = 4  # their addresses, and then a GO_TO for each choice


class Arena:
    """The memory that a run takes from the allocator. Late sizes get further blocks."""

    SCRATCH, ARENA, LATE = range(3)


class Kernel(NamedTuple):
    name: str
    key: str  # equal for equal code
    code: bytes  # an object file, or for a GPU the source, which only its driver can compile
    group_size: int = 0  # this and what follows are a GPU's
    has_words_in_memory: bool = False


class Layout(NamedTuple):
    dtype: DType
    shape: tuple[Register, ...]
    strides: tuple[Register, ...]


class Fault(NamedTuple):
    error: type[LanewiseError]
    message: str  # a %-format for `numbers`
    numbers: tuple[Register, ...]


@dataclass(eq=False, repr=False)
class Site:
    """A point at which the runner may return to Python, and what Python needs to know there."""


@dataclass(eq=False, repr=False)
class Launched(Site):
    """Reached if the kernel has reported a fault, or the run is being timed."""

    number: int  # among the launches of its step
    faults: tuple[Fault, ...]
    kernel: int
    # Words in which the kernel leaves a fault's numbers. They then stand for the registers.
    notes: Place | None = field(default=None, kw_only=True)


@dataclass(eq=False, repr=False)
class Unfit(Site):
    """A guard has failed."""


@dataclass(eq=False, repr=False)
class Refuse(Site):
    fault: Fault


@dataclass(eq=False, repr=False)
class Compute(Site):
    """Python's own arithmetic, on numbers that the caller could not supply."""

    function: Callable[..., Any]
    arguments: tuple[tuple[type, Register], ...]
    result: Register


@dataclass(eq=False, repr=False)
class Allocate(Site):
    """The size of an output has become known."""

    output: int


@dataclass(eq=False, repr=False)
class DeviceLaunch(Launched):
    groups: Register
    arguments: tuple[tuple[Place, bool], ...]  # each with whether it is an address
    status: Place | None
    is_deaf: bool  # as for a LAUNCH


@dataclass(eq=False, repr=False)
class DevicePoll(Site):
    """As a POLL."""


@dataclass(eq=False, repr=False)
class DeviceReserve(Site):
    blocks: tuple[tuple[Register, Register], ...]  # for each, the result and the bytes


@dataclass(eq=False, repr=False)
class DeviceLoad(Site):
    result: Register
    place: Place
    dtype: DType


@dataclass(eq=False, repr=False)
class OnHost(Site):
    """Work that a GPU cannot do. Its buffers are copied out, and those that it writes back in."""

    module: Module
    parameters: tuple[Register, ...]
    buffers: tuple[tuple[Place, Layout, bool], ...]  # each with whether it is written
    reason: str
    is_deaf: bool


class Choice(NamedTuple):
    """An algorithm whose kernels depend on its sizes. Each size class is compiled on first use."""

    key: str
    task: Sealed


@dataclass(frozen=True, eq=False)
class Derivation:
    """How to compute a value that depends on frozen inputs alone. See `runtime.frozen`."""

    module: Module  # has one output, and no parameters
    key: str
    sources: tuple[int, ...]  # its inputs, as positions among those of the module that needs it
    size: int  # of the value, in bytes


@dataclass(frozen=True, eq=False)
class Module:
    """Its arrays are its inputs, its outputs, and then one for each derivation."""

    code: bytes  # of 64-bit words; empty if there is nothing to do
    links: int
    undo: int  # where a run goes on that has failed
    registers: int
    cases: int  # how many frames of size classes it may need at once
    blocks: int
    examples: tuple[int | float, ...]  # the parameters that it was compiled for
    inputs: int
    used: tuple[int, ...]  # the arrays that kernels are given
    written: tuple[int, ...]  # of the inputs
    outputs: tuple[Layout, ...]
    late_outputs: frozenset[int]
    measured: tuple[Register, ...]  # sizes from data, which the caller needs to make its results
    # For each output that a kernel first fills with zeros, a register that skips it if negative.
    clearings: dict[int, Register]
    kernels: tuple[Kernel, ...]
    choices: tuple[Choice, ...]
    derivations: tuple[Derivation, ...]
    sites: tuple[Site, ...]
    repeats: bool  # the runner has a loop to run
    # Its loops work on copies, since a guard may fail. A fault counts as that too: running the
    # function uncompiled then raises it, and leaves what Python would.
    is_tentative: bool
