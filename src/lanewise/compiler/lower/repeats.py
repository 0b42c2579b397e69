"""Builds the kernel of a layer once, however often a model repeats that layer.

Work is outlined as plain data, from all that a schedule or an algorithm can see of it, with its
buffers and loop variables numbered in order of appearance. Equal outlines differ only in buffers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

from lanewise.ir.primitives import Primitive, structure
from lanewise.ir.sizes import Atom, Sym
from lanewise.kernels.loops.body import Body, Effect, Expr, postorder
from lanewise.kernels.task import Task
from lanewise.runtime.program import Argument, Buffer, Launch


class Repeats:
    """Remembers the launches that were built for one program, whose values lie in `memory`."""

    def __init__(self, memory: Iterable[Buffer]) -> None:
        self._memory = set(memory)
        self._built: dict[Hashable, tuple[list[Buffer], list[Launch]]] = {}

    def build(self, work: Body | Task, builder: Callable[[], list[Launch]]) -> list[Launch]:
        outline = _Outline()
        key = outline.of_task(work) if isinstance(work, Task) else outline.of(work)
        if key not in self._built:
            self._built[key] = list(outline.buffers), builder()
            return self._built[key][1]
        buffers, launches = self._built[key]
        twins = dict(zip(buffers, outline.buffers))

        def moved(argument: Argument) -> Argument:
            if not isinstance(argument, Buffer):
                return argument
            if argument not in twins:  # a part of a buffer, or the kernel's own temporary
                assert argument not in self._memory
                within: Any = argument.within and (moved(argument.within[0]), argument.within[1])
                twins[argument] = replace(argument, within=within)
            return twins[argument]

        return [
            replace(
                launch,
                arguments=[*map(moved, launch.arguments)],
                in_place={twins[a]: twins[b] for a, b in launch.in_place.items()},
            )
            for launch in launches
        ]


class _Outline:
    def __init__(self) -> None:
        self.buffers: dict[Buffer, int] = {}
        self._variables: dict[Atom, int] = {}
        self._exprs: dict[Expr, int] = {}

    def of_task(self, task: Task) -> Hashable:
        parts: list[Any] = [task.algorithm, task.outputs, task.machine]
        for source in task.inputs:
            index = tuple(map(task.scope.variable, source.shape))
            parts += [source.dtype, source.shape, source.strides, source.frozen]
            parts += [index, source.at(index)]
        return self.of([*parts, task.epilogue and task.epilogue.parts])

    def of(self, item: Any) -> Hashable:
        if isinstance(item, tuple | list):
            return tuple([self.of(part) for part in item])
        if isinstance(item, Sym) and item.variables:
            atoms = item.scope.atoms
            return Sym, *[(weight, *[self._atom(atoms[k]) for k in m]) for m, weight in item.terms]
        if isinstance(item, Expr):
            return Expr, *self._new_exprs(item), self._exprs[item]
        if isinstance(item, Buffer):
            return Buffer, self.buffers.setdefault(item, len(self.buffers)), self._fields(item)
        if isinstance(item, Body | Effect):
            return self._fields(item)
        if isinstance(item, frozenset):  # of loop variables
            return self.of(sorted(item, key=lambda variable: variable.terms))
        outline: Hashable = item.key() if isinstance(item, Primitive) else structure(item)
        return outline

    def _fields(self, item: Any) -> tuple[Any, ...]:
        return type(item), self.of([*vars(item).values()])

    def _new_exprs(self, root: Expr) -> Iterable[Any]:
        for expr in postorder([root], self._exprs.__contains__):
            fields = vars(expr) | {"args": [*map(self._exprs.get, expr.args)], "variables": None}
            self._exprs[expr] = len(self._exprs)
            yield type(expr), self.of([*fields.values()])

    def _atom(self, atom: Atom) -> Hashable:
        if not atom.variables:
            return atom
        if atom.kind != "variable":
            return atom.kind, self.of(atom.args)
        return (
            self._variables.setdefault(atom, len(self._variables)),
            structure(atom.args),
            atom.low,
        )
