"""Gives each group of a fused program its kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lanewise.compiler.fusion.fuse import Fusion
from lanewise.compiler.fusion.groups import AlgorithmGroup, Group, LoopGroup
from lanewise.compiler.fusion.inlining import Conditions, Lowering
from lanewise.compiler.lower.repeats import Repeats
from lanewise.ir.graph import Value
from lanewise.ir.kernel import Machine
from lanewise.ir.primitives import Algorithm
from lanewise.ir.sizes import Shape
from lanewise.kernels.choice import launches_of_loop, launches_of_task
from lanewise.kernels.loops.body import Body, Expr
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.kernels.task import Source, Task
from lanewise.runtime.program import Launch, Purpose


def choose_kernels(fusion: Fusion, machine: Machine) -> list[Launch]:
    launches = []
    repeats = None if machine.is_gpu or len(fusion.groups) == 1 else Repeats(fusion.memory.values())
    for group in fusion.groups:
        build = partial(_build, group, fusion, repeats)
        if machine.is_gpu:
            from lanewise.compiler.lower.offload import (
                offload,  # only a process with a GPU pays for it
            )

            found = offload(group, build, machine)
        else:
            found = build(machine)
        purpose = Purpose(group.nodes, group.refusal, group.patch, fusion.memory)
        launches += [replace(launch, commits=group.commits, purpose=purpose) for launch in found]
    return launches


def _build(group: Group, fusion: Fusion, repeats: Repeats | None, machine: Machine) -> list[Launch]:
    work: Body | Task
    if isinstance(group, LoopGroup):
        work = group.live_body(fusion.needed)
        build = partial(launches_of_loop, work, machine)
    elif fusion.needed.isdisjoint(group.nodes[0].outputs):
        return []  # only empty slices of it are read
    else:
        work = _task(group, fusion, machine)
        build = partial(launches_of_task, work)
    return build() if repeats is None else repeats.build(work, build)


def _task(group: Group, fusion: Fusion, machine: Machine) -> Task:
    node = group.nodes[0]
    assert isinstance(group, AlgorithmGroup) and isinstance(node.op, Algorithm)
    epilogue = group.epilogue
    if epilogue is None and node.op.row_dim is not None:
        result, row_length = fusion.memory[node.outputs[0]], node.outputs[0].shape[node.op.row_dim]
        epilogue = Epilogue.storing(result, row_length, fusion.scope)

    def read(value: Value, index: Shape, conditions: Conditions) -> Expr | None:
        buffer = fusion.memory.get(value)
        return None if buffer is None else lowering.element(buffer, index, conditions)

    lowering = Lowering(fusion.scope, read)
    return Task(
        node.op,
        [
            Source(v.dtype, v.shape, v.strides, partial(lowering.value, v), v.frozen)
            for v in node.inputs
        ],
        [fusion.memory[value] if value in fusion.needed else None for value in node.outputs],
        fusion.scope,
        machine,
        epilogue=epilogue,
    )
