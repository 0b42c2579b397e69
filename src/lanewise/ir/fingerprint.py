"""Tells when two pieces of work are the same but for their buffers and the numbers of a call.

A fingerprint covers all that the compiler can see of a graph, a loop body or a task, with values,
buffers and symbols numbered in order of appearance. Lines of source are left out. So it is equal
across layers, traces, doors and processes. Work can also be sealed, and opened in another process
or at other sizes, in a scope of its own.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import io
import pickle
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lanewise.ir import layout
from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Graph, Node, Value
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import Input
from lanewise.ir.scope import Real
from lanewise.ir.sealed import AtomLine, Polynomial, Sealed
from lanewise.ir.sizes import Atom, Size, Sym, is_folded

Parameter: TypeAlias = "Sym | Real"

_MAX_DEPTH = 4  # of a size that a kernel is shown the parts of; each would spell its whole history
_LITERALS = frozenset([int, bool, str, bytes, type(None), type(...), range])
# Their functions are the same in every process that has the same key: see `runtime.module_cache`.
_KNOWN_PACKAGES = frozenset(["lanewise", "numpy", "builtins", "math", "operator", "_operator"])


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    parameters: list[Parameter]  # the numbers that the work takes from outside
    buffers: list[Buffer]
    foreign: list[Any]  # what it knows only by identity, which means nothing to another process


def fingerprint(work: Any) -> Fingerprint:
    """A graph defines its own late symbols. To any other work they are parameters."""
    outline = _Outline(is_graph=isinstance(work, Graph))
    outline.add((work, work.scope.late_guards) if isinstance(work, Graph) else work)
    table = outline.symbols.table()
    text = " ".join([*outline.words, repr(table)])
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return Fingerprint(digest, outline.symbols.parameters(), outline.buffers, outline.foreign)


class _Symbols:
    """The symbolic numbers that some work mentions, in terms of a table of their atoms."""

    def __init__(self, *, is_graph: bool) -> None:
        self.labels: dict[Sym, int] = {}
        self.reals: dict[Real, int] = {}  # those that are parameters
        self._is_graph = is_graph
        self._atoms: dict[Atom, Sym] = {}

    def label(self, size: Sym) -> int:
        if size not in self.labels:
            self.labels[size] = len(self.labels)
            self._collect(size)
        return self.labels[size]

    def _collect(self, size: Sym) -> None:
        pending: list[Any] = [size]
        while pending:
            each = pending.pop()
            for atom in each.atoms() if isinstance(each, Sym) else ():
                if atom not in self._atoms:
                    self._atoms[atom] = size.scope.syms[atom.number]
                    pending += atom.args if self._is_graph or not self._is_given(atom) else ()

    def _is_given(self, atom: Atom) -> bool:
        """Python's integers can outgrow a word, so the host does all but multiply and add them."""
        if atom.kind in ("late", "host"):
            return not (self._is_graph and atom.late)
        if atom.variables or (self._is_graph and atom.late):
            return False
        if not self._is_graph and (is_folded(atom) or atom.depth > _MAX_DEPTH):
            return True
        return atom.kind == "symbol" or atom.is_unbounded

    def _ordered(self) -> list[Atom]:
        return sorted(self._atoms, key=lambda atom: atom.number)

    def late_reals(self) -> list[Real]:
        hosts = [atom for atom in self._ordered() if atom.kind == "host" and atom.late]
        return [atom.args[0] for atom in hosts] if self._is_graph else []  # type: ignore[misc]

    def parameters(self) -> list[Parameter]:
        return [*(self._atoms[a] for a in self._ordered() if self._is_given(a)), *self.reals]

    def table(self) -> tuple[list[AtomLine], list[Polynomial]]:
        """The atoms keep their order, so that polynomials keep the order of their terms."""
        atoms = self._ordered()
        numbers = {atom.number: k for k, atom in enumerate(atoms)}

        def spelled(size: Size) -> Polynomial:
            terms = size.terms if isinstance(size, Sym) else (((), size),)
            return tuple((tuple(map(numbers.__getitem__, m)), weight) for m, weight in terms)

        def line(atom: Atom) -> AtomLine:
            is_opaque = atom.kind == "host" or (self._is_given(atom) and not self._is_graph)
            if is_opaque:
                return "symbol" if self._is_given(atom) else "host", (), atom.low, atom.high
            return atom.kind, tuple(map(spelled, atom.args)), atom.low, atom.high

        return [*map(line, atoms)], [*map(spelled, self.labels)]


@functools.lru_cache(maxsize=4096)
def _name_of(item: Any) -> str | None:
    """The name by which any process finds this very function or class, if it has one."""
    module, path = getattr(item, "__module__", None) or "", getattr(item, "__qualname__", "")
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    is_known = found is item and module.partition(".")[0] in _KNOWN_PACKAGES
    return f"{module}:{path}" if is_known else None


class _Outline:
    """Writes work out as words. Whatever has an identity is written once, and then by its label."""

    def __init__(self, *, is_graph: bool) -> None:
        self.words: list[str] = []
        self.symbols = _Symbols(is_graph=is_graph)
        self.buffers: list[Buffer] = []
        self.foreign: list[Any] = []
        self._is_graph = is_graph
        self._labels: dict[Any, str] = {}

    def add(self, item: Any) -> None:
        kind, write = type(item), self.words.append
        if kind in _LITERALS:
            write(repr(item))
        elif kind is tuple or kind is list:
            write("(")
            for part in item:
                write(repr(part)) if type(part) is int else self.add(part)
            write(")")
        elif kind is DType:
            write(item.name)
        elif kind is float:
            write(f"f{struct.pack('d', item).hex()}")
        elif isinstance(item, Value | Sym | Real | Node | Buffer | Graph):
            if item not in self._labels:
                self._introduce(item)
            write(self._labels[item])
        else:
            self._add_other(item)

    def _introduce(self, item: Value | Sym | Real | Node | Buffer | Graph) -> None:
        if isinstance(item, Sym):
            self._add_size(item)
        elif isinstance(item, Value):
            self.add(item.node)
        elif isinstance(item, Node):
            self._add_node(item)
        elif isinstance(item, Graph):
            self.add((item.device, item.inputs, item.nodes, item.outputs, [*item.writes.items()]))
        elif isinstance(item, Buffer):  # where it lies is the caller's business
            self.buffers.append(item)
            self.add((item.dtype, item.shape, item.strides))
        elif self._is_graph and item.late:
            self.add((item.function, item.args, type(item.hint)))
        else:
            self.symbols.reals[item] = len(self.symbols.reals)
            self.add(type(item.hint))
        self._labels.setdefault(item, f"%{len(self._labels)}")

    def _add_size(self, size: Sym) -> None:
        resolved = size.scope.resolve(size) if self._is_graph else size
        is_symbolic = isinstance(resolved, Sym)
        self._labels[size] = f"#{self.symbols.label(resolved)}" if is_symbolic else repr(resolved)  # type: ignore[arg-type]
        if size.late:
            self.add(self.symbols.late_reals())

    def _add_node(self, node: Node) -> None:
        self.add(node.inputs)
        self._add_fields(node.op)
        for value in node.outputs:
            self.add((value.dtype, value.shape, value.strides))
            if isinstance(node.op, Input):  # the order of free strides is in their hints alone
                self.add(layout.memory_order(value.ndim, value.strides))
            self._labels[value] = f"%{len(self._labels)}"

    def _add_fields(self, item: Any) -> None:
        self.add((type(item), *[getattr(item, name) for name in item.__dataclass_fields__]))

    def _add_other(self, item: Any) -> None:
        if isinstance(item, type) or (callable(item) and hasattr(item, "__qualname__")):
            self.words.append(_name_of(item) or self._foreign(item))
        elif dataclasses.is_dataclass(item):
            kind: Any = type(item)
            if kind.__dataclass_params__.eq or kind.__dataclass_params__.frozen:  # has no identity
                self._add_fields(item)
                return
            if item not in self._labels:
                self._add_fields(item)
                self._labels[item] = f"%{len(self._labels)}"
            self.words.append(self._labels[item])
        elif (parts := _parts_of(item)) is not None:
            self.add((type(item), *parts))
        else:
            self.words.append(self._foreign(item))

    def _foreign(self, item: Any) -> str:
        self.foreign.append(item)
        return f"@{id(item)}"


def _parts_of(item: Any) -> Sequence[Any] | None:
    match item:
        case enum.Enum():
            return [item.name]
        case tuple():
            return item
        case dict():
            return [*item.items()]
        case frozenset():  # of loop variables
            return sorted(item, key=lambda variable: variable.terms)
        case slice():
            return item.start, item.stop, item.step
        case functools.partial():
            return item.func, item.args, item.keywords
        case int() | float() | str():  # of a subclass, such as NumPy's
            return [repr(item)]
    return None


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, outline: _Outline) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._symbols = outline.symbols
        self._foreign = {id(item): label for label, item in enumerate(outline.foreign)}

    def persistent_id(self, item: Any) -> tuple[str, int] | None:
        if type(item) is Sym:
            return "size", self._symbols.labels[item]
        if type(item) is Real:
            return "real", self._symbols.reals[item]
        return ("foreign", self._foreign[id(item)]) if id(item) in self._foreign else None

    def reducer_override(self, item: Any) -> Any:
        if type(item) is Buffer:
            return Buffer, (item.dtype, item.shape, item.strides)
        return NotImplemented


def seal(work: Any) -> Sealed:
    """Its parameters and buffers are in the order that its fingerprint has them."""
    outline, file = _Outline(is_graph=False), io.BytesIO()
    outline.add(work)
    _Pickler(file, outline).dump((work, outline.buffers))
    kinds = [type(parameter.hint) for parameter in outline.symbols.parameters()]
    return Sealed(file.getvalue(), *outline.symbols.table(), outline.foreign, kinds)
