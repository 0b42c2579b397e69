"""Builds the kernel of a layer once, however often a model repeats that layer.

Work is outlined as plain data, from all that a schedule or an algorithm can see of it, with its
buffers and loop variables numbered in order of appearance. Equal outlines differ only in buffers.
A loop's schedule assumes nothing of its sizes, so their symbols are numbered too, and may differ.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from lanewise.ir import sizes
from lanewise.ir.primitives import Primitive, structure
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Atom, Sym
from lanewise.kernels.loops.body import Body, Effect, Expr, postorder
from lanewise.kernels.task import Task
from lanewise.runtime.program import Buffer, Launch

_MAX_DEPTH = 4


class _Intricate(Exception):
    """A size has a long history, which would take longer to outline than it is worth."""


class Repeats:
    """Remembers the launches that were built for one program, whose values lie in `memory`."""

    def __init__(self, memory: Iterable[Buffer]) -> None:
        self._memory = set(memory)
        self._built: dict[Hashable, tuple[list[Buffer], list[Sym], list[Launch]]] = {}

    def build(self, work: Body | Task, builder: Callable[[], list[Launch]]) -> list[Launch]:
        try:
            outline = _Outline(numbers_symbols=isinstance(work, Body))
            key = outline.of_task(work) if isinstance(work, Task) else outline.of(work)
        except _Intricate:
            outline = _Outline(numbers_symbols=False)
            key = outline.of(work)
        if key not in self._built:
            self._built[key] = list(outline.buffers), outline.symbols, builder()
            return self._built[key][2]
        buffers, symbols, launches = self._built[key]
        twins = dict(zip(buffers, outline.buffers))
        renamed = (
            {}
            if sizes.all_identical(symbols, outline.symbols)
            else dict(zip(symbols, outline.symbols))
        )
        resized = partial(sizes.substitute, values=renamed, done={})

        def moved(argument: Any) -> Any:
            if not isinstance(argument, Buffer):
                return resized(argument)
            if argument not in twins:  # a part of a buffer, or the kernel's own temporary
                assert argument not in self._memory
                shape, strides = (
                    tuple(map(resized, x)) for x in (argument.shape, argument.strides)
                )
                within: Any = argument.within and tuple(map(moved, argument.within))
                twins[argument] = replace(argument, shape=shape, strides=strides, within=within)
            return twins[argument]

        return [
            replace(
                launch,
                arguments=[*map(moved, launch.arguments)],
                items=resized(launch.items),
                cycles=resized(launch.cycles),
                scratch_bytes=resized(launch.scratch_bytes),
                in_place={twins[a]: twins[b] for a, b in launch.in_place.items()},
            )
            for launch in launches
        ]


class _Outline:
    def __init__(self, *, numbers_symbols: bool) -> None:
        self.buffers: dict[Buffer, int] = {}
        self.symbols: list[Sym] = []
        self._numbers_symbols = numbers_symbols
        self._atoms: dict[Atom, int] = {}
        self._depth = 0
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
        if isinstance(item, Sym):
            atom = partial(self._atom, item.scope)
            return Sym, *[(weight, *map(atom, monomial)) for monomial, weight in item.terms]
        if isinstance(item, Expr):
            return Expr, *self._new_exprs(item), self._exprs[item]
        if isinstance(item, Buffer):
            number = self.buffers.setdefault(item, len(self.buffers))
            whole = item.within and item.whole  # a kernel never sees the offset
            return Buffer, number, item.dtype, self.of((item.shape, item.strides, whole))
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

    def _atom(self, scope: Scope, position: int) -> Hashable:
        """Its definition where it first appears, and after that its number."""
        atom = scope.atoms[position]
        if not (atom.variables or self._numbers_symbols):
            return atom
        if atom in self._atoms:
            return self._atoms[atom]
        self._atoms[atom] = len(self._atoms)
        if atom.kind in ("symbol", "late", "host") or sizes.is_folded(atom):
            self.symbols.append(scope.syms[position])
            return "symbol", atom.low, atom.high
        if self._depth == _MAX_DEPTH and not atom.variables:
            raise _Intricate
        self._depth += not atom.variables
        args = self.of(atom.args)
        self._depth -= not atom.variables
        return atom.kind, args, atom.low, atom.high
