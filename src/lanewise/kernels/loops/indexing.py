"""Turns symbolic indices into kernel code."""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float64
from lanewise.ir.lang import Val, Var
from lanewise.ir.sizes import Atom, Monomial, Size, Sym
from lanewise.kernels.frame import Frame

# Adding this to a float64 below 2**51 leaves its integer part in the low bits.
_MAGIC = 1.5 * 2.0**52
_MAGIC_BITS = 0x4338_0000_0000_0000


class Indexer:
    """Evaluates indices for given values of the loop variables, which may be vectors."""

    def __init__(self, frame: Frame, values: dict[Sym, Val]) -> None:
        self.frame, self.values = frame, values
        self._atoms: dict[Atom, Val] = {}

    def moved(self, values: dict[Sym, Val]) -> Indexer:
        """With other values for some variables. It keeps what it knows without those."""
        indexer = Indexer(self.frame, self.values | values)
        indexer._atoms = {a: x for a, x in self._atoms.items() if a.variables.isdisjoint(values)}
        return indexer

    def __call__(self, index: Size) -> Val:
        if not isinstance(index, Sym) or not self._moves(index):
            return self.frame.size(index)
        scope = index.scope
        weights: dict[Monomial, dict[Monomial, int]] = {}  # of each product of loop atoms
        for monomial, weight in index.terms:
            moving = tuple(number for number in monomial if self._moves(scope.atoms[number]))
            fixed = tuple(number for number in monomial if number not in moving)
            weights.setdefault(moving, {})[fixed] = weight
        terms = []
        for moving, polynomial in weights.items():
            term = self.frame.size(scope.polynomial(polynomial))
            for number in moving:
                term = term * self._atom(scope.atoms[number], scope.syms[number])
            terms.append(term)
        # Outermost and scalar terms first, so that the partial sums leave the inner loops. A
        # literal goes last, where it becomes the displacement of an address.
        terms.sort(key=lambda term: (term.constant is not None, term.block.depth, term.lanes))
        return sum(terms[1:], terms[0])

    def _moves(self, part: Sym | Atom) -> bool:
        return bool(part.variables) or self.frame.computes(part)

    def _atom(self, atom: Atom, sym: Sym) -> Val:
        if atom.kind == "late":
            return self.frame.symbols[sym]
        if atom.kind == "variable":
            return self.values[sym]
        known = self._atoms if atom.variables else self.frame.atoms
        if atom not in known or not known[atom].block.is_open:
            position = self(atom.args[0])
            if atom in self.frame.settled:
                value = position
            elif atom.kind == "positive":
                value = lang.greater(position, 0)
            elif atom.kind == "floordiv":
                divisor = self(sizes.maximum(atom.args[1], 1))
                value = floor_divide(position, divisor, may_be_negative=atom.low < 0)
            else:
                value = fold_back(atom.kind, position, self(sizes.maximum(atom.args[1], 1)))
            known[atom] = value
        return known[atom]


def floor_divide(a: Val, divisor: Val, *, may_be_negative: bool = True) -> Val:
    """Floor division of indices by a positive scalar."""
    if a.lanes == 1:
        return (lang.select(a < 0, a - divisor + 1, a) if may_be_negative else a) // divisor
    # No CPU divides integer vectors. The half keeps the quotient clear of every integer, by more
    # than the rounding error for any index that fits in memory.
    centred = (a + _MAGIC_BITS).bitcast(float64) - _MAGIC + 0.5
    return (lang.floor(centred * (1.0 / divisor.to(float64))) + _MAGIC).signed_bits() - _MAGIC_BITS


def inside(position: Val, limit: Val) -> Val:
    return position.unsigned_bits() < limit.unsigned_bits()


def fold_back(mode: str, position: Val, size: Val) -> Val:
    """Map a position, however far outside range(size), to the element that a border repeats."""
    if mode == "replicate":
        return lang.lesser(lang.greater(position, 0), size - 1)
    result = Var(position)
    with lang.when(~lang.all_lanes(inside(position, size)), rare=True):
        periods = {"circular": size, "symmetric": 2 * size, "reflect": 2 * size - 2}
        period = lang.greater(periods[mode], 1)
        wrapped = Var(lang.select(position < period, position, position - period))
        wrapped.value = lang.select(position < 0, position + period, wrapped.value)
        with lang.when(~lang.all_lanes(inside(wrapped.value, period)), rare=True):
            wrapped.value = position - period * floor_divide(position, period)
        phase = wrapped.value
        result.value = lang.select(phase < size, phase, period - phase - (mode == "symmetric"))
    return result.value
