"""Gives a group its kernels on a GPU, or on the CPU if the device cannot run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lanewise.compiler.fusion.groups import Group
from lanewise.errors import UnsupportedError
from lanewise.ir.kernel import Machine
from lanewise.runtime.program import Launch
from lanewise.targets.cpu import isa
from lanewise.targets.gpu.requirements import shortfall


def offload(group: Group, build: Callable[[Machine], list[Launch]], gpu: Machine) -> list[Launch]:
    try:
        launches = build(gpu)
    except UnsupportedError:
        reason = f"has no kernel for {group.nodes[0].op}"
    else:
        missing = next(filter(None, (shortfall(x.kernel, gpu) for x in launches)), None)
        if missing is None:
            return launches
        reason = f"lacks {missing}"
    return [replace(launch, fallback=reason) for launch in build(isa.host().machine)]
