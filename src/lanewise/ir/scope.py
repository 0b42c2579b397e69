"""The symbols of one trace, what it assumed about them, and their values in a later call.

Most symbols are parameters, which a call supplies, and their guards are checked before it runs. A
late symbol gets its value while the call runs: it is a loop's index, or a size that comes from
data. Its guards are part of the compiled code, and are checked as soon as it has a value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from lanewise.ir import sizes
from lanewise.ir.sizes import HOST_FUNCTIONS, NO_SYMBOLS, Atom, Monomial, Size, Sym

Number: TypeAlias = "bool | int | float | Sym | Real"


class Real:
    """A Python float that is a run-time argument, or Python arithmetic on such floats and sizes.

    The host evaluates it, so it has Python's meaning exactly. Comparing it records a guard.
    """

    __slots__ = ("args", "function", "hint", "late", "scope")

    def __init__(
        self, scope: Scope, function: Callable[..., Any] | None, args: Sequence[Number], hint: Any
    ) -> None:
        self.scope, self.function, self.args, self.hint = scope, function, tuple(args), hint
        self.late = late_symbols(*args)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, int | float | Sym | Real):
            return NotImplemented
        return self is other or bool(self.scope.observe(operator.eq, self, other))

    def __lt__(self, other: Number) -> bool:
        return bool(self.scope.observe(operator.lt, self, other))

    def __le__(self, other: Number) -> bool:
        return bool(self.scope.observe(operator.le, self, other))

    def __gt__(self, other: Number) -> bool:
        return bool(self.scope.observe(operator.gt, self, other))

    def __ge__(self, other: Number) -> bool:
        return bool(self.scope.observe(operator.ge, self, other))

    def __neg__(self) -> Real:
        negated: Real = compute(operator.neg, self)
        return negated

    def __bool__(self) -> bool:
        return bool(self.scope.observe(bool, self))

    def __float__(self) -> float:
        self.scope.observe(repr, self)  # unlike ==, this tells -0.0 from 0.0 and matches NaN
        return float(self.hint)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return repr(self.hint)


def late_symbols(*numbers: Number) -> frozenset[Sym]:
    found = [x.late for x in numbers if isinstance(x, Sym | Real) and x.late]
    return NO_SYMBOLS.union(*found) if found else NO_SYMBOLS


def example(number: Number) -> Any:
    """The value of a number in the call being traced."""
    return number.scope.example(number) if isinstance(number, Sym | Real) else number


def compute(function: Callable[..., Any], *args: Number) -> Any:
    """Apply a pure Python function to numbers: now, or in every call if one is symbolic."""
    result = function(*map(example, args))
    for arg in args:
        if isinstance(arg, Sym | Real):
            real = Real(arg.scope, function, args, result)
            if not real.late:
                arg.scope._log.append((real, _ANY))
            return real
    return result


def compute_size(function: Callable[..., int], *args: Number) -> Size:
    """Like `compute`, for a function whose result is a size, which shapes can then be made of."""
    result = compute(function, *args)
    return result.scope.host_size(result) if isinstance(result, Real) else result


def rounded_size(rounding: Callable[[Any], int], number: Number) -> Size:
    """A number made whole by a function such as `math.floor`. A symbolic one stays symbolic."""
    if not isinstance(number, Real):
        return number if isinstance(number, Sym) else rounding(number)
    if number >= 0:
        return compute_size(rounding, number)
    return -compute_size(operator.neg, compute(rounding, number))


_ANY = ...  # what a step requires if it is no guard


class Undecided(Exception):
    """The compiler asked about a late size. It has no data, and must take the general way."""


def _hint(number: Number) -> Any:
    return number.hint if isinstance(number, Sym | Real) else number


def _gives(function: Callable[..., Any], required: Any, *args: Any) -> int:
    return int(function(*args) == required)


def _nominal(symbol: Sym) -> None:
    return None


class Scope:
    """Owns the symbols of one trace and the guards under which its program is valid."""

    def __init__(self) -> None:
        self.is_tracing = True  # whether the user's function is still running
        self.atoms: list[Atom] = []
        self.syms: list[Sym] = []  # each atom as a polynomial
        self.parameters: list[Atom | Real] = []  # what a call supplies, in order
        self.steps: list[tuple[Real, Any]] = []  # host arithmetic, with the result a guard needs
        self._log = self.steps  # where new ones go
        self.late_guards: list[Size] = []  # each must not be negative
        # Finds a late symbol's value in the call being traced. None leaves it its nominal one.
        self.measure: Callable[[Sym], int | None] = _nominal
        self._unmeasured: set[Sym] = set()
        self._polynomials: dict[tuple[tuple[Monomial, int], ...], Sym] = {}
        self._functions: dict[tuple[Any, ...], Sym] = {}
        self._decided: dict[tuple[Any, ...], Any] = {}
        self._equalities: dict[Sym, Size] = {}
        self._resolved: dict[Any, Size] = {}  # of sizes, and one step of it for atoms

    def symbol(self, hint: int, low: float = -math.inf) -> Sym:
        """A new integer parameter, never below `low`."""
        sym = self._atom("symbol", (), low, math.inf, hint)
        self.parameters.append(self.atoms[-1])
        self.atoms[-1].is_unbounded = low == -math.inf
        return sym

    def late_symbol(self, nominal: int, low: float = 0, high: float = math.inf) -> Sym:
        """A new integer for a `Measure` or a `Loop` to define. `nominal` is a typical value."""
        sym = self._atom("late", (), low, high, nominal)
        sym.late = self.atoms[-1].late = frozenset([sym])
        self._unmeasured.add(sym)
        return sym

    def example(self, number: Sym | Real) -> Any:
        """Like a number's hint, but a late symbol is measured first, so that it is true."""
        pending = () if self._is_compiling else number.late & self._unmeasured
        for symbol in sorted(pending, key=lambda symbol: symbol.terms):
            if (value := self.measure(symbol)) is not None:
                own, *later = self.atoms[symbol.atoms()[0].number :]
                own.hint = value
                for atom in later:
                    if symbol in atom.late and not atom.variables:
                        atom.hint = HOST_FUNCTIONS[atom.kind](*map(_hint, atom.args))
            self._unmeasured.remove(symbol)
        return number.hint

    def real(self, hint: float) -> Real:
        """A new float parameter."""
        real = Real(self, None, (), hint)
        self.parameters.append(real)
        return real

    def host_size(self, real: Real) -> Sym:
        """The size that some host arithmetic gives."""
        return self._atom("host", (real,), 0, math.inf, real.hint)  # type: ignore[arg-type]

    def variable(self, extent: Size | None = None) -> Sym:
        """A new loop variable, which runs over range(extent)."""
        args, high = ((), math.inf) if extent is None else ((extent,), sizes.bounds(extent)[1] - 1)
        sym = self._atom("variable", args, 0, max(high, 0), None)
        sym.variables = self.atoms[-1].variables = frozenset([sym])
        return sym

    def function(self, kind: str, args: tuple[Size, ...], low: float, high: float) -> Size:
        """The atom `kind(*args)`, whose value lies in [low, high]."""
        key = (kind, *(arg.terms if isinstance(arg, Sym) else arg for arg in args))
        if key not in self._functions:
            variables: frozenset[Sym] = frozenset().union(*map(sizes.variables_of, args))
            hint = None if variables else HOST_FUNCTIONS[kind](*map(sizes.hint, args))
            if not any(isinstance(arg, Sym) for arg in args):
                assert hint is not None
                return hint
            self._functions[key] = self._atom(kind, args, low, high, hint, variables)
        return self._functions[key]

    def _atom(
        self,
        kind: str,
        args: tuple[Size, ...],
        low: float,
        high: float,
        hint: int | None,
        variables: frozenset[Sym] = frozenset(),
    ) -> Sym:
        number = len(self.atoms)
        self.atoms.append(Atom(number, kind, args, low, high, hint, variables))
        if args and kind != "variable":
            self.atoms[-1].late = late_symbols(*args)
            inner = [atom for arg in args if isinstance(arg, Sym) for atom in arg.atoms()]
            self.atoms[-1].depth = 1 + max((x.depth for x in inner), default=0)
            self.atoms[-1].is_unbounded = kind == "host" or any(x.is_unbounded for x in inner)
        sym = self.polynomial({(number,): 1})
        assert isinstance(sym, Sym)
        self.syms.append(sym)
        return sym

    def polynomial(self, coefficients: dict[Monomial, int]) -> Size:
        terms = tuple(sorted(term for term in coefficients.items() if term[1]))
        if not terms or not terms[-1][0]:
            return terms[0][1] if terms else 0
        if terms not in self._polynomials:
            self._polynomials[terms] = Sym(self, terms)
        return self._polynomials[terms]

    def observe(self, function: Callable[..., Any], *args: Number) -> Any:
        """Return `function(*args)` for this trace, and require that result of every later call."""
        key = (function, *(id(a) if isinstance(a, Sym | Real) else repr(a) for a in args))
        if key not in self._decided:
            if self._is_compiling and late_symbols(*args):
                raise Undecided
            result = self._decided[key] = function(*map(example, args))
            real = Real(self, function, args, result)
            if real.late:
                self.late_guards += self._margins(real)
            else:
                self._log.append((real, result))
        return self._decided[key]

    def _margins(self, guard: Real) -> list[Size]:
        """Sizes of which none is negative exactly if the guard holds."""
        size = guard.args[0]
        if isinstance(size, Sym) and guard.function is bool:
            distance = sizes.positive(size) + sizes.positive(-size)
            return [distance - 1] if guard.hint else [size, -size]
        if isinstance(size, Sym) and guard.function is operator.ge and type(guard.args[1]) is int:
            return [size - guard.args[1] if guard.hint else guard.args[1] - size - 1]
        assert guard.function is not None
        holds = Real(self, partial(_gives, guard.function, guard.hint), guard.args, 1)
        return [self.host_size(holds) - 1]

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Keep what the compiler assumes apart from the trace's guards.

        It starts from no decisions, because other traces will share what it compiles.
        """
        traced = self._log, self._decided, self._equalities, self._resolved
        self._log, self._decided, self._resolved = [], {}, {}
        self._equalities = self._equalities.copy()
        try:
            yield
        finally:
            self._log, self._decided, self._equalities, self._resolved = traced

    @property
    def _is_compiling(self) -> bool:
        return self._log is not self.steps

    def compiler_guards(self) -> list[Size]:
        """What the compiler has assumed so far, as sizes that must not be negative."""
        guards = [real for real, required in self._log if required is not _ANY]
        return [margin for guard in guards for margin in self._margins(guard)]

    def guards_on(self, symbol: Sym) -> list[Size]:
        """The late guards that depend on a symbol, in the spelling that was settled on later."""
        return [self.resolve(guard) for guard in self.late_guards if symbol in late_symbols(guard)]

    def is_zero(self, size: Size) -> bool:
        size = self.resolve(size)
        low, high = sizes.bounds(size)
        if not isinstance(size, Sym) or low > 0 or high < 0:
            return low == high == 0
        if self.observe(bool, size):
            return False
        if not size.late:
            self._eliminate(size)
        return True

    def is_nonnegative(self, size: Size) -> bool:
        size = self.resolve(size)
        low, high = sizes.bounds(size)
        if low >= 0 or high < 0:
            return low >= 0
        return bool(self.observe(operator.ge, size, 0))

    def _eliminate(self, zero: Sym) -> None:
        """Solve `zero == 0` for its newest lone symbol, so that equal sizes get one spelling."""
        for monomial, weight in reversed(zero.terms):
            if len(monomial) == 1 and abs(weight) == 1 and self.atoms[monomial[0]].kind == "symbol":
                symbol = self.syms[monomial[0]]
                solution = symbol - zero * weight
                if sizes.identical(solution, sizes.substitute(solution, {symbol: 0})):
                    self._equalities[symbol] = solution
                    self._resolved.clear()
                    return

    def fix(self, size: Size) -> None:
        """Require `size` to stay as it is, so that `resolve` spells it as a literal."""
        operator.index(size)
        rest = self.resolve(size)
        for atom in rest.atoms() if isinstance(rest, Sym) else ():  # such as a slice's clamps
            self._equalities[self.syms[atom.number]] = operator.index(self.syms[atom.number])
            self._resolved.clear()

    def count_equalities(self) -> int:
        """It grows whenever `resolve` may give another spelling."""
        return len(self._equalities)

    def resolve(self, size: Size) -> Size:
        """Spell `size` without the symbols that guards have shown to equal something else."""
        if not isinstance(size, Sym) or not self._equalities:
            return size
        if size not in self._resolved:
            resolved: Size = size
            while not sizes.identical(
                step := sizes.substitute(resolved, self._equalities, self._resolved), resolved
            ):
                resolved = step
            self._resolved[size] = resolved
        return self._resolved[size]

    def hints(self) -> list[Any]:
        """The parameters' values in the call being traced."""
        return [parameter.hint for parameter in self.parameters]

    def as_traced(self) -> Evaluator:
        evaluate = self.bind(self.hints())
        assert evaluate is not None
        return evaluate

    def bind(self, arguments: Sequence[int | float]) -> Evaluator | None:
        """Give the parameters the values of a call. None if a guard fails."""
        evaluate = Evaluator(dict(zip(self.parameters, arguments, strict=True)))
        for real, required in self.steps:
            assert real.function is not None
            try:
                result = evaluate.known[real] = real.function(*map(evaluate, real.args))
            except (ArithmeticError, ValueError):
                return None  # tracing again raises it at the user's own line
            if type(result) is not type(real.hint) or (required is not _ANY and result != required):
                return None
        return evaluate


class Evaluator:
    """Gives symbolic numbers their values in one call. `known` may gain late symbols' atoms."""

    __slots__ = ("known",)

    def __init__(self, known: dict[Any, Any]) -> None:
        self.known = known

    def __call__(self, number: Number) -> Any:
        if type(number) is Sym:
            value = self.known.get(number)
            if value is None:
                value = self.known[number] = number.fold(self._atom)
            return value
        if type(number) is not Real:
            return number
        if number not in self.known:  # a late one, which binding could not compute
            assert number.function is not None
            self.known[number] = number.function(*map(self, number.args))
        return self.known[number]

    def _atom(self, atom: Atom) -> int:
        value: int | None = self.known.get(atom)
        if value is None:
            value = self.known[atom] = HOST_FUNCTIONS[atom.kind](*map(self, atom.args))
        return value
