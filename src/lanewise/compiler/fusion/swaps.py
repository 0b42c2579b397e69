"""Has a loop swap two buffers, where each round would copy a whole carry from one to the other."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import Group, LoopGroup
from lanewise.ir import layout, sizes
from lanewise.ir.control import Loop
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer
from lanewise.kernels.loops.body import Element
from lanewise.targets.target import Target


@dataclass(eq=False, kw_only=True)
class SwapGroup(Group):
    copy: LoopGroup  # that it stands for
    buffer: Buffer
    spare: Buffer

    def __str__(self) -> str:
        return f"swap ({self.nodes[0].origin})"


def swap_carries(fusion: Fusion, target: Target) -> Fusion:
    for group in fusion.groups:
        if isinstance(group, ControlGroup):
            for body in group.bodies.values():
                swap_carries(body, target)
            if isinstance(op := group.nodes[0].op, Loop):
                _swap(group.bodies["body"], group.operands[: op.carried])
    return fusion


def _swap(body: Fusion, carried: list[Buffer]) -> None:
    """A swap waits for the last group that reads the spare, if none until then needs the carry."""
    taken = {body.memory[value].whole for value in body.graph.inputs}
    for group in body.groups.copy():
        if not isinstance(group, LoopGroup) or (pair := _copied(group, body)) is None:
            continue
        buffer, spare = pair
        position = body.groups.index(group)
        later = [_touched(each, body) for each in body.groups[position + 1 :]]
        wait = max((k + 1 for k, each in enumerate(later) if spare in each), default=0)
        is_blocked = any(buffer in each for each in later[:wait])
        is_blocked |= wait > 0 and group.visibility is not Visibility.PRIVATE
        if buffer in carried and spare not in taken and not is_blocked:
            swap = SwapGroup(group.nodes, copy=group, buffer=buffer, spare=spare)
            body.groups.remove(group)
            body.groups.insert(position + wait, swap)
            taken.add(spare)


def _copied(group: LoopGroup, body: Fusion) -> tuple[Buffer, Buffer] | None:
    """The target and source of a group that only copies one whole buffer to one like it."""
    if not group.patch or not group.variables or len(group.body.effects) != 1:
        return None
    ((*_, patch), a), (effect,) = group.patch, group.body.effects
    b, target, source = body.memory.get(patch), effect.target, effect.value
    if b is None or not (isinstance(target, Element) and isinstance(source, Element)):
        return None
    is_alike = sizes.all_identical(
        (*a.shape, *a.strides, target.index), (*b.shape, *b.strides, source.index)
    )
    is_whole = a.within is None and b.within is None and layout.is_dense(a.shape, a.strides)
    return (a, b) if is_alike and is_whole and not target.lookups else None


def _touched(group: Group, body: Fusion) -> set[Buffer]:
    sources = (group.copy if isinstance(group, SwapGroup) else group).sources
    return {body.memory[value].whole for value in sources}
