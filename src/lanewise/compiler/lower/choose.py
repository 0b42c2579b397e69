"""Gives each group of a fused graph its step: a loop's kernels, or an algorithm's size classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import AlgorithmGroup, LoopGroup
from lanewise.compiler.fusion.small_loops import SerialGroup, nested
from lanewise.compiler.fusion.swaps import SwapGroup
from lanewise.compiler.lower.repeats import Repeats
from lanewise.compiler.lower.serial import serial_step
from lanewise.compiler.lower.steps import (
    BySizeClass,
    Fork,
    Launches,
    Purpose,
    Read,
    Repeat,
    Schedule,
    Step,
    Swap,
)
from lanewise.compiler.lower.tasks import Cutout
from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.algorithms import Contraction
from lanewise.ir.control import Loop, Measure
from lanewise.ir.fingerprint import fingerprint, seal
from lanewise.ir.graph import Derived
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.sealed import Sealed
from lanewise.ir.sizes import Shape
from lanewise.kernels.choice import launches_of_loop, launches_of_task
from lanewise.kernels.loops.body import Apply, Body, Constant, Element, extent, postorder
from lanewise.kernels.math.casts import cast
from lanewise.targets.target import Target


def choose_kernels(fusion: Fusion, target: Target) -> Schedule:
    chooser = _Chooser(target, Repeats() if len(fusion.groups) > 1 and not target.gpu else None)
    steps = [*chooser.steps(fusion)]
    inputs, derived = [], {}
    for value in fusion.graph.inputs:
        if isinstance(op := value.node.op, Derived):
            derived[fusion.memory[value]] = op.graph, op.sources
        else:
            inputs.append(fusion.memory[value])
    schedule = Schedule(fusion.scope, steps, inputs, fusion.outputs, derived, chooser.domains)
    return replace(schedule, is_tentative=fusion.graph.is_tentative)


def choose_case(task: Sealed, examples: Sequence[int | float], target: Target) -> Schedule:
    """The size class of an algorithm for these parameters. Its guards are those of its scope."""
    cutout, scope, buffers = task.open(examples[:-1])
    threads = scope.symbol(int(examples[-1]), low=1)
    step = _on_device(
        lambda machine: launches_of_task(cutout.task(scope, machine, threads)),
        str(cutout.nodes[-1].op),
        buffers,
        cutout.written,
        target,
    )
    return Schedule(scope, [step], buffers)


def _on_device(
    build: Callable[[Machine], list[Launch]],
    name: str,
    buffers: list[Buffer],
    written: list[Buffer],
    target: Target,
) -> Launches:
    """What a GPU cannot run is built for the CPU."""
    shared = [*dict.fromkeys(buffer.whole for buffer in buffers)]
    if target.gpu is None:
        return Launches(build(target.machine), shared, written)
    from lanewise.targets.gpu.requirements import shortfall  # only a GPU's process pays for it

    try:
        launches = build(target.gpu)
    except UnsupportedError:
        reason = f"has no kernel for {name}"
    else:
        missing = next(filter(None, (shortfall(x.kernel, target.gpu) for x in launches)), None)
        if missing is None:
            return Launches(launches, shared, written)
        reason = f"lacks {missing}"
    return Launches(build(target.cpu.machine), shared, written, reason)


def _only_clears(body: Body) -> bool:
    if len(body.effects) != 1 or not body.written:
        return False
    (value,), (buffer,) = body.values, body.written
    while isinstance(value, Apply) and value.function is cast:
        (value,) = value.args
    is_zero = isinstance(value, Constant) and repr(value.number) in ("0", "0.0", "False")
    volumes = map(sizes.product, (buffer.whole.shape, map(extent, body.variables)))
    return is_zero and not body.ordered and sizes.identical(*volumes)


class _Chooser:
    def __init__(self, target: Target, repeats: Repeats | None) -> None:
        self.domains: list[Shape] = []
        self._target, self._repeats = target, repeats
        self._tasks: dict[str, Sealed] = {}

    def steps(self, fusion: Fusion) -> Iterator[Step]:
        for group in fusion.groups:
            if isinstance(group, ControlGroup):
                yield self._control(group)
            elif isinstance(group, SerialGroup):
                loops = (x for x, _ in nested(group.members, fusion) if isinstance(x, LoopGroup))
                self.domains += (tuple(map(extent, x.variables)) for x in loops)
                yield serial_step(group, fusion, self._target.machine)
            elif isinstance(group, SwapGroup):
                yield Swap([group.buffer, group.spare], self._loop(group.copy, fusion))
            elif isinstance(group, LoopGroup):
                yield self._loop(group, fusion)
            elif not fusion.needed.isdisjoint(group.nodes[0].outputs):  # or only empty slices are
                assert isinstance(group, AlgorithmGroup)
                yield self._algorithm(group, fusion)

    def _control(self, group: ControlGroup) -> Step:
        op, buffers = group.nodes[0].op, group.operands + group.results
        if isinstance(op, Measure):
            return Read(op.size, buffers[0])
        steps = {name: [*self.steps(body)] for name, body in group.bodies.items()}
        if not isinstance(op, Loop):
            return Fork(group.operands[-1], steps["then"], steps["otherwise"], buffers)
        test = steps.get("condition", [])
        buffers += (step.buffers[1] for step in steps["body"] if isinstance(step, Swap))
        return Repeat(op.index, op.count, test, group.proceeds, steps["body"], buffers)

    def _loop(self, group: LoopGroup, fusion: Fusion) -> Launches:
        body = group.live_body(fusion.needed)
        self.domains += [tuple(map(extent, body.variables))] * bool(body.effects)
        build = self._repeats.build if self._repeats else launches_of_loop
        buffers = [expr.buffer for expr in postorder(body.exprs) if isinstance(expr, Element)]
        step = _on_device(
            partial(build, body), str(group.nodes[0].op), buffers, body.written, self._target
        )
        step.only_clears = self._target.gpu is None and _only_clears(body)
        return replace(step, visibility=group.visibility, purpose=Purpose(group, fusion))

    def _algorithm(self, group: AlgorithmGroup, fusion: Fusion) -> BySizeClass:
        node, cutout = group.nodes[0], Cutout.of(group, fusion)
        self.domains += [value.shape for value in node.inputs]
        found = fingerprint(cutout)
        if found.digest not in self._tasks:
            self._tasks[found.digest] = seal(cutout)
        replaces = {}
        if group.epilogue and isinstance(node.op, Contraction) and not self._target.gpu:
            operands = {buffer.whole for buffer in cutout.memory.values()}
            replaces = {a: b for a, b in group.epilogue.in_place().items() if b not in operands}
        elements = sum(sizes.product(value.shape) for value in node.outputs)
        purpose = Purpose(group, fusion)
        return BySizeClass(
            found, self._tasks[found.digest], elements, cutout.written, replaces, purpose
        )
