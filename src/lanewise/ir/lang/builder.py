"""Appends instructions to the function being built, sharing and hoisting the pure ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, TypeVar

from lanewise.ir.kernel import Block, Function, Instruction, Machine, Type, remove_dead_code, verify

T = TypeVar("T", bound=Instruction)
_current: ContextVar[Builder] = ContextVar("builder")
_NUMBER, _DEPTH = attrgetter("number"), attrgetter("block.depth")


class Builder:
    def __init__(self, name: str, machine: Machine) -> None:
        self.machine = machine
        self.blocks = [Block("entry", 0)]
        self.function = Function(name, [], self.blocks[0])
        self.substitutes: Mapping[str, Callable[..., Any]] = {}  # for float32 instructions
        self.integers: dict[tuple[int, str, int], Any] = {}  # constants, which are asked for most
        self._count = 0
        self._shared: dict[tuple[Any, ...], Any] = {}

    def detached(
        self, cls: type[T], op: str, type: Type, args: tuple[Instruction, ...], attr: Any, at: Block
    ) -> T:
        """An instruction that belongs to a block and is not in its list (yet)."""
        self._count += 1
        instruction = cls(op, type, args, attr, self._count, at)
        verify(instruction)
        return instruction

    def emit(self, cls: type[T], op: str, type: Type, *args: Instruction, attr: Any = None) -> T:
        """Append an instruction whose place matters."""
        instruction = self.detached(cls, op, type, args, attr, self.blocks[-1])
        self.blocks[-1].instructions.append(instruction)
        return instruction

    def pure(self, cls: type[T], op: str, type: Type, *args: Instruction, attr: Any = None) -> T:
        """A value that depends only on its operands: reused if it exists, and lifted out of loops.

        It never leaves a branch, which is how kernels keep rare work off the common path.
        """
        key = (op, type.dtype.name, type[1:], attr is None or repr(attr), *map(_NUMBER, args))
        instruction: T | None = self._shared.get(key)
        if instruction is None or not instruction.block.is_open:
            depth = len(self.blocks) - 1 if args else 0
            needed = max(map(_DEPTH, args), default=0)
            while depth > needed and self.blocks[depth].kind == "loop":
                depth -= 1
            instruction = self.detached(cls, op, type, args, attr, self.blocks[depth])
            if op != "const":
                self.blocks[depth].instructions.append(instruction)
            self._shared[key] = instruction
        return instruction

    @contextmanager
    def block(self, kind: str) -> Iterator[Block]:
        block = Block(kind, len(self.blocks))
        self.blocks.append(block)
        yield block
        self.blocks.pop().is_open = False


def current() -> Builder:
    return _current.get()


def machine() -> Machine:
    """The machine that the function being built is for."""
    return current().machine


@contextmanager
def function(name: str, target: Machine) -> Iterator[Function]:
    """Build a function. It returns an int64, which is 0 unless it says otherwise."""
    builder = Builder(name, target)
    token = _current.set(builder)
    try:
        yield builder.function
    finally:
        _current.reset(token)
    remove_dead_code(builder.function)


@contextmanager
def at_entry() -> Iterator[None]:
    """Emit into the function's outermost block, ahead of the loop or branch being built."""
    builder = current()
    blocks, builder.blocks = builder.blocks, builder.blocks[:1]
    yield
    builder.blocks = blocks
