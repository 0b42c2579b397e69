"""Finds the bounds checks of a loop that one test ahead of it can stand for.

An index that moves evenly is in range in every round if it is in the first and the last. A loop
with no checks left is one that LLVM can vectorise, and in which it forwards stores to later loads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import Group, LoopGroup
from lanewise.compiler.fusion.small_loops import defined_by, nested
from lanewise.ir import sizes
from lanewise.ir.control import Loop
from lanewise.ir.primitives import Check
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Atom, Size, Sym
from lanewise.kernels.loops.body import Indexed, postorder

_LIMIT = 1 << 31  # of a count and a slope, whose product then cannot wrap


@dataclass
class Ranges:
    """If no margin is negative, the checks all pass, and the atoms are their own positions."""

    margins: dict[Size, None] = field(default_factory=dict)
    settled: set[Check | Atom] = field(default_factory=set)


def ranges_of(loop: Loop, body: Fusion) -> Ranges | None:
    """Only for an innermost loop with a count, since its code is then built twice."""
    inner = [*nested(body.groups, body)]
    if loop.count is None or any(isinstance(group.nodes[0].op, Loop) for group, _ in inner):
        return None
    measured = {symbol for group, _ in inner for symbol in defined_by(group)}
    found = Ranges({_LIMIT - loop.count: None})
    for group, fusion in inner:
        for subject, margins in _conditions(group, fusion):
            slopes = [_slope(margin, loop.index) for margin in margins]
            if any(x is None for x in slopes) or measured & late_symbols(*margins):
                continue
            found.settled.add(subject)
            for margin, slope in zip(margins, slopes):
                assert slope is not None
                first = margin - slope * loop.index
                last, (low, high) = first + slope * (loop.count - 1), sizes.bounds(slope)
                ends = [first] * (high >= 0) + [last] * (low < 0)
                found.margins.update(dict.fromkeys([*ends, _LIMIT - slope, _LIMIT + slope]))
    found.margins = {margin: None for margin in found.margins if sizes.bounds(margin)[0] < 0}
    return found if found.settled else None


def _conditions(group: Group, fusion: Fusion) -> Iterator[tuple[Check | Atom, list[Size]]]:
    """Each check and each index that counts from the end, with the sizes that would settle it."""
    for node in group.nodes:
        if isinstance(node.op, Check) and node.op.margins:
            yield node.op, [*node.op.margins]
    indices = [x.offset for x in group.operands] if isinstance(group, ControlGroup) else []
    if isinstance(group, LoopGroup):
        exprs = postorder(group.live_body(fusion.needed).exprs)
        indices = [expr.index for expr in exprs if isinstance(expr, Indexed)]
    for atom in (atom for index in indices if isinstance(index, Sym) for atom in index.atoms()):
        if atom.kind == "circular" and atom.late and not atom.variables:
            position, size = atom.args
            yield atom, [position, size - 1 - position]


def _slope(size: Size, index: Sym) -> Size | None:
    """How much a size grows in each round, if that is the same in all."""
    slope = sizes.substitute(size, {index: 1}) - sizes.substitute(size, {index: 0})
    rest = size - slope * index
    return None if index in late_symbols(rest) else slope
