"""The two parts of a module's code while they are written, with their jumps and links."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.runtime.module import Header, Op, Register

ZERO, ONE = Header.ZERO, Header.ONE


class Instructions(list[int]):
    """The words of the runner's instructions. See `runtime.module.Op`."""

    def __init__(self) -> None:
        self._links: list[tuple[int, int, Callable[[], int]]] = []

    def set(self, register: Register, number: int) -> None:
        self += Op.MULTIPLY_ADD, register, ONE, ONE, number, ZERO

    def add(self, result: Register, a: Register, b: Register = ZERO) -> None:
        self += Op.MULTIPLY_ADD, result, a, ONE, 1, b

    def jump(self, condition: Register) -> Callable[[], None]:
        """Jump, if a register is negative, to where the code ends when the result is called."""
        start = len(self)
        self += Op.JUMP, condition, 0
        return lambda: self.__setitem__(start + 2, len(self) - start)

    @contextmanager
    def unless_negative(self, condition: Register) -> Iterator[None]:
        land = self.jump(condition)
        yield
        land()

    def link(self, operand: int, find: Callable[[], int]) -> None:
        """An operand of the next instruction is the distance to `Module.links + find()`."""
        self._links.append((len(self), operand, find))

    def linked(self, links: int) -> bytes:
        """`links` is the distance from the start of this code to `Module.links`."""
        words = array("q", self)
        for start, operand, find in self._links:
            words[start + operand] = links + find() - start
        return words.tobytes()
