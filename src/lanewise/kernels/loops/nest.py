"""Merges loop variables that walk memory together into single, longer axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lanewise.ir import layout, sizes
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import structure
from lanewise.ir.sizes import Atom, Size, Sym
from lanewise.kernels.loops.body import Element, Expr, Indexed, Inside, extent, postorder


@dataclass(eq=False)
class Axis:
    """One loop: it counts through its `members` in C order."""

    members: Sequence[Sym]
    variable: Sym

    @property
    def extent(self) -> Size:
        return extent(self.variable)


def borders_of(index: Size) -> list[Atom]:
    """The atoms (position, size) by which an index may step past an edge and be folded back."""
    found: list[Atom] = []
    sizes.rewrite_index(
        index, lambda atom: found.append(atom) if atom.kind in sizes.BORDERS else None
    )
    return found


def interior(index: Size, along: Sym | None = None) -> Size:
    """An index as it is away from the edges: of every dim, or of those that `along` moves in."""

    def unfolded(atom: Atom) -> Size | None:
        applies = atom.kind in sizes.BORDERS and (along is None or along in atom.variables)
        return interior(atom.args[0], along) if applies else None

    return sizes.rewrite_index(index, unfolded)


def edges_of(index: Size, along: Sym) -> list[Inside]:
    """The conditions under which an index is its `interior`."""
    borders = (atom for atom in borders_of(index) if along in atom.variables)
    return [Inside(interior(atom.args[0], along), atom.args[1]) for atom in borders]


class Nest:
    """Chooses the axes of a kernel, and spells its indices in their variables."""

    def __init__(self, exprs: Iterable[Expr]) -> None:
        self._indices: list[Size] = []
        self._at_edges: set[Sym] = set()
        self.has_borders = False
        self._spelling: dict[Sym, Size] = {}
        self._spelled: dict[Sym, Size] = {}
        self._elements: dict[Buffer, list[Element]] = {}
        for expr in postorder(exprs):
            if isinstance(expr, Element) and not expr.lookups:
                self._elements.setdefault(expr.buffer, []).append(expr)
            if isinstance(expr, Indexed):
                self._indices.append(interior(expr.index))
                borders = borders_of(expr.index)
                self.has_borders |= bool(borders)
                self._at_edges.update(*(atom.variables for atom in borders))
                self._at_edges.update(*(sizes.variables_of(c.position) for c in expr.conditions))

    def axis(self, members: Sequence[Sym]) -> Axis:
        """One axis for all of `members`. It costs divisions unless they are contiguous."""
        if len(members) == 1:
            return Axis(members, members[0])
        extents = tuple(map(extent, members))
        variable = members[0].scope.variable(sizes.product(extents))
        self._spelling.update(zip(members, layout.unflatten_index(variable, extents)))
        return Axis(members, variable)

    def axes(self, variables: Sequence[Sym]) -> list[Axis]:
        """As few axes as keep every index linear, in the order of `variables`."""
        runs: list[list[Sym]] = []
        for variable in reversed(variables):
            if runs and self._continues(variable, runs[0]):
                runs[0].insert(0, variable)
            else:
                runs.insert(0, [variable])
        return [self.axis(run) for run in runs]

    def _continues(self, outer: Sym, run: list[Sym]) -> bool:
        # Only the outermost member may meet an edge, so that the interior is one range. That is
        # enough to run along the rows of a padded image whose channels come last.
        if self._at_edges.intersection(run):
            return False
        length = sizes.product(map(extent, run))
        for index in self._indices:
            step, outer_step = sizes.coefficient(index, run[-1]), sizes.coefficient(index, outer)
            if step is None or outer_step is None or not sizes.identical(outer_step, step * length):
                return False
        return True

    def record_of(self, element: Element, length: int) -> dict[int, Element]:
        """The elements that share a stretch of this length with one, by their distance from it."""
        near = {0: element}
        for other in self._elements.get(element.buffer, ()):
            distance = other.index - element.index
            are_alike = structure(other.conditions) == structure(element.conditions)
            if isinstance(distance, int) and are_alike:
                near.setdefault(distance, other)
        first = -(-min(near) % length)
        return {at: near[at] for at in range(first, first + length) if at in near}

    def spell(self, index: Size) -> Size:
        if not isinstance(index, Sym):
            return index
        if index not in self._spelled:
            syms = index.scope.syms
            self._spelled[index] = sizes.rewrite_index(
                index, lambda atom: self._spelling.get(syms[atom.number])
            )
        return self._spelled[index]
