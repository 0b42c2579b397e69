"""Makes one kernel of a loop whose rounds are small, with all the loops and branches in it.

A launch takes as long as some hundreds of elements do. So in a loop that has larger work too, each
run of small groups still becomes one kernel. Asking whether a group is small makes a size class.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import Group, LoopGroup
from lanewise.compiler.fusion.swaps import SwapGroup
from lanewise.ir import sizes
from lanewise.ir.control import Loop, Measure
from lanewise.ir.fingerprint import fingerprint
from lanewise.ir.in_place import Visibility
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Number, Real, late_symbols
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.loops.body import (
    Body,
    Element,
    Reduction,
    cycles_per_vector,
    extent,
    lanes_for,
    postorder,
)
from lanewise.targets.target import Target

_SMALL = 8000  # estimated cycles. Above, a launch is lost in the work, which has better schedules.
_MAX_EXPRS = 4000  # in one kernel, which bounds its arguments, its stack and its time to compile
_REDUCTION = 60  # the expressions that one counts as, for its loops and its totals


@dataclass(eq=False)
class SerialGroup(Group):
    """Groups that one thread runs, one after another, in one kernel."""

    members: list[Group] = field(default_factory=list)

    def __str__(self) -> str:
        return "one kernel of" + "".join(f"\n{x}".replace("\n", "\n  ") for x in self.members)


def nested(groups: Sequence[Group], fusion: Fusion) -> Iterator[tuple[Group, Fusion]]:
    """Each of some groups and of those in their bodies, with the fusion that it is part of."""
    for group in groups:
        yield as_statement(group), fusion
        for body in group.bodies.values() if isinstance(group, ControlGroup) else ():
            yield from nested(body.groups, body)


def as_statement(group: Group) -> Group:
    """Only the runner swaps buffers. A kernel makes the copy."""
    return group.copy if isinstance(group, SwapGroup) else group


def defined_by(group: Group) -> list[Sym]:
    op = group.nodes[0].op
    return [op.index] if isinstance(op, Loop) else [op.size] if isinstance(op, Measure) else []


def fuse_small_loops(fusion: Fusion, target: Target) -> Fusion:
    if target.gpu is None:
        _merge(fusion, target.machine, is_repeated=False)
    return fusion


def _merge(fusion: Fusion, machine: Machine, *, is_repeated: bool) -> None:
    merged: list[Group] = []
    room = 0  # in the last of those
    for group in fusion.groups:
        op = group.nodes[0].op
        is_step = isinstance(op, Measure) or isinstance(group, SwapGroup)  # later ones need it
        is_wanted = isinstance(op, Loop) or (is_repeated and not is_step)
        weight = _weight(group, fusion, machine) if is_wanted else None
        if weight is None:
            for body in group.bodies.values() if isinstance(group, ControlGroup) else ():
                _merge(body, machine, is_repeated=is_repeated or isinstance(op, Loop))
            merged.append(group)
            room = 0
        elif is_repeated and weight <= room:
            assert isinstance(merged[-1], SerialGroup)
            merged[-1].members.append(group)
            room -= weight
        else:
            merged.append(SerialGroup(group.nodes, group.refusal, members=[group]))
            room = _MAX_EXPRS - weight
    fusion.groups = merged


def _weight(group: Group, fusion: Fusion, machine: Machine) -> int | None:
    """How many expressions a group has, if it is small and a kernel can do all of it."""
    inner = [*nested([group], fusion)]
    if not all(isinstance(each, LoopGroup | ControlGroup) for each, _ in inner):
        return None
    if any(each.visibility in (Visibility.PROVISIONAL, Visibility.UNDO) for each, _ in inner):
        return None
    bodies = [each.live_body(own.needed) for each, own in inner if isinstance(each, LoopGroup)]
    exprs = [*postorder(expr for body in bodies for expr in body.exprs)]
    own = frozenset(symbol for each, _ in inner for symbol in defined_by(each))
    controls = [each for each, _ in inner if isinstance(each, ControlGroup)]
    buffers = [expr.buffer for expr in exprs if isinstance(expr, Element)]
    buffers += [buffer for each in controls for buffer in each.operands]
    weight = 1 + sum(_REDUCTION if isinstance(expr, Reduction) else 1 for expr in exprs)
    if weight > _MAX_EXPRS or any(own & late_symbols(*x.whole.shape) for x in buffers):
        return None  # only the runner allocates
    counts = [op.count for each in controls if isinstance(op := each.nodes[0].op, Loop)]
    numbers = exprs, bodies, counts, [x.offset for x in buffers], fusion.scope.late_guards
    if own and any(_needs_python(number, own) for number in fingerprint(numbers).parameters):
        return None
    return weight if all(_is_small(body, machine) for body in bodies) else None


def _needs_python(number: Number, own: frozenset[Sym]) -> bool:
    """Whether it is Python's arithmetic on one of a kernel's own symbols."""
    if own.isdisjoint(late_symbols(number)):
        return False
    assert isinstance(number, Sym | Real)
    return isinstance(number, Real) or any(
        _needs_python(argument, own) for atom in number.atoms() for argument in atom.args
    )


def _is_small(body: Body, machine: Machine) -> bool:
    if not body.variables or not body.effects:
        return True
    elements: Size = 1
    for variable in body.variables:
        if (longest := _longest(variable, body)) is None:
            return False
        elements *= longest
    lanes = 1 if body.ordered else lanes_for(body.exprs, machine)
    return elements <= _SMALL * lanes // cycles_per_vector(body.exprs)


def _longest(variable: Sym, body: Body) -> Size | None:
    """A variable's extent. For a late one, that of a dim that it runs along."""
    if not sizes.is_late(length := extent(variable)):
        return length
    for element in (expr for expr in postorder(body.exprs) if isinstance(expr, Element)):
        step = sizes.coefficient(element.index, variable)
        if step is None or sizes.identical(step, 0):
            continue
        if (size := _size_along(element.buffer.whole, step)) is not None:
            return size
    return None


def _size_along(buffer: Buffer, step: Size) -> Size | None:
    for size, stride in zip(buffer.shape, buffer.strides):
        is_along = sizes.identical(stride, step) or sizes.identical(stride, -step)
        if is_along and not sizes.identical(size, 1) and not sizes.is_late(size):
            return size
    return None
