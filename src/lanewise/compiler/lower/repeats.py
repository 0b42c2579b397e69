"""Builds the kernels of a loop once, however often a model's layers repeat it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.fingerprint import Fingerprint, fingerprint
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Sym
from lanewise.kernels.choice import launches_of_loop
from lanewise.kernels.loops.body import Body, postorder


class Repeats:
    """A loop's schedule assumes nothing of its sizes, so it serves other symbols too."""

    def __init__(self) -> None:
        self._built: dict[Hashable, tuple[Fingerprint, list[Launch]]] = {}

    def build(self, body: Body, machine: Machine) -> list[Launch]:
        found = fingerprint(([*postorder(body.exprs)], body))
        is_fixed = any(map(_has_parts, found.parameters))
        key = found.digest, *map(id, found.parameters if is_fixed else ())
        if key not in self._built:
            self._built[key] = found, launches_of_loop(body, machine)
            return self._built[key][1]
        first, launches = self._built[key]
        twins: dict[Any, Any] = dict(zip(first.buffers, found.buffers))
        renamed: Any = dict(zip(first.parameters, found.parameters))
        resized = partial(sizes.substitute, values=renamed, done={})

        def moved(argument: Any) -> Any:
            if isinstance(argument, Real):
                return renamed.get(argument, argument)
            if not isinstance(argument, Buffer):
                return resized(argument)
            if argument not in twins:  # a part of a buffer, or the kernel's own temporary
                shape, strides = (
                    tuple(map(resized, x)) for x in (argument.shape, argument.strides)
                )
                within: Any = argument.within and tuple(map(moved, argument.within))
                twins[argument] = Buffer(argument.dtype, shape, strides, within)
            return twins[argument]

        return [
            replace(
                launch,
                arguments=[*map(moved, launch.arguments)],
                items=resized(launch.items),
                cycles=resized(launch.cycles),
                scratch_bytes=resized(launch.scratch_bytes),
                faults=[x.map_sizes(resized) for x in launch.faults],
            )
            for launch in launches
        ]


def _has_parts(parameter: Sym | Real) -> bool:
    """A schedule may have taken such a size apart, or related it to the others."""
    atom = parameter.atom if isinstance(parameter, Sym) else None
    return atom is not None and atom.kind not in sizes.LEAVES and not sizes.is_folded(atom)
