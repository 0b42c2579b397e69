"""Writes size arithmetic as the runner's instructions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from lanewise.compiler.lower.instructions import ONE, ZERO, Instructions
from lanewise.ir import sizes
from lanewise.ir.fingerprint import Parameter
from lanewise.ir.scope import Number, Real
from lanewise.ir.sizes import HOST_FUNCTIONS, Atom, Shape, Sym
from lanewise.runtime.module import Compute, Header, Op, Register, Site
from lanewise.runtime.run import word


class Registers:
    """Computes each number once: when the module is bound, unless it depends on a late register."""

    def __init__(self, parameters: Sequence[Parameter], arrays: int) -> None:
        self.binding = Instructions()  # runs when the module is bound
        self.running = Instructions()  # and in each call
        self.sites: list[Site] = []
        self.first_array = Header.PARAMETERS + len(parameters)
        self.count = self.first_array + arrays
        self._late: set[Register] = set()
        self._early: dict[Any, Register] = {
            (each.atom if isinstance(each, Sym) else each): Header.PARAMETERS + k
            for k, each in enumerate(parameters)
        }
        self._known: ChainMap[Any, Register] = ChainMap({})  # the late ones, block by block

    def new(self, *, late: bool = False) -> Register:
        self.count += 1
        if late:
            self._late.add(self.count - 1)
        return self.count - 1

    def site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def ask(self, site: Site) -> int:
        """Have each run return to Python here."""
        self.running += Op.ASK, (number := self.site(site))
        return number

    def is_late(self, *registers: Register) -> bool:
        return not self._late.isdisjoint(registers)

    def code_for(self, *registers: Register) -> Instructions:
        """The earliest part of the code that has these registers."""
        return self.running if self.is_late(*registers) else self.binding

    def define(self, symbol: Sym) -> Register:
        """A register for a late symbol, until the current block ends."""
        self._known[symbol.atom] = register = self.new(late=True)
        return register

    def has(self, size: Sym) -> bool:
        return all(x.atom in self._known or x.atom in self._early for x in size.late)

    @contextmanager
    def block(self) -> Iterator[None]:
        """Code that may be skipped or repeated, so that later code cannot use its results."""
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def _remember(self, key: Any, register: Register) -> Register:
        (self._known if register in self._late else self._early)[key] = register
        return register

    def _recall(self, key: Any) -> Register | None:
        found = self._early.get(key)
        return self._known.get(key) if found is None and self._late else found

    def _apply(self, op: int, registers: tuple[Register, ...], *operands: int) -> Register:
        if (result := self._recall((op, operands))) is None:
            result = self._remember((op, operands), self.new(late=self.is_late(*registers)))
            self.code_for(result).extend((op, result, *operands))
        return result

    def multiply_add(self, a: Register, b: Register, weight: int, c: Register) -> Register:
        if (b, weight, c) == (ONE, 1, ZERO):
            return a
        return self._apply(Op.MULTIPLY_ADD, (a, b, c), a, b, word(weight), c)

    def constant(self, number: int | float) -> Register:
        return self.multiply_add(ONE, ONE, word(number), ZERO) if word(number) else ZERO

    def add(self, a: Register, b: Register, weight: int = 1) -> Register:
        """a + weight * b."""
        return a if b == ZERO else self.multiply_add(b, ONE, weight, a)

    def positive(self, a: Register) -> Register:
        return self._apply(Op.POSITIVE, (a,), a)

    def divide(self, a: Register, b: Register) -> Register:
        return self._apply(Op.DIVIDE, (a, b), a, b)

    def maximum(self, a: Register, b: Register) -> Register:
        return self.add(a, self.positive(self.add(b, a, -1)))

    def round_up(self, a: Register, step: int) -> Register:
        steps = self.divide(self.add(a, ONE, step - 1), self.constant(step))
        return self.multiply_add(steps, ONE, step, ZERO)

    def volume(self, shape: Shape, limit: int) -> Register:
        """The product of some sizes, or `limit` if it is more."""
        literal = 1
        for size in shape:
            literal *= size if isinstance(size, int) else 1
        total = self.constant(min(literal, limit))
        for size in (self.of(size) for size in shape if isinstance(size, Sym)):
            total = self._apply(Op.VOLUME, (total, size), total, size, limit)
        return total

    def of(self, number: Number) -> Register:
        """Polynomials wrap, and so are right if their result fits a word."""
        if not isinstance(number, Sym | Real):
            return self.constant(number)
        if (found := self._recall(number)) is not None:
            return found
        if isinstance(number, Real):
            return self._remember(number, self._compute(number.function, number.args))
        total = ZERO
        for monomial, weight in number.terms:
            *factors, last = [self._atom(number.scope.atoms[k]) for k in monomial] or [ONE]
            product = ONE
            for factor in factors:
                product = self.multiply_add(factor, product, 1, ZERO)
            total = self.multiply_add(last, product, weight, total)
        return self._remember(number, total)

    def each(self, numbers: Sequence[Number]) -> tuple[Register, ...]:
        return tuple(map(self.of, numbers))

    def _atom(self, atom: Atom) -> Register:
        if (found := self._recall(atom)) is not None:
            return found
        if atom.kind == "floordiv":
            found = self.divide(*self.each(atom.args))
        elif atom.kind == "positive":
            found = self.positive(*self.each(atom.args))
        elif atom.kind == "circular":
            position, size = self.each([atom.args[0], sizes.maximum(atom.args[1], 1)])
            found = self.multiply_add(self.divide(position, size), size, -1, position)
        elif atom.kind == "host":
            found = self.of(atom.args[0])
        else:
            found = self._compute(partial(_host_function, atom.kind), atom.args)
        return self._remember(atom, found)

    def _compute(self, function: Any, numbers: Sequence[Number]) -> Register:
        registers = self.each(numbers)
        kinds = [type(x.hint if isinstance(x, Sym | Real) else x) for x in numbers]
        result = self.new(late=self.is_late(*registers))
        site = self.site(Compute(function, tuple(zip(kinds, registers)), result))
        self.code_for(result).extend((Op.ASK, site))
        return result


def _host_function(kind: str, *arguments: int) -> int:
    return HOST_FUNCTIONS[kind](*arguments)
