"""Symbolic integers: sizes, strides and the index arithmetic of loops.

A `Sym` is a polynomial with integer coefficients over atoms: symbols, loop variables and a few
opaque functions. There is no remainder atom. `a % b` is `a - b * (a // b)`, so the index
arithmetic of a reshape cancels by itself wherever memory is contiguous.

Comparing a `Sym` answers for the sizes being traced and records a guard in its `Scope`. To ask
without a guard, use `identical` or `bounds`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise.errors import CompilerBugError

if TYPE_CHECKING:
    from lanewise.ir.scope import Scope

Size: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Size, ...]"
Monomial: TypeAlias = tuple[int, ...]  # sorted positions in `Scope.atoms`

NO_SYMBOLS: frozenset[Sym] = frozenset()  # each new one takes 216 bytes


@dataclass(eq=False, slots=True)
class Atom:
    """A factor that polynomial arithmetic cannot look into."""

    number: int
    kind: str  # "symbol", "late", "variable", "host", "floordiv", "positive", or a border mode
    args: tuple[Size, ...]
    low: float
    high: float
    hint: int | None  # the value in the call being traced; None inside a loop
    variables: frozenset[Sym]
    late: frozenset[Sym] = frozenset()  # the late symbols that it depends on
    is_unbounded: bool = False  # it depends on one of Python's integers, and not only on sizes
    depth: int = 0  # of the functions of sizes that it is made of


def _bounce(position: int, period: int, size: int, overlap: int) -> int:
    phase = position % max(period, 1)
    return phase if phase < size else period - phase - overlap


# Where a position outside range(size) lands: see `primitives.Border`.
BORDERS: dict[str, Callable[[int, int], int]] = {
    "replicate": lambda i, size: min(max(i, 0), size - 1),
    "reflect": lambda i, size: _bounce(i, 2 * size - 2, size, 0),
    "symmetric": lambda i, size: _bounce(i, 2 * size, size, 1),
    "circular": lambda i, size: i % max(size, 1),
}
HOST_FUNCTIONS: dict[str, Callable[..., int]] = {
    **BORDERS,
    # A zero divisor only arises from an empty tensor, whose sizes nothing then uses.
    "floordiv": lambda a, b: a // b if b else 0,
    "positive": lambda a: max(a, 0),
    "host": lambda a: a,
}
_MAX_TERMS = 8  # of a running total
LEAVES = ("symbol", "late", "variable", "host")  # the kinds that are no function of sizes
_LETTERS = {"symbol": "s", "late": "u", "variable": "i"}


class Sym:
    """An integer known only at run time. Equal polynomials of one scope are one object."""

    __slots__ = ("_hint", "late", "scope", "terms", "variables")

    def __init__(self, scope: Scope, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.scope = scope
        self.terms = terms
        self.variables = self.late = NO_SYMBOLS
        for atom in self.atoms():
            if atom.variables:
                self.variables |= atom.variables
            if atom.late:
                self.late |= atom.late
        self._hint: int | None = None

    def atoms(self) -> list[Atom]:
        table = self.scope.atoms
        return [table[number] for monomial, _ in self.terms for number in monomial]

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is nothing more."""
        monomial, coefficient = self.terms[0]
        lone = len(self.terms) == len(monomial) == coefficient == 1
        return self.scope.atoms[monomial[0]] if lone else None

    @property
    def hint(self) -> int:
        if self._hint is None or self.late:  # measuring changes the hint of a late symbol
            if self.variables:
                raise CompilerBugError(f"{self!r} has no value outside its loop")
            self._hint = self.fold(lambda atom: atom.hint)
        return self._hint

    def fold(self, value_of: Callable[[Atom], Any]) -> Any:
        """Evaluate the polynomial with each atom replaced by `value_of(atom)`."""
        table, total = self.scope.atoms, 0
        for monomial, term in self.terms:
            for number in monomial:
                term = value_of(table[number]) * term
            total = term + total
        return total

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Sym):
            return NotImplemented
        if type(other) is int and other == 0:
            return self
        total = dict(self.terms)
        for monomial, coefficient in _terms(other):
            total[monomial] = total.get(monomial, 0) + coefficient
        return self.scope.polynomial(total)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Sym):
            return NotImplemented
        if type(other) is int and other in (0, 1):
            return self if other else 0
        total: dict[Monomial, int] = {}
        for left, a in self.terms:
            for right, b in _terms(other):
                monomial = tuple(sorted(left + right))
                total[monomial] = total.get(monomial, 0) + a * b
        return self.scope.polynomial(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floordiv(self.scope, self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floordiv(self.scope, other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * (other // self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Sym):
            return NotImplemented
        return self is other or self.scope.is_zero(self - other)

    def __ge__(self, other: Size) -> bool:
        return self.scope.is_nonnegative(self - other)

    def __gt__(self, other: Size) -> bool:
        return self >= other + 1

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __lt__(self, other: Size) -> bool:
        return not self >= other

    def __bool__(self) -> bool:
        return not self.scope.is_zero(self)

    def __index__(self) -> int:
        self.scope.is_zero(self - self.scope.example(self))
        return self.hint

    __hash__ = object.__hash__

    def __str__(self) -> str:
        """The value being traced, which is what an error message should show."""
        return repr(self) if self.variables else str(self.hint)

    def __repr__(self) -> str:
        def factor(atom: Atom) -> str:
            if atom.kind in _LETTERS:
                return f"{_LETTERS[atom.kind]}{atom.number}"
            return f"{atom.kind}({', '.join(map(repr, atom.args))})"

        parts = []
        for monomial, coefficient in self.terms:
            factors = [factor(self.scope.atoms[number]) for number in monomial]
            parts.append("*".join([str(coefficient)] * (coefficient != 1 or not factors) + factors))
        return " + ".join(parts)


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Sym) else (((), size),)


def _floordiv(scope: Scope, a: Size, b: Size) -> Size:
    """Floor division by a divisor that is positive wherever the result is used."""
    if identical(b, 0):
        return 0
    whole, rest = _divide(scope, a, b)
    if identical(rest, 0):
        return whole
    low, high = bounds(rest)
    least = max(bounds(b)[0], 1)
    if low >= 0 and (high < least or _stays_below(rest, b)):
        return whole
    top = high if math.isinf(high) else max(high // least, 0)
    return whole + scope.function("floordiv", (rest, b), min(low, 0), top)


def _divide(scope: Scope, a: Size, b: Size) -> tuple[Size, Size]:
    """Return (q, r) with a == q * b + r, moving into q the terms that b divides."""
    leading, scale = max(_terms(b), key=lambda term: (len(term[0]), term[0]))
    quotient: dict[Monomial, int] = {}
    for monomial, coefficient in _terms(a):
        remaining = list(monomial)
        for number in leading:
            if number in remaining:
                remaining.remove(number)
        if len(remaining) + len(leading) == len(monomial) and coefficient % scale == 0:
            quotient[tuple(remaining)] = coefficient // scale
    whole = scope.polynomial(quotient)
    rest = a - whole * b
    return (whole, rest) if len(_terms(rest)) <= len(_terms(a)) else (0, a)


def _stays_below(index: Size, limit: Size) -> bool:
    """Whether a sum of loop variables with nonnegative weights is always below `limit`."""
    largest = index
    for variable in variables_of(index):
        weight = coefficient(index, variable)
        extent = variable.atoms()[0].args
        if weight is None or not extent or variables_of(weight) or bounds(weight)[0] < 0:
            return False
        largest = largest + weight * (extent[0] - 1 - variable)
    return bounds(limit - largest)[0] >= 1


def _cancels_to_nonnegative(size: Size, sign: int) -> bool:
    """Whether `sign * size` is never negative in the way of `a - a // 2`, which intervals miss."""
    while isinstance(size, Sym) and not size.variables:
        (number, *others), weight = size.terms[-1]
        quotient = size.scope.atoms[number]
        if others or quotient.kind != "floordiv":
            break
        dividend, divisor = quotient.args
        shared = dict(size.terms).keys() & dict(_terms(dividend)).keys() - {()}
        if isinstance(divisor, Sym) or divisor <= 1 or not shared:
            break
        worst = dividend if sign * weight < 0 else dividend - divisor + 1
        size = (size - weight * size.scope.syms[number]) * divisor + weight * worst
        if bounds(sign * size)[0] >= 0:
            return True
    return False


def positive(size: Size) -> Size:
    """max(size, 0), without a guard."""
    low, high = bounds(size)
    if low >= 0 or high <= 0:
        return size if low >= 0 else 0
    assert isinstance(size, Sym)
    if _cancels_to_nonnegative(size, 1):
        return size
    if _cancels_to_nonnegative(size, -1):
        return 0
    if size.terms[-1][1] < 0:  # one spelling for max(p, 0) and max(-p, 0), so that they cancel
        return size + positive(-size)
    (first, offset), *rest = size.terms
    inner = size - offset if not first and offset < 0 and len(rest) == 1 else None
    if isinstance(inner, Sym) and inner.atom and inner.atom.kind == "positive":
        return positive(inner.atom.args[0] + offset)  # so that slices of slices do not nest
    return size.scope.function("positive", (size,), 0, high)


def as_length(size: Size) -> Size:
    """A size that is never negative. A late one is spelled so that its bounds show it."""
    if not isinstance(size, Sym) or not size.late or bounds(size)[0] >= 0:
        return size
    return size.scope.function("positive", (size,), 0, bounds(size)[1])


def from_either_end(index: Sym, size: Size) -> Sym:
    """The position of an index that is known to be at least `-size`, and below `size`."""
    position = index.scope.function("circular", (index, size), 0, bounds(size)[1])
    assert isinstance(position, Sym)
    return position


def maximum(a: Size, b: Size) -> Size:
    return b + positive(a - b)


def minimum(a: Size, b: Size) -> Size:
    return a - positive(a - b)


def ceil_div(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def _folded(size: Sym) -> Size:
    return size.scope.function("floordiv", (size, 1), 0, bounds(size)[1])


def is_folded(atom: Atom) -> bool:
    """Whether it only stands for a long sum. No arithmetic looks into it."""
    return atom.kind == "floordiv" and identical(atom.args[1], 1)


def running_totals(lengths: Iterable[Size]) -> Iterator[Size]:
    """0, and then the sum so far after each of some sizes that are never negative.

    Many different sizes are folded into atoms, as a counter carries, so each total stays short.
    """
    digits: list[Size] = [0]
    yield 0
    for length in lengths:
        digits[0] += length
        for place, digit in enumerate(digits):
            if isinstance(digit, Sym) and len(digit.terms) > _MAX_TERMS:
                digits += [0] * (place + 1 == len(digits))
                digits[place + 1] += _folded(digit)
                digits[place] = 0
        yield sum(digits)


def total_length(lengths: Iterable[Size]) -> Size:
    """The last of the `running_totals`, as one atom if any of it is folded."""
    *_, whole = running_totals(lengths)
    return (
        _folded(whole)
        if isinstance(whole, Sym) and not whole.atom and any(map(is_folded, whole.atoms()))
        else whole
    )


def dot(a: Iterable[Size], b: Iterable[Size]) -> Size:
    total: Size = 0
    for term in map(operator.mul, a, b):
        total = total + term
    return total


def hint(size: Size) -> int:
    """The value in the call being traced. What depends on it must not change any result."""
    return size.hint if isinstance(size, Sym) else size


def show(shape: Sequence[Size]) -> str:
    """A shape as an error message prints it."""
    return str(tuple(map(hint, shape)))


def identical(a: Size, b: Size) -> bool:
    """Whether two sizes are the same expression. Records no guard."""
    return a is b or (not isinstance(a, Sym) and not isinstance(b, Sym) and a == b)


def is_late(size: object) -> bool:
    """Whether it is known only while the call runs."""
    return isinstance(size, Sym) and bool(size.late)


def equal_early(a: Size, b: Size) -> bool:
    """`a == b`, for a shortcut. A late size takes the general way, and so records no guard."""
    return identical(a, b) if is_late(a) or is_late(b) else a == b


def all_identical(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(identical, a, b))


def variables_of(size: Size) -> frozenset[Sym]:
    return size.variables if isinstance(size, Sym) else frozenset()


def bounds(size: Size) -> tuple[float, float]:
    """An interval that holds the value in every call."""
    if not isinstance(size, Sym):
        return size, size
    low: float = 0
    high: float = 0
    for monomial, weight in size.terms:
        ends: list[float] = [weight]
        for atom in map(size.scope.atoms.__getitem__, monomial):
            ends = [a and b and a * b for a in ends for b in (atom.low, atom.high)]  # 0 * inf is 0
            ends = [min(ends), max(ends)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def coefficient(size: Size, variable: Sym) -> Size | None:
    """How much `size` grows per step of a loop variable, or None if that is not constant."""
    if not isinstance(size, Sym) or variable not in size.variables:
        return 0
    own = variable.atoms()[0]
    if any(atom is not own and variable in atom.variables for atom in size.atoms()):
        return None
    if any(monomial.count(own.number) > 1 for monomial, _ in size.terms):
        return None
    return size.scope.polynomial(
        {
            tuple(number for number in monomial if number != own.number): weight
            for monomial, weight in size.terms
            if own.number in monomial
        }
    )


def rewrite(
    size: Size, replace: Callable[[Atom], Size | None], done: dict[Atom, Size] | None = None
) -> Size:
    """Rebuild `size` with each atom for which `replace` gives a value replaced by it.

    Atoms share their arguments and may nest deeply, so each is rebuilt once, and without recursion.
    `done` holds the results, and may be kept for other sizes.
    """
    if not isinstance(size, Sym):
        return size
    scope, rebuilt = size.scope, {} if done is None else done
    pending, opened = size.atoms(), set()
    while pending:
        atom = pending.pop()
        if atom in rebuilt or atom in opened:
            continue
        if (replacement := replace(atom)) is not None:
            rebuilt[atom] = replacement
        elif atom.kind in LEAVES:
            rebuilt[atom] = scope.syms[atom.number]
        else:
            opened.add(atom)
            pending += [inner for arg in atom.args if isinstance(arg, Sym) for inner in arg.atoms()]

    def respelled(part: Size) -> Size:
        if isinstance(part, Sym) and any(
            rebuilt[a] is not scope.syms[a.number] for a in part.atoms()
        ):
            part = part.fold(rebuilt.__getitem__)
        return part

    for atom in sorted(opened, key=lambda atom: atom.number):  # arguments are older than their atom
        rebuilt[atom] = _applied(scope, atom, tuple(map(respelled, atom.args)))
    return respelled(size)


def _applied(scope: Scope, atom: Atom, args: Shape) -> Size:
    if all_identical(args, atom.args):
        return scope.syms[atom.number]
    if atom.kind == "floordiv" and not is_folded(atom):
        return 0 if identical(args[1], 0) else args[0] // args[1]
    if atom.kind == "positive":
        return positive(args[0])
    return scope.function(atom.kind, args, atom.low, atom.high)


def rewrite_index(index: Size, replace: Callable[[Atom], Size | None]) -> Size:
    """As `rewrite`, for only those atoms that depend on loop variables."""
    if not isinstance(index, Sym) or not index.variables:
        return index
    syms = index.scope.syms
    return rewrite(index, lambda atom: replace(atom) if atom.variables else syms[atom.number])


def substitute(
    size: Size, values: Mapping[Sym, Size], done: dict[Atom, Size] | None = None
) -> Size:
    """Replace symbols or loop variables by other sizes."""
    if not isinstance(size, Sym) or not values:
        return size
    scope = size.scope
    return rewrite(size, lambda atom: values.get(scope.syms[atom.number]), done)
